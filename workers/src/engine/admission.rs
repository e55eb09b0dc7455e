//! One review, with the policies that it is for.

use std::{sync::Arc, time::SystemTime};

use serde_json::json;
use tokio::time::Instant;
use usher_cel::{
    Arena, Inputs,
    json::{Document, Json},
};

use super::PolicySet;
use crate::{
    admission::{Attributes, Finding, Phase, Review, TransientError},
    matching::{NAME_LABEL, VersionMatch},
    objects::ObjectCache,
    policy::{Exception, Input, Policy},
};

/// How a review is to be judged.
#[derive(Clone, Debug)]
pub struct Options {
    pub phase: Phase,
    /// The registered entry that it came through. One that is unknown stands for every policy.
    pub entry: String,
    pub deadline: Instant,
    /// What `now()` gives.
    pub now: SystemTime,
    /// Judged by `usher check`: what needs a cluster or a network is skipped.
    pub offline: bool,
    /// The object is already stored: it has had no mutating phase, and counts in no metric.
    pub scanning: bool,
    /// The request's Namespace if it had to be fetched, or why that failed.
    pub namespace: Option<Result<Arc<Document>, String>>,
}

impl Options {
    pub fn new(phase: Phase, deadline: Instant, now: SystemTime) -> Self {
        Self {
            phase,
            entry: String::new(),
            deadline,
            now,
            offline: false,
            scanning: false,
            namespace: None,
        }
    }
}

#[derive(Debug)]
pub struct Admission {
    pub review: Review,
    pub options: Options,
    /// Positions in the set, in name order.
    pub(crate) selected: Vec<(usize, VersionMatch)>,
    /// The policies that would have been selected.
    pub(crate) excepted: Vec<(usize, Arc<Exception>)>,
    set: Arc<PolicySet>,
    namespace: Option<Arc<Document>>,
}

impl Admission {
    pub fn new(set: Arc<PolicySet>, review: Review, options: Options) -> Self {
        let known = !matches!(options.namespace, Some(Err(_)));
        let mut admission = Self::with(set, review, options, |set, options, request, namespace| {
            set.select(options, request, known.then_some(namespace))
        });
        if !admission.set.exceptions.is_empty() && !admission.matches_nothing() {
            admission.apply_exceptions(known);
        }
        admission
    }

    fn apply_exceptions(&mut self, namespace_is_known: bool) {
        let input = self.input(None);
        let namespace = namespace_is_known.then(|| root(self.namespace.as_deref()));
        let lifting =
            self.set.exceptions.find(&self.selected, self.set.policies(), &input, namespace);
        let arena = Arena::default();
        let mut selected = Vec::new();
        let mut excepted = Vec::new();
        for (&(position, fit), exception) in self.selected.iter().zip(lifting) {
            match exception {
                None => selected.push((position, fit)),
                Some(exception) if self.policy(position).may_apply(&input, &arena) => {
                    excepted.push((position, exception.clone()))
                }
                // An exception to a policy that would not have applied has not been used.
                Some(_) => {}
            }
        }
        self.selected = selected;
        self.excepted = excepted;
    }

    /// For a scan: only these policies, and only where their conditions hold.
    pub fn only(mut self, positions: &[usize]) -> Self {
        self.selected.retain(|(position, _)| positions.contains(position));
        self.excepted.retain(|(position, _)| positions.contains(position));
        let applying: Vec<usize> = self.applicable_policies().collect();
        self.selected.retain(|(position, _)| applying.contains(position));
        self
    }

    /// Tells the policy's meter of the time since `start`, and returns the time now.
    pub(crate) fn measure(&self, position: usize, start: Instant) -> Instant {
        let now = Instant::now();
        if let Some(meter) = self.policy(position).meter.get().filter(|_| !self.options.scanning) {
            meter.took(now - start);
        }
        now
    }

    /// For policies that have been matched elsewhere.
    pub(crate) fn for_policies(
        set: Arc<PolicySet>,
        review: Review,
        options: Options,
        positions: Vec<usize>,
    ) -> Self {
        Self::with(set, review, options, |_, _, _, _| {
            positions.into_iter().map(|position| (position, VersionMatch::Exact)).collect()
        })
    }

