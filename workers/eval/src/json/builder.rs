//! Building a document's values, rather than parsing them.

use bumpalo::{Bump, collections::Vec as BumpVec};

use super::{Json, MAX_DEPTH};
use crate::value::{self, Val, Value, map};

/// Allocates the values of one [`Document`](super::Document).
#[derive(Clone, Copy)]
pub struct Builder<'a>(pub(super) &'a Bump);

/// Which CEL value becomes JSON's null.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NullFrom {
    Null,
    /// `optional.none()`, as in an apply configuration. CEL's null is then refused.
    EmptyOptional,
}

/// Why a CEL value cannot be part of a JSON document.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ExportError {
    #[error("the value is nested too deeply")]
    TooDeep,
    #[error("a JSON key must be a string, not {0}")]
    Key(String),
    #[error("JSON cannot hold the number {0}")]
    Number(f64),
    #[error("JSON cannot hold a value of type {0}")]
    Type(String),
    #[error("an apply configuration may not hold null; optional.none() removes a field")]
    Null,
}

impl<'a> Builder<'a> {
    /// Copies `text` into the document, to serve as a key.
    pub fn text(self, text: &str) -> &'a str {
        self.0.alloc_str(text)
    }

    /// A JSON string that holds a copy of `text`.
    pub fn string(self, text: &str) -> Json<'a> {
        self.keep(Val::Str(self.text(text)))
    }

    /// An array of these items.
    pub fn list(self, items: &[Json<'a>]) -> Json<'a> {
        self.keep(Val::List(self.0.alloc_slice_fill_iter(items.iter().map(|item| *item.0))))
    }

    /// An object of these fields. Of two equal keys, the last wins.
    pub fn object(self, fields: &[(&'a str, Json<'a>)]) -> Json<'a> {
        let entries = fields.iter().map(|(key, value)| (Val::Str(key), *value.0));
        self.keep(Val::Map(map::arrange(self.0.alloc_slice_fill_iter(entries))))
    }

    /// `object` with each of these fields set or, for `None`, removed. No key may be given twice.
    pub fn amend(self, object: Json<'a>, changes: &[(&'a str, Option<Json<'a>>)]) -> Json<'a> {
        let members = object.members();
        let mut entries = BumpVec::with_capacity_in(members.len() + changes.len(), self.0);
        entries.extend_from_slice_copy(members);
        for (key, value) in changes {
            // A null key marks an entry to remove, so that the positions hold meanwhile.
            let entry = value.map_or((Val::Null, Val::Null), |value| (Val::Str(key), *value.0));
            match map::position(members, key).and_then(|at| entries.get_mut(at)) {
                Some(existing) => *existing = entry,
                None => entries.push(entry),
            }
        }
        if changes.iter().any(|(_, value)| value.is_none()) {
            entries.retain(|(key, _)| !matches!(key, Val::Null));
        }
        let entries = entries.into_bump_slice_mut();
        self.keep(Val::Map(if entries.len() > map::SCANNED {
            map::arrange(entries)
        } else {
            entries
        }))
    }

    /// A deep copy of `value` as JSON, with its keys in order. `charge` is told how many bytes each
    /// part takes before it is made, and can stop the copy.
    pub fn copy<E: From<ExportError>>(
        self,
        value: Value<'_>,
        null: NullFrom,
        charge: &dyn Fn(usize) -> Result<(), E>,
    ) -> Result<Json<'a>, E> {
        Ok(self.keep(self.copy_within(&value.0, MAX_DEPTH, null, charge)?))
    }

    /// A copy of a `serde_json` value.
    pub fn import(self, value: &serde_json::Value) -> Json<'a> {
        use serde_json::Value::{Array, Bool, Null, Number, Object, String};
        match value {
            Null => Json::null(),
            Bool(value) => self.keep(Val::Bool(*value)),
            Number(number) => {
                let double = || Val::Double(number.as_f64().unwrap_or_default());
                self.keep(number.as_i64().map_or_else(double, Val::Int))
            }
            String(text) => self.string(text),
            Array(items) => self.list(&Vec::from_iter(items.iter().map(|item| self.import(item)))),
            Object(fields) => {
                let fields = fields.iter().map(|(key, value)| (self.text(key), self.import(value)));
                self.object(&Vec::from_iter(fields))
            }
        }
    }

    fn keep(self, value: Val<'a>) -> Json<'a> {
        Json(self.0.alloc(value))
    }

    fn copy_within<E: From<ExportError>>(
        self,
        value: &Val<'_>,
        depth: usize,
        null: NullFrom,
        charge: &dyn Fn(usize) -> Result<(), E>,
    ) -> Result<Val<'a>, E> {
        let deeper = || depth.checked_sub(1).ok_or(ExportError::TooDeep);
        match *value {
            Val::List(items) => {
                let depth = deeper()?;
                charge(size_of_val(items))?;
                let copies = self.0.alloc_slice_fill_copy(items.len(), Val::Null);
                for (copy, item) in copies.iter_mut().zip(items) {
                    *copy = self.copy_within(item, depth, null, charge)?;
                }
                Ok(Val::List(copies))
            }
            Val::Map(entries) => self.copy_entries(entries, deeper()?, null, charge),
            Val::Struct(value) => self.copy_entries(value.fields, deeper()?, null, charge),
            Val::Optional(Some(value)) => self.copy_within(value, deeper()?, null, charge),
            Val::Optional(None) if null == NullFrom::EmptyOptional => Ok(Val::Null),
            Val::Null if null == NullFrom::EmptyOptional => Err(ExportError::Null.into()),
            _ => {
                charge(value.text_len())?;
                Ok(self.copy_scalar(value)?)
            }
        }
    }

    fn copy_entries<E: From<ExportError>>(
        self,
        entries: &[map::Entry<'_>],
        depth: usize,
        null: NullFrom,
        charge: &dyn Fn(usize) -> Result<(), E>,
    ) -> Result<Val<'a>, E> {
        charge(size_of_val(entries))?;
        let copies = self.0.alloc_slice_fill_copy(entries.len(), (Val::Null, Val::Null));
        for (copy, (key, value)) in copies.iter_mut().zip(entries) {
            let Val::Str(key) = *key else {
                return Err(ExportError::Key(key.type_name().to_owned()).into());
            };
            charge(key.len())?;
            *copy = (Val::Str(self.text(key)), self.copy_within(value, depth, null, charge)?);
        }
        copies.sort_by(|(a, _), (b, _)| Json(a).as_str().cmp(&Json(b).as_str()));
        Ok(Val::Map(copies))
    }

    fn copy_scalar(self, value: &Val<'_>) -> Result<Val<'a>, ExportError> {
        Ok(match *value {
            Val::Null => Val::Null,
            Val::Bool(value) => Val::Bool(value),
            Val::Int(value) => Val::Int(value),
            Val::Uint(value) => i64::try_from(value).map_or(Val::Double(value as f64), Val::Int),
            // As Go writes it, so that it fits an integer field.
            Val::Double(value) if value.fract() == 0.0 && value.abs() < i64::MAX as f64 => {
                Val::Int(value as i64)
            }
            Val::Double(value) if value.is_finite() => Val::Double(value),
            Val::Double(value) => return Err(ExportError::Number(value)),
            Val::Str(text) => Val::Str(self.text(text)),
            _ => {
                let text = value::json_text(value);
                let text = text.ok_or_else(|| ExportError::Type(value.type_name().to_owned()))?;
                Val::Str(self.text(&text))
            }
        })
    }
}
