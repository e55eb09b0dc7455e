//! Narrows the policies to try for a request, so that those for other things cost nothing.

use foldhash::HashMap;
use usher_cel::json::Json;
use usher_proto::matching::Operator;

use super::{
    Matcher,
    kinds::{KindSet, Matchable},
    split_resource,
};
use crate::{
    admission::Attributes,
    kubernetes::{Selector, names::NAME_LABEL},
};

/// Positions of policies or of exceptions, by the resource that they name.
#[derive(Debug, Default)]
pub(crate) struct Index {
    named: HashMap<String, Bucket>,
    wildcard: Bucket,
    /// The policies that name kinds and not resources, by kind.
    by_kind: HashMap<String, Vec<usize>>,
}

/// A policy that requires a label is filed under that label.
#[derive(Debug, Default)]
struct Bucket {
    unlabelled: Vec<usize>,
    by_object_label: ByLabel,
    by_namespace_label: ByLabel,
}

#[derive(Debug, Default)]
struct ByLabel {
    keys: HashMap<String, HashMap<String, Vec<usize>>>,
    all: Vec<usize>,
}

impl Index {
    /// Adds the policy at `position`. `object_is_final` is false for mutators: an earlier one may
    /// add the label they select on.
    pub(crate) fn insert(&mut self, position: usize, matcher: &Matcher, object_is_final: bool) {
        let Matcher { constraints, match_resources, kinds, .. } = matcher;
        if let Some(kinds) = kinds {
            return self.insert_by_kind(position, &kinds.kind_sets());
        }
        // An exception has no constraints, and perhaps no rules at all.
        let rules = if constraints.include.is_empty() { match_resources } else { constraints };
        let patterns = rules.include.iter().flat_map(|rule| &rule.resources);
        let mut names: Vec<&str> = patterns.map(|pattern| split_resource(pattern).0).collect();
        names.extend(names.is_empty().then_some("*"));
        names.sort_unstable();
        names.dedup();
        for name in names {
            let bucket = match name {
                "*" => &mut self.wildcard,
                _ => self.named.entry(name.to_owned()).or_default(),
            };
            let filed = (object_is_final
                && bucket.by_object_label.insert(position, &matcher.objects))
                || bucket.by_namespace_label.insert(position, &matcher.namespaces);
            if !filed {
                bucket.unlabelled.push(position);
            }
        }
    }

    fn insert_by_kind(&mut self, position: usize, sets: &[KindSet]) {
        if sets.iter().any(KindSet::has_any_kind) {
            return self.wildcard.unlabelled.push(position);
        }
        for kind in sets.iter().flat_map(|set| &set.kinds) {
            self.by_kind.entry(kind.clone()).or_default().push(position);
        }
    }

    /// Every policy that may match, in ascending order. Without `namespace`, whatever its labels.
    pub(crate) fn candidates(
        &self,
        request: &Attributes<'_>,
        namespace: Option<Json<'_>>,
    ) -> Vec<usize> {
        let sent = request.resource.name;
        let original = request.original.name;
        let other = if sent == original { None } else { self.named.get(original) };
        let mut found = Vec::new();
        for bucket in [self.named.get(sent), other, Some(&self.wildcard)].into_iter().flatten() {
            found.extend(&bucket.unlabelled);
            bucket.by_object_label.find_labels_of(request.object, &mut found);
            bucket.by_object_label.find_labels_of(request.old_object, &mut found);
            if let Some(namespace) = namespace.filter(|_| request.is_namespaced()) {
                bucket.by_namespace_label.find_labels_of(namespace, &mut found);
                bucket.by_namespace_label.find(NAME_LABEL, request.namespace, &mut found);
            } else {
                found.extend(&bucket.by_namespace_label.all);
            }
        }
        if !self.by_kind.is_empty() {
            let kind = Matchable::original(request, None).gvk.kind;
            found.extend(self.by_kind.get(kind).into_iter().flatten());
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

impl ByLabel {
    fn insert(&mut self, position: usize, selector: &Selector) -> bool {
        let mut requirements = selector.requirements().iter();
        let Some(required) = requirements.find(|r| r.operator == Operator::In) else {
            return false;
        };
        let by_value = self.keys.entry(required.key.clone()).or_default();
        for value in &required.values {
            by_value.entry(value.clone()).or_default().push(position);
        }
        self.all.push(position);
        true
    }

    fn find(&self, key: &str, value: &str, found: &mut Vec<usize>) {
        found.extend(
            self.keys.get(key).and_then(|by_value| by_value.get(value)).into_iter().flatten(),
        );
    }

    fn find_labels_of(&self, object: Json<'_>, found: &mut Vec<usize>) {
        if self.all.is_empty() {
            return;
        }
        for (key, value) in object.at(&["metadata", "labels"]).entries() {
            self.find(key, value.as_str().unwrap_or_default(), found);
        }
    }
}
