//! A parsed value that remembers the line of each of its parts.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::kubernetes::field::{FieldPath, Step};

/// The lines of a value's parts, in the value's own shape.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lines {
    pub(crate) line: usize,
    pub(crate) fields: BTreeMap<String, Lines>,
    pub(crate) items: Vec<Lines>,
}

impl Lines {
    pub(crate) fn at(line: usize) -> Self {
        Self { line, ..Self::default() }
    }
}

/// One document of a file, or one item of a `List`.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub value: Value,
    pub(crate) lines: Lines,
    /// Keys given twice, with the line of the later one. The later one wins, as in kubectl.
    pub(crate) duplicates: Vec<(usize, String)>,
}

/// Why a document is not a Kubernetes object.
#[derive(Debug, thiserror::Error)]
pub enum TypeError {
    #[error("not a Kubernetes object: expected a map with apiVersion and kind")]
    NotAMap,
    #[error("not a Kubernetes object: kind is missing")]
    NoKind,
    #[error("apiVersion is missing from this {}", .0.escape_debug())]
    NoApiVersion(String),
}

impl Manifest {
    pub(crate) fn new(value: Value, lines: Lines) -> Self {
        Self { value, lines, duplicates: Vec::new() }
    }

    pub fn line(&self) -> usize {
        self.lines.line
    }

    /// The line of a field or, if it is missing, of its nearest parent.
    pub(crate) fn line_of(&self, path: &FieldPath) -> usize {
        let mut lines = &self.lines;
        for step in path.steps() {
            let child = match step {
                Step::Field(name) => lines.fields.get(name),
                Step::Item(index) => lines.items.get(*index),
            };
            let Some(child) = child else { break };
            lines = child;
        }
        lines.line
    }

    /// A string by JSON pointer, empty if there is none.
    pub fn text(&self, pointer: &str) -> &str {
        self.value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    /// The apiVersion and the kind.
    pub fn type_of(&self) -> Result<(&str, &str), TypeError> {
        match (self.text("/apiVersion"), self.text("/kind")) {
            _ if !self.value.is_object() => Err(TypeError::NotAMap),
            (_, "") => Err(TypeError::NoKind),
            ("", kind) => Err(TypeError::NoApiVersion(kind.to_owned())),
            both => Ok(both),
        }
    }

    /// Adds this manifest to `out` or, if it is a `List`, its items.
    pub(crate) fn flatten_into(mut self, out: &mut Vec<Self>) {
        let kind = self.text("/kind").to_owned();
        let api_version = self.text("/apiVersion").to_owned();
        let (items, lines) = match (kind.ends_with("List"), &mut self.value) {
            (_, Value::Array(items)) => (std::mem::take(items), self.lines),
            (true, Value::Object(list)) => match list.get_mut("items") {
                Some(Value::Array(items)) => {
                    (std::mem::take(items), self.lines.fields.remove("items").unwrap_or(self.lines))
                }
                Some(Value::Null) => return,
                _ => return out.push(self),
            },
            _ => return out.push(self),
        };
        let line_of = |index: usize| lines.items.get(index).map(|item| item.line);
        for (index, mut value) in items.into_iter().enumerate() {
            // The API server leaves the kind off the items of a PodList.
            if let (Some(item), Some(kind)) = (value.as_object_mut(), kind.strip_suffix("List"))
                && !kind.is_empty()
                && !item.contains_key("kind")
            {
                item.insert("kind".into(), kind.into());
                item.insert("apiVersion".into(), api_version.as_str().into());
            }
            let own = line_of(index).unwrap_or(0)..line_of(index + 1).unwrap_or(usize::MAX);
            let duplicates = self.duplicates.iter().filter(|(line, _)| own.contains(line));
            let lines = lines.items.get(index).cloned().unwrap_or_else(|| Lines::at(lines.line));
            Self { value, lines, duplicates: duplicates.cloned().collect() }.flatten_into(out);
        }
    }
}
