//! Functions on objects.

use super::{patch::patch, paths, subset::subset};
use crate::{
    builtins::table::{Builtin, binary, ternary, unary},
    runtime::{Context, ValueResult},
    value::{Halt, MAX_DEPTH, Value, deeper, equal},
};

pub(crate) static FUNCTIONS: &[Builtin] = &[
    ternary("object.get", get),
    unary("object.keys", keys),
    binary("object.filter", |cx, object, keys| select(cx, object, keys, true)),
    binary("object.remove", |cx, object, keys| select(cx, object, keys, false)),
    binary("object.union", |cx, a, b| {
        a.object_operand(1)?;
        b.object_operand(2)?;
        Ok(merge(cx, &[a, b], MAX_DEPTH)?)
    }),
    unary("object.union_n", |cx, objects| {
        let objects = cx.collect(objects.array_operand(1)?.iter())?;
        objects.iter().try_for_each(|object| object.object_operand(1).map(drop))?;
        Ok(merge(cx, &objects, MAX_DEPTH)?)
    }),
    binary("object.subset", subset),
    binary("json.filter", paths::filter),
    binary("json.remove", paths::remove),
    binary("json.patch", patch),
];

fn get<'a>(
    cx: &mut Context<'a>,
    object: Value<'a>,
    key: Value<'a>,
    default: Value<'a>,
) -> ValueResult<'a> {
    let fields = object.object_operand(1)?;
    let Some(path) = key.as_array() else {
        return Ok(fields.get(&mut cx.meter, key)?.unwrap_or(default));
    };
    let mut value = object;
    for key in path.iter() {
        cx.meter.work(1)?;
        let Some(inner) = value.index(&mut cx.meter, key)? else { return Ok(default) };
        value = inner;
    }
    Ok(value)
}

fn keys<'a>(cx: &mut Context<'a>, object: Value<'a>) -> ValueResult<'a> {
    let entries = object.object_operand(1)?.sorted(&mut cx.meter)?;
    Ok(Value::Set(cx.collect(entries.map(|(key, _)| key))?.into_bump_slice()))
}

/// The entries whose keys are among `keys`, or else those whose keys are not.
fn select<'a>(
    cx: &mut Context<'a>,
    object: Value<'a>,
    keys: Value<'a>,
    keeps_listed: bool,
) -> ValueResult<'a> {
    let entries = object.object_operand(1)?.sorted(&mut cx.meter)?;
    let keys = match keys.as_array() {
        Some(array) => cx.set_of(array.iter())?,
        None if keys.as_object().is_some() || matches!(keys, Value::Set(_)) => keys,
        None => return Err(keys.mistyped(2, "one of {object, set, array}")),
    };
    let mut kept = cx.vec(0)?;
    for entry in entries {
        cx.meter.work(1)?;
        if keys.index(&mut cx.meter, entry.0)?.is_some() == keeps_listed {
            cx.push(&mut kept, entry)?;
        }
    }
    Ok(Value::Object(kept.into_bump_slice()))
}

/// The union of `objects`. A later value for a key wins, unless both are objects, which merge.
fn merge<'a>(cx: &mut Context<'a>, objects: &[Value<'a>], depth: usize) -> Result<Value<'a>, Halt> {
    let objects = objects.iter().filter_map(|object| object.as_object());
    let mut all = cx.vec(objects.clone().map(|object| object.len()).sum())?;
    all.extend(objects.flat_map(|object| object.unsorted()));
    cx.sort(&mut all, |entry| entry.0)?;
    let mut merged = cx.vec(all.len())?;
    let mut mergeable = cx.vec(0)?;
    for (at, (key, value)) in all.iter().copied().enumerate() {
        if value.as_object().is_some() {
            cx.push(&mut mergeable, value)?;
        } else {
            mergeable.clear();
        }
        if all.get(at + 1).map_or(Ok(false), |next| equal(&mut cx.meter, key, next.0))? {
            continue;
        }
        let value =
            if mergeable.len() > 1 { merge(cx, &mergeable, deeper(depth)?)? } else { value };
        merged.push((key, value));
        mergeable.clear();
    }
    Ok(Value::Object(merged.into_bump_slice()))
}
