//! `object.subset`.

use usher_eval::CostMeter;

use crate::{
    runtime::{Context, Fault, ValueResult},
    value::{Array, Halt, MAX_DEPTH, Type, Value, deeper, equal},
};

pub(super) fn subset<'a>(
    cx: &mut Context<'a>,
    whole: Value<'a>,
    part: Value<'a>,
) -> ValueResult<'a> {
    let meter = &mut cx.meter;
    match (whole.as_array(), part) {
        (Some(array), Value::Set(elements)) => {
            // OPA counts the items that the set has, a repeated one each time.
            let mut found = 0;
            for item in array.iter() {
                meter.work(1)?;
                found += usize::from(part.index(meter, item)?.is_some());
            }
            Ok(Value::Bool(!array.is_empty() && found >= elements.len()))
        }
        _ if whole.type_of() == part.type_of() && whole.type_of() > Type::String => {
            Ok(Value::Bool(includes(meter, whole, part, MAX_DEPTH)?))
        }
        _ => Err(Fault::Operand(2, "must have the type of operand 1, or be a set within an array")),
    }
}

fn includes(meter: &mut CostMeter, whole: Value, part: Value, depth: usize) -> Result<bool, Halt> {
    if let (Some(whole), Some(part)) = (whole.as_object(), part.as_object()) {
        for (key, part) in part.unsorted() {
            meter.work(2)?;
            match whole.get(meter, key)? {
                Some(whole) if includes(meter, whole, part, deeper(depth)?)? => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    } else if let (Value::Set(_), Value::Set(elements)) = (whole, part) {
        for element in elements {
            if whole.index(meter, *element)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    } else if let (Some(whole), Some(part)) = (whole.as_array(), part.as_array()) {
        has_run(meter, whole, part)
    } else {
        equal(meter, whole, part)
    }
}

/// Whether `part`'s items follow one another somewhere in `whole`.
fn has_run(meter: &mut CostMeter, whole: Array, part: Array) -> Result<bool, Halt> {
    for end in part.len()..=whole.len() {
        if equal(meter, whole.slice(end - part.len()..end).into(), part.into())? {
            return Ok(true);
        }
    }
    Ok(false)
}
