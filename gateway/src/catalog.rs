//! The policies in force. Each change replaces the whole set at once, so no request sees a gap.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use tokio::sync::watch;
use usher_workers::{Objects, Policy, PolicySet, files::Bundle, matching::Exemptions};

use crate::telemetry::Metrics;

pub(crate) struct Catalog {
    current: ArcSwapOption<PolicySet>,
    published: watch::Sender<()>,
    files: watch::Sender<Part>,
    /// Then the files are published together with the cluster's policies, by whoever reads those.
    pub(crate) has_cluster: bool,
    exemptions: Exemptions,
    metrics: Arc<Metrics>,
}

#[derive(Clone, Default)]
pub(crate) struct Part {
    pub(crate) policies: Vec<Arc<Policy>>,
    pub(crate) sources: Vec<Arc<Objects>>,
}

impl Catalog {
    pub(crate) fn new(exemptions: Exemptions, has_cluster: bool, metrics: Arc<Metrics>) -> Self {
        let (published, files) = Default::default();
        Self { current: ArcSwapOption::empty(), published, files, has_cluster, exemptions, metrics }
    }

    /// `None` until every source has been read: "not loaded" is never "no policies".
    pub(crate) fn current(&self) -> Option<Arc<PolicySet>> {
        self.current.load_full()
    }

    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.published.subscribe()
    }

    pub(crate) fn files(&self) -> watch::Receiver<Part> {
        self.files.subscribe()
    }

    pub(crate) fn set_files(&self, files: Bundle) {
        let part = Part { policies: files.policies, sources: vec![files.objects] };
        if self.has_cluster { _ = self.files.send_replace(part) } else { self.publish(part) }
    }

    pub(crate) fn publish(&self, Part { policies, sources }: Part) {
        self.metrics.policies_loaded.set(policies.len() as i64);
        self.current.store(Some(Arc::new(PolicySet::new(
            policies,
            self.exemptions.clone(),
            sources,
        ))));
        self.published.send_replace(());
    }
}
