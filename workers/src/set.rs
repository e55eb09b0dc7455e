//! The compiled policies in force. Immutable: a change makes a new set.

use std::sync::Arc;

use foldhash::HashMap;
use usher_cel::json::{Document, Json};

use usher_proto::worker::PolicyVersion;

use crate::{
    Collection, Exception, Objects, Phase, Policy, Terms,
    entries::{self, Entry},
    matching::{Exemptions, Fit, Index},
    review::Attributes,
};

#[derive(Debug)]
pub struct PolicySet {
    /// In name order, which is the order that mutators run in.
    policies: Vec<Arc<Policy>>,
    /// By policy name.
    exceptions: HashMap<String, Vec<Arc<Exception>>>,
    exceptions_need_namespace: bool,
    entries: Vec<Entry>,
    /// For each phase: all of its policies, and those of each entry.
    scopes: [(Scope, HashMap<String, Scope>); 2],
    pub(crate) exemptions: Exemptions,
    /// Where to look objects up. The first that has one wins.
    pub(crate) sources: Vec<Arc<Objects>>,
}

/// The policies that one route applies.
#[derive(Debug, Default)]
pub(crate) struct Scope {
    index: Index,
    /// The API server has applied the namespaceSelector, to labels no older than ours.
    is_entry: bool,
    any_needs_namespace: bool,
}

impl Scope {
    fn new(
        policies: &[Arc<Policy>],
        positions: impl Iterator<Item = usize>,
        phase: Phase,
        is_entry: bool,
    ) -> Self {
        let mut scope = Self { is_entry, ..Self::default() };
        for position in positions {
            scope.index.insert(position, &policies[position].matcher, phase == Phase::Validate);
            scope.any_needs_namespace |= scope.needs_namespace(&policies[position]);
        }
        scope
    }

    pub(crate) fn needs_namespace(&self, policy: &Policy) -> bool {
        policy.reads_namespace || (!self.is_entry && policy.matcher.reads_namespace_labels())
    }
}

impl PolicySet {
    pub fn new(
        mut policies: Vec<Arc<Policy>>,
        all_exceptions: Vec<Arc<Exception>>,
        exemptions: Exemptions,
        sources: Vec<Arc<Objects>>,
    ) -> Self {
        policies.sort_by(|a, b| a.name.cmp(&b.name));
        let entries = if exemptions.is_registered() {
            entries::derive(&policies, &exemptions)
        } else {
            Vec::new()
        };
        let scopes = [Phase::Validate, Phase::Mutate].map(|phase| {
            let all = (0..policies.len()).filter(|position| policies[*position].runs_in(phase));
            let own = |entry: &Entry| {
                (
                    entry.id.clone(),
                    Scope::new(&policies, entry.positions.iter().copied(), phase, true),
                )
            };
            (
                Scope::new(&policies, all, phase, false),
                entries.iter().filter(|e| e.key.phase == phase).map(own).collect(),
            )
        });
        let mut exceptions = HashMap::<String, Vec<_>>::default();
        for exception in &all_exceptions {
            exception.policy_names.iter().for_each(|name| {
                exceptions.entry(name.clone()).or_default().push(exception.clone())
            });
        }
        let exceptions_need_namespace =
            all_exceptions.iter().any(|exception| exception.matcher.reads_namespace_labels());
        Self {
            policies,
            exceptions,
            exceptions_need_namespace,
            entries,
            scopes,
            exemptions,
            sources,
        }
    }

    pub fn policies(&self) -> &[Arc<Policy>] {
        &self.policies
    }

    pub fn position_of(&self, version: &PolicyVersion) -> Option<usize> {
        let first = self.policies.partition_point(|policy| policy.name < version.name);
        let mut namesakes =
            self.policies[first..].iter().take_while(|policy| policy.name == version.name);
        namesakes
            .position(|policy| policy.fingerprint == version.fingerprint)
            .map(|offset| first + offset)
    }

    pub(crate) fn has_exceptions(&self) -> bool {
        !self.exceptions.is_empty()
    }

    pub(crate) fn exceptions_to(&self, policy: &Policy) -> &[Arc<Exception>] {
        self.exceptions.get(&policy.name).map_or(&[], Vec::as_slice)
    }

    /// What to register. Empty without a cluster.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Why objects that a policy needs cannot be read.
    pub fn missing_objects(&self, policy: &Policy) -> Option<String> {
        policy.queries().iter().find_map(|query| {
            match &*self.sources.iter().find_map(|source| source.collections.get(query))?.read() {
                Collection::Unavailable(why) => Some(why.clone()),
                Collection::NoSuchKind if policy.spec.param_kind.as_ref() == Some(&query.kind) => {
                    Some(format!(
                        "the cluster has no kind {:?} in {:?}",
                        query.kind.kind, query.kind.api_version
                    ))
                }
                _ => None,
            }
        })
    }

    /// Whether the request's Namespace may matter and is not known: it may be newer than our watch.
    pub fn lacks_namespace(&self, terms: &Terms, request: &Attributes<'_>) -> bool {
        (self.scope(terms).any_needs_namespace || self.exceptions_need_namespace)
            && request.is_namespaced()
            && !self.exemptions.cover(request)
            && self.namespace(request).is_none()
    }

    pub(crate) fn namespace(&self, request: &Attributes<'_>) -> Option<Arc<Document>> {
        let mut sources = self.sources.iter().filter(|_| request.is_namespaced());
        sources.find_map(|source| source.namespaces.read().get(request.namespace).cloned())
    }

    pub(crate) fn scope(&self, terms: &Terms) -> &Scope {
        let (all, by_entry) = &self.scopes[terms.phase as usize];
        by_entry.get(&terms.entry).unwrap_or(all)
    }

    /// Whether the review came through an entry that was registered for other policies.
    pub(crate) fn is_outdated(&self, terms: &Terms) -> bool {
        self.exemptions.is_registered() && !terms.entry.is_empty() && !self.scope(terms).is_entry
    }

    /// `namespace` is `None` if its labels cannot be known, and null if it has none.
    pub(crate) fn select(
        &self,
        terms: &Terms,
        request: &Attributes<'_>,
        namespace: Option<Json<'_>>,
    ) -> Vec<(usize, Fit)> {
        if self.exemptions.cover(request) {
            return Vec::new();
        }
        let (scope, vital) = (self.scope(terms), self.exemptions.is_vital(request));
        let namespace = namespace.filter(|_| !scope.is_entry);
        let selected = scope.index.candidates(request, namespace).into_iter().filter_map(|position| {
            let matcher = &self.policies[position].matcher;
            let fit = matcher.fit(request, vital);
            let undecidable = namespace.is_none() && request.is_namespaced() && matcher.reads_namespace_labels();
            let selected = fit != Fit::No
                && (undecidable || matcher.selects_namespace(request, namespace.unwrap_or(Json::null())))
                // A mutator's selector is tried in its turn, on the object as it is by then.
                && (terms.phase == Phase::Mutate || matcher.selects_object(request));
            selected.then_some((position, fit))
        });
        selected.collect()
    }
}
