//! What operators see: logs, metrics and traces.

mod decisions;
pub(crate) mod logs;
mod metrics;
mod policies;
pub(crate) mod traces;

pub(crate) use decisions::DecisionLog;
pub(crate) use metrics::Metrics;
