//! One review, with the policies that it is for.

use std::{sync::Arc, time::SystemTime};

use serde_json::json;
use tokio::time::Instant;
use usher_cel::{
    Arena, Inputs,
    json::{Document, Json},
};

use crate::{
    Policy, PolicySet,
    matching::{Fit, NAME_LABEL},
    policy::Subject,
    review::{Attributes, Review},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Validate,
    Mutate,
}

impl Phase {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Validate => "validate",
            Self::Mutate => "mutate",
        }
    }
}

#[derive(Debug)]
pub struct Call {
    pub review: Review,
    pub phase: Phase,
    pub deadline: Instant,
    /// Judged by `usher check`: what needs a cluster or a network is skipped.
    pub(crate) offline: bool,
    /// Positions in the set, ascending.
    pub(crate) selected: Vec<(usize, Fit)>,
    set: Arc<PolicySet>,
    namespace: Option<Arc<Document>>,
    /// What `now()` gives.
    now: SystemTime,
}

impl Call {
    pub fn new(
        set: Arc<PolicySet>,
        phase: Phase,
        review: Review,
        deadline: Instant,
        now: SystemTime,
    ) -> Self {
        let request = review.attributes();
        let mut namespace = stored_namespace(&set, &request);
        let selected = select(&set, phase, &request, root(namespace.as_deref()));
        let reads_namespace = |(at, _): &(usize, Fit)| set.policies()[*at].reads_namespace;
        if namespace.is_none() && request.is_namespaced() && selected.iter().any(reads_namespace) {
            namespace = bare_namespace(request.namespace);
        }
        Self { review, phase, deadline, offline: false, selected, set, namespace, now }
    }

    pub fn offline(self) -> Self {
        Self { offline: true, ..self }
    }

    pub fn matches_nothing(&self) -> bool {
        self.selected.is_empty()
    }

    pub(crate) fn policy(&self, position: usize) -> &Arc<Policy> {
        &self.set.policies()[position]
    }

    /// The call's deadline, or sooner if the policy has a timeout, which starts now.
    pub(crate) fn deadline_of(&self, position: usize) -> Instant {
        let own = self.policy(position).timeout().and_then(|t| Instant::now().checked_add(t));
        own.map_or(self.deadline, |own| own.min(self.deadline))
    }

    /// What expressions see. `object` stands in for the request's once a mutator has changed it.
    pub(crate) fn subject<'a>(&'a self, object: Option<&'a Document>) -> Subject<'a> {
        let mut request = self.review.attributes();
        request.object = object.map_or(request.object, Document::root);
        let inputs = Inputs {
            object: request.object,
            old_object: request.old_object,
            request: self.review.request(),
            params: Json::null(),
            namespace_object: root(self.namespace.as_deref()),
            node: Json::null(),
            now: self.now,
        };
        Subject { request, inputs, sources: &self.set.sources }
    }

    /// The selected policies, less those that a quick look shows not to apply: a fault must not
    /// block what no policy matches.
    pub(crate) fn at_stake(&self) -> impl Iterator<Item = usize> {
        let (subject, arena) = (self.subject(None), Arena::default());
        let positions = self.selected.iter().map(|(position, _)| *position);
        positions.filter(move |position| self.policy(*position).may_apply(&subject, &arena))
    }
}

fn select(
    set: &PolicySet,
    phase: Phase,
    request: &Attributes<'_>,
    namespace: Json<'_>,
) -> Vec<(usize, Fit)> {
    if set.exemptions.cover(request) {
        return Vec::new();
    }
    let candidates = set.index(phase).candidates(request, namespace).into_iter();
    let selected = candidates.filter_map(|position| {
        let matcher = &set.policies()[position].matcher;
        let fit = matcher.fit(request, false);
        let selected = fit != Fit::No
            && matcher.selects_namespace(request, namespace)
            // A mutator's selector is tried in its turn, on the object as it is by then.
            && (phase == Phase::Mutate || matcher.selects_object(request));
        selected.then_some((position, fit))
    });
    selected.collect()
}

fn stored_namespace(set: &PolicySet, request: &Attributes<'_>) -> Option<Arc<Document>> {
    let mut sources = set.sources.iter().filter(|_| request.is_namespaced());
    sources.find_map(|source| source.namespaces.read().get(request.namespace).cloned())
}

/// All that is known of a namespace that no file describes.
fn bare_namespace(name: &str) -> Option<Arc<Document>> {
    let metadata = json!({"name": name, "labels": {NAME_LABEL: name}});
    Document::from_value(&json!({"metadata": metadata})).ok().map(Arc::new)
}

fn root(document: Option<&Document>) -> Json<'_> {
    document.map_or(Json::null(), Document::root)
}
