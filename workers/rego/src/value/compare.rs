//! OPA's equality and total order, metered.

use std::cmp::Ordering;

use usher_eval::{CostMeter, value::same_text};

use super::{Array, Halt, MAX_DEPTH, Object, Value, deeper};

/// How many bytes of two strings are compared in one unit of work.
const BYTES_PER_WORK: usize = 64;

/// Rego's `==`.
#[inline]
pub(crate) fn equal(meter: &mut CostMeter, a: Value<'_>, b: Value<'_>) -> Result<bool, Halt> {
    equal_within(meter, a, b, MAX_DEPTH)
}

/// The order of `<`, of `sort`, of a set's elements and of an object's keys.
#[inline]
pub(crate) fn compare(meter: &mut CostMeter, a: Value<'_>, b: Value<'_>) -> Result<Ordering, Halt> {
    compare_within(meter, a, b, MAX_DEPTH)
}

/// Where `wanted` is among `sorted`, or else where it belongs, as `binary_search` tells.
#[inline]
pub(crate) fn search<'a, T>(
    meter: &mut CostMeter,
    sorted: &[T],
    key: impl Fn(&T) -> Value<'a>,
    wanted: Value<'_>,
) -> Result<Result<usize, usize>, Halt> {
    let mut range = 0..sorted.len();
    while let Some(middle) = sorted.get(range.clone()).and_then(|part| part.get(part.len() / 2)) {
        let at = range.start + range.len() / 2;
        match compare(meter, key(middle), wanted)? {
            Ordering::Equal => return Ok(Ok(at)),
            Ordering::Less => range.start = at + 1,
            Ordering::Greater => range.end = at,
        }
    }
    Ok(Err(range.start))
}

#[inline]
fn equal_within(meter: &mut CostMeter, a: Value, b: Value, depth: usize) -> Result<bool, Halt> {
    match (a, b) {
        (Value::String(a), Value::String(b)) => {
            if a.len() == b.len() && a.len() >= BYTES_PER_WORK {
                meter.work(a.len() / BYTES_PER_WORK)?;
            }
            Ok(same_text(a, b))
        }
        (Value::Int(a), Value::Int(b)) => Ok(a == b),
        (Value::Bool(a), Value::Bool(b)) => Ok(a == b),
        _ if a.type_of() != b.type_of() => Ok(false),
        _ => equal_of_one_type(meter, a, b, depth),
    }
}

fn equal_of_one_type(
    meter: &mut CostMeter,
    a: Value,
    b: Value,
    depth: usize,
) -> Result<bool, Halt> {
    if let (Some(a), Some(b)) = (a.as_sequence(), b.as_sequence()) {
        if a.len() != b.len() {
            return Ok(false);
        }
        for (a, b) in a.iter().zip(b.iter()) {
            meter.work(2)?;
            if !equal_within(meter, a, b, deeper(depth)?)? {
                return Ok(false);
            }
        }
        return Ok(true);
    }
    match (a.as_object(), b.as_object()) {
        (Some(a), Some(b)) => Ok(a.len() == b.len() && equal_entries(meter, a, b, deeper(depth)?)?),
        _ => Ok(compare_within(meter, a, b, depth)?.is_eq()),
    }
}

fn equal_entries<'a>(
    meter: &mut CostMeter,
    a: Object<'a>,
    b: Object<'a>,
    depth: usize,
) -> Result<bool, Halt> {
    if let (Object::Built(_), Object::Built(_)) = (a, b) {
        // Looking up a key that is itself an object would start again from the full depth.
        return Ok(compare_entries(meter, a, b, depth)?.is_eq());
    }
    let (json, other) = if let Object::Json(_) = a { (a, b) } else { (b, a) };
    for (key, value) in json.unsorted() {
        meter.work(2)?;
        match other.get(meter, key)? {
            Some(found) if equal_within(meter, value, found, depth)? => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

#[inline]
fn compare_within(
    meter: &mut CostMeter,
    a: Value,
    b: Value,
    depth: usize,
) -> Result<Ordering, Halt> {
    match (a, b) {
        (Value::String(a), Value::String(b)) => {
            meter.work(2 + a.len().min(b.len()) / BYTES_PER_WORK)?;
            Ok(a.cmp(b))
        }
        (Value::Int(a), Value::Int(b)) => {
            meter.work(1)?;
            Ok(a.cmp(&b))
        }
        _ => compare_others(meter, a, b, depth),
    }
}

fn compare_others(
    meter: &mut CostMeter,
    a: Value,
    b: Value,
    depth: usize,
) -> Result<Ordering, Halt> {
    meter.work(2)?;
    if a.type_of() != b.type_of() {
        Ok(a.type_of().cmp(&b.type_of()))
    } else if let (Value::Bool(a), Value::Bool(b)) = (a, b) {
        Ok(a.cmp(&b))
    } else if let (Some(a), Some(b)) = (a.as_number(), b.as_number()) {
        meter.work(a.work() + b.work())?;
        Ok(a.compare(b))
    } else if let (Some(a), Some(b)) = (a.as_sequence(), b.as_sequence()) {
        compare_items(meter, a, b, deeper(depth)?)
    } else if let (Some(a), Some(b)) = (a.as_object(), b.as_object()) {
        compare_entries(meter, a, b, deeper(depth)?)
    } else {
        Ok(Ordering::Equal)
    }
}

fn compare_items(
    meter: &mut CostMeter,
    a: Array,
    b: Array,
    depth: usize,
) -> Result<Ordering, Halt> {
    for (a, b) in a.iter().zip(b.iter()) {
        let order = compare_within(meter, a, b, depth)?;
        if order.is_ne() {
            return Ok(order);
        }
    }
    Ok(a.len().cmp(&b.len()))
}

fn compare_entries(
    meter: &mut CostMeter,
    a: Object,
    b: Object,
    depth: usize,
) -> Result<Ordering, Halt> {
    for (a, b) in a.sorted(meter)?.zip(b.sorted(meter)?) {
        let mut order = compare_within(meter, a.0, b.0, depth)?;
        if order.is_eq() {
            order = compare_within(meter, a.1, b.1, depth)?;
        }
        if order.is_ne() {
            return Ok(order);
        }
    }
    Ok(a.len().cmp(&b.len()))
}
