//! A result, as callers see it.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value as JsonValue;

use super::{MAX_NESTING, Val, map::Entry};
use crate::library::{Quantity, duration_text};

/// Several times the largest object that the API server stores.
const MAX_EXPORT_BYTES: usize = 32 << 20;

/// Roughly what a `serde_json` value, and the first node of a `serde_json` map, take in memory.
const VALUE_BYTES: usize = 32;
const OBJECT_BYTES: usize = 512;

/// What an expression evaluated to.
#[derive(Clone, Copy, Debug)]
pub struct Value<'a>(pub(crate) Val<'a>);

impl<'a> Value<'a> {
    pub fn as_bool(&self) -> Option<bool> {
        if let Val::Bool(value) = self.0 { Some(value) } else { None }
    }

    pub fn as_str(&self) -> Option<&'a str> {
        if let Val::Str(text) = self.0 { Some(text) } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.0, Val::Null)
    }

    pub fn type_name(&self) -> &'a str {
        self.0.type_name()
    }

    /// An int, a quantity or a quantity's text, in thousandths, rounded up.
    pub fn as_millis(&self) -> Option<i128> {
        match self.0 {
            Val::Int(value) => Some(i128::from(value) * 1000),
            Val::Uint(value) => Some(i128::from(value) * 1000),
            Val::Quantity(quantity) => quantity.millis(),
            Val::Str(text) => Quantity::parse(text).ok()?.millis(),
            _ => None,
        }
    }

    /// Fails for what JSON cannot hold, and for a value too large or too deep to be an object.
    pub fn to_json(&self) -> Result<JsonValue, String> {
        Export { room: MAX_EXPORT_BYTES }.value(&self.0, MAX_NESTING)
    }
}

struct Export {
    room: usize,
}

impl Export {
    fn take(&mut self, bytes: usize) -> Result<(), String> {
        self.room = self.room.checked_sub(bytes).ok_or("the value is too large")?;
        Ok(())
    }

    fn value(&mut self, value: &Val, depth: usize) -> Result<JsonValue, String> {
        let depth = depth.checked_sub(1).ok_or("the value is nested too deeply")?;
        self.take(VALUE_BYTES + super::compare::text_len(value))?;
        match *value {
            Val::List(items) => {
                let mut array = Vec::new();
                for item in items {
                    array.push(self.value(item, depth)?);
                }
                Ok(JsonValue::Array(array))
            }
            Val::Map(entries) => self.object(entries, depth),
            Val::Struct(value) => self.object(value.fields, depth),
            Val::Optional(Some(value)) => self.value(value, depth),
            _ => scalar(value),
        }
    }

    fn object(&mut self, entries: &[Entry], depth: usize) -> Result<JsonValue, String> {
        self.take(if entries.is_empty() { 0 } else { OBJECT_BYTES })?;
        let mut object = serde_json::Map::new();
        for (key, value) in entries {
            let Val::Str(key) = *key else {
                return Err(format!("a JSON key must be a string, not {}", key.type_name()));
            };
            self.take(VALUE_BYTES + key.len())?;
            object.insert(key.to_owned(), self.value(value, depth)?);
        }
        Ok(JsonValue::Object(object))
    }
}

fn scalar(value: &Val) -> Result<JsonValue, String> {
    Ok(match *value {
        Val::Null => JsonValue::Null,
        Val::Bool(value) => value.into(),
        Val::Int(value) => value.into(),
        Val::Uint(value) => value.into(),
        // As Go writes it, so that it fits an integer field.
        Val::Double(value) if value.fract() == 0.0 && value.abs() < i64::MAX as f64 => {
            (value as i64).into()
        }
        Val::Double(value) if value.is_finite() => value.into(),
        Val::Double(value) => return Err(format!("JSON cannot hold the number {value}")),
        Val::Str(text) => text.into(),
        Val::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
        Val::Timestamp(time) => time.to_string().into(),
        Val::Duration(nanos) => duration_text(nanos).into(),
        _ => return Err(format!("JSON cannot hold a value of type {}", value.type_name())),
    })
}
