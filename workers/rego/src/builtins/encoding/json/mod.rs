//! JSON as Go writes and reads it. A number keeps its text.

mod read;
mod write;

use self::write::{Indentation, marshal};
use crate::{
    builtins::{
        operands::is_valid,
        table::{Builtin, binary, unary},
    },
    runtime::{Context, Fault, ValueResult},
    value::{Halt, MAX_DEPTH, Value, deeper},
};

pub(crate) static FUNCTIONS: &[Builtin] = &[
    unary("json.marshal", |cx, value| marshal_with_options(cx, value, Value::Object(&[]))),
    binary("json.marshal_with_options", marshal_with_options),
    unary("json.unmarshal", read::unmarshal),
    unary("json.is_valid", |cx, text| is_valid(read::validate(cx, text))),
];

fn marshal_with_options<'a>(
    cx: &mut Context<'a>,
    value: Value<'a>,
    options: Value<'a>,
) -> ValueResult<'a> {
    let options = options.object_operand(2)?;
    let mut indentation = Indentation { prefix: "", indent: "\t" };
    let mut is_pretty = options.len() > 0;
    for (key, option) in options.unsorted() {
        match (key, option) {
            (Value::String("prefix"), Value::String(prefix)) => indentation.prefix = prefix,
            (Value::String("indent"), Value::String(indent)) => indentation.indent = indent,
            (Value::String("pretty"), Value::Bool(pretty)) => is_pretty = pretty,
            _ => return Err(Fault::Operand(2, "has an unknown key, or a value of the wrong type")),
        }
    }
    let value = with_string_keys(cx, value)?;
    Ok(marshal(cx, value, is_pretty.then_some(indentation))?)
}

/// `value` with each key that is no string replaced by its JSON text.
pub(super) fn with_string_keys<'a>(
    cx: &mut Context<'a>,
    value: Value<'a>,
) -> Result<Value<'a>, Halt> {
    rekey(cx, value, MAX_DEPTH)
}

fn rekey<'a>(cx: &mut Context<'a>, value: Value<'a>, depth: usize) -> Result<Value<'a>, Halt> {
    match value {
        Value::Array(items) | Value::Set(items) => {
            let mut copies = cx.vec(items.len())?;
            for item in items {
                copies.push(rekey(cx, *item, deeper(depth)?)?);
            }
            Ok(Value::Array(copies.into_bump_slice()))
        }
        Value::Object(entries) => {
            let mut copies = cx.vec(entries.len())?;
            for (key, value) in entries {
                let key = rekey(cx, *key, deeper(depth)?)?;
                let name = if key.as_str().is_some() { key } else { marshal(cx, key, None)? };
                copies.push((name, rekey(cx, *value, deeper(depth)?)?));
            }
            cx.object(copies)
        }
        _ => Ok(value),
    }
}
