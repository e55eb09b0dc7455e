//! A parsed value that remembers the line of each of its parts.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Dialect;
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
    /// The template that Helm's `# Source:` comment says it is from.
    pub template: Option<String>,
    pub(crate) lines: Lines,
    /// Keys given twice, with the line of the later one. The later one wins, as in kubectl.
    pub(crate) duplicates: Vec<(usize, String)>,
    /// Whether it was an item of a list.
    pub(super) is_item: bool,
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
        Self { value, template: None, lines, duplicates: Vec::new(), is_item: false }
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

    /// This manifest or, if it is a list, its items. kubectl takes anything with `items` for a list.
    pub(super) fn flatten(mut self, dialect: Dialect) -> Vec<Self> {
        let kind = self.text("/kind").to_owned();
        let api_version = self.text("/apiVersion").to_owned();
        let may_be_list = dialect == Dialect::Kubectl || kind.ends_with("List");
        let (items, lines) = match &mut self.value {
            Value::Array(items) => (std::mem::take(items), self.lines),
            Value::Object(list) if may_be_list => match list.get_mut("items") {
                Some(Value::Array(items)) => {
                    (std::mem::take(items), self.lines.fields.remove("items").unwrap_or(self.lines))
                }
                Some(Value::Null) if !self.is_item => return Vec::new(),
                _ => return vec![self],
            },
            _ => return vec![self],
        };
        let line_of = |index: usize| lines.items.get(index).map(|item| item.line);
        let flatten = |(index, mut value): (usize, Value)| {
            inherit_type(&mut value, &api_version, &kind);
            let own = line_of(index).unwrap_or(0)..line_of(index + 1).unwrap_or(usize::MAX);
            let duplicates = self.duplicates.iter().filter(|(line, _)| own.contains(line));
            let duplicates = duplicates.cloned().collect();
            let lines = lines.items.get(index).cloned().unwrap_or_else(|| Lines::at(lines.line));
            let template = self.template.clone();
            Self { value, template, lines, duplicates, is_item: true }.flatten(dialect)
        };
        items.into_iter().enumerate().flat_map(flatten).collect()
    }
}

/// Gives an item without a kind that of its list. The API server leaves it off a PodList's items.
pub(super) fn inherit_type(item: &mut Value, api_version: &str, list_kind: &str) {
    let kind = list_kind.strip_suffix("List").unwrap_or(list_kind);
    if item.is_object() && item["kind"].as_str().is_none_or(str::is_empty) && !kind.is_empty() {
        item["kind"] = kind.into();
        item["apiVersion"] = api_version.into();
    }
}
