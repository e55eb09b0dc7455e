//! Hides the parts of `request` and `namespaceObject` that the API server hides.

use usher_eval::value::Val;

use crate::runtime::{Context, Fault, InputName, ValResult};

/// The fields of a Namespace's metadata that expressions may see.
const NAMESPACE_METADATA: [&str; 12] = [
    "name",
    "generateName",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "labels",
    "annotations",
    "finalizers",
];

/// An input without the parts that the API server keeps from its own policies.
pub(super) fn trimmed<'a>(cx: &mut Context<'a>, input: InputName, whole: Val<'a>) -> ValResult<'a> {
    rewrite(cx, whole, |cx, key, value| {
        Ok(match (input, key) {
            (InputName::Request, "uid") => Some(Val::Str("")),
            (InputName::Request, "object" | "oldObject") => Some(Val::Null),
            (InputName::NamespaceObject, "kind" | "apiVersion") => None,
            (InputName::NamespaceObject, "metadata") => {
                Some(rewrite(cx, value, |_, key, value| {
                    Ok(NAMESPACE_METADATA.contains(&key).then_some(value))
                })?)
            }
            _ => Some(value),
        })
    })
}

/// A copy of `object` in which `change` has replaced or dropped each field.
fn rewrite<'a>(
    cx: &mut Context<'a>,
    object: Val<'a>,
    change: impl Fn(&mut Context<'a>, &str, Val<'a>) -> Result<Option<Val<'a>>, Fault<'a>>,
) -> ValResult<'a> {
    let Val::Map(entries) = object else { return Ok(object) };
    let mut kept = cx.vec(entries.len())?;
    for &(key, value) in entries {
        if let Val::Str(name) = key {
            kept.extend(change(cx, name, value)?.map(|value| (key, value)));
        }
    }
    Ok(Val::Map(kept.into_bump_slice()))
}
