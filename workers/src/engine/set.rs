//! The compiled policies in force. A set never changes: a change of policies makes a new one.

use std::{ops::Range, sync::Arc, time::SystemTime};

use foldhash::HashMap;
use usher_proto::worker::PolicyVersion;

use super::{exceptions::Exceptions, shortcuts::Shortcuts};
use crate::{
    admission::{Options, Phase},
    kubernetes::resources::Resources,
    matching::{Exemptions, Index},
    objects::Objects,
    policy::{Exception, Policy},
    webhooks::{self, Registration, Webhook},
};

/// Policies and their exceptions, indexed for matching, with the webhooks that they need.
#[derive(Debug)]
pub struct PolicySet {
    /// The policies in name order, which is the order that mutators run in.
    policies: Vec<Arc<Policy>>,
    pub(super) shortcuts: Shortcuts,
    pub(super) exceptions: Exceptions,
    pub(super) exemptions: Exemptions,
    registration: Registration,
    routes: [PhaseRoutes; 2],
    exceptions_read_managed_fields: bool,
}

/// The routes of one phase.
#[derive(Debug)]
struct PhaseRoutes {
    /// The route to every policy.
    all: Route,
    by_webhook: HashMap<String, Route>,
}

/// The policies that reviews on one path are for.
#[derive(Debug, Default)]
pub(super) struct Route {
    pub(super) index: Index,
    /// The positions of the policies that judge a workload's template, in ascending order.
    pub(super) for_templates: Vec<usize>,
    is_webhook: bool,
    /// The API server has applied the policies' namespaceSelector, to labels no older than ours.
    pub(super) is_preselected: bool,
    /// Whether some policy's namespaceSelector needs more than the namespace's name.
    pub(super) reads_namespace_labels: bool,
    may_read_managed_fields: bool,
}

impl PolicySet {
    pub(super) fn new(
        mut policies: Vec<Arc<Policy>>,
        exceptions: Vec<Arc<Exception>>,
        exemptions: Exemptions,
        objects: &Objects,
    ) -> Self {
        policies.sort_by(|a, b| a.name.cmp(&b.name));
        let exceptions_read_managed_fields =
            exceptions.iter().any(|exception| exception.conditions.may_read_managed_fields());
        let exceptions = Exceptions::new(exceptions, &policies);
        let registration = if exemptions.is_registered() {
            let has_kinds = policies.iter().any(|policy| policy.matcher.kinds.is_some());
            let served = if has_kinds { objects.resources() } else { Resources::default() };
            webhooks::derive(&policies, exceptions.by_policy(), &exemptions, &served)
        } else {
            Registration::default()
        };
        let routes = Phase::ALL.map(|phase| PhaseRoutes::new(&policies, &registration, phase));
        let shortcuts = Shortcuts::new(&policies);
        Self {
            policies,
            shortcuts,
            exceptions,
            exemptions,
            registration,
            routes,
            exceptions_read_managed_fields,
        }
    }

    /// The policies in name order. Others refer to a policy by its position here.
    pub fn policies(&self) -> &[Arc<Policy>] {
        &self.policies
    }

    pub fn position_of(&self, version: &PolicyVersion) -> Option<usize> {
        let mut namesakes = positions_named(&self.policies, &version.name);
        namesakes.find(|position| self.policies[*position].fingerprint == version.fingerprint)
    }

    /// The policies of this name. One of Kubernetes' has as many as it has bindings.
    pub fn named(&self, name: &str) -> &[Arc<Policy>] {
        &self.policies[positions_named(&self.policies, name)]
    }

    /// The exception that switches this policy off altogether, and does so for longest.
    pub fn suspension(&self, position: usize, now: SystemTime) -> Option<&Arc<Exception>> {
        let exceptions = self.exceptions.by_policy().get(position)?.iter();
        exceptions
            .filter(|exception| exception.is_suspension() && !exception.has_expired(now))
            .max_by_key(|exception| exception.expires_at)
    }

    /// The webhooks to register. Empty without a cluster.
    pub fn webhooks(&self) -> &[Webhook] {
        &self.registration.webhooks
    }

    /// Why this policy has no webhook, though it needs one.
    pub fn unregistrable(&self, position: usize) -> Option<&str> {
        self.registration.left_out.get(&position).map(String::as_str)
    }

    /// Whether the review came through a webhook that was registered for other policies.
    pub fn is_outdated(&self, options: &Options) -> bool {
        self.exemptions.is_registered()
            && !options.webhook().is_empty()
            && !self.route(options).is_webhook
    }

    /// Whether a review with these options must be parsed with its objects' `managedFields`.
    pub fn needs_managed_fields(&self, options: &Options) -> bool {
        self.exceptions_read_managed_fields || self.route(options).may_read_managed_fields
    }

    pub(super) fn route(&self, options: &Options) -> &Route {
        let routes = &self.routes[options.phase as usize];
        routes.by_webhook.get(options.webhook()).unwrap_or(&routes.all)
    }
}

impl PhaseRoutes {
    fn new(policies: &[Arc<Policy>], registration: &Registration, phase: Phase) -> Self {
        let all = (0..policies.len()).filter(|position| policies[*position].runs_in(phase));
        let route_of = |webhook: &Webhook| {
            let positions = webhook.members.iter().map(|member| member.position);
            (webhook.id.clone(), Route::new(policies, positions, phase, Some(webhook)))
        };
        let webhooks = registration.webhooks.iter().filter(|webhook| webhook.key.phase == phase);
        let judges_templates =
            |at: &usize| phase == Phase::Validate && policies[*at].judges_templates();
        let for_templates = (0..policies.len()).filter(judges_templates).collect();
        Self {
            all: Route { for_templates, ..Route::new(policies, all, phase, None) },
            by_webhook: webhooks.map(route_of).collect(),
        }
    }
}

impl Route {
    fn new(
        policies: &[Arc<Policy>],
        positions: impl Iterator<Item = usize>,
        phase: Phase,
        webhook: Option<&Webhook>,
    ) -> Self {
        let is_preselected = webhook.is_some_and(|webhook| !webhook.is_widened);
        let mut route = Self { is_webhook: webhook.is_some(), is_preselected, ..Self::default() };
        for position in positions {
            let policy = &policies[position];
            let matcher = &policy.matcher;
            match webhook.is_some_and(|webhook| webhook.key.workloads.is_some()) {
                true => route.for_templates.push(position),
                false => route.index.insert(position, matcher, phase == Phase::Validate),
            }
            route.reads_namespace_labels |= !is_preselected && matcher.reads_namespace_labels();
            // A patch can name any path.
            route.may_read_managed_fields |= phase == Phase::Mutate
                || policy.conditions.may_read_managed_fields()
                || policy.evaluator(phase).is_none_or(|it| it.describe().may_read_managed_fields());
        }
        route
    }
}

/// The positions of the policies of this name, among `policies`, which are in name order.
pub(super) fn positions_named(policies: &[Arc<Policy>], name: &str) -> Range<usize> {
    policies.partition_point(|policy| policy.name.as_str() < name)
        ..policies.partition_point(|policy| policy.name.as_str() <= name)
}
