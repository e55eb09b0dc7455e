//! What operators see: logs and metrics.

pub(crate) mod logs;
mod metrics;

pub(crate) use metrics::Metrics;
