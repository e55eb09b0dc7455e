//! Merges an apply configuration into an object, as server-side apply does: maps by key, lists by
//! their Kubernetes keys, and nothing that is atomic.

use foldhash::{HashMap, HashSet};
use serde_json::{Map, Value};

use crate::kubernetes::{
    field::{FieldPath, closest},
    schema::Schema,
};

pub(super) fn apply(object: &mut Value, change: Value, schema: &Schema) -> Result<(), String> {
    merge(object, change, schema, &FieldPath::default())
        .map_err(|error| format!("invalid ApplyConfiguration: {error}"))
}

type Merged = Result<(), crate::kubernetes::field::FieldError>;

fn merge(live: &mut Value, change: Value, schema: &Schema, at: &FieldPath) -> Merged {
    let atomic = schema.atomic;
    let schema = schema.resolved();
    if !schema.admits(&change) {
        return Err(
            at.error(format!("expected {}", schema.json_type.as_deref().unwrap_or_default()))
        );
    }
    match (change, &schema.keys) {
        (Value::Object(_), _) if atomic || schema.atomic => {
            Err(at.error("may not mutate an atomic map or struct; use a JSONPatch"))
        }
        (Value::Object(change), _) => merge_fields(live, change, schema, at),
        (Value::Array(change), Some(keys)) => merge_items(live, change, schema, keys, at),
        (Value::Array(_), None) if schema.json_type.is_none() => Err(at.error(
            "this list's keys are unknown; load the kind's CustomResourceDefinition or use a JSONPatch",
        )),
        (Value::Array(_), None) => Err(at.error("may not mutate an atomic list; use a JSONPatch")),
        // Null cannot empty a container, which an apply configuration only ever adds to.
        (Value::Null, _) if live.is_object() || (live.is_array() && schema.keys.is_some()) => Ok(()),
        (scalar, _) => {
            *live = scalar;
            Ok(())
        }
    }
}

fn merge_fields(
    live: &mut Value,
    change: Map<String, Value>,
    schema: &Schema,
    at: &FieldPath,
) -> Merged {
    let mut fields = if let Value::Object(fields) = live.take() { fields } else { Map::new() };
    let anything = Schema::default();
    let open = schema.each.as_deref().or(schema.fields.is_empty().then_some(&anything));
    for (key, value) in change {
        let at = at.field(&key);
        let Some(field) = schema.fields.get(&key).or(open) else {
            let known: Vec<&str> = schema.fields.keys().map(String::as_str).collect();
            let hint = closest(&key, &known).map(|name| format!("; did you mean {name:?}?"));
            return Err(
                at.error(format!("field not declared in schema{}", hint.unwrap_or_default()))
            );
        };
        let mut merged = fields.remove(&key).unwrap_or_default();
        merge(&mut merged, value, field, &at)?;
        if !merged.is_null() {
            fields.insert(key, merged);
        }
    }
    *live = Value::Object(fields);
    Ok(())
}

fn merge_items(
    live: &mut Value,
    change: Vec<Value>,
    list: &Schema,
    keys: &[String],
    at: &FieldPath,
) -> Merged {
    let anything = Schema::default();
    let schema = list.each.as_deref().unwrap_or(&anything);
    let identity = |item: &Value| identity(item, keys, schema.resolved());
    let existing = if let Value::Array(items) = live.take() { items } else { Vec::new() };
    let existing_ids: Vec<String> =
        existing.iter().map(|item| identity(item).unwrap_or_default()).collect();
    let mut changed_ids = Vec::new();
    for (index, item) in change.iter().enumerate() {
        let needs = || at.item(index).error(format!("needs its key: {}", keys.join(", ")));
        changed_ids.push(identity(item).ok_or_else(needs)?);
    }
    let named: HashSet<&String> = changed_ids.iter().collect();
    at.require(named.len() == changed_ids.len(), "holds two items with the same key")?;

    let mut existing: Vec<Option<Value>> = existing.into_iter().map(Some).collect();
    let position: HashMap<&String, usize> = existing_ids.iter().zip(0..).collect();
    let mut next_shared = vec![None; change.len() + 1];
    for (index, id) in changed_ids.iter().enumerate().rev() {
        next_shared[index] = position.get(id).copied().or(next_shared[index + 1]);
    }
    // Named items take the configuration's order. The others keep theirs, and go ahead of a new
    // item unless they stood behind the next item that both lists have.
    let mut merged = Vec::new();
    let mut passed = 0;
    let mut pass_until = |end: usize, existing: &mut [Option<Value>], merged: &mut Vec<Value>| {
        let end = if end < passed { existing.len() } else { end };
        let unnamed = (passed..end).filter(|index| !named.contains(&existing_ids[*index]));
        merged.extend(unnamed.filter_map(|index| existing[index].take()));
        passed = end;
    };
    for (index, item) in change.into_iter().enumerate() {
        pass_until(next_shared[index].unwrap_or(existing.len()), &mut existing, &mut merged);
        let stored = position.get(&changed_ids[index]).and_then(|at| existing[*at].take());
        let mut stored = stored.unwrap_or_default();
        merge(&mut stored, item, schema, &at.item(index))?;
        merged.push(stored);
    }
    pass_until(existing.len(), &mut existing, &mut merged);
    *live = Value::Array(merged);
    Ok(())
}

/// What tells an item from the others in its list.
fn identity(item: &Value, keys: &[String], schema: &Schema) -> Option<String> {
    if keys.is_empty() {
        return Some(item.to_string());
    }
    let default = |key: &String| schema.fields.get(key)?.default.as_ref();
    let parts = keys.iter().map(|key| item.get(key).or_else(|| default(key)).map(Value::to_string));
    parts.collect::<Option<Vec<_>>>().map(|parts| parts.join(","))
}
