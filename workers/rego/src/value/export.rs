//! Values as the crate's callers build and read them. Nothing here but [`weigh`] is metered.

use std::fmt;

use bumpalo::{Bump, collections::Vec as ArenaVec};
use usher_eval::{Arena, CostMeter, json::Json};

use super::{Halt, MAX_DEPTH, Text, Value, deeper, equal};

/// Roughly the memory of one value in a `serde_json` tree.
const EXPORTED_BYTES: usize = 32;

/// Charges for a deep copy of `value`, after which a caller can afford to compare or export it.
pub(crate) fn weigh(meter: &mut CostMeter, value: Value<'_>) -> Result<(), Halt> {
    weigh_within(meter, value, MAX_DEPTH)
}

fn weigh_within(meter: &mut CostMeter, value: Value<'_>, depth: usize) -> Result<(), Halt> {
    let text = if let Value::String(text) | Value::Decimal(text) = value { text } else { "" };
    meter.allocate(EXPORTED_BYTES + text.len())?;
    if let Some(items) = value.as_sequence() {
        items.iter().try_for_each(|item| weigh_within(meter, item, deeper(depth)?))?;
    } else if let Some(object) = value.as_object() {
        for (key, value) in object.unsorted() {
            weigh_within(meter, key, deeper(depth)?)?;
            weigh_within(meter, value, deeper(depth)?)?;
        }
    }
    Ok(())
}

fn unlimited() -> CostMeter<'static> {
    CostMeter::without_expression_limit(u64::MAX, &|| false)
}

impl<'a> Value<'a> {
    pub fn null() -> Self {
        Value::Null
    }

    pub fn string(text: &'a str) -> Self {
        Value::String(text)
    }

    /// An object of these fields. Of two equal keys, the last wins.
    #[inline]
    pub fn object(
        arena: &'a Arena,
        fields: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    ) -> Self {
        let entries = fields.into_iter().map(|(key, value)| (Value::String(key), value));
        let mut entries = ArenaVec::from_iter_in(entries, arena.bump());
        if !entries.is_sorted_by(|a, b| a.0.as_str() < b.0.as_str()) {
            entries.reverse();
            entries.sort_by_key(|entry| entry.0.as_str());
            entries.dedup_by_key(|entry| entry.0.as_str());
        }
        Value::Object(entries.into_bump_slice())
    }

    /// The value of an object's field `key`.
    #[inline]
    pub fn get(self, key: &str) -> Option<Value<'a>> {
        self.as_object()?.field(key)
    }

    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        if let Value::String(text) = self { Some(text) } else { None }
    }

    /// A set's elements, an array's items or an object's keys, in order. Empty for any other value.
    pub fn members(self) -> Vec<Value<'a>> {
        if let Some(items) = self.as_sequence() {
            return items.iter().collect();
        }
        let entries = self.as_object().and_then(|object| object.sorted(&mut unlimited()).ok());
        entries.into_iter().flatten().map(|(key, _)| key).collect()
    }

    /// A deep copy as JSON. A set becomes an array, and a key that is no string becomes its text.
    pub fn to_json(self) -> serde_json::Value {
        self.to_json_within(MAX_DEPTH)
    }

    fn to_json_within(self, depth: usize) -> serde_json::Value {
        let inner = |value: Value| match deeper(depth) {
            Ok(depth) => value.to_json_within(depth),
            Err(_) => serde_json::Value::Null,
        };
        if let Some(items) = self.as_sequence() {
            return items.iter().map(inner).collect();
        }
        if let Some(object) = self.as_object() {
            let name = |key: Value| match key {
                Value::String(name) => name.to_owned(),
                // Quoting the keys within a key again would double their length at each level.
                _ if has_composite_key(key) => format!("{key:?}"),
                _ => inner(key).to_string(),
            };
            return object.unsorted().map(|(key, value)| (name(key), inner(value))).collect();
        }
        match self {
            Value::Bool(value) => value.into(),
            Value::Int(value) => value.into(),
            Value::Double(value) => value.into(),
            Value::Decimal(text) => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
            Value::String(text) => text.into(),
            _ => serde_json::Value::Null,
        }
    }
}

/// Whether an object anywhere in `value` has an array, an object or a set as a key.
fn has_composite_key(value: Value) -> bool {
    let is_composite = |key: Value| key.type_of() > super::Type::String;
    match value {
        Value::Array(items) | Value::Set(items) => items.iter().copied().any(has_composite_key),
        Value::Object(entries) => {
            entries.iter().any(|(key, value)| is_composite(*key) || has_composite_key(*value))
        }
        _ => false,
    }
}

impl<'a> From<Json<'a>> for Value<'a> {
    #[inline]
    fn from(json: Json<'a>) -> Self {
        json.0.into()
    }
}

impl PartialEq for Value<'_> {
    /// Rego's `==`.
    fn eq(&self, other: &Self) -> bool {
        equal(&mut unlimited(), *self, *other) == Ok(true)
    }
}

impl fmt::Debug for Value<'_> {
    /// Writes the value as Rego source.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arena = Bump::new();
        let mut meter = unlimited();
        let mut text = Text::new(&arena, &mut meter);
        let is_whole = text.source(*self).is_ok();
        write!(f, "{}{}", text.finish(), if is_whole { "" } else { "..." })
    }
}
