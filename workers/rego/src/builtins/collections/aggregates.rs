//! Functions on arrays, and those that reduce an array or a set to one value.

use std::cmp::Ordering;

use crate::{
    builtins::{
        number::{Float, charge_bits},
        table::{Builtin, binary, ternary, unary},
    },
    runtime::{Context, Fault, ValueResult},
    value::{Items, Number, Value, compare},
};

pub(crate) static FUNCTIONS: &[Builtin] = &[
    unary("count", count),
    unary("sum", |cx, numbers| fold(cx, numbers, 0, i64::checked_add, Float::plus)),
    unary("product", |cx, numbers| fold(cx, numbers, 1, i64::checked_mul, Float::times)),
    unary("max", |cx, values| extreme(cx, values, Ordering::is_ge)),
    unary("min", |cx, values| extreme(cx, values, Ordering::is_le)),
    unary("all", |cx, values| Ok(Value::Bool(items(cx, values)?.all(is_true)))).v0_only(),
    unary("any", |cx, values| Ok(Value::Bool(items(cx, values)?.any(is_true)))).v0_only(),
    unary("sort", sort),
    binary("array.concat", |cx, a, b| {
        Ok(cx.array(a.array_operand(1)?.iter().chain(b.array_operand(2)?.iter()))?)
    }),
    unary("array.reverse", |cx, array| Ok(cx.array(array.array_operand(1)?.iter().rev())?)),
    unary("array.flatten", flatten),
    ternary("array.slice", slice),
];

fn count<'a>(cx: &mut Context<'a>, value: Value<'a>) -> ValueResult<'a> {
    Ok(Value::count(match (value.as_sequence(), value.as_object(), value) {
        (Some(items), ..) => items.len(),
        (_, Some(object), _) => object.len(),
        (.., Value::String(_)) => value.scanned_operand(cx, 1)?.chars().count(),
        _ => return Err(value.mistyped(1, "one of {array, object, set, string}")),
    }))
}

/// The items of an array or a set, with one pass over them paid for.
fn items<'a>(cx: &mut Context<'a>, values: Value<'a>) -> Result<Items<'a>, Fault> {
    let values = values.sequence_operand(1)?;
    cx.meter.work(values.len())?;
    Ok(values.iter())
}

fn is_true(value: Value) -> bool {
    matches!(value, Value::Bool(true))
}

fn fold<'a>(
    cx: &mut Context<'a>,
    numbers: Value<'a>,
    start: i64,
    on_ints: fn(i64, i64) -> Option<i64>,
    on_floats: fn(&Float, &Float) -> Float,
) -> ValueResult<'a> {
    let numbers = items(cx, numbers)?;
    let whole =
        numbers.clone().try_fold(start, |total, it| on_ints(total, it.as_number()?.as_i64()?));
    if let Some(total) = whole {
        return Ok(Value::Int(total));
    }
    let mut total = Float::of(cx, Number::Int(start))?;
    for number in numbers {
        let number = number.as_number().ok_or(Fault::Operand(1, "must hold only numbers"))?;
        charge_bits(&mut cx.meter, total.bits())?;
        total = on_floats(&total, &Float::of(cx, number)?);
    }
    total.value(cx)
}

fn extreme<'a>(
    cx: &mut Context<'a>,
    values: Value<'a>,
    beats: fn(Ordering) -> bool,
) -> ValueResult<'a> {
    let mut values = values.sequence_operand(1)?.iter();
    let first = values.next().ok_or(Fault::Undefined)?;
    values.try_fold(first, |best, value| {
        Ok(if beats(compare(&mut cx.meter, value, best)?) { value } else { best })
    })
}

fn sort<'a>(cx: &mut Context<'a>, values: Value<'a>) -> ValueResult<'a> {
    if let Value::Set(elements) = values {
        return Ok(Value::Array(elements));
    }
    let mut sorted = cx.collect(values.sequence_operand(1)?.iter())?;
    cx.sort(&mut sorted, |value| *value)?;
    Ok(Value::Array(sorted.into_bump_slice()))
}

/// Replaces each array within `array` by its items, one level deep.
fn flatten<'a>(cx: &mut Context<'a>, array: Value<'a>) -> ValueResult<'a> {
    array.array_operand(1)?;
    let outer = items(cx, array)?;
    let length = |item: Value| item.as_array().map_or(1, |inner| inner.len());
    let mut flat = cx.vec(outer.clone().map(length).sum())?;
    for item in outer {
        match item.as_array() {
            Some(inner) => flat.extend(inner.iter()),
            None => flat.push(item),
        }
    }
    Ok(Value::Array(flat.into_bump_slice()))
}

fn slice<'a>(
    _: &mut Context<'a>,
    array: Value<'a>,
    start: Value<'a>,
    stop: Value<'a>,
) -> ValueResult<'a> {
    let array = array.array_operand(1)?;
    let within = |index: i64| usize::try_from(index).unwrap_or(0).min(array.len());
    Ok(array.slice(within(start.int_operand(2)?)..within(stop.int_operand(3)?)).into())
}
