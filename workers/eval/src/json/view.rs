//! Reading a parsed document.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::value::{Val, Value, map, same_text};

/// One value of a [`Document`](super::Document).
#[derive(Clone, Copy)]
pub struct Json<'a>(pub &'a Val<'a>);

impl<'a> Json<'a> {
    #[inline]
    pub fn null() -> Json<'a> {
        Json(&Val::Null)
    }

    /// The value of an object's field `key`.
    #[inline]
    pub fn get(self, key: &str) -> Option<Json<'a>> {
        map::field(self.members(), key).map(Json)
    }

    /// As [`Self::get`], but quicker if the field is the one at `position` among the entries, as
    /// it mostly is in another revision of the same object.
    #[inline]
    pub fn get_near(self, key: &str, position: usize) -> Option<Json<'a>> {
        match self.members().get(position) {
            Some((Val::Str(found), value)) if same_text(found, key) => Some(Json(value)),
            _ => self.get(key),
        }
    }

    /// The value at the end of `path`, or null if there is none.
    pub fn at(self, path: &[&str]) -> Json<'a> {
        path.iter().try_fold(self, |json, key| json.get(key)).unwrap_or(Json::null())
    }

    pub fn is_null(self) -> bool {
        matches!(self.0, Val::Null)
    }

    pub fn is_object(self) -> bool {
        matches!(self.0, Val::Map(_))
    }

    pub fn is_array(self) -> bool {
        matches!(self.0, Val::List(_))
    }

    /// The number of an array's items or of an object's fields. 0 for any other value.
    pub fn len(self) -> usize {
        self.items().len() + self.members().len()
    }

    /// Whether this value has no items and no fields.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Whether both values are the same part of a document and of its revision, and so equal. Their
    /// contents are not compared, so they may be equal though this is false.
    pub fn is_shared_with(self, other: Json<'_>) -> bool {
        match (*self.0, *other.0) {
            (Val::Str(a), Val::Str(b)) => std::ptr::eq(a, b),
            (Val::List(a), Val::List(b)) => a.len() == b.len() && std::ptr::addr_eq(a, b),
            (Val::Map(a), Val::Map(b)) => a.len() == b.len() && std::ptr::addr_eq(a, b),
            _ => self == other,
        }
    }

    pub fn as_str(self) -> Option<&'a str> {
        if let Val::Str(text) = self.0 { Some(text) } else { None }
    }

    pub fn as_bool(self) -> Option<bool> {
        if let Val::Bool(value) = self.0 { Some(*value) } else { None }
    }

    pub fn as_i64(self) -> Option<i64> {
        if let Val::Int(value) = self.0 { Some(*value) } else { None }
    }

    /// The value as a double, if it is a number, whole or not.
    pub fn as_f64(self) -> Option<f64> {
        if let Val::Double(value) = self.0 { Some(*value) } else { Some(self.as_i64()? as f64) }
    }

    /// An array's items. Empty for any other value.
    pub fn items(self) -> impl DoubleEndedIterator<Item = Json<'a>> + ExactSizeIterator {
        let items = if let Val::List(items) = self.0 { *items } else { &[] };
        items.iter().map(Json)
    }

    /// An object's keys and values, not necessarily in the order of the text. Empty for any other
    /// value.
    pub fn entries(self) -> impl Iterator<Item = (&'a str, Json<'a>)> {
        self.members().iter().filter_map(|(key, value)| Some((Json(key).as_str()?, Json(value))))
    }

    /// A deep copy as a `serde_json` value.
    pub fn to_value(self) -> serde_json::Value {
        match *self.0 {
            Val::Bool(value) => value.into(),
            Val::Int(value) => value.into(),
            Val::Double(value) => value.into(),
            Val::Str(text) => text.into(),
            Val::List(_) => self.items().map(Json::to_value).collect(),
            Val::Map(_) => self.entries().map(|(key, value)| (key, value.to_value())).collect(),
            _ => serde_json::Value::Null,
        }
    }

    #[inline]
    pub(super) fn members(self) -> &'a [map::Entry<'a>] {
        if let Val::Map(entries) = self.0 { entries } else { &[] }
    }
}

impl<'a> From<Json<'a>> for Value<'a> {
    fn from(json: Json<'a>) -> Self {
        Value(*json.0)
    }
}

impl PartialEq for Json<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self.0, other.0) {
            (Val::Null, Val::Null) => true,
            (Val::Bool(a), Val::Bool(b)) => a == b,
            (Val::Int(a), Val::Int(b)) => a == b,
            (Val::Double(a), Val::Double(b)) => a == b,
            (Val::Str(a), Val::Str(b)) => a == b,
            (Val::List(a), Val::List(b)) => a.len() == b.len() && self.items().eq(other.items()),
            (Val::Map(a), Val::Map(b)) => {
                a.len() == b.len() && self.entries().all(|(k, value)| other.get(k) == Some(value))
            }
            _ => false,
        }
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self.0 {
            Val::Bool(value) => serializer.serialize_bool(value),
            Val::Int(value) => serializer.serialize_i64(value),
            Val::Double(value) => serializer.serialize_f64(value),
            Val::Str(text) => serializer.serialize_str(text),
            Val::List(_) => serializer.collect_seq(self.items()),
            Val::Map(_) => serializer.collect_map(self.entries()),
            _ => serializer.serialize_unit(),
        }
    }
}

impl fmt::Debug for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
