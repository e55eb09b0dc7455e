//! The `match` of a constraint or a mutator, and the `applyTo` of a mutator or an expansion.

use serde::{Deserialize, Serialize};
use usher_cel::json::Json;
use usher_proto::matching::{LabelSelector, Operation};

use super::glob::{Glob, any_matches};
use crate::{
    admission::Mismatch,
    kubernetes::{
        Selector,
        field::{FieldError, FieldPath},
        resources::split_api_version,
    },
    matching::listed,
};

/// A `match`, as it is written.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct MatchSpec {
    kinds: Vec<KindSet>,
    scope: String,
    namespaces: Vec<Glob>,
    excluded_namespaces: Vec<Glob>,
    label_selector: Option<LabelSelector>,
    namespace_selector: Option<LabelSelector>,
    name: Option<Glob>,
    source: Option<Source>,
}

/// A compiled `match`. Every criterion must hold, and one that is empty does.
#[derive(Clone, Debug)]
pub(crate) struct Criteria {
    pub(crate) kinds: Vec<KindSet>,
    /// `Cluster` or `Namespaced`. Any other text holds.
    pub(crate) scope: String,
    pub(crate) namespaces: Vec<Glob>,
    pub(crate) excluded_namespaces: Vec<Glob>,
    pub(crate) labels: Selector,
    pub(crate) namespace_labels: Selector,
    pub(crate) name: Option<Glob>,
    source: Option<Source>,
}

/// Some kinds of some groups. A list that is empty or has `*` stands for all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct KindSet {
    pub(crate) api_groups: Vec<String>,
    pub(crate) kinds: Vec<String>,
}

/// Exact groups, versions and kinds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ApplyTo {
    pub(crate) groups: Vec<String>,
    pub(crate) versions: Vec<String>,
    pub(crate) kinds: Vec<String>,
    /// Empty means all.
    pub(crate) operations: Vec<Operation>,
}

/// Whether an object is real, or made by an ExpansionTemplate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(crate) enum Source {
    #[serde(alias = "")]
    All,
    Original,
    Generated,
}

/// An object's own group, version and kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gvk<'a> {
    pub(crate) group: &'a str,
    pub(crate) version: &'a str,
    pub(crate) kind: &'a str,
}

/// An object, with what else [`Criteria`] look at.
#[derive(Clone, Copy)]
pub(crate) struct Matchable<'a> {
    pub(crate) object: Json<'a>,
    pub(crate) gvk: Gvk<'a>,
    /// The name of its namespace. Empty if it has none.
    pub(crate) namespace: &'a str,
    /// Its Namespace, if that is known.
    pub(crate) namespace_object: Option<Json<'a>>,
    pub(crate) source: Source,
}

/// Why criteria are not known to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unmet {
    Mismatch(Mismatch),
    /// All hold but the namespaceSelector, which has no Namespace to look at.
    UnknownNamespace,
}

impl<'a> Gvk<'a> {
    pub(crate) fn of(object: Json<'a>) -> Self {
        let text = |key: &str| object.get(key).and_then(Json::as_str).unwrap_or_default();
        Self::new(text("apiVersion"), text("kind"))
    }

    pub(crate) fn new(api_version: &'a str, kind: &'a str) -> Self {
        let (group, version) = split_api_version(api_version);
        Self { group, version, kind }
    }

    pub(crate) fn is_namespace(self) -> bool {
        self.kind == "Namespace" && self.group.is_empty()
    }
}

impl KindSet {
    pub(crate) fn has_any_kind(&self) -> bool {
        self.kinds.is_empty() || self.kinds.iter().any(|kind| kind == "*")
    }

    pub(crate) fn has_any_group(&self) -> bool {
        self.api_groups.is_empty() || self.api_groups.iter().any(|group| group == "*")
    }

    pub(crate) fn includes(&self, gvk: Gvk<'_>) -> bool {
        (self.kinds.is_empty() || listed(&self.kinds, gvk.kind))
            && (self.api_groups.is_empty() || listed(&self.api_groups, gvk.group))
    }
}

impl From<&ApplyTo> for KindSet {
    fn from(exact: &ApplyTo) -> Self {
        Self { api_groups: exact.groups.clone(), kinds: exact.kinds.clone() }
    }
}

impl ApplyTo {
    pub(crate) fn includes(&self, gvk: Gvk<'_>) -> bool {
        let has = |names: &[String], name: &str| names.iter().any(|it| it == name);
        has(&self.kinds, gvk.kind)
            && has(&self.groups, gvk.group)
            && has(&self.versions, gvk.version)
    }

