//! A call and its judgement, as they pass between a gateway and a worker.

use std::{
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use tokio::time::Instant;
use usher_proto::worker::{self, JudgeRequest, JudgeResponse, finding::Kind};

use super::{Admission, Options, PolicySet};
use crate::admission::{Evaluation, Finding, Phase, Review, TransientError};

/// The label of a warning that stands for `Finding::ExistingError`. As a kind of its own, the first
/// release would take it for a fault, and refuse the request.
const FAILED_OPEN: &str = "failed-open";

impl Admission {
    pub fn to_wire(&self) -> JudgeRequest {
        JudgeRequest {
            review: self.review.to_json(None).into(),
            mutate: self.options.phase == Phase::Mutate,
            policies: self
                .selected
                .iter()
                .map(|(position, _)| self.policy(*position).version())
                .collect(),
            now_micros: self.options.now.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros()
                as u64,
        }
    }

    /// Whether it may be given to a second worker when the first may have begun it.
    pub fn is_repeatable(&self) -> bool {
        self.selected.iter().all(|(position, _)| self.policy(*position).is_repeatable())
    }

    /// Whether it may be slow through no fault of its worker's.
    pub fn waits_on_others(&self) -> bool {
        let mut policies = self.selected.iter().map(|(position, _)| self.policy(*position));
        policies.any(|policy| policy.body.waits() && policy.capacity().is_none())
    }
}

pub fn options_of(request: &JudgeRequest, deadline: Instant) -> Options {
    let phase = if request.mutate { Phase::Mutate } else { Phase::Validate };
    Options::new(phase, deadline, UNIX_EPOCH + Duration::from_micros(request.now_micros))
}

/// The call for just these policies, or the name of one whose version the set lacks.
pub fn admission_of(
    request: &JudgeRequest,
    set: Arc<PolicySet>,
    review: Review,
    options: Options,
) -> Result<Admission, String> {
    let positions = request
        .policies
        .iter()
        .map(|version| set.position_of(version).ok_or_else(|| version.name.clone()));
    let positions = positions.collect::<Result<Vec<_>, _>>()?;
    Ok(Admission::for_policies(set, review, options, positions))
}

impl Evaluation {
    pub fn into_wire(self, admission: &Admission) -> JudgeResponse {
        let mut response = JudgeResponse::default();
        for (position, finding) in self.findings {
            let policy = admission
                .selected
                .iter()
                .position(|(selected, _)| *selected == position)
                .unwrap_or_default() as u32;
            let none = String::new;
            let (kind, text, label, number) = match finding {
                Finding::Unmatched => {
                    response.unmatched.push(policy);
                    continue;
                }
                Finding::Violation { code, message, why } => {
                    (Kind::Violation, message, why.into_owned(), code.into())
                }
                Finding::Error(text) | Finding::ObjectError(text) => (Kind::Error, text, none(), 0),
                Finding::ExistingError(text) => (Kind::Warning, text, FAILED_OPEN.into(), 0),
                Finding::Warning(text) => (Kind::Warning, text, none(), 0),
                Finding::Annotation { key, value } => (Kind::Annotation, value, key, 0),
                Finding::RetryAfter { message, seconds } => (Kind::Wait, message, none(), seconds),
                Finding::TransientError(TransientError::Pending { cause, seconds }) => {
                    (Kind::Later, cause, none(), seconds)
                }
                Finding::TransientError(TransientError::Overloaded) => {
                    (Kind::Overloaded, none(), none(), 0)
                }
                Finding::TransientError(TransientError::OutOfTime) => {
                    (Kind::OutOfTime, none(), none(), 0)
                }
                Finding::TransientError(TransientError::Panicked) => {
                    (Kind::Panicked, none(), none(), 0)
                }
                Finding::TransientError(TransientError::Unavailable(text))
                | Finding::Skipped(text) => (Kind::Unavailable, text, none(), 0),
            };
            response.findings.push(worker::Finding {
                policy,
                kind: kind.into(),
                text,
                label,
                number,
            });
        }
        if !self.patch.is_empty() {
            response.patch = serde_json::to_vec(&self.patch).unwrap_or_default().into();
        }
        response
    }

    /// `None` if the response does not fit the call.
    pub fn from_wire(response: JudgeResponse, admission: &Admission) -> Option<Self> {
        let findings = response.findings.into_iter().map(|finding| {
            let kind = finding.kind();
            let worker::Finding { policy, text, label, number, .. } = finding;
            let finding = match kind {
                Kind::Violation => Finding::Violation {
                    code: number.try_into().ok()?,
                    message: text,
                    why: label.into(),
                },
                Kind::Error => Finding::Error(text),
                Kind::Warning if label == FAILED_OPEN => Finding::ExistingError(text),
                Kind::Warning => Finding::Warning(text),
                Kind::Annotation => Finding::Annotation { key: label, value: text },
                Kind::Wait => Finding::RetryAfter { message: text, seconds: number },
                Kind::Later => Finding::TransientError(TransientError::Pending {
                    cause: text,
                    seconds: number,
                }),
                Kind::Overloaded => Finding::TransientError(TransientError::Overloaded),
                Kind::OutOfTime => Finding::TransientError(TransientError::OutOfTime),
                Kind::Panicked => Finding::TransientError(TransientError::Panicked),
                Kind::Unavailable | Kind::Unspecified => {
                    Finding::TransientError(TransientError::Unavailable(text))
                }
            };
            Some((admission.selected.get(policy as usize)?.0, finding))
        });
        let unmatched = response.unmatched.into_iter();
        let findings =
            findings.chain(unmatched.map(|policy| {
                Some((admission.selected.get(policy as usize)?.0, Finding::Unmatched))
            }));
        let patch = if response.patch.is_empty() {
            Vec::new()
        } else {
            serde_json::from_slice(&response.patch).ok()?
        };
        Some(Self { findings: findings.collect::<Option<_>>()?, patch, ..Self::default() })
    }

    /// A fault of the whole call is a fault of each policy that it would have applied.
    pub fn of_fault(admission: &Admission, fault: &TransientError) -> Self {
        Self {
            findings: admission
                .applicable_policies()
                .map(|position| (position, Finding::TransientError(fault.clone())))
                .collect(),
            ..Self::default()
        }
    }
}