    fn with(
        set: Arc<PolicySet>,
        review: Review,
        options: Options,
        select: impl FnOnce(
            &PolicySet,
            &Options,
            &Attributes<'_>,
            Json<'_>,
        ) -> Vec<(usize, VersionMatch)>,
    ) -> Self {
        let request = review.attributes();
        let mut namespace =
            options.namespace.clone().map_or_else(|| set.namespace(&request), Result::ok);
        let selected = select(&set, &options, &request, root(namespace.as_deref()));
        let reads_namespace = |(at, _): &(usize, VersionMatch)| set.policies()[*at].reads_namespace;
        if namespace.is_none() && request.is_namespaced() && selected.iter().any(reads_namespace) {
            namespace = bare_namespace(request.namespace);
        }
        Self { review, options, selected, excepted: Vec::new(), set, namespace }
    }

    pub(crate) fn set(&self) -> &Arc<PolicySet> {
        &self.set
    }

    pub(crate) fn sources(&self) -> &[Arc<ObjectCache>] {
        &self.set.sources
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
        own.map_or(self.options.deadline, |own| own.min(self.options.deadline))
    }

    /// Why a selected policy cannot be run at all.
    pub(crate) fn obstacle(
        &self,
        position: usize,
        fit: VersionMatch,
        object: Option<&Document>,
    ) -> Option<Finding> {
        let policy = self.policy(position);
        if self.is_unconverted(fit) {
            let request = self.input(object).request;
            if !policy.matcher.selects_object(&request) {
                return None;
            }
            let cause =
                format!("it is written for another API version than {}", request.resource.version);
            return Some(match self.options.offline {
                true => Finding::Skipped(cause),
                false => Finding::TransientError(TransientError::Pending { cause, seconds: 1 }),
            });
        }
        let why = self.options.namespace.as_ref()?.as_ref().err()?;
        let needed = self.set.scope(&self.options).needs_namespace(policy)
            && self.may_apply(position, object);
        needed.then(|| Finding::TransientError(TransientError::Unavailable(why.clone())))
    }

    /// Only an API server can convert an object, and only for an entry that is up to date.
    fn is_unconverted(&self, fit: VersionMatch) -> bool {
        fit == VersionMatch::Equivalent
            && (self.options.offline || self.set.is_outdated(&self.options))
    }

    /// Whether a policy has been sent another version of the object than it is written for.
    pub fn awaits_conversion(&self) -> bool {
        self.selected.iter().any(|(_, fit)| self.is_unconverted(*fit))
    }

    pub(crate) fn may_apply(&self, position: usize, object: Option<&Document>) -> bool {
        self.policy(position).may_apply(&self.input(object), &Arena::default())
    }

    /// What expressions see. `object` stands in for the request's once a mutator has changed it.
    pub(crate) fn input<'a>(&'a self, object: Option<&'a Document>) -> Input<'a> {
        let mut request = self.review.attributes();
        request.object = object.map_or(request.object, Document::root);
        let inputs = Inputs {
            object: request.object,
            old_object: request.old_object,
            request: self.review.request(),
            namespace_object: root(self.namespace.as_deref()),
            now: self.options.now,
            ..Inputs::default()
        };
        Input { request, inputs, sources: &self.set.sources }
    }

    /// The selected policies, less those that a quick look shows not to apply: a fault must not
    /// block what no policy matches.
    pub(crate) fn applicable_policies(&self) -> impl Iterator<Item = usize> {
        let input = self.input(None);
        let arena = Arena::default();
        let positions = self.selected.iter().map(|(position, _)| *position);
        positions.filter(move |position| self.policy(*position).may_apply(&input, &arena))
    }
}

/// All that is known of a namespace that nothing describes.
fn bare_namespace(name: &str) -> Option<Arc<Document>> {
    let metadata = json!({"name": name, "labels": {NAME_LABEL: name}});
    Document::from_value(&json!({"metadata": metadata})).ok().map(Arc::new)
}

fn root(document: Option<&Document>) -> Json<'_> {
    document.map_or(Json::null(), Document::root)
}
