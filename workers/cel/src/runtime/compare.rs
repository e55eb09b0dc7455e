//! Equality and order, as cel-go has them.

use std::cmp::Ordering;

use usher_eval::value::{MAX_NESTING, Val, map, same_text};

use super::{Cause, CostMeter, Fault, NO_OVERLOAD, TOO_DEEP};

/// Deep equality. Every step is metered, since shared parts can make a small value vast.
pub(crate) fn equal(meter: &mut CostMeter, a: &Val, b: &Val) -> Result<bool, Fault<'static>> {
    equal_within(meter, a, b, MAX_NESTING)
}

fn equal_within(
    meter: &mut CostMeter,
    a: &Val,
    b: &Val,
    depth: usize,
) -> Result<bool, Fault<'static>> {
    let depth = depth.checked_sub(1).ok_or(TOO_DEEP)?;
    meter.work(1 + a.text_len().min(b.text_len()) / 64)?;
    match (a, b) {
        (Val::List(a), Val::List(b)) if a.len() == b.len() => {
            for (a, b) in a.iter().zip(*b) {
                if !equal_within(meter, a, b, depth)? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
        (Val::Map(a), Val::Map(b)) => equal_entries(meter, a, b, depth),
        (Val::Struct(a), Val::Struct(b)) => {
            Ok(a.name == b.name && equal_entries(meter, a.fields, b.fields, depth)?)
        }
        (Val::Optional(Some(a)), Val::Optional(Some(b))) => equal_within(meter, a, b, depth),
        _ => Ok(equal_scalars(a, b)),
    }
}

fn equal_entries(
    meter: &mut CostMeter,
    a: &[map::Entry],
    b: &[map::Entry],
    depth: usize,
) -> Result<bool, Fault<'static>> {
    if a.len() != b.len() {
        return Ok(false);
    }
    for ((key, value), (beside, its_value)) in a.iter().zip(b) {
        meter.work(map::lookup_work(key))?;
        // Equal maps nearly always have one order. Searching a large one takes many steps.
        let other = if matches!((key, beside), (Val::Str(a), Val::Str(b)) if same_text(a, b)) {
            Some(its_value)
        } else {
            meter.work(map::lookup_work(key) * b.len().ilog2() as usize)?;
            map::get(b, key)
        };
        match other {
            Some(other) if equal_within(meter, value, other, depth)? => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

fn equal_scalars(a: &Val, b: &Val) -> bool {
    match (a, b) {
        (Val::Null, Val::Null) | (Val::Optional(None), Val::Optional(None)) => true,
        (Val::Str(a), Val::Str(b)) | (Val::Type(a), Val::Type(b)) => same_text(a, b),
        (Val::Quantity(a), Val::Quantity(b)) => a.compare(b).is_eq(),
        (Val::Url(a), Val::Url(b)) => a.text == b.text,
        (Val::Ip(a), Val::Ip(b)) => a == b,
        (Val::Cidr(a), Val::Cidr(b)) => a == b,
        (Val::Semver(a), Val::Semver(b)) => a == b,
        (Val::Image(a), Val::Image(b)) => a == b,
        (Val::Format(a), Val::Format(b)) => a.name == b.name,
        _ => order(a, b).is_ok_and(Ordering::is_eq),
    }
}

/// The order of two values. It fails for NaN, and for types that cannot be compared.
pub(crate) fn order(a: &Val, b: &Val) -> Result<Ordering, Fault<'static>> {
    Ok(match (*a, *b) {
        (Val::Int(a), Val::Int(b)) | (Val::Duration(a), Val::Duration(b)) => a.cmp(&b),
        (Val::Uint(a), Val::Uint(b)) => a.cmp(&b),
        (Val::Int(a), Val::Uint(b)) => i128::from(a).cmp(&b.into()),
        (Val::Uint(a), Val::Int(b)) => i128::from(a).cmp(&b.into()),
        (Val::Bool(a), Val::Bool(b)) => a.cmp(&b),
        (Val::Str(a), Val::Str(b)) => a.cmp(b),
        (Val::Bytes(a), Val::Bytes(b)) => a.cmp(b),
        (Val::Timestamp(a), Val::Timestamp(b)) => a.nanos().cmp(&b.nanos()),
        _ => double(a)?
            .partial_cmp(&double(b)?)
            .ok_or(&Cause::Text("NaN values cannot be ordered"))?,
    })
}

/// A number as a double. To compare with a double, cel-go rounds an integer to the nearest double.
fn double(value: &Val) -> Result<f64, Fault<'static>> {
    match *value {
        Val::Double(value) => Ok(value),
        Val::Int(value) => Ok(value as f64),
        Val::Uint(value) => Ok(value as f64),
        _ => Err(NO_OVERLOAD),
    }
}

pub(crate) fn is_ordered_type(value: &Val) -> bool {
    use Val::{Bool, Bytes, Double, Duration, Int, Str, Timestamp, Uint};
    matches!(
        value,
        Int(_) | Uint(_) | Double(_) | Bool(_) | Duration(_) | Timestamp(_) | Str(_) | Bytes(_)
    )
}
