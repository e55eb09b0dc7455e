//! JSON Patch as the API server applies it, which is more lenient than RFC 6902: a missing key
//! reads as null and can be replaced, and a negative index counts from the end.

use serde::Deserialize;
use serde_json::Value;

use super::Halt;
use crate::policy::expression::Context;

/// No object that Kubernetes stores is this large or this deep. Without limits a few `copy`
/// operations could double an object until memory or the stack ran out.
const MAX_ADDED_BYTES: usize = 8 << 20;
const MAX_DEPTH: usize = 200;

#[derive(Deserialize)]
struct Operation {
    #[serde(default)]
    op: String,
    #[serde(default)]
    path: String,
    #[serde(default)]
    from: String,
    #[serde(default)]
    value: Value,
}

/// False if a `test` failed. The object is then half patched, as it is after an error.
pub(crate) fn apply(object: &mut Value, patch: Value, context: Context<'_>) -> Result<bool, Halt> {
    let operations: Vec<Operation> = serde_json::from_value(patch)
        .map_err(|_| "JSON Patch: expected a list of operations".to_owned())?;
    let mut added = 0;
    for (index, operation) in operations.into_iter().enumerate() {
        if index % 32 == 31 || added > 1 << 16 {
            context.check()?;
        }
        let context = format!(
            "JSON Patch: {} operation does not apply to {:?}",
            operation.op, operation.path
        );
        if !step(object, operation, &mut added).map_err(|cause| format!("{context}: {cause}"))? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn step(object: &mut Value, operation: Operation, added: &mut usize) -> Result<bool, &'static str> {
    let Operation { op, path, from, value } = operation;
    let value = match op.as_str() {
        "test" => return Ok(same(read(object, &path)?, &value)),
        "remove" => return take(object, &path).map(|_| true),
        "add" | "replace" => value,
        "move" => take(object, &from)?,
        "copy" => read(object, &from)?.clone(),
        _ => return Err("no such operation"),
    };
    let (bytes, depth) = measure(&value);
    *added += bytes;
    if *added > MAX_ADDED_BYTES || depth + path.matches('/').count() > MAX_DEPTH {
        return Err("the object would grow too large");
    }
    if path.is_empty() {
        *object = value;
        return Ok(true);
    }
    match parent(object, &path)? {
        (Value::Object(fields), key) => _ = fields.insert(key, value),
        (Value::Array(items), key) if op == "replace" => {
            let index = position(&key, items.len())?;
            items[index] = value;
        }
        (Value::Array(items), key) if key == "-" => items.push(value),
        (Value::Array(items), key) => items.insert(position(&key, items.len() + 1)?, value),
        _ => return Err(NO_PARENT),
    }
    Ok(true)
}

const NO_PARENT: &str = "its parent is missing";

/// The container that a pointer ends in, and the last key.
fn parent<'a>(
    object: &'a mut Value,
    pointer: &str,
) -> Result<(&'a mut Value, String), &'static str> {
    let keys = pointer.strip_prefix('/').ok_or("a path starts with /")?.split('/');
    let mut keys: Vec<String> = keys.map(|key| key.replace("~1", "/").replace("~0", "~")).collect();
    let last = keys.pop().unwrap_or_default();
    let container = keys.iter().try_fold(object, |container, key| match container {
        Value::Object(fields) => fields.get_mut(key).ok_or(NO_PARENT),
        Value::Array(items) => position(key, items.len()).map(|index| &mut items[index]),
        _ => Err(NO_PARENT),
    })?;
    Ok((container, last))
}

fn read<'a>(object: &'a mut Value, pointer: &str) -> Result<&'a Value, &'static str> {
    if pointer.is_empty() {
        return Ok(object);
    }
    match parent(object, pointer)? {
        (Value::Object(fields), key) => Ok(fields.get(&key).unwrap_or(&Value::Null)),
        (Value::Array(items), key) => Ok(&items[position(&key, items.len())?]),
        _ => Err(NO_PARENT),
    }
}

fn take(object: &mut Value, pointer: &str) -> Result<Value, &'static str> {
    match parent(object, pointer)? {
        (Value::Object(fields), key) => fields.remove(&key).ok_or("there is no such key"),
        (Value::Array(items), key) => Ok(items.remove(position(&key, items.len())?)),
        _ => Err(NO_PARENT),
    }
}

/// An index below `len`.
fn position(key: &str, len: usize) -> Result<usize, &'static str> {
    let index: isize = key.parse().map_err(|_| "a list's index is not a number")?;
    let index = usize::try_from(index).ok().or_else(|| len.checked_add_signed(index));
    index.filter(|index| *index < len).ok_or("a list's index is out of range")
}

/// Equality as JSON text has it, where 1.0 is written 1.
fn same(a: &Value, b: &Value) -> bool {
    a == b || (a.is_f64() != b.is_f64() && a.is_number() && a.as_f64() == b.as_f64())
}

/// Roughly the bytes in memory, and the depth.
fn measure(value: &Value) -> (usize, usize) {
    let add = |(bytes, depth): (usize, usize), (key, child): (usize, &Value)| {
        let (child_bytes, child_depth) = measure(child);
        (bytes + key + child_bytes, depth.max(child_depth + 1))
    };
    let own = (size_of::<Value>(), 0);
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, child)| (key.len(), child)).fold(own, add)
        }
        Value::Array(items) => items.iter().map(|child| (0, child)).fold(own, add),
        Value::String(text) => (own.0 + text.len(), 0),
        _ => own,
    }
}
