//! What is measured of each policy.

use std::time::Duration;

/// What one policy came to in one review.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PolicyResult {
    Pass,
    Deny,
    Warn,
    Audit,
    NotNow,
    FailedOpen,
    Excepted,
}

impl PolicyResult {
    pub const ALL: [Self; 7] = [
        Self::Pass,
        Self::Deny,
        Self::Warn,
        Self::Audit,
        Self::NotNow,
        Self::FailedOpen,
        Self::Excepted,
    ];

    /// The value of the `result` label in metrics and logs.
    pub fn as_str(self) -> &'static str {
        ["pass", "deny", "warn", "audit", "not_now", "failed_open", "excepted"][self as usize]
    }
}

/// What is told of each policy's time and result. A policy is named by its position in the engine's
/// set, so that measuring needs no lookup.
pub trait Observer: Send + Sync {
    fn took(&self, times: &[(usize, Duration)]);
    fn count(&self, results: &[(usize, PolicyResult)]);
}
