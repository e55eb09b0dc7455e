//! What a policy has found, before its actions and its failure policy are applied.

use std::borrow::Cow;

use crate::runtime::TransientError;

/// One thing that a policy has to say about a request. A policy that passes it has none.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    Violation {
        code: u16,
        /// What the user is told. It may quote the object.
        message: String,
        /// What is logged. It quotes nothing of the object.
        summary: Cow<'static, str>,
        /// The name of the validation that is false, if it has one.
        validation: Option<String>,
    },
    Warning(String),
    /// The answer is known, and is "not yet". It refuses the request under either failure policy.
    RetryAfter {
        message: String,
        seconds: u32,
    },
    /// The policy is at fault, and trying again would not help: its parameter is missing, say.
    Error(String),
    /// An expression that reads nothing but the request has failed, within its budget.
    ObjectError(String),
    /// An error that is reported and refuses nothing: the stored object gives it too, say.
    IgnoredError(String),
    /// The policy could not be evaluated just now.
    Transient(TransientError),
    /// The policy needs something that this host lacks, such as a cluster.
    Unsupported(String),
    Annotation {
        key: String,
        value: String,
    },
    /// One of the exceptions that the policy tests itself lifts it: the one at this position.
    Excepted(usize),
    /// The policy has turned out not to apply.
    Mismatch(Mismatch),
}

/// Why a policy does not apply to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error("the request is exempt from every policy")]
    Exempt,
    #[error("it does not run in this phase")]
    Phase,
    #[error("none of its resource rules matches")]
    Rules,
    #[error("its namespaceSelector does not match")]
    NamespaceSelector,
    #[error("its objectSelector does not match")]
    ObjectSelector,
    #[error("it has workloads: Ignore")]
    IgnoresWorkloads,
    #[error("a deletion has no object to mutate")]
    NothingToMutate,
    #[error("it has no parameters, and allows that")]
    NoParams,
    #[error("its matchConditions[{0}] is false")]
    Condition(usize),
    #[error("its {0} does not match")]
    Criterion(&'static str),
    #[error("the namespace is Gatekeeper's own, or its Config excludes it")]
    Excluded,
    #[error("Gatekeeper leaves its own writes and objects alone")]
    SelfManagement,
    #[error("the namespace has Gatekeeper's ignore label")]
    IgnoreLabel,
    #[error("it has another action here, or none")]
    EnforcementPoint,
    #[error("its evaluation is switched off here")]
    SwitchedOff,
    /// The gRPC messages carry no reason.
    #[error("a worker has found that it does not apply")]
    OnWorker,
}

impl Finding {
    /// The violation of a mutator that goes on changing an object, pass after pass.
    pub(crate) fn unsettled() -> Self {
        const MESSAGE: &str = "the mutators do not settle: each pass changes the object again";
        Self::Violation {
            code: 500,
            message: MESSAGE.into(),
            summary: MESSAGE.into(),
            validation: None,
        }
    }

    /// The text for the user.
    pub fn message(&self) -> Cow<'_, str> {
        match self {
            Self::Violation { message: text, .. }
            | Self::Warning(text)
            | Self::RetryAfter { message: text, .. }
            | Self::Error(text)
            | Self::ObjectError(text)
            | Self::IgnoredError(text)
            | Self::Unsupported(text)
            | Self::Annotation { value: text, .. } => text.into(),
            Self::Transient(error) => error.to_string().into(),
            Self::Excepted(_) => "an exception lifts it".into(),
            Self::Mismatch(mismatch) => mismatch.to_string().into(),
        }
    }

    /// The name of the validation that is false, if there is one.
    pub fn validation(&self) -> Option<&str> {
        if let Self::Violation { validation, .. } = self { validation.as_deref() } else { None }
    }

    /// Whether this is an error that trying again would repeat.
    pub fn is_error(&self) -> bool {
        matches!(self, Self::Error(_) | Self::ObjectError(_) | Self::IgnoredError(_))
    }

    /// Whether this is an error that its policy has asked to pass over.
    pub fn is_ignored(&self) -> bool {
        matches!(self, Self::IgnoredError(_))
    }

    /// The value of the `cause` label for a policy that has failed open with this finding.
    pub fn cause_label(&self) -> &'static str {
        if let Self::Transient(error) = self { error.label() } else { "error" }
    }

    /// How long the client should wait before it tries again, if that is known.
    pub(crate) fn retry_after_seconds(&self) -> Option<u32> {
        match self {
            Self::RetryAfter { seconds, .. }
            | Self::Transient(TransientError::Pending { seconds, .. }) => Some(*seconds),
            _ => None,
        }
    }
}

impl From<TransientError> for Finding {
    fn from(error: TransientError) -> Self {
        Self::Transient(error)
    }
}
