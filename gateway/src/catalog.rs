//! The policies in force. Each change replaces the whole set at once, so no request sees a gap.

use std::sync::{
    Arc,
    atomic::{AtomicU8, Ordering::Relaxed},
};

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
    currency: AtomicU8,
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

/// Whether the policies in force are the cluster's latest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Currency {
    Current,
    /// The API server is out of reach, perhaps for everyone.
    Unknown,
    /// Peers still hear from it.
    Behind,
}

impl Currency {
    fn from_number(number: u8) -> Self {
        [Self::Current, Self::Unknown].get(usize::from(number)).copied().unwrap_or(Self::Behind)
    }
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
            currency: AtomicU8::default(),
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

    pub(crate) fn currency(&self) -> Currency {
        Currency::from_number(self.currency.load(Relaxed))
    }

    /// Returns what it was before.
    pub(crate) fn set_currency(&self, currency: Currency) -> Currency {
        Currency::from_number(self.currency.swap(currency as u8, Relaxed))
    }

    /// Why this policy could have no webhook, even if it were the only one.
    pub(crate) fn unregistrable(&self, policy: Policy) -> Option<String> {
        let alone =
            PolicySet::new(vec![policy.into()], Vec::new(), self.exemptions.clone(), Vec::new());
        alone.unregistrable(0).map(String::from)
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
        // A handler's own policy keeps its meter while another stands in for it, since it may return.
        self.meters.lock().attach(policies.iter().chain(&self.handlers_own), &self.metrics);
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
