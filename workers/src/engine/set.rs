//! The compiled policies in force. Immutable: a change makes a new set.

use std::{sync::Arc, time::SystemTime};

use foldhash::HashMap;
use usher_cel::json::{Document, Json};
use usher_proto::worker::PolicyVersion;

use super::Options;
use crate::{
    admission::{Attributes, Phase},
    matching::{Exemptions, Index, VersionMatch},
    objects::{ObjectCache, ObjectQuery, Store},
    policy::{Exception, Exceptions, Policy},
    webhooks::{self, Registration, Webhook},
};

#[derive(Debug)]
pub struct PolicySet {
    /// In name order, which is the order that mutators run in.
    policies: Vec<Arc<Policy>>,
    pub(crate) exceptions: Exceptions,
    registration: Registration,
    /// For each phase: all of its policies, and those of each entry.
    scopes: [(Scope, HashMap<String, Scope>); 2],
    pub(crate) exemptions: Exemptions,
    /// Where to look objects up. The first that has one wins.
    pub(crate) sources: Vec<Arc<ObjectCache>>,
}

/// The policies that one route applies.
#[derive(Debug, Default)]
pub(crate) struct Scope {
    index: Index,
    is_webhook: bool,
    /// The API server has applied the policies' namespaceSelector, to labels no older than ours.
    is_preselected: bool,
    any_needs_namespace: bool,
}

impl Scope {
    fn new(
        policies: &[Arc<Policy>],
        positions: impl Iterator<Item = usize>,
        phase: Phase,
        webhook: Option<&Webhook>,
    ) -> Self {
        let is_preselected = webhook.is_some_and(|webhook| !webhook.is_widened);
        let mut scope = Self { is_webhook: webhook.is_some(), is_preselected, ..Self::default() };
        for position in positions {
            scope.index.insert(position, &policies[position].matcher, phase == Phase::Validate);
            scope.any_needs_namespace |= scope.needs_namespace(&policies[position]);
        }
        scope
    }

    pub(crate) fn needs_namespace(&self, policy: &Policy) -> bool {
        policy.reads_namespace || (!self.is_preselected && policy.matcher.reads_namespace_labels())
    }
}

impl PolicySet {
    pub fn new(
        mut policies: Vec<Arc<Policy>>,
        exceptions: Vec<Arc<Exception>>,
        exemptions: Exemptions,
        sources: Vec<Arc<ObjectCache>>,
    ) -> Self {
        policies.sort_by(|a, b| a.name.cmp(&b.name));
        let exceptions = Exceptions::new(exceptions, &policies);
        let registration = if exemptions.is_registered() {
            webhooks::derive(&policies, &exceptions, &exemptions)
        } else {
            Registration::default()
        };
        let scopes = [Phase::Validate, Phase::Mutate].map(|phase| {
            let all = (0..policies.len()).filter(|position| policies[*position].runs_in(phase));
            let own = |webhook: &Webhook| {
                let positions = webhook.members.iter().map(|member| member.position);
                (webhook.id.clone(), Scope::new(&policies, positions, phase, Some(webhook)))
            };
            let webhooks =
                registration.webhooks.iter().filter(|webhook| webhook.key.phase == phase);
            (Scope::new(&policies, all, phase, None), webhooks.map(own).collect())
        });
        Self { policies, exceptions, registration, scopes, exemptions, sources }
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

    /// The exception that switches this policy off altogether, for longest.
    pub fn suspension(&self, position: usize, now: SystemTime) -> Option<&Arc<Exception>> {
        let exceptions = self.exceptions.to(position).iter();
        exceptions
            .filter(|exception| exception.is_suspension() && !exception.has_expired(now))
            .max_by_key(|exception| exception.expires_at)
    }

    /// What to register. Empty without a cluster.
    pub fn webhooks(&self) -> &[Webhook] {
        &self.registration.webhooks
    }

    /// Why this policy has no webhook, though it needs one.
    pub fn unregistrable(&self, position: usize) -> Option<&str> {
        self.registration.left_out.get(&position).map(String::as_str)
    }

    /// Why objects that a policy needs do not exist or cannot be read.
    pub fn missing_objects(&self, policy: &Policy) -> Option<String> {
        let unreadable = |query: &ObjectQuery| {
            let mut watched = self.sources.iter().filter(|source| !source.from_files);
            match &*watched.find_map(|source| source.stores.get(query))?.read() {
                Store::Unavailable(why) => Some(why.clone()),
                Store::NoSuchKind if policy.spec.param_kind.as_ref() == Some(&query.kind) => {
                    Some(format!(
                        "the cluster has no kind {:?} in {:?}; install it, or name a version that is served",
                        query.kind.kind, query.kind.api_version
                    ))
                }
                _ => None,
            }
        };
        let absent = |query: &ObjectQuery| {
            query.find_one(&self.sources).err().map(|why| format!("{why}; create it"))
        };
        (policy.queries().iter().find_map(unreadable))
            .or_else(|| policy.params_problem(&self.sources))
            .or_else(|| policy.required_objects().iter().find_map(absent))
    }

    /// Whether the request's Namespace may matter and is not known: it may be newer than our watch.
    pub fn lacks_namespace(&self, options: &Options, request: &Attributes<'_>) -> bool {
        (self.scope(options).any_needs_namespace || self.exceptions.read_namespace_labels)
            && request.is_namespaced()
            && !self.exemptions.cover(request)
            && self.namespace(request).is_none()
    }

    pub(crate) fn namespace(&self, request: &Attributes<'_>) -> Option<Arc<Document>> {
        let mut sources = self.sources.iter().filter(|_| request.is_namespaced());
        sources.find_map(|source| source.namespaces.read().get(request.namespace).cloned())
    }

    pub(crate) fn scope(&self, options: &Options) -> &Scope {
        let (all, by_webhook) = &self.scopes[options.phase as usize];
        by_webhook.get(&options.entry).unwrap_or(all)
    }

    /// Whether the review came through an entry that was registered for other policies.
    pub fn is_outdated(&self, options: &Options) -> bool {
        self.exemptions.is_registered()
            && !options.entry.is_empty()
            && !self.scope(options).is_webhook
    }

    /// `namespace` is `None` if its labels cannot be known, and null if it has none.
    pub(crate) fn select(
        &self,
        options: &Options,
        request: &Attributes<'_>,
        namespace: Option<Json<'_>>,
    ) -> Vec<(usize, VersionMatch)> {
        if self.exemptions.cover(request) {
            return Vec::new();
        }
        let scope = self.scope(options);
        let is_critical = self.exemptions.is_cluster_critical(request);
        let namespace = namespace.filter(|_| !scope.is_preselected);
        let selected = scope.index.candidates(request, namespace).into_iter().filter_map(|position| {
            let matcher = &self.policies[position].matcher;
            let fit = matcher.fit(request, is_critical);
            let undecidable = namespace.is_none() && request.is_namespaced() && matcher.reads_namespace_labels();
            let selected = fit != VersionMatch::No
                && (undecidable || matcher.selects_namespace(request, namespace.unwrap_or(Json::null())))
                // A mutator's selector is tried in its turn, on the object as it is by then.
                && (options.phase == Phase::Mutate || matcher.selects_object(request));
            selected.then_some((position, fit))
        });
        selected.collect()
    }
}
