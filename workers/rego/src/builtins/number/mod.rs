//! Arithmetic as OPA does it: on binary floats with a 64-bit mantissa, whose results are written as
//! the shortest decimals that read back the same. That is why `0.1 + 0.2 == 0.3`. Every `i64` is
//! exact in such a float, so integers take a short cut.

mod decimal;
mod float;

pub(super) use float::Float;
use num_bigint::BigInt;
use usher_eval::CostMeter;

use super::operands::not_an_integer;
use crate::{
    runtime::{Context, Fault, ValueResult},
    value::{Halt, Number, Value},
};

/// Charges for multiplying, dividing or printing integers of up to `bits` bits.
pub(super) fn charge_bits(meter: &mut CostMeter, bits: u64) -> Result<(), Halt> {
    let words = usize::try_from(bits / 64 + 1).unwrap_or(usize::MAX);
    Ok(meter.work(words.saturating_mul(words.saturating_add(16)).saturating_add(50))?)
}

/// An operand that must be a whole number, of any size. OPA rounds it to 64 significant bits.
pub(super) fn big_operand(cx: &mut Context, operand: Value, position: u8) -> Result<BigInt, Fault> {
    let number = operand.as_number().ok_or_else(|| operand.mistyped(position, "integer"))?;
    whole(cx, number)?.ok_or(not_an_integer(position))
}

/// `number` as an integer, unless it has a fraction.
pub(super) fn whole(cx: &mut Context, number: Number) -> Result<Option<BigInt>, Halt> {
    let float = Float::of(cx, number)?;
    Ok(float.is_whole().then(|| float.truncate()))
}

pub(super) fn big_value<'a>(cx: &mut Context<'a>, value: &BigInt) -> ValueResult<'a> {
    charge_bits(&mut cx.meter, value.bits())?;
    Ok(cx.number(&value.to_string())?)
}
