//! The operators: comparison, arithmetic, membership, and those on sets.

use std::cmp::Ordering;

use num_bigint::BigInt;

use super::{
    number::{Float, big_value, whole},
    table::{Builtin, binary, ternary, unary},
};
use crate::{
    runtime::{Context, Fault, ValueResult},
    value::{Value, compare, equal},
};

pub(super) static FUNCTIONS: &[Builtin] = &[
    binary("equal", |cx, a, b| Ok(Value::Bool(equal(&mut cx.meter, a, b)?))),
    binary("neq", |cx, a, b| Ok(Value::Bool(!equal(&mut cx.meter, a, b)?))),
    binary("lt", |cx, a, b| Ok(Value::Bool(compare(&mut cx.meter, a, b)?.is_lt()))),
    binary("lte", |cx, a, b| Ok(Value::Bool(compare(&mut cx.meter, a, b)?.is_le()))),
    binary("gt", |cx, a, b| Ok(Value::Bool(compare(&mut cx.meter, a, b)?.is_gt()))),
    binary("gte", |cx, a, b| Ok(Value::Bool(compare(&mut cx.meter, a, b)?.is_ge()))),
    binary("plus", |cx, a, b| arithmetic(cx, a, b, i64::checked_add, |a, b| Some(a.plus(&b)))),
    binary("minus", minus),
    binary("mul", |cx, a, b| arithmetic(cx, a, b, i64::checked_mul, |a, b| Some(a.times(&b)))),
    binary("div", |cx, a, b| arithmetic(cx, a, b, divide_evenly, |a, b| a.over(&b))),
    binary("rem", remainder),
    binary("and", |cx, a, b| combine(cx, a, b, Ordering::is_eq)),
    binary("or", |cx, a, b| combine(cx, a, b, |_| true)),
    binary("set_diff", |cx, a, b| combine(cx, a, b, Ordering::is_lt)).v0_only(),
    unary("intersection", intersection),
    unary("union", union),
    binary("internal.member_2", has_member),
    ternary("internal.member_3", has_entry),
];

#[inline]
fn arithmetic<'a>(
    cx: &mut Context<'a>,
    a: Value<'a>,
    b: Value<'a>,
    on_ints: fn(i64, i64) -> Option<i64>,
    on_floats: fn(Float, Float) -> Option<Float>,
) -> ValueResult<'a> {
    if let (Value::Int(a), Value::Int(b)) = (a, b)
        && let Some(result) = on_ints(a, b)
    {
        return Ok(Value::Int(result));
    }
    let a = Float::of(cx, a.number_operand(1)?)?;
    let b = Float::of(cx, b.number_operand(2)?)?;
    on_floats(a, b).ok_or(Fault::Failed("divide by zero"))?.value(cx)
}

fn divide_evenly(a: i64, b: i64) -> Option<i64> {
    (a.checked_rem(b)? == 0).then(|| a / b)
}

fn minus<'a>(cx: &mut Context<'a>, a: Value<'a>, b: Value<'a>) -> ValueResult<'a> {
    match a {
        Value::Set(_) => combine(cx, a, b, Ordering::is_lt),
        _ if a.as_number().is_none() => Err(a.mistyped(1, "one of {number, set}")),
        _ => arithmetic(cx, a, b, i64::checked_sub, |a, b| Some(a.plus(&b.negated()))),
    }
}

fn remainder<'a>(cx: &mut Context<'a>, a: Value<'a>, b: Value<'a>) -> ValueResult<'a> {
    if let (Value::Int(a), Value::Int(b)) = (a, b)
        && let Some(result) = a.checked_rem(b)
    {
        return Ok(Value::Int(result));
    }
    let a = whole(cx, a.number_operand(1)?)?;
    let b = whole(cx, b.number_operand(2)?)?;
    match a.zip(b) {
        None => Err(Fault::Failed("modulo on floating-point number")),
        Some((_, b)) if b == BigInt::ZERO => Err(Fault::Failed("modulo by zero")),
        Some((a, b)) => big_value(cx, &(a % b)),
    }
}

/// Merges two sets. `keeps` is given `Less` for an element that only `a` has, `Greater` for one
/// that only `b` has, and `Equal` for one of both.
#[inline]
fn combine<'a>(
    cx: &mut Context<'a>,
    a: Value<'a>,
    b: Value<'a>,
    keeps: impl Fn(Ordering) -> bool,
) -> ValueResult<'a> {
    let mut a = a.set_operand(1)?;
    let mut b = b.set_operand(2)?;
    let mut kept = cx.vec(0)?;
    while let ([left, after_left @ ..], [right, after_right @ ..]) = (a, b) {
        let order = compare(&mut cx.meter, *left, *right)?;
        if keeps(order) {
            cx.push(&mut kept, if order.is_gt() { *right } else { *left })?;
        }
        a = if order.is_le() { after_left } else { a };
        b = if order.is_ge() { after_right } else { b };
    }
    let (rest, order) = if a.is_empty() { (b, Ordering::Greater) } else { (a, Ordering::Less) };
    if keeps(order) {
        if kept.is_empty() {
            return Ok(Value::Set(rest));
        }
        rest.iter().try_for_each(|element| cx.push(&mut kept, *element))?;
    }
    Ok(Value::Set(kept.into_bump_slice()))
}

fn intersection<'a>(cx: &mut Context<'a>, sets: Value<'a>) -> ValueResult<'a> {
    let [first, rest @ ..] = sets.set_operand(1)? else { return Ok(Value::Set(&[])) };
    cx.meter.work(rest.len())?;
    let first = Value::Set(first.set_operand(1)?);
    rest.iter().try_fold(first, |common, set| combine(cx, common, *set, Ordering::is_eq))
}

fn union<'a>(cx: &mut Context<'a>, sets: Value<'a>) -> ValueResult<'a> {
    let mut all = cx.vec(0)?;
    for set in sets.set_operand(1)? {
        set.set_operand(1)?.iter().try_for_each(|element| cx.push(&mut all, *element))?;
    }
    Ok(cx.set(all)?)
}

fn has_member<'a>(cx: &mut Context<'a>, wanted: Value<'a>, within: Value<'a>) -> ValueResult<'a> {
    if let Some(array) = within.as_array() {
        is_among(cx, wanted, array.iter())
    } else if let Some(object) = within.as_object() {
        is_among(cx, wanted, object.unsorted().map(|(_, value)| value))
    } else {
        Ok(Value::Bool(within.index(&mut cx.meter, wanted)?.is_some()))
    }
}

fn is_among<'a>(
    cx: &mut Context<'a>,
    wanted: Value<'a>,
    values: impl Iterator<Item = Value<'a>>,
) -> ValueResult<'a> {
    for value in values {
        cx.meter.work(1)?;
        if equal(&mut cx.meter, wanted, value)? {
            return Ok(Value::Bool(true));
        }
    }
    Ok(Value::Bool(false))
}

fn has_entry<'a>(
    cx: &mut Context<'a>,
    key: Value<'a>,
    wanted: Value<'a>,
    within: Value<'a>,
) -> ValueResult<'a> {
    // In OPA 1.17, a set has no keys for `k, v in set`, though it has for `some k, v in set`.
    let found = within.index(&mut cx.meter, key)?.filter(|_| !matches!(within, Value::Set(_)));
    is_among(cx, wanted, found.into_iter())
}
