//! A scan's violations, as a constraint's status lists them.

use serde::{Deserialize, Serialize};
use usher_proto::policy::Action;
use usher_workers::{
    engine::PolicyOutcome,
    policy::{Effect, Policy},
};

use super::Scanned;
use crate::text::clipped;

/// Gatekeeper's limits on what a status lists.
pub(crate) const MAX_LISTED: usize = 20;
const MAX_MESSAGE_BYTES: usize = 256;

/// An element of `status.violations`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Violation {
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) message: String,
    pub(crate) enforcement_action: String,
}

/// What one scan has found for one constraint.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Audit {
    pub(crate) total: usize,
    pub(crate) listed: Vec<Violation>,
}

impl Audit {
    pub(crate) fn add(&mut self, violation: Violation) {
        self.total += 1;
        self.listed.extend((self.listed.len() < MAX_LISTED).then_some(violation));
    }
}

impl Scanned<'_> {
    /// The violations, each with its policy.
    pub(crate) fn violations(&self) -> impl Iterator<Item = (&Policy, Violation)> {
        let all = self.decision.with_effect(Effect::Violation);
        all.map(|outcome| (outcome.policy.as_ref(), self.violation(outcome)))
    }

    fn violation(&self, outcome: &PolicyOutcome) -> Violation {
        let request = self.admission.review.attributes();
        let action = match outcome.enforcement().strongest_action() {
            Action::Deny => "deny",
            Action::Warn => "warn",
            Action::Audit => "dryrun",
        };
        Violation {
            group: self.resource.group.clone(),
            version: self.resource.version.clone(),
            kind: self.resource.kind.clone(),
            namespace: if request.is_namespaced() { request.namespace } else { "" }.to_owned(),
            name: request.name.to_owned(),
            message: clipped(outcome.message().into_owned(), MAX_MESSAGE_BYTES),
            enforcement_action: action.to_owned(),
        }
    }
}
