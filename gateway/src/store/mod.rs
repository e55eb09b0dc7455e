//! The policies in force. Each change replaces the whole engine at once, so no request sees a gap.

pub(crate) mod files;

use std::sync::{
    Arc,
    atomic::{AtomicU8, Ordering::Relaxed},
};

use arc_swap::ArcSwapOption;
use tokio::sync::watch;
use usher_workers::{
    engine::{Engine, EngineConfig, PolicySet, PolicySource},
    evaluators::CompileOptions,
    policy::Policy,
};

use crate::telemetry::Metrics;

/// Holds the engine that reviews are given to.
pub(crate) struct PolicyStore {
    engine: ArcSwapOption<Engine>,
    sync_state: AtomicU8,
    published: watch::Sender<()>,
    files: watch::Sender<PolicySource>,
    /// The files are not published by themselves, but together with the cluster's policies.
    pub(crate) has_cluster: bool,
    pub(crate) compile_options: CompileOptions,
    config: EngineConfig,
    ignore_label: IgnoreLabel,
    metrics: Arc<Metrics>,
}

/// The guard of Gatekeeper's ignore label. It is in force wherever that label lifts something.
pub(crate) struct IgnoreLabel {
    pub(crate) guard: Arc<Policy>,
    /// Whether the cluster's constraints are enforced. Those in files always are.
    pub(crate) is_enforcing: bool,
}

/// Whether the policies in force are the cluster's latest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SyncState {
    Current,
    /// The API server is out of reach, perhaps for everyone.
    Unknown,
    /// The API server is out of reach, and peers still hear from it.
    Behind,
}

impl SyncState {
    fn from_number(number: u8) -> Self {
        [Self::Current, Self::Unknown].get(usize::from(number)).copied().unwrap_or(Self::Behind)
    }
}

impl PolicyStore {
    pub(crate) fn new(
        compile_options: CompileOptions,
        config: EngineConfig,
        ignore_label: IgnoreLabel,
        has_cluster: bool,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            engine: ArcSwapOption::empty(),
            sync_state: AtomicU8::default(),
            published: watch::Sender::default(),
            files: watch::Sender::default(),
            has_cluster,
            compile_options,
            config,
            ignore_label,
            metrics,
        }
    }

    /// The engine in force. `None` until every source has been read: "not loaded" is never "no policies".
    pub(crate) fn engine(&self) -> Option<Arc<Engine>> {
        self.engine.load_full()
    }

    /// The policies of the engine in force.
    pub(crate) fn current(&self) -> Option<Arc<PolicySet>> {
        self.engine.load().as_ref().map(|engine| engine.set().clone())
    }

    pub(crate) fn sync_state(&self) -> SyncState {
        SyncState::from_number(self.sync_state.load(Relaxed))
    }

    /// Sets the state, and returns what it was before.
    pub(crate) fn set_sync_state(&self, sync_state: SyncState) -> SyncState {
        SyncState::from_number(self.sync_state.swap(sync_state as u8, Relaxed))
    }

    /// Why this policy could have no webhook, even if it were the only one.
    pub(crate) fn unregistrable(&self, policy: &Arc<Policy>) -> Option<String> {
        let version = policy.version();
        let alone = self.config.load(vec![policy.clone()].into());
        alone.set().unregistrable(alone.set().position_of(&version)?).map(String::from)
    }

    /// A receiver that is told of each new engine.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.published.subscribe()
    }

    /// A receiver of what the policy files hold.
    pub(crate) fn files(&self) -> watch::Receiver<PolicySource> {
        self.files.subscribe()
    }

    pub(crate) fn set_files(&self, mut files: PolicySource) {
        files.keep_unchanged(&self.files.borrow().policies);
        self.files.send_replace(files.clone());
        if !self.has_cluster {
            self.publish(files);
        }
    }

    /// Puts these policies in force, in place of all others.
    pub(crate) fn publish(&self, mut source: PolicySource) {
        let in_files = self.files.borrow().policies.iter().any(|it| it.matcher.kinds.is_some());
        if in_files || self.ignore_label.is_enforcing {
            source.policies.push(self.ignore_label.guard.clone());
        }
        let engine = self.config.load(source);
        let policies = engine.set().policies();
        self.metrics.policies_loaded.set(policies.len() as i64);
        let observer = self.metrics.observer_for(policies);
        self.engine.store(Some(Arc::new(engine.observed_by(observer))));
        self.published.send_replace(());
    }
}
