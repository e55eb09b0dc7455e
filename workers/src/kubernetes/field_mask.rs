//! Keeps only some of an object's fields.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Serialize, Serializer};
use usher_cel::{Form, Shape, json::Json};

/// A tree of the fields to keep. A path goes through a list to each of its items.
#[derive(Clone, Debug, Default)]
pub(crate) struct FieldMask {
    /// Whether all that is here is kept, whatever `fields` says.
    is_whole: bool,
    fields: BTreeMap<String, FieldMask>,
}

/// A value, to be written without what a mask leaves out.
struct Masked<'a>(Json<'a>, &'a FieldMask);

impl FieldMask {
    /// The fields of a path such as `spec.rules[*].host` or `metadata.annotations['a.b/c']`.
    pub(crate) fn parse_path(text: &str) -> Option<Vec<String>> {
        let is_plain = |c: char| c.is_alphanumeric() || "_-/$".contains(c);
        let mut path = Vec::new();
        let text = if text.starts_with(['.', '[']) { text.to_owned() } else { format!(".{text}") };
        let mut rest = text.as_str();
        while !rest.is_empty() {
            if let Some(after) = rest.strip_prefix("[*]").or_else(|| rest.strip_prefix("[]")) {
                rest = after;
                continue;
            }
            let (field, after) = match (rest.strip_prefix("['"), rest.strip_prefix("[\"")) {
                (Some(quoted), _) => quoted.split_once("']")?,
                (_, Some(quoted)) => quoted.split_once("\"]")?,
                _ => {
                    let plain = rest.strip_prefix('.')?;
                    plain.split_at(plain.find(|c| !is_plain(c)).unwrap_or(plain.len()))
                }
            };
            path.push(Some(field.to_owned()).filter(|field| !field.is_empty())?);
            rest = after;
        }
        Some(path).filter(|path| !path.is_empty())
    }

    pub(crate) fn keep(&mut self, path: &[impl AsRef<str>]) {
        let end =
            path.iter().fold(self, |mask, it| mask.fields.entry(it.as_ref().into()).or_default());
        end.is_whole = true;
    }

    /// The JSON of what is kept of `value`.
    pub(crate) fn apply(&self, value: Json<'_>) -> String {
        serde_json::to_string(&Masked(value, self)).unwrap_or_default()
    }

    /// The shape of what is kept. `rename` is applied to the name of each part that loses fields.
    pub(crate) fn shape(&self, whole: &Arc<Shape>, rename: fn(&str) -> String) -> Arc<Shape> {
        let kept = |(name, mask): (&String, &Self)| {
            Some((name.clone(), mask.shape(&whole.field(name)?, rename)))
        };
        let form = match &whole.form {
            _ if self.is_whole => return whole.clone(),
            Form::List(item) => Form::List(self.shape(item, rename)),
            Form::Object { .. } => Form::Object {
                fields: self.fields.iter().filter_map(kept).collect(),
                is_open: false,
            },
            _ => return whole.clone(),
        };
        Arc::new(Shape { name: rename(&whole.name), form, is_atomic: whole.is_atomic })
    }
}

impl Serialize for Masked<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(value, mask) = *self;
        if !mask.is_whole && value.is_array() {
            serializer.collect_seq(value.items().map(|item| Masked(item, mask)))
        } else if !mask.is_whole && value.is_object() {
            let fields = mask.fields.iter();
            serializer.collect_map(
                fields.filter_map(|(name, it)| Some((name, Masked(value.get(name)?, it)))),
            )
        } else {
            value.serialize(serializer)
        }
    }
}
