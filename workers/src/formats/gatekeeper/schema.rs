//! A template's schema of the parameters, made fit for a CustomResourceDefinition.

use serde_json::{Map, Value, json};

use super::reading::Reading;
use crate::{
    kubernetes::field::{FieldError, FieldPath, closest, did_you_mean},
    policy::Lint,
};

pub(super) const PRESERVES: &str = "x-kubernetes-preserve-unknown-fields";
pub(super) const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const TYPES: [&str; 6] = ["object", "array", "string", "integer", "number", "boolean"];
/// The keywords that Kubernetes takes, apart from its own `x-kubernetes-` ones.
const KEYWORDS: [&str; 29] = [
    "type",
    "properties",
    "additionalProperties",
    "items",
    "required",
    "default",
    "nullable",
    "enum",
    "format",
    "pattern",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
    "minProperties",
    "maxProperties",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "title",
    "description",
    "example",
];

/// The schema with only the keywords that Kubernetes takes. A legacy one may lack types, and keeps
/// unknown fields. Any other must be structural.
pub(super) fn read(
    schema: &Value,
    is_legacy: bool,
    at: &FieldPath,
    reading: &mut Reading,
) -> Result<Value, FieldError> {
    let Some(given) = schema.as_object() else {
        if !is_legacy && !schema.is_null() {
            reading.tolerate(Lint::WrongType, at.error("is not a map, such as {type: string}"))?;
        }
        return Ok(json!({PRESERVES: true}));
    };
    let mut kept = Map::new();
    for (keyword, value) in given {
        let at = at.field(keyword);
        if let Some(cause) = why_refused(keyword, value, given) {
            reading.tolerate(Lint::WrongType, at.error(cause))?;
            continue;
        }
        let value = match (keyword.as_str(), value) {
            ("items", _) | ("additionalProperties", Value::Object(_)) => {
                read(value, is_legacy, &at, reading)?
            }
            ("properties", Value::Object(properties)) => {
                let each = properties.iter().map(|(name, property)| {
                    Ok((name.clone(), read(property, is_legacy, &at.field(name), reading)?))
                });
                each.collect::<Result<_, FieldError>>()?
            }
            ("pattern", Value::String(pattern)) => {
                usher_cel::is_match(pattern, "")
                    .map_err(|why| at.error(format!("is not a regular expression: {why}")))?;
                value.clone()
            }
            ("type", _) if !TYPES.iter().any(|name| value == name) => {
                let mistake = at.error(format!("{value} is none of {}", TYPES.join(", ")));
                reading.tolerate(Lint::WrongType, mistake)?;
                continue;
            }
            _ if KEYWORDS.contains(&keyword.as_str()) || keyword.starts_with("x-kubernetes-") => {
                value.clone()
            }
            _ => {
                let hint = did_you_mean(closest(keyword, &KEYWORDS));
                reading.warn(
                    &at,
                    Lint::UnknownField,
                    format!("is no keyword of a schema, and is ignored{hint}"),
                );
                continue;
            }
        };
        kept.insert(keyword.clone(), value);
    }
    complete(kept.into(), is_legacy, at, reading)
}

/// Why Kubernetes refuses this use of one of its keywords, if it does.
fn why_refused(keyword: &str, value: &Value, schema: &Map<String, Value>) -> Option<&'static str> {
    let has_properties =
        schema.get("properties").and_then(Value::as_object).is_some_and(|it| !it.is_empty());
    match keyword {
        "required" if !value.is_array() && !value.is_null() => {
            Some("must be a list of names, beside the properties that they name")
        }
        "uniqueItems" if value == true => Some("cannot be true; use x-kubernetes-list-type: set"),
        "additionalProperties" if has_properties && value != true => {
            Some("cannot stand beside properties")
        }
        _ => None,
    }
}

/// Adds what a schema lacks to be structural.
fn complete(
    mut schema: Value,
    is_legacy: bool,
    at: &FieldPath,
    reading: &mut Reading,
) -> Result<Value, FieldError> {
    let is_untyped = schema["type"].is_null() && schema[INT_OR_STRING] != true;
    let lacks_items = schema["type"] == "array" && schema["items"].is_null();
    let lacking = [(is_untyped && schema[PRESERVES] != true, "a type"), (lacks_items, "items")];
    if let Some((_, what)) = lacking.iter().find(|(lacks, _)| *lacks && !is_legacy) {
        let cause = format!("needs {what}, unless the template has legacySchema: true");
        reading.tolerate(Lint::WrongType, at.error(cause))?;
    }
    if lacks_items {
        schema["items"] = json!({PRESERVES: true});
    }
    if is_untyped || (is_legacy && schema["type"] == "object") {
        schema[PRESERVES] = true.into();
    }
    Ok(schema)
}
