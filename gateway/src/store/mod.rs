//! The policies in force. Each change replaces the whole set at once, so no request sees a gap.

pub(crate) mod files;

use std::sync::{
    Arc,
    atomic::{AtomicU8, Ordering::Relaxed},
};

use anyhow::{Context, Result};
use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use tokio::sync::watch;
use usher_workers::{
    engine::PolicySet,
    evaluators::{CompileOptions, add_defaults},
    formats::Bundle,
    matching::Exemptions,
    objects::ObjectCache,
    policy::{Exception, Policy},
};

use crate::telemetry::{Metrics, PolicyMetrics};

pub(crate) struct PolicyStore {
    current: ArcSwapOption<PolicySet>,
    sync_state: AtomicU8,
    published: watch::Sender<()>,
    files: watch::Sender<PolicySource>,
    /// Then the files are published together with the cluster's policies, by whoever reads those.
    pub(crate) has_cluster: bool,
    pub(crate) compile_options: CompileOptions,
    handlers_own: Vec<Arc<Policy>>,
    exemptions: Exemptions,
    meters: Mutex<PolicyMetrics>,
    metrics: Arc<Metrics>,
}

/// Whether the policies in force are the cluster's latest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SyncState {
    Current,
    /// The API server is out of reach, perhaps for everyone.
    Unknown,
    /// Peers still hear from it.
    Behind,
}

impl SyncState {
    fn from_number(number: u8) -> Self {
        [Self::Current, Self::Unknown].get(usize::from(number)).copied().unwrap_or(Self::Behind)
    }
}

#[derive(Clone, Default)]
pub(crate) struct PolicySource {
    pub(crate) policies: Vec<Arc<Policy>>,
    pub(crate) exceptions: Vec<Arc<Exception>>,
    pub(crate) sources: Vec<Arc<ObjectCache>>,
}

impl From<Bundle> for PolicySource {
    fn from(files: Bundle) -> Self {
        Self {
            policies: files.policies,
            exceptions: files.exceptions,
            sources: vec![files.objects],
        }
    }
}

impl PolicyStore {
    pub(crate) fn new(
        compile_options: CompileOptions,
        exemptions: Exemptions,
        has_cluster: bool,
        metrics: Arc<Metrics>,
    ) -> Result<Self> {
        let (published, files, meters) = Default::default();
        let handlers_own =
            compile_options.default_policies().context("a handler is registered wrongly")?;
        Ok(Self {
            current: ArcSwapOption::empty(),
            sync_state: AtomicU8::default(),
            published,
            files,
            has_cluster,
            compile_options,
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

    pub(crate) fn sync_state(&self) -> SyncState {
        SyncState::from_number(self.sync_state.load(Relaxed))
    }

    /// Returns what it was before.
    pub(crate) fn set_sync_state(&self, sync_state: SyncState) -> SyncState {
        SyncState::from_number(self.sync_state.swap(sync_state as u8, Relaxed))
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

    pub(crate) fn files(&self) -> watch::Receiver<PolicySource> {
        self.files.subscribe()
    }

    pub(crate) fn set_files(&self, part: PolicySource) {
        if self.has_cluster { _ = self.files.send_replace(part) } else { self.publish(part) }
    }

    pub(crate) fn publish(&self, PolicySource { mut policies, exceptions, sources }: PolicySource) {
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
