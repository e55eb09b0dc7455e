//! Functions on numbers and their bits.

use num_bigint::{BigInt, Sign};

use super::{
    number::{Float, big_operand, big_value, charge_bits},
    table::{Builtin, binary, ternary, unary},
};
use crate::{
    runtime::{Context, Fault, ValueResult},
    value::{Number, Value},
};

pub(super) static FUNCTIONS: &[Builtin] = &[
    unary("abs", abs),
    unary("round", |cx, number| to_whole(cx, number, round)),
    unary("ceil", |cx, number| to_whole(cx, number, |float| -floor(float.negated()))),
    unary("floor", |cx, number| to_whole(cx, number, floor)),
    binary("format_int", format_int),
    binary("numbers.range", |cx, first, last| range(cx, first, last, Value::Int(1))),
    ternary("numbers.range_step", range),
    binary("bits.and", |cx, a, b| bitwise(cx, a, b, |a, b| a & b)),
    binary("bits.or", |cx, a, b| bitwise(cx, a, b, |a, b| a | b)),
    binary("bits.xor", |cx, a, b| bitwise(cx, a, b, |a, b| a ^ b)),
    unary("bits.negate", |cx, a| bitwise(cx, a, Value::Int(-1), |a, b| a ^ b)),
    binary("bits.lsh", |cx, number, places| {
        let (number, places) = shift_operands(cx, number, places)?;
        charge_bits(&mut cx.meter, if number == BigInt::ZERO { 0 } else { places })?;
        big_value(cx, &(number << places))
    }),
    binary("bits.rsh", |cx, number, places| {
        let (number, places) = shift_operands(cx, number, places)?;
        big_value(cx, &(number >> places))
    }),
];

fn abs<'a>(cx: &mut Context<'a>, number: Value<'a>) -> ValueResult<'a> {
    let number = number.number_operand(1)?;
    if let Some(size) = number.as_i64().and_then(i64::checked_abs) {
        return Ok(Value::Int(size));
    }
    let float = Float::of(cx, number)?;
    if float.is_negative() { float.negated() } else { float }.value(cx)
}

fn to_whole<'a>(
    cx: &mut Context<'a>,
    number: Value<'a>,
    how: fn(Float) -> BigInt,
) -> ValueResult<'a> {
    if let Value::Int(_) = number {
        return Ok(number);
    }
    let float = Float::of(cx, number.number_operand(1)?)?;
    big_value(cx, &how(float))
}

/// Rounds a half away from zero.
fn round(float: Float) -> BigInt {
    let half = Float::rounded(BigInt::from(if float.is_negative() { -1 } else { 1 }), -1);
    float.plus(&half).truncate()
}

fn floor(float: Float) -> BigInt {
    float.truncate() - u8::from(float.is_negative() && !float.is_whole())
}

fn format_int<'a>(cx: &mut Context<'a>, number: Value<'a>, base: Value<'a>) -> ValueResult<'a> {
    let number = number.number_operand(1)?;
    let Some(base @ (2 | 8 | 10 | 16)) = base.number_operand(2)?.as_i64() else {
        return Err(Fault::Operand(2, "must be one of {2, 8, 10, 16}"));
    };
    if let (Number::Int(number), 10) = (number, base) {
        return Ok(cx.format(format_args!("{number}"))?);
    }
    let whole = Float::of(cx, number)?.truncate();
    Ok(cx.string(&whole.to_str_radix(base as u32))?)
}

/// The numbers from `first` towards `last`, both included.
fn range<'a>(
    cx: &mut Context<'a>,
    first: Value<'a>,
    last: Value<'a>,
    step: Value<'a>,
) -> ValueResult<'a> {
    let first = big_operand(cx, first, 1)?;
    let last = big_operand(cx, last, 2)?;
    let step = big_operand(cx, step, 3)?;
    if step.sign() != Sign::Plus {
        return Err(Fault::Failed("step must be a positive integer"));
    }
    let step = if first > last { -step } else { step };
    let count = usize::try_from((&last - &first) / &step + 1).unwrap_or(usize::MAX);
    let mut numbers = cx.vec(count)?;
    if let [Ok(first), Ok(_), Ok(step)] = [&first, &last, &step].map(i64::try_from) {
        let all = std::iter::successors(Some(first), |number| number.checked_add(step));
        numbers.extend(all.take(count).map(Value::Int));
    } else {
        for at in 0..count {
            numbers.push(big_value(cx, &(&first + &step * at))?);
        }
    }
    Ok(Value::Array(numbers.into_bump_slice()))
}

fn bitwise<'a>(
    cx: &mut Context<'a>,
    a: Value<'a>,
    b: Value<'a>,
    apply: fn(BigInt, BigInt) -> BigInt,
) -> ValueResult<'a> {
    let result = apply(big_operand(cx, a, 1)?, big_operand(cx, b, 2)?);
    big_value(cx, &result)
}

fn shift_operands(cx: &mut Context, number: Value, places: Value) -> Result<(BigInt, u64), Fault> {
    let number = big_operand(cx, number, 1)?;
    let places = big_operand(cx, places, 2)?;
    if places.sign() == Sign::Minus {
        return Err(Fault::Operand(
            2,
            "must be an unsigned integer number but got a negative integer",
        ));
    }
    Ok((number, u64::try_from(places).unwrap_or(u64::MAX)))
}
