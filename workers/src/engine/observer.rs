//! What is measured of each policy.

use std::time::Duration;

/// What one policy came to in one call.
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

    pub fn as_str(self) -> &'static str {
        ["pass", "deny", "warn", "audit", "not_now", "failed_open", "excepted"][self as usize]
    }
}

/// Held by the policy itself, so that measuring needs no lookup by name.
pub trait Meter: Send + Sync {
    fn took(&self, time: Duration);
    fn count(&self, result: PolicyResult);
}
