//! A result, as callers see it.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{Quantity, Val, duration_text};

/// What an expression evaluated to.
#[derive(Clone, Copy, Debug)]
pub struct Value<'a>(pub Val<'a>);

impl<'a> Value<'a> {
    pub fn as_bool(&self) -> Option<bool> {
        if let Val::Bool(value) = self.0 { Some(value) } else { None }
    }

    pub fn as_str(&self) -> Option<&'a str> {
        if let Val::Str(text) = self.0 { Some(text) } else { None }
    }

    pub fn as_i64(&self) -> Option<i64> {
        if let Val::Int(value) = self.0 { Some(value) } else { None }
    }

    /// A list's items. `None` for any other value.
    pub fn items(&self) -> Option<impl ExactSizeIterator<Item = Value<'a>> + use<'a>> {
        if let Val::List(items) = self.0 { Some(items.iter().copied().map(Value)) } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.0, Val::Null)
    }

    /// The name of the value's CEL type.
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
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Value(Val::Str(text))
    }
}

/// The string that stands for bytes, a timestamp or a duration in JSON. `None` for other types.
pub fn json_text(value: &Val) -> Option<String> {
    match *value {
        Val::Bytes(bytes) => Some(BASE64_STANDARD.encode(bytes)),
        Val::Timestamp(time) => Some(time.to_string()),
        Val::Duration(nanos) => Some(duration_text(nanos)),
        _ => None,
    }
}
