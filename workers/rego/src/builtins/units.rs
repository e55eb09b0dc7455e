//! Amounts with a unit, such as `1.5Gi`.

use num_bigint::BigInt;

use super::{
    number::{Float, big_value, charge_bits},
    table::{Builtin, unary},
};
use crate::{
    runtime::{Context, Fault, ValueResult},
    value::{Digits, Halt, Number, Value},
};

pub(super) static FUNCTIONS: &[Builtin] =
    &[unary("units.parse", parse), unary("units.parse_bytes", parse_bytes)];

/// OPA refuses an exponent with more digits.
const MAX_EXPONENT_DIGITS: usize = 6;

/// OPA writes a result that is not whole with this many decimal places.
const PLACES: u32 = 10;

/// The double nearest to 0.001, which is what OPA takes `m` for, as a ratio.
const MILLI: (u64, u64) = (1_152_921_504_606_847, 1 << 60);

const UNKNOWN_UNIT: Fault = Fault::Failed("unit not recognized");

/// The amount and the unit of an operand.
fn split(cx: &mut Context, operand: Value) -> Result<(String, String), Fault> {
    let text = operand.string_operand(1)?;
    cx.meter.work(40 + 2 * text.len())?;
    let mut amount = text.replace('"', "");
    let mut end = amount.find(|c| !"0123456789.+-eE".contains(c)).unwrap_or(amount.len());
    // An `E` that no exponent follows is the unit.
    end -= usize::from(amount.get(..end).is_some_and(|it| it.ends_with(['e', 'E'])));
    let unit = amount.split_off(end);
    let exponent = amount.split_once(['e', 'E']).unwrap_or_default().1;
    if exponent.trim_start_matches(['+', '-']).len() > MAX_EXPONENT_DIGITS {
        return Err(Fault::Failed("exponent too large"));
    }
    amount.parse::<f64>().map_err(|_| Fault::Failed("could not parse amount to a number"))?;
    Ok((amount, unit))
}

/// The size of a unit such as `k` or `ki`, in lower case.
fn multiple(unit: &str) -> Option<u64> {
    let (base, letter) = unit.strip_suffix('i').map_or((1000_u64, unit), |letter| (1024, letter));
    let power = ["k", "m", "g", "t", "p", "e"].iter().position(|known| *known == letter);
    if unit.is_empty() { Some(1) } else { Some(base.pow(power? as u32 + 1)) }
}

fn parse_bytes<'a>(cx: &mut Context<'a>, text: Value<'a>) -> ValueResult<'a> {
    let (amount, unit) = split(cx, text)?;
    let unit = unit.to_lowercase();
    let unit = unit.strip_suffix('b').filter(|prefix| !prefix.is_empty()).unwrap_or(&unit);
    let multiple = Float::rounded(multiple(unit).ok_or(UNKNOWN_UNIT)?.into(), 0);
    let bytes = Float::of(cx, Number::Decimal(&amount))?.times(&multiple);
    big_value(cx, &bytes.truncate())
}

fn parse<'a>(cx: &mut Context<'a>, text: Value<'a>) -> ValueResult<'a> {
    let (amount, unit) = split(cx, text)?;
    let (above, below) = match unit.as_str() {
        "m" => MILLI,
        _ => (multiple(&unit.to_ascii_lowercase()).ok_or(UNKNOWN_UNIT)?, 1),
    };
    let digits = Digits::of(&amount);
    let scale = if digits.len() == 0 { 0 } else { digits.point - digits.len() as i64 };
    charge_bits(&mut cx.meter, 8 * (scale.unsigned_abs() + digits.len() as u64))?;
    let power = |exponent: i64| {
        u32::try_from(exponent.max(0)).map(|it| BigInt::from(10).pow(it)).or(Err(Halt::OutOfBudget))
    };
    let significant = BigInt::parse_bytes(&Vec::from_iter(digits.bytes()), 10).unwrap_or_default();
    let above = significant * above * power(scale)?;
    let below = power(-scale)? * below;
    if &above % &below == BigInt::ZERO {
        return big_value(cx, &(above / below * if digits.negative { -1 } else { 1 }));
    }
    let one = 10_u64.pow(PLACES);
    let rounded = (above * 2 * one + &below) / (below * 2);
    let sign = if digits.negative { "-" } else { "" };
    let places = PLACES as usize;
    Ok(cx.number(&format!("{sign}{}.{:0places$}", &rounded / one, &rounded % one))?)
}
