//! `json.filter` and `json.remove`, and the paths that they and `json.patch` take.

use crate::{
    runtime::{Context, Fault, ValueResult},
    value::{Array, Halt, MAX_DEPTH, Value, deeper, equal},
};

/// The segments of a path, which is an array of them or a JSON pointer such as `/a/0`.
pub(super) fn segments<'a>(cx: &mut Context<'a>, path: Value<'a>) -> Result<Array<'a>, Fault> {
    let Value::String(pointer) = path else {
        let unfit = Fault::Operand(2, "must hold paths that are strings or arrays of segments");
        return path.as_array().ok_or(unfit);
    };
    cx.meter.work(pointer.len())?;
    let mut segments = cx.vec(0)?;
    for segment in pointer.trim_start_matches('/').split('/').filter(|_| !pointer.is_empty()) {
        let mut unescaped = Value::String(segment);
        if segment.contains('~') {
            unescaped = cx.string(&segment.replace("~1", "/").replace("~0", "~"))?;
        }
        cx.push(&mut segments, unescaped)?;
    }
    Ok(Array::Built(segments.into_bump_slice()))
}

pub(super) fn filter<'a>(
    cx: &mut Context<'a>,
    object: Value<'a>,
    paths: Value<'a>,
) -> ValueResult<'a> {
    apply(cx, object, paths, true)
}

pub(super) fn remove<'a>(
    cx: &mut Context<'a>,
    object: Value<'a>,
    paths: Value<'a>,
) -> ValueResult<'a> {
    apply(cx, object, paths, false)
}

fn apply<'a>(
    cx: &mut Context<'a>,
    object: Value<'a>,
    paths: Value<'a>,
    keeps_listed: bool,
) -> ValueResult<'a> {
    object.object_operand(1)?;
    let paths = paths.sequence_operand(2)?;
    let mut parsed = cx.vec(paths.len())?;
    for path in paths.iter() {
        parsed.push(segments(cx, path)?);
    }
    Ok(prune(cx, object, &parsed, keeps_listed, MAX_DEPTH)?)
}

/// `value` with only what `paths` lead to, or else without it.
fn prune<'a>(
    cx: &mut Context<'a>,
    value: Value<'a>,
    paths: &[Array<'a>],
    keeps_listed: bool,
    depth: usize,
) -> Result<Value<'a>, Halt> {
    let Some(children) = value.children(&mut cx.meter)? else { return Ok(value) };
    let mut kept = cx.vec(0)?;
    let mut tails = cx.vec(paths.len())?;
    for (mut key, child) in children {
        if let (Value::Int(index), Some(_)) = (key, value.as_array()) {
            key = cx.format(format_args!("{index}"))?;
        }
        cx.meter.work(1 + paths.len())?;
        tails.clear();
        for path in paths {
            if path.get(0).map_or(Ok(false), |head| equal(&mut cx.meter, head, key))? {
                tails.push(path.slice(1..path.len()));
            }
        }
        let is_listed = tails.iter().any(|tail| tail.is_empty());
        if !is_listed && !tails.is_empty() {
            let pruned = prune(cx, child, &tails, keeps_listed, deeper(depth)?)?;
            cx.push(&mut kept, (key, pruned))?;
        } else if is_listed == keeps_listed {
            cx.push(&mut kept, (key, child))?;
        }
    }
    match value {
        Value::Set(_) => cx.set_of(kept.iter().map(|entry| entry.1)),
        _ if value.as_array().is_some() => cx.array(kept.iter().map(|entry| entry.1)),
        _ => Ok(Value::Object(kept.into_bump_slice())),
    }
}
