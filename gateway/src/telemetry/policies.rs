//! Each policy's series. They appear when it is first used, and go when it does.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use prometheus::{Histogram, IntCounter};
use usher_workers::{
    engine::{Meter, PolicyResult},
    policy::Policy,
};

use super::Metrics;

/// By name, so that an edit does not reset a policy's counts.
#[derive(Default)]
pub(crate) struct PolicyMetrics(HashMap<String, Arc<Series>>);

struct Series {
    policy: String,
    metrics: Arc<Metrics>,
    time: OnceLock<Histogram>,
    results: OnceLock<[IntCounter; PolicyResult::ALL.len()]>,
}

impl PolicyMetrics {
    pub(crate) fn attach<'a>(
        &mut self,
        policies: impl Iterator<Item = &'a Arc<Policy>>,
        metrics: &Arc<Metrics>,
    ) {
        let mut gone = std::mem::take(&mut self.0);
        for policy in policies {
            let new = || {
                Arc::new(Series {
                    policy: policy.name.clone(),
                    metrics: metrics.clone(),
                    time: OnceLock::new(),
                    results: OnceLock::new(),
                })
            };
            let series = self
                .0
                .entry(policy.name.clone())
                .or_insert_with(|| gone.remove(&policy.name).unwrap_or_else(new));
            policy.set_meter(series.clone());
        }
        for policy in gone.keys() {
            _ = metrics.policy_duration.remove_label_values(&[policy]);
            for result in PolicyResult::ALL {
                _ = metrics.policy_results.remove_label_values(&[policy, result.as_str()]);
            }
        }
    }
}

impl Meter for Series {
    fn took(&self, time: Duration) {
        self.time
            .get_or_init(|| self.metrics.policy_duration.with_label_values(&[&self.policy]))
            .observe(time.as_secs_f64());
    }

    fn count(&self, result: PolicyResult) {
        let series = |result: PolicyResult| {
            self.metrics.policy_results.with_label_values(&[&self.policy, result.as_str()])
        };
        self.results.get_or_init(|| PolicyResult::ALL.map(series))[result as usize].inc();
    }
}
