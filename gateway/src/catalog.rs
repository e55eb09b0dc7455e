//! The policies in force. Each change replaces the whole set at once, so no request sees a gap.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use usher_workers::{PolicySet, files::Bundle, matching::Exemptions};

use crate::telemetry::Metrics;

pub(crate) struct Catalog {
    current: ArcSwapOption<PolicySet>,
    exemptions: Exemptions,
    metrics: Arc<Metrics>,
}

impl Catalog {
    pub(crate) fn new(exemptions: Exemptions, metrics: Arc<Metrics>) -> Self {
        Self { current: ArcSwapOption::empty(), exemptions, metrics }
    }

    /// `None` until every source has been read: "not loaded" is never "no policies".
    pub(crate) fn current(&self) -> Option<Arc<PolicySet>> {
        self.current.load_full()
    }

    pub(crate) fn set_files(&self, files: Bundle) {
        let set = PolicySet::new(files.policies, self.exemptions.clone(), vec![files.objects]);
        self.metrics.policies_loaded.set(set.policies().len() as i64);
        self.current.store(Some(Arc::new(set)));
    }
}
