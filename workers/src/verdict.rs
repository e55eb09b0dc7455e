//! The one place where actions and failure policies turn findings into an outcome.

use std::{borrow::Cow, sync::Arc};

use json_patch::PatchOperation;
use usher_proto::policy::{Action, FailurePolicy, Reason};

use crate::{
    Call, Exception, Policy, Standing,
    finding::{Fault, Finding, Judgement},
    policy::Body,
};

#[derive(Debug, Default)]
pub struct Verdict {
    /// By policy name, then in the order of each policy's validations.
    pub violations: Vec<Violation>,
    /// Policies that could not be judged and fail closed.
    pub not_now: Vec<Lapse>,
    /// Policies that could not be judged and fail open.
    pub failed_open: Vec<Lapse>,
    /// Policies that cannot be judged offline.
    pub skipped: Vec<Lapse>,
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
pub struct Lapse {
    pub policy: Arc<Policy>,
    /// A metric label.
    pub cause: &'static str,
    pub detail: String,
}

impl Lapse {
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

impl Verdict {
    pub fn of(call: &Call, outcome: Result<Judgement, Fault>) -> Self {
        let Judgement { mut findings, patch, changed_by } =
            outcome.unwrap_or_else(|fault| Judgement::of_fault(call, &fault));
        findings.sort_by_key(|(position, _)| *position);
        let changed_by =
            changed_by.into_iter().map(|position| call.policy(position).clone()).collect();
        let excepted = call
            .excepted
            .iter()
            .map(|(position, exception)| (call.policy(*position).clone(), exception.clone()))
            .collect();
        let mut verdict = Self { patch, changed_by, excepted, ..Self::default() };
        for (position, finding) in findings {
            verdict.add(call, position, finding);
        }
        if !verdict.allowed() {
            verdict.patch.clear();
        }
        verdict
    }

    fn add(&mut self, call: &Call, position: usize, finding: Finding) {
        let policy = call.policy(position).clone();
        match finding {
            Finding::Unmatched => self.unmatched.push(position),
            Finding::Violation { code, message, why } => {
                self.violations.push(Violation { policy, code, message, why })
            }
            Finding::Warning(text) => self.warnings.push((policy, text)),
            Finding::Wait { message, seconds } if policy.does(Action::Deny) => {
                self.retry_after_seconds = self.retry_after_seconds.max(seconds);
                self.not_now.push(Lapse { policy, cause: "wait", detail: message });
            }
            Finding::Wait { message, .. } => self.violations.push(Violation {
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
                self.failed_open.push(Lapse { policy, cause: "error", detail })
            }
            Finding::Fault(fault) => {
                if let Fault::Later { seconds, .. } = fault {
                    self.retry_after_seconds = self.retry_after_seconds.max(seconds);
                }
                let list =
                    if policy.fails_closed() { &mut self.not_now } else { &mut self.failed_open };
                list.push(Lapse { policy, cause: fault.cause(), detail: fault.to_string() });
            }
            Finding::Skipped(detail) => {
                self.skipped.push(Lapse { policy, cause: "offline", detail })
            }
            Finding::Annotation { key, value } => self.annotations.push((policy, key, value)),
        }
    }

    /// Everything but passes, each with a cause that holds nothing of the object.
    pub fn remarks(&self) -> impl Iterator<Item = (&Arc<Policy>, Standing, &str)> {
        let violated = self.violations.iter().map(|Violation { policy, why, .. }| {
            match policy.strongest_action() {
                Action::Deny => (policy, Standing::Deny, why.as_ref()),
                Action::Warn => (policy, Standing::Warn, why.as_ref()),
                Action::Audit => (policy, Standing::Audit, why.as_ref()),
            }
        });
        violated
            .chain(self.not_now.iter().map(|lapse| (&lapse.policy, Standing::NotNow, lapse.why())))
            .chain(
                self.failed_open
                    .iter()
                    .map(|lapse| (&lapse.policy, Standing::FailedOpen, lapse.why())),
            )
            .chain(
                self.warnings
                    .iter()
                    .map(|(policy, _)| (policy, Standing::Warn, "it gave a warning")),
            )
            .chain(
                self.excepted.iter().map(|(policy, exception)| {
                    (policy, Standing::Excepted, exception.name.as_str())
                }),
            )
    }

    /// One for each policy that applied to the call, or would have but for an exception.
    pub fn standings<'a>(
        &'a self,
        call: &'a Call,
    ) -> impl Iterator<Item = (&'a Arc<Policy>, Standing)> {
        let mut worst = foldhash::HashMap::default();
        for (policy, standing, _) in self.remarks() {
            worst.entry(Arc::as_ptr(policy)).or_insert(standing);
        }
        let positions = call
            .selected
            .iter()
            .map(|(position, _)| position)
            .filter(|position| self.unmatched.binary_search(position).is_err())
            .chain(call.excepted.iter().map(|(position, _)| position));
        positions.map(|position| call.policy(*position)).map(move |policy| {
            (policy, worst.get(&Arc::as_ptr(policy)).copied().unwrap_or(Standing::Pass))
        })
    }

    /// Tells each policy's meter.
    pub fn count(&self, call: &Call) {
        for (policy, standing) in self.standings(call) {
            policy.meter.get().inspect(|meter| meter.count(standing));
        }
    }

    pub fn with_action(&self, action: Action) -> impl Iterator<Item = &Violation> {
        self.violations.iter().filter(move |violation| violation.policy.does(action))
    }

    pub fn allowed(&self) -> bool {
        self.not_now.is_empty() && self.with_action(Action::Deny).next().is_none()
    }
}