    pub(crate) fn has_operation(&self, operation: Operation) -> bool {
        has_operation(&self.operations, operation)
    }

    /// Each of its groups with each of its versions and kinds.
    pub(crate) fn all(&self) -> impl Iterator<Item = Gvk<'_>> {
        self.groups.iter().flat_map(|group| {
            self.versions
                .iter()
                .flat_map(|version| self.kinds.iter().map(|kind| Gvk { group, version, kind }))
        })
    }
}

/// Whether a list of operations, in which none means all, has this one.
pub(crate) fn has_operation(operations: &[Operation], operation: Operation) -> bool {
    operations.is_empty() || operations.iter().any(|it| [operation, Operation::Any].contains(it))
}

impl Criteria {
    pub(crate) fn compile(spec: MatchSpec, at: &FieldPath) -> Result<Self, FieldError> {
        let selector = |given: &Option<LabelSelector>, field| {
            Selector::compile(given.as_ref(), &at.field(field))
        };
        Ok(Self {
            labels: selector(&spec.label_selector, "labelSelector")?,
            namespace_labels: selector(&spec.namespace_selector, "namespaceSelector")?,
            kinds: spec.kinds,
            scope: spec.scope,
            namespaces: spec.namespaces,
            excluded_namespaces: spec.excluded_namespaces,
            name: spec.name.filter(|name| !name.is_empty()),
            source: spec.source,
        })
    }

    pub(crate) fn has_kind(&self, gvk: Gvk<'_>) -> bool {
        self.kinds.is_empty() || self.kinds.iter().any(|set| set.includes(gvk))
    }

    pub(crate) fn has_source(&self, source: Source) -> bool {
        self.source.is_none_or(|wanted| [Source::All, source].contains(&wanted))
    }

    /// Tests the criteria that no mutator can change.
    pub(crate) fn test_identity(&self, it: &Matchable<'_>) -> Result<(), Mismatch> {
        let metadata = |field| it.object.at(&["metadata", field]).as_str().unwrap_or_default();
        let is_namespace = it.gvk.is_namespace();
        let is_namespaced = !is_namespace && !it.namespace.is_empty();
        require(self.has_kind(it.gvk), "match.kinds")?;
        require(self.scope != if is_namespaced { "Cluster" } else { "Namespaced" }, "match.scope")?;
        if is_namespace || is_namespaced {
            let namespace = if is_namespace { metadata("name") } else { it.namespace };
            let is_listed = self.namespaces.is_empty() || any_matches(&self.namespaces, namespace);
            require(is_listed, "match.namespaces")?;
            require(
                !any_matches(&self.excluded_namespaces, namespace),
                "match.excludedNamespaces",
            )?;
        }
        let is_named = |name: &Glob| {
            name.matches(metadata("name")) || name.matches_generated(metadata("generateName"))
        };
        require(self.name.as_ref().is_none_or(is_named), "match.name")?;
        require(self.has_source(it.source), "match.source")
    }

    pub(crate) fn test(&self, it: &Matchable<'_>) -> Result<(), Unmet> {
        self.test_identity(it)?;
        let has_labels = self.labels.is_empty() || self.labels.matches_object(it.object);
        require(has_labels, "match.labelSelector")?;
        let namespace = match it.namespace_object {
            _ if self.namespace_labels.is_empty() => return Ok(()),
            _ if it.gvk.is_namespace() => it.object,
            _ if it.namespace.is_empty() => return Ok(()),
            known => known.ok_or(Unmet::UnknownNamespace)?,
        };
        Ok(require(self.namespace_labels.matches_object(namespace), "match.namespaceSelector")?)
    }

    /// Tests an object and then, if need be, its old version. Either suffices.
    pub(crate) fn test_either(&self, new: &Matchable<'_>, old: Json<'_>) -> Result<(), Unmet> {
        match self.test(new) {
            Err(Unmet::Mismatch(_)) if !old.is_null() => {
                self.test(&Matchable { object: old, ..*new })
            }
            tested => tested,
        }
    }
}

impl From<Mismatch> for Unmet {
    fn from(mismatch: Mismatch) -> Self {
        Self::Mismatch(mismatch)
    }
}

pub(super) fn require(holds: bool, criterion: &'static str) -> Result<(), Mismatch> {
    if holds { Ok(()) } else { Err(Mismatch::Criterion(criterion)) }
}
