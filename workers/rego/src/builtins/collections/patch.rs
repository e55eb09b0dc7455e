//! `json.patch`: RFC 6902, on sets and on keys of any type too.

use super::paths::segments;
use crate::{
    runtime::{Context, Fault, ValueResult},
    value::{Array, MAX_DEPTH, Value, deeper, equal, search},
};

const NO_SUCH_PATH: Fault = Fault::Failed("a path of the patch does not exist");

#[derive(Clone, Copy)]
enum Edit<'a> {
    Add(Value<'a>),
    Remove,
    /// Puts a changed child where the child was.
    Update(Value<'a>),
}

pub(super) fn patch<'a>(
    cx: &mut Context<'a>,
    target: Value<'a>,
    patch: Value<'a>,
) -> ValueResult<'a> {
    let mut operations = patch.array_operand(2)?.iter();
    operations.try_fold(target, |target, operation| apply(cx, target, operation))
}

fn apply<'a>(cx: &mut Context<'a>, target: Value<'a>, operation: Value<'a>) -> ValueResult<'a> {
    cx.meter.work(20)?;
    let operation = operation.as_object().ok_or(Fault::Failed("an operation is no object"))?;
    let field =
        |name| operation.field(name).ok_or(Fault::Failed("an operation lacks an attribute"));
    let path = segments(cx, field("path")?)?;
    let (target, value) = match field("op")?.as_str() {
        Some("add") => (target, field("value")?),
        Some("replace") if path.is_empty() => return field("value"),
        Some("replace") => (edit(cx, target, path, Edit::Remove, MAX_DEPTH)?, field("value")?),
        Some("remove") => return edit(cx, target, path, Edit::Remove, MAX_DEPTH),
        Some(op @ ("copy" | "move")) => {
            let from = segments(cx, field("from")?)?;
            let value = read(cx, target, from)?;
            let stays = op == "copy" || from.is_empty() && path.is_empty();
            (if stays { target } else { edit(cx, target, from, Edit::Remove, MAX_DEPTH)? }, value)
        }
        Some("test") => {
            let found = read(cx, target, path)?;
            let holds = equal(&mut cx.meter, found, field("value")?)?;
            return if holds {
                Ok(target)
            } else {
                Err(Fault::Failed("a test of the patch failed"))
            };
        }
        _ => return Err(Fault::Failed("unrecognized op")),
    };
    edit(cx, target, path, Edit::Add(value), MAX_DEPTH)
}

/// The key that `segment` stands for in `parent`. For an array it is an index, and `-` is the end.
fn key_in<'a>(cx: &mut Context<'a>, parent: Value<'a>, segment: Value<'a>) -> ValueResult<'a> {
    cx.meter.work(2)?;
    match (parent.as_array(), segment) {
        (Some(array), Value::String("-")) => Ok(Value::count(array.len())),
        (Some(_), Value::String(digits)) => {
            cx.scan(digits)?;
            let is_padded = digits.starts_with('0') && digits != "0";
            digits.parse().ok().filter(|_| !is_padded).map(Value::Int).ok_or(NO_SUCH_PATH)
        }
        _ => Ok(segment),
    }
}

fn read<'a>(cx: &mut Context<'a>, target: Value<'a>, path: Array<'a>) -> ValueResult<'a> {
    path.iter().try_fold(target, |parent, segment| {
        let key = key_in(cx, parent, segment)?;
        parent.index(&mut cx.meter, key)?.ok_or(NO_SUCH_PATH)
    })
}

/// A copy of `target` with `change` made at the end of `path`.
fn edit<'a>(
    cx: &mut Context<'a>,
    target: Value<'a>,
    path: Array<'a>,
    change: Edit<'a>,
    depth: usize,
) -> ValueResult<'a> {
    let Some(segment) = path.get(0) else {
        return if let Edit::Add(value) = change { Ok(value) } else { Err(NO_SUCH_PATH) };
    };
    let key = key_in(cx, target, segment)?;
    let child = target.index(&mut cx.meter, key)?.ok_or(NO_SUCH_PATH);
    let change = match change {
        _ if path.len() > 1 => {
            Edit::Update(edit(cx, child?, path.slice(1..path.len()), change, deeper(depth)?)?)
        }
        Edit::Remove => child.map(|_| change)?,
        _ => change,
    };
    edit_child(cx, target, key, change)
}

fn edit_child<'a>(
    cx: &mut Context<'a>,
    parent: Value<'a>,
    key: Value<'a>,
    change: Edit<'a>,
) -> ValueResult<'a> {
    let new = if let Edit::Add(value) | Edit::Update(value) = change { Some(value) } else { None };
    if let Some(array) = parent.as_array() {
        let at = key.as_number().and_then(|it| usize::try_from(it.as_i64()?).ok());
        let at = at.filter(|at| *at <= array.len()).ok_or(NO_SUCH_PATH)?;
        let after = array.slice(at + usize::from(!matches!(change, Edit::Add(_)))..array.len());
        return Ok(cx.array(array.slice(0..at).iter().chain(new).chain(after.iter()))?);
    }
    if let Value::Set(elements) = parent {
        if let Edit::Add(value) = change
            && !equal(&mut cx.meter, key, value)?
        {
            return Err(Fault::Failed("a set's key must equal the value that is added"));
        }
        let old = search(&mut cx.meter, elements, |element| *element, key)?.ok();
        let others = elements.iter().enumerate().filter(|(at, _)| Some(*at) != old);
        return Ok(cx.set_of(others.map(|(_, element)| *element).chain(new))?);
    }
    let sorted = parent.as_object().ok_or(NO_SUCH_PATH)?.sorted(&mut cx.meter)?;
    let mut entries = cx.vec(sorted.len() + 1)?;
    entries.extend(sorted);
    let place = search(&mut cx.meter, &entries, |entry| entry.0, key)?;
    let replaced = place.map_or_else(|at| at..at, |at| at..at + 1);
    entries.splice(replaced, new.map(|value| (key, value)));
    Ok(Value::Object(entries.into_bump_slice()))
}
