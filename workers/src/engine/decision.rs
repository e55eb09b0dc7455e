//! The one place where actions and failure policies turn findings into an outcome.

use std::{borrow::Cow, sync::Arc};

use json_patch::PatchOperation;
use usher_proto::policy::{Action, FailurePolicy, Reason};

use super::{Admission, PolicyResult};
use crate::{
    admission::{Evaluation, Finding, TransientError},
    policy::{Body, Exception, Policy},
};

#[derive(Debug, Default)]
pub struct Decision {
    /// By policy name, then in the order of each policy's validations.
    pub violations: Vec<Violation>,
    /// Policies that could not be judged and fail closed.
    pub not_now: Vec<PolicyFailure>,
    /// Policies that could not be judged and fail open.
    pub failed_open: Vec<PolicyFailure>,
    /// Policies that cannot be judged offline.
    pub skipped: Vec<PolicyFailure>,
    /// How long to wait before trying again, if a policy has said.
    pub retry_after_seconds: u32,
    pub warnings: Vec<(Arc<Policy>, String)>,
    pub excepted: Vec<(Arc<Policy>, Arc<Exception>)>,
    pub annotations: Vec<(Arc<Policy>, String, String)>,
    pub patch: Vec<PatchOperation>,
    /// The mutators that made the patch.
    pub changed_by: Vec<Arc<Policy>>,
    /// The positions of selected policies that turned out not to apply, in ascending order.
    unmatched: Vec<usize>,
}

#[derive(Debug)]
pub struct Violation {
    pub policy: Arc<Policy>,
    pub code: u16,
    pub message: String,
    /// The cause without anything of the object, for logs.
    pub why: Cow<'static, str>,
}

/// A policy that gave no result.
#[derive(Debug)]
pub struct PolicyFailure {
    pub policy: Arc<Policy>,
    /// A metric label.
    pub cause: &'static str,
    pub detail: String,
}

impl PolicyFailure {
    /// The detail, as far as it is sure to quote nothing of the object.
    fn why(&self) -> &str {
        match self.policy.body {
            _ if self.cause == "error" => "the policy failed on this object",
            Body::Handler(_) | Body::Remote(_) if self.cause == "wait" => {
                "it asked to be tried again"
            }
            Body::Handler(_) if self.cause == "unavailable" => "the handler could not judge it",
            Body::Capacity(_) if self.cause == "wait" => "the room is held by writes in flight",
            Body::Images(_) if self.cause == "wait" => "an image has no digest",
            Body::Images(_) => {
                self.detail.split_once(": ").map_or(&self.detail, |(_image, cause)| cause)
            }
            _ => &self.detail,
        }
    }
}

impl Decision {
    pub fn of(admission: &Admission, outcome: Result<Evaluation, TransientError>) -> Self {
        let Evaluation { mut findings, patch, changed_by } =
            outcome.unwrap_or_else(|fault| Evaluation::of_fault(admission, &fault));
        findings.sort_by_key(|(position, _)| *position);
        let changed_by =
            changed_by.into_iter().map(|position| admission.policy(position).clone()).collect();
        let excepted = admission
            .excepted
            .iter()
            .map(|(position, exception)| (admission.policy(*position).clone(), exception.clone()))
            .collect();
        let mut decision = Self { patch, changed_by, excepted, ..Self::default() };
        for (position, finding) in findings {
            decision.add(admission, position, finding);
        }
        if !decision.allowed() {
            decision.patch.clear();
        }
        decision
    }

