//! Each policy's series. They appear when the policy is first used, and go when it does.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use prometheus::{Histogram, IntCounter};
use usher_workers::{
    engine::{Observer, PolicyResult},
    policy::Policy,
};

use super::Metrics;

/// The series of the policies in force. They are kept by name, so that an edit resets no count.
#[derive(Default)]
pub(crate) struct PolicyMetrics(HashMap<String, Arc<Series>>);

/// The observer of one engine.
pub(crate) struct PolicyObserver {
    by_position: Vec<Arc<Series>>,
    metrics: Arc<Metrics>,
}

/// The series of one policy name.
struct Series {
    policy: String,
    time: OnceLock<Histogram>,
    results: OnceLock<[IntCounter; PolicyResult::ALL.len()]>,
}

impl PolicyMetrics {
    /// The observer for a new set of policies. The series of all other policies are removed.
    pub(crate) fn observer_for(
        &mut self,
        policies: &[Arc<Policy>],
        metrics: &Arc<Metrics>,
    ) -> PolicyObserver {
        let mut gone = std::mem::take(&mut self.0);
        let series_of = |policy: &Arc<Policy>| {
            let series = self.0.entry(policy.name.clone()).or_insert_with_key(|name| {
                gone.remove(name).unwrap_or_else(|| Arc::new(Series::new(name)))
            });
            series.clone()
        };
        let by_position = policies.iter().map(series_of).collect();
        for policy in gone.keys() {
            _ = metrics.policy_duration.remove_label_values(&[policy]);
            for result in PolicyResult::ALL {
                _ = metrics.policy_results.remove_label_values(&[policy, result.as_str()]);
            }
        }
        PolicyObserver { by_position, metrics: metrics.clone() }
    }
}

impl Series {
    fn new(policy: &str) -> Self {
        Self { policy: policy.to_owned(), time: OnceLock::new(), results: OnceLock::new() }
    }
}

impl Observer for PolicyObserver {
    fn took(&self, position: usize, time: Duration) {
        let Some(series) = self.by_position.get(position) else { return };
        let histogram = || self.metrics.policy_duration.with_label_values(&[&series.policy]);
        series.time.get_or_init(histogram).observe(time.as_secs_f64());
    }

    fn count(&self, position: usize, result: PolicyResult) {
        let Some(series) = self.by_position.get(position) else { return };
        let counter = |result: PolicyResult| {
            self.metrics.policy_results.with_label_values(&[&series.policy, result.as_str()])
        };
        series.results.get_or_init(|| PolicyResult::ALL.map(counter))[result as usize].inc();
    }
}
