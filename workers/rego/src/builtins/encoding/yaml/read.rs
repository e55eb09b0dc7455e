//! Reading the first document of a YAML text.

use usher_eval::{
    value::Val,
    yaml::{self, ReadError},
};

use crate::{
    runtime::{Context, Fault, ValueResult},
    value::{Halt, MAX_DEPTH, Number, Value},
};

pub(super) fn unmarshal<'a>(cx: &mut Context<'a>, text: Value<'a>) -> ValueResult<'a> {
    let text = text.string_operand(1)?;
    match yaml::read(cx.arena, &mut cx.meter, text, MAX_DEPTH) {
        Ok(document) => Ok(import(cx, &document)?),
        Err(ReadError::Invalid) => {
            Err(Fault::Failed("the string is not YAML that has a JSON form"))
        }
        Err(ReadError::TooDeep) => Err(Halt::TooDeep.into()),
        Err(ReadError::Stopped(stop)) => Err(stop.into()),
    }
}

/// A copy of `value` in which numbers are as OPA reads them from JSON text.
fn import<'a>(cx: &mut Context<'a>, value: &Val<'a>) -> Result<Value<'a>, Halt> {
    match *value {
        Val::Uint(number) => cx.number(&number.to_string()),
        Val::Double(number) => cx.number(&Number::Double(number).text()),
        Val::List(items) => {
            let mut copies = cx.vec(items.len())?;
            for item in items {
                copies.push(import(cx, item)?);
            }
            Ok(Value::Array(copies.into_bump_slice()))
        }
        Val::Map(entries) => {
            let mut copies = cx.vec(entries.len())?;
            for (key, value) in entries {
                copies.push((Value::from(key), import(cx, value)?));
            }
            cx.object(copies)
        }
        _ => Ok(Value::from(value)),
    }
}
