//! The policies in force. Each change replaces the whole set at once, so no request sees a gap.

use std::sync::Arc;

use anyhow::{Context, Result};
use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use tokio::sync::watch;
use usher_workers::{
    Environment, Exception, Objects, Policy, PolicySet, add_defaults, files::Bundle,
    matching::Exemptions,
};

use crate::telemetry::{Meters, Metrics};

pub(crate) struct Catalog {
    current: ArcSwapOption<PolicySet>,
    published: watch::Sender<()>,
    files: watch::Sender<Part>,
    /// Then the files are published together with the cluster's policies, by whoever reads those.
    pub(crate) has_cluster: bool,
    pub(crate) environment: Environment,
    handlers_own: Vec<Arc<Policy>>,
    exemptions: Exemptions,
    meters: Mutex<Meters>,
    metrics: Arc<Metrics>,
}

#[derive(Clone, Default)]
pub(crate) struct Part {
    pub(crate) policies: Vec<Arc<Policy>>,
    pub(crate) exceptions: Vec<Arc<Exception>>,
    pub(crate) sources: Vec<Arc<Objects>>,
}

impl From<Bundle> for Part {
    fn from(files: Bundle) -> Self {
        Self {
            policies: files.policies,
            exceptions: files.exceptions,
            sources: vec![files.objects],
        }
    }
}

impl Catalog {
    pub(crate) fn new(
        environment: Environment,
        exemptions: Exemptions,
        has_cluster: bool,
        metrics: Arc<Metrics>,
    ) -> Result<Self> {
        let (published, files, meters) = Default::default();
        let handlers_own =
            environment.default_policies().context("a handler is registered wrongly")?;
        Ok(Self {
            current: ArcSwapOption::empty(),
            published,
            files,
            has_cluster,
            environment,
            handlers_own,
            exemptions,
            meters,
            metrics,
        })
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

    pub(crate) fn set_files(&self, part: Part) {
        if self.has_cluster { _ = self.files.send_replace(part) } else { self.publish(part) }
    }

    pub(crate) fn publish(&self, Part { mut policies, exceptions, sources }: Part) {
        add_defaults(&mut policies, &self.handlers_own);
        self.meters.lock().attach(&policies, &self.metrics);
        self.metrics.policies_loaded.set(policies.len() as i64);
        self.current.store(Some(Arc::new(PolicySet::new(
            policies,
            exceptions,
            self.exemptions.clone(),
            sources,
        ))));
        self.published.send_replace(());
    }
}
