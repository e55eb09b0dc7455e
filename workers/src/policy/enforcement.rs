//! The one place where actions and failure policies decide what a finding does to a request.

use std::time::Duration;

use usher_proto::policy::{Action, FailurePolicy, ReinvocationPolicy};

use crate::admission::Finding;

/// How a policy is enforced.
#[derive(Clone, Debug)]
pub struct Enforcement {
    pub actions: Vec<Action>,
    pub failure_policy: FailurePolicy,
    pub(crate) timeout: Option<Duration>,
    pub(crate) reinvocation: ReinvocationPolicy,
    /// A mutator that runs again with its neighbours of the same sort, until the object settles.
    pub(crate) repeats: bool,
    /// A mutator that is shown the object as the last one wrote it, with no defaults filled in.
    pub(crate) sees_written: bool,
    /// An expression that fails is a violation under either failure policy.
    pub(crate) errors_follow_actions: bool,
    /// An update may keep the violations that the stored object has.
    pub(crate) allows_existing_violations: bool,
}

/// What a finding comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The policy's actions apply.
    Violation,
    /// The request is refused for now, and the client is told to try again.
    NotNow,
    /// The policy gave no result, and lets the request pass with a warning.
    FailedOpen,
    /// The policy cannot be evaluated offline.
    Skipped,
    Warning,
    Annotation,
    /// The policy does not apply.
    None,
}

impl Default for Enforcement {
    fn default() -> Self {
        Self {
            actions: vec![Action::Deny],
            failure_policy: FailurePolicy::Fail,
            timeout: None,
            reinvocation: ReinvocationPolicy::Never,
            repeats: false,
            sees_written: false,
            errors_follow_actions: false,
            allows_existing_violations: false,
        }
    }
}

impl Enforcement {
    pub fn has_action(&self, action: Action) -> bool {
        self.actions.contains(&action)
    }

    pub fn strongest_action(&self) -> Action {
        self.actions.iter().copied().min().unwrap_or(Action::Deny)
    }

    /// Whether a request is refused when the policy cannot be evaluated.
    pub fn fails_closed(&self) -> bool {
        self.failure_policy == FailurePolicy::Fail && self.has_action(Action::Deny)
    }

    pub(crate) fn effect_of(&self, finding: &Finding) -> Effect {
        match finding {
            Finding::Violation { .. } => Effect::Violation,
            Finding::RetryAfter { .. } if self.has_action(Action::Deny) => Effect::NotNow,
            Finding::RetryAfter { .. } => Effect::Violation,
            Finding::Error(_) if self.errors_follow_actions => Effect::Violation,
            Finding::Error(_) | Finding::ObjectError(_) => match self.failure_policy {
                FailurePolicy::Fail => Effect::Violation,
                FailurePolicy::Ignore => Effect::FailedOpen,
            },
            Finding::Transient(_) if self.fails_closed() => Effect::NotNow,
            Finding::Transient(_) | Finding::IgnoredError(_) => Effect::FailedOpen,
            Finding::Unsupported(_) => Effect::Skipped,
            Finding::Warning(_) => Effect::Warning,
            Finding::Annotation { .. } => Effect::Annotation,
            Finding::Mismatch(_) | Finding::Excepted(_) => Effect::None,
        }
    }

    /// Whether a finding keeps the request from being admitted.
    pub fn refuses(&self, finding: &Finding) -> bool {
        match self.effect_of(finding) {
            Effect::Violation => self.has_action(Action::Deny),
            effect => effect == Effect::NotNow,
        }
    }
}
