//! Merges an apply configuration into an object, as server-side apply does: maps by key, lists by
//! their Kubernetes keys.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde_json::Value;
use usher_cel::json::Json;

use super::{Editor, MutationError};
use crate::kubernetes::{
    field::{FieldPath, closest, did_you_mean},
    schema::Schema,
};

/// The work of telling one list item from the others, in the units of `Editor::charge`.
const WORK_PER_ITEM: usize = 64;

/// What becomes of a configuration that sets an atomic list, map or struct.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Atomics {
    /// It is an error, as in Kubernetes' own policies.
    Refuse,
    Replace,
}

/// The object with `configuration` merged into it.
pub(crate) fn apply<'a>(
    object: Json<'a>,
    configuration: Json<'a>,
    schema: &Schema,
    atomics: Atomics,
    editor: &Editor<'a, '_>,
) -> Result<Json<'a>, MutationError> {
    Merger { atomics, editor }.merge(object, configuration, schema, &FieldPath::default())
}

struct Merger<'e, 'a, 'c> {
    atomics: Atomics,
    editor: &'e Editor<'a, 'c>,
}

impl<'a> Merger<'_, 'a, '_> {
    fn merge(
        &self,
        live: Json<'a>,
        change: Json<'a>,
        schema: &Schema,
        at: &FieldPath,
    ) -> Result<Json<'a>, MutationError> {
        let is_atomic = schema.atomic || schema.resolved().atomic;
        let schema = schema.resolved();
        let refuse = |cause: &str| Err(at.error(cause).into());
        self.editor.charge(16 * at.steps().len())?;
        if !schema.admits(change) {
            return refuse(&format!(
                "expected {}",
                schema.json_type.as_deref().unwrap_or_default()
            ));
        }
        let replaces = self.atomics == Atomics::Replace;
        match &schema.keys {
            _ if change.is_object() && is_atomic && replaces => {
                self.merge_fields(Json::null(), change, schema, at)
            }
            _ if change.is_object() && is_atomic => {
                refuse("may not mutate an atomic map or struct; use a JSONPatch")
            }
            _ if change.is_object() => self.merge_fields(live, change, schema, at),
            Some(keys) if change.is_array() => self.merge_items(live, change, schema, keys, at),
            None if change.is_array() && replaces => Ok(change),
            None if change.is_array() && schema.json_type.is_none() => refuse(
                "this list's keys are unknown; load the kind's CustomResourceDefinition or use a JSONPatch",
            ),
            None if change.is_array() => refuse("may not mutate an atomic list; use a JSONPatch"),
            // Null cannot empty a container, which an apply configuration only ever adds to.
            keys if change.is_null()
                && (live.is_object() || (live.is_array() && keys.is_some())) =>
            {
                Ok(live)
            }
            _ => Ok(change),
        }
    }

    fn merge_fields(
        &self,
        live: Json<'a>,
        change: Json<'a>,
        schema: &Schema,
        at: &FieldPath,
    ) -> Result<Json<'a>, MutationError> {
        self.editor.charge(8 * live.len())?;
        let mut fields: BTreeMap<&str, Json<'a>> = live.entries().collect();
        let anything = Schema::default();
        let other_fields = schema.each.as_deref().or(schema.fields.is_empty().then_some(&anything));
        for (key, value) in change.entries() {
            let at = at.field(key);
            let Some(field) = schema.fields.get(key).map(Box::as_ref).or(other_fields) else {
                let known: Vec<&str> = schema.fields.keys().map(String::as_str).collect();
                let hint = did_you_mean(closest(key, &known));
                let cause = format!("field not declared in schema{hint}");
                return Err(at.error(cause).into());
            };
            let merged =
                self.merge(fields.remove(key).unwrap_or(Json::null()), value, field, &at)?;
            if !merged.is_null() {
                fields.insert(key, merged);
            }
        }
        self.editor.object(&Vec::from_iter(fields))
    }

    fn merge_items(
        &self,
        live: Json<'a>,
        change: Json<'a>,
        list: &Schema,
        keys: &[String],
        at: &FieldPath,
    ) -> Result<Json<'a>, MutationError> {
        self.editor.charge(WORK_PER_ITEM * (live.len() + change.len()))?;
        let anything = Schema::default();
        let schema = list.each.as_deref().unwrap_or(&anything);
        let identity = |item: Json<'_>| identity(item, keys, schema.resolved());
        let existing_ids =
            Vec::from_iter(live.items().map(|item| identity(item).unwrap_or_default()));
        let changed_ids = change.items().enumerate().map(|(index, item)| {
            let needs_key = || at.item(index).error(format!("needs its key: {}", keys.join(", ")));
            identity(item).ok_or_else(needs_key)
        });
        let changed_ids = changed_ids.collect::<Result<Vec<_>, _>>()?;
        let named: HashSet<&String> = changed_ids.iter().collect();
        at.require(named.len() == changed_ids.len(), "holds two items with the same key")?;

        let mut existing: Vec<Option<Json<'a>>> = live.items().map(Some).collect();
        let position: HashMap<&String, usize> = existing_ids.iter().zip(0..).collect();
        let mut next_shared = vec![None; changed_ids.len() + 1];
        for (index, id) in changed_ids.iter().enumerate().rev() {
            next_shared[index] = position.get(id).copied().or(next_shared[index + 1]);
        }
        // Named items take the configuration's order. The others keep theirs, and go ahead of a new
        // item unless they stood behind the next item that both lists have.
        let mut merged = Vec::new();
        let mut passed = 0;
        let mut pass_until =
            |end: usize, existing: &mut [Option<Json<'a>>], merged: &mut Vec<_>| {
                let end = if end < passed { existing.len() } else { end };
                let unnamed = (passed..end).filter(|index| !named.contains(&existing_ids[*index]));
                merged.extend(unnamed.filter_map(|index| existing[index].take()));
                passed = end;
            };
        for (index, item) in change.items().enumerate() {
            pass_until(next_shared[index].unwrap_or(existing.len()), &mut existing, &mut merged);
            let stored = position.get(&changed_ids[index]).and_then(|at| existing[*at].take());
            merged.push(self.merge(
                stored.unwrap_or(Json::null()),
                item,
                schema,
                &at.item(index),
            )?);
        }
        pass_until(existing.len(), &mut existing, &mut merged);
        self.editor.list(&merged)
    }
}

/// The text that tells an item from the others in its list. `None` if it lacks a key field.
fn identity(item: Json<'_>, keys: &[String], schema: &Schema) -> Option<String> {
    if keys.is_empty() {
        return Some(item.to_value().to_string());
    }
    let part = |key: &String| {
        // In Kubernetes' own types an empty default only says that the field cannot be absent.
        let is_meant =
            |default: &Value| schema.go_type.is_none() || (*default != "" && *default != 0);
        let default = || schema.fields.get(key)?.default.clone().filter(is_meant);
        Some(item.get(key).map(Json::to_value).or_else(default)?.to_string())
    };
    Some(keys.iter().map(part).collect::<Option<Vec<_>>>()?.join(","))
}
