//! Failures that may pass.

use super::fair_queue::Shed;

/// Why something could not be done just now. Unlike a denial, trying again may help.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TransientError {
    #[error("the gateway is overloaded")]
    Overloaded,
    #[error("the deadline passed")]
    OutOfTime,
    #[error("the validator crashed")]
    Panicked,
    /// Something that is needed cannot be reached.
    #[error("{0}")]
    Unavailable(String),
    /// The work is under way, and is worth waiting this many seconds for.
    #[error("{cause}")]
    Pending { cause: String, seconds: u32 },
}

impl TransientError {
    pub fn unavailable(cause: impl ToString) -> Self {
        Self::Unavailable(cause.to_string())
    }

    /// The value of the `cause` label in metrics.
    pub fn label(&self) -> &'static str {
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