    fn add(&mut self, admission: &Admission, position: usize, finding: Finding) {
        let policy = admission.policy(position).clone();
        match finding {
            Finding::Unmatched => self.unmatched.push(position),
            Finding::Violation { code, message, why } => {
                self.violations.push(Violation { policy, code, message, why })
            }
            Finding::Warning(text) => self.warnings.push((policy, text)),
            Finding::RetryAfter { message, seconds } if policy.does(Action::Deny) => {
                self.retry_after_seconds = self.retry_after_seconds.max(seconds);
                self.not_now.push(PolicyFailure { policy, cause: "wait", detail: message });
            }
            Finding::RetryAfter { message, .. } => self.violations.push(Violation {
                policy,
                code: 429,
                message,
                why: "it would have had to wait".into(),
            }),
            Finding::Error(message) | Finding::ObjectError(message)
                if policy.failure_policy() == FailurePolicy::Fail =>
            {
                self.violations.push(Violation {
                    policy,
                    code: Reason::Invalid.code(),
                    message,
                    why: "the policy failed on this object".into(),
                });
            }
            Finding::Error(detail)
            | Finding::ObjectError(detail)
            | Finding::ExistingError(detail) => {
                self.failed_open.push(PolicyFailure { policy, cause: "error", detail })
            }
            Finding::TransientError(fault) => {
                if let TransientError::Pending { seconds, .. } = fault {
                    self.retry_after_seconds = self.retry_after_seconds.max(seconds);
                }
                let list =
                    if policy.fails_closed() { &mut self.not_now } else { &mut self.failed_open };
                list.push(PolicyFailure {
                    policy,
                    cause: fault.cause(),
                    detail: fault.to_string(),
                });
            }
            Finding::Skipped(detail) => {
                self.skipped.push(PolicyFailure { policy, cause: "offline", detail })
            }
            Finding::Annotation { key, value } => self.annotations.push((policy, key, value)),
        }
    }

    /// Everything but passes, each with a cause that holds nothing of the object.
    pub fn remarks(&self) -> impl Iterator<Item = (&Arc<Policy>, PolicyResult, &str)> {
        let violated = self.violations.iter().map(|Violation { policy, why, .. }| {
            match policy.strongest_action() {
                Action::Deny => (policy, PolicyResult::Deny, why.as_ref()),
                Action::Warn => (policy, PolicyResult::Warn, why.as_ref()),
                Action::Audit => (policy, PolicyResult::Audit, why.as_ref()),
            }
        });
        violated
            .chain(
                self.not_now.iter().map(|lapse| (&lapse.policy, PolicyResult::NotNow, lapse.why())),
            )
            .chain(
                self.failed_open
                    .iter()
                    .map(|lapse| (&lapse.policy, PolicyResult::FailedOpen, lapse.why())),
            )
            .chain(
                self.warnings
                    .iter()
                    .map(|(policy, _)| (policy, PolicyResult::Warn, "it gave a warning")),
            )
            .chain(self.excepted.iter().map(|(policy, exception)| {
                (policy, PolicyResult::Excepted, exception.name.as_str())
            }))
    }

    /// One for each policy that applied to the call, or would have but for an exception.
    pub fn results<'a>(
        &'a self,
        admission: &'a Admission,
    ) -> impl Iterator<Item = (&'a Arc<Policy>, PolicyResult)> {
        let mut worst = foldhash::HashMap::default();
        for (policy, result, _) in self.remarks() {
            worst.entry(Arc::as_ptr(policy)).or_insert(result);
        }
        let positions = admission
            .selected
            .iter()
            .map(|(position, _)| position)
            .filter(|position| self.unmatched.binary_search(position).is_err())
            .chain(admission.excepted.iter().map(|(position, _)| position));
        positions.map(|position| admission.policy(*position)).map(move |policy| {
            (policy, worst.get(&Arc::as_ptr(policy)).copied().unwrap_or(PolicyResult::Pass))
        })
    }

    /// Tells each policy's meter.
    pub fn count(&self, admission: &Admission) {
        for (policy, result) in self.results(admission) {
            policy.meter.get().inspect(|meter| meter.count(result));
        }
    }

    pub fn with_action(&self, action: Action) -> impl Iterator<Item = &Violation> {
        self.violations.iter().filter(move |violation| violation.policy.does(action))
    }

    pub fn allowed(&self) -> bool {
        self.not_now.is_empty() && self.with_action(Action::Deny).next().is_none()
    }
}
