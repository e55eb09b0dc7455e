//! Checks a constraint's parameters against their schema, and fills in their defaults, as an API
//! server does for any custom resource.

use serde_json::Value;

use super::schema::{INT_OR_STRING, PRESERVES};
use crate::{
    kubernetes::field::{FieldError, FieldPath, closest, did_you_mean},
    policy::{Lint, Warning},
};

/// Fills in the defaults of the fields that a value lacks. A null counts as absent unless it is `nullable`.
pub(super) fn fill_defaults(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(items) => {
            items.iter_mut().for_each(|item| fill_defaults(item, &schema["items"]))
        }
        Value::Object(fields) => {
            fields.retain(|name, field| {
                !field.is_null()
                    || schema_of(schema, name).is_none_or(|own| own["nullable"] == true)
            });
            for (name, property) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = property.get("default") {
                    fields.entry(name).or_insert_with(|| default.clone());
                }
            }
            for (name, field) in fields {
                schema_of(schema, name).into_iter().for_each(|own| fill_defaults(field, own));
            }
        }
        _ => {}
    }
}

fn schema_of<'a>(parent: &'a Value, field: &str) -> Option<&'a Value> {
    let of_others = Some(&parent["additionalProperties"]).filter(|it| it.is_object());
    parent["properties"].get(field).or(of_others)
}

/// Fails for the first part of `value` that its schema refuses. A field that the schema lacks is a warning.
pub(super) fn check(
    value: &Value,
    schema: &Value,
    at: &FieldPath,
    warnings: &mut Vec<Warning>,
) -> Result<(), FieldError> {
    if value.is_null() && (schema["nullable"] == true || schema["type"].is_null()) {
        return Ok(());
    }
    check_type(value, schema, at)?;
    if let Some(allowed) = schema["enum"].as_array().filter(|all| !all.contains(value)) {
        let allowed = Vec::from_iter(allowed.iter().map(Value::to_string)).join(", ");
        return Err(at.error(format!("{value} is none of {allowed}")));
    }
    check_alternatives(value, schema, at)?;
    match value {
        Value::Number(number) => check_number(number.as_f64().unwrap_or_default(), schema, at),
        Value::String(text) => {
            check_size(text.chars().count(), "Length", "characters", schema, at)?;
            let pattern = schema["pattern"].as_str().unwrap_or_default();
            let is_match = pattern.is_empty() || usher_cel::is_match(pattern, text) == Ok(true);
            at.require(is_match, &format!("does not match the pattern {pattern:?}"))
        }
        Value::Array(items) => {
            check_size(items.len(), "Items", "items", schema, at)?;
            let mut all = items.iter().enumerate();
            all.try_for_each(|(index, item)| {
                check(item, &schema["items"], &at.item(index), warnings)
            })
        }
        Value::Object(fields) => {
            check_size(fields.len(), "Properties", "fields", schema, at)?;
            for name in
                schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
            {
                at.field(name).require(fields.contains_key(name), "is missing")?;
            }
            fields.iter().try_for_each(|(name, field)| match schema_of(schema, name) {
                Some(own) => check(field, own, &at.field(name), warnings),
                None => check_unknown(name, schema, at, warnings),
            })
        }
        Value::Null | Value::Bool(_) => Ok(()),
    }
}

fn check_type(value: &Value, schema: &Value, at: &FieldPath) -> Result<(), FieldError> {
    let is_integer = value.as_f64().is_some_and(|number| number.fract() == 0.0);
    let (fits, expected) = match schema["type"].as_str() {
        Some("object") => (value.is_object(), "a map"),
        Some("array") => (value.is_array(), "a list"),
        Some("string") if value.is_number() || value.is_boolean() => {
            (false, "a string; put it in quotes")
        }
        Some("string") => (value.is_string(), "a string"),
        Some("integer") => (is_integer, "an integer"),
        Some("number") => (value.is_number(), "a number"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        _ => (
            schema[INT_OR_STRING] != true || is_integer || value.is_string(),
            "an integer or a string",
        ),
    };
    if fits { Ok(()) } else { Err(at.error(format!("must be {expected}"))) }
}

fn check_unknown(
    name: &str,
    schema: &Value,
    at: &FieldPath,
    warnings: &mut Vec<Warning>,
) -> Result<(), FieldError> {
    let known = schema["properties"].as_object().into_iter().flat_map(|all| all.keys());
    let hint = did_you_mean(closest(name, &Vec::from_iter(known.map(String::as_str))));
    let at = at.field(name);
    let cause = format!("is not in the template's schema{hint}");
    at.require(schema["additionalProperties"] != false, &cause)?;
    let is_open = schema["type"] != "object"
        || schema[PRESERVES] == true
        || schema["additionalProperties"] == true;
    if !is_open || !hint.is_empty() {
        warnings.push(Warning::at(&at, Lint::UnknownField, cause));
    }
    Ok(())
}

fn check_alternatives(value: &Value, schema: &Value, at: &FieldPath) -> Result<(), FieldError> {
    let test = |alternative: &Value| check(value, alternative, at, &mut Vec::new());
    let met = |keyword: &str| {
        Some(schema[keyword].as_array()?.iter().filter(|it| test(it).is_ok()).count())
    };
    schema["allOf"].as_array().into_iter().flatten().try_for_each(test)?;
    at.require(met("anyOf") != Some(0), "fits none of the schema's anyOf")?;
    at.require(
        met("oneOf").is_none_or(|count| count == 1),
        "must fit exactly one of the schema's oneOf",
    )?;
    at.require(schema.get("not").is_none_or(|it| test(it).is_err()), "fits the schema's not")
}

fn check_number(number: f64, schema: &Value, at: &FieldPath) -> Result<(), FieldError> {
    for (bound, exclusive, sign, words) in [
        ("minimum", "exclusiveMinimum", 1.0, ["at least", "more than"]),
        ("maximum", "exclusiveMaximum", -1.0, ["at most", "less than"]),
    ] {
        let Some(limit) = schema[bound].as_f64() else { continue };
        let is_exclusive = schema[exclusive] == true;
        let margin = sign * (number - limit);
        let cause = format!("must be {} {limit}", words[usize::from(is_exclusive)]);
        at.require(margin > 0.0 || (margin == 0.0 && !is_exclusive), &cause)?;
    }
    let Some(factor) = schema["multipleOf"].as_f64() else { return Ok(()) };
    let quotient = number / factor;
    at.require(
        (quotient - quotient.round()).abs() < 1e-9,
        &format!("must be a multiple of {factor}"),
    )
}

/// Tests a size against the keywords `min<suffix>` and `max<suffix>`.
fn check_size(
    size: usize,
    suffix: &str,
    unit: &str,
    schema: &Value,
    at: &FieldPath,
) -> Result<(), FieldError> {
    let limit = |prefix: &str| schema[format!("{prefix}{suffix}")].as_u64();
    match (limit("min"), limit("max")) {
        (Some(least), _) if (size as u64) < least => {
            Err(at.error(format!("needs at least {least} {unit}")))
        }
        (_, Some(most)) if size as u64 > most => {
            Err(at.error(format!("may have at most {most} {unit}")))
        }
        _ => Ok(()),
    }
}
