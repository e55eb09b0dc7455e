//! What policies found, before their actions and failure policies are applied.

use std::borrow::Cow;

use json_patch::PatchOperation;
use usher_cel::json::Document;
use usher_proto::policy::Action;

use crate::{engine::Admission, runtime::fair_queue::Shed};

/// Why a policy could not be judged just now. Unlike a denial, trying again may help.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TransientError {
    #[error("the gateway is overloaded")]
    Overloaded,
    #[error("the deadline passed")]
    OutOfTime,
    #[error("the validator crashed")]
    Panicked,
    /// Something that the policy needs is away.
    #[error("{0}")]
    Unavailable(String),
    /// Work is under way, and is worth so many seconds' wait.
    #[error("{cause}")]
    Pending { cause: String, seconds: u32 },
}

impl TransientError {
    /// A metric label.
    pub fn cause(&self) -> &'static str {
        match self {
            Self::Overloaded => "overloaded",
            Self::OutOfTime => "deadline",
            Self::Panicked => "panic",
            Self::Unavailable(_) => "unavailable",
            Self::Pending { .. } => "pending",
        }
    }
}

impl From<Shed> for TransientError {
    fn from(_: Shed) -> Self {
        Self::Overloaded
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Finding {
    /// `why` may be logged; `message` may quote the object.
    Violation {
        code: u16,
        message: String,
        why: Cow<'static, str>,
    },
    Warning(String),
    /// Refused for now under either failure policy, since the answer is known and is "not yet".
    RetryAfter {
        message: String,
        seconds: u32,
    },
    /// The policy is at fault, and trying again would not help: an expression failed, say.
    Error(String),
    /// An error of an expression that reads nothing but the request, within its budget.
    ObjectError(String),
    /// An error that the stored object gives too. It is reported, and refuses nothing.
    ExistingError(String),
    /// The policy's conditions, or its lack of parameters, showed that it does not apply.
    Unmatched,
    TransientError(TransientError),
    /// The policy cannot be judged without a cluster.
    Skipped(String),
    Annotation {
        key: String,
        value: String,
    },
}

/// What one policy made of a review.
#[derive(Debug, Default)]
pub(crate) struct Outcome {
    pub(crate) findings: Vec<Finding>,
    pub(crate) changed: Option<Document>,
}

impl From<Finding> for Outcome {
    fn from(finding: Finding) -> Self {
        Self { findings: vec![finding], changed: None }
    }
}

/// The findings of one call, each with the position of its policy in the set.
#[derive(Debug, Default)]
pub struct Evaluation {
    pub(crate) findings: Vec<(usize, Finding)>,
    pub(crate) patch: Vec<PatchOperation>,
    pub(crate) changed_by: Vec<usize>,
}

impl Evaluation {
    /// Whether what has been found so far refuses the request.
    pub(crate) fn refuses(&self, admission: &Admission) -> bool {
        self.findings.iter().any(|(position, finding)| match finding {
            Finding::Violation { .. } | Finding::RetryAfter { .. } => {
                admission.policy(*position).does(Action::Deny)
            }
            Finding::Error(_) | Finding::ObjectError(_) | Finding::TransientError(_) => {
                admission.policy(*position).fails_closed()
            }
            Finding::Warning(_)
            | Finding::ExistingError(_)
            | Finding::Unmatched
            | Finding::Skipped(_)
            | Finding::Annotation { .. } => false,
        })
    }

    pub(crate) fn record(&mut self, position: usize, findings: Vec<Finding>) {
        self.findings.extend(findings.into_iter().map(|finding| (position, finding)));
    }
}
