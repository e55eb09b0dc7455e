//! One watch for each counted resource, however many pools count it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    convert::Infallible,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use usher_cel::json::Document;
use usher_workers::ledger::usage::{ObjectUsage, PoolId, Share, Usage};

use crate::{
    api::{
        Api, ApiError, Target,
        reflector::{Update, reflect},
        text, version,
    },
    cluster::changed,
};

/// Pools that come together share one list.
const GATHERING: Duration = Duration::from_millis(50);

/// How much of a pool an object holds or supplies, if it is part of it. It is given `None` for an
/// object that cannot be read.
pub(super) type ShareOf = dyn Fn(Option<&Document>) -> Option<Share> + Send + Sync;

pub(super) struct Counters {
    api: Api,
    by_target: Mutex<HashMap<Target, Weak<Running>>>,
    last_pool: AtomicU64,
}

struct Running {
    counter: Arc<Counter>,
    _task: AbortOnDropHandle<Infallible>,
}

#[derive(Default)]
struct Counter {
    pools: watch::Sender<BTreeMap<PoolId, Weak<ShareOf>>>,
    count: Mutex<Count>,
    changes: watch::Sender<()>,
}

#[derive(Default)]
pub(super) struct Count {
    pub(super) usage: Usage,
    /// The pools that had subscribed when the objects were listed.
    pub(super) pools: BTreeSet<PoolId>,
    /// Why the watch has broken off, and since when.
    pub(super) failure: Option<(ApiError, Instant)>,
}

/// The watch ends with its last subscription.
pub(super) struct Subscription {
    pub(super) target: Target,
    running: Arc<Running>,
    _measure: Arc<ShareOf>,
}

impl Counters {
    pub(super) fn new(api: Api) -> Self {
        Self { api, by_target: Mutex::default(), last_pool: AtomicU64::default() }
    }

    /// A new pool is counted from a list that begins after it has subscribed.
    pub(super) fn new_pool(&self) -> PoolId {
        self.last_pool.fetch_add(1, Relaxed)
    }

    pub(super) fn subscribe(
        &self,
        target: Target,
        pool: PoolId,
        measure: Arc<ShareOf>,
    ) -> Subscription {
        let mut by_target = self.by_target.lock();
        by_target.retain(|_, running| running.strong_count() > 0);
        let running = by_target.get(&target).and_then(Weak::upgrade).unwrap_or_else(|| {
            let counter = Arc::<Counter>::default();
            let task = tokio::spawn(counter.clone().run(self.api.clone(), target.clone()));
            Arc::new(Running { counter, _task: AbortOnDropHandle::new(task) })
        });
        by_target.insert(target.clone(), Arc::downgrade(&running));
        running.counter.pools.send_modify(|pools| {
            pools.retain(|_, measure| measure.strong_count() > 0);
            pools.insert(pool, Arc::downgrade(&measure));
        });
        Subscription { target, running, _measure: measure }
    }
}

impl Subscription {
    pub(super) fn count(&self) -> MutexGuard<'_, Count> {
        self.running.counter.count.lock()
    }

    pub(super) fn changes(&self) -> watch::Receiver<()> {
        self.running.counter.changes.subscribe()
    }
}

impl Counter {
    async fn run(self: Arc<Self>, api: Api, target: Target) -> Infallible {
        let mut subscribed = self.pools.subscribe();
        loop {
            sleep(GATHERING).await;
            let pools = subscribed.borrow_and_update().clone();
            let listed = CancellationToken::new();
            let sink = |update: Update<ObjectUsage>, version| {
                if matches!(update, Update::All(_)) {
                    listed.cancel();
                }
                self.count.lock().apply(update, version, pools.keys());
                self.changes.send_replace(());
            };
            // A list is let finish, or a stream of new pools could keep them all waiting.
            let outdated = async {
                listed.cancelled().await;
                changed(&mut subscribed).await;
            };
            tokio::select! {
                never = reflect(&api, &target, |object| Some(holding(&object, &pools)), sink) => return never,
                () = outdated => {}
            }
        }
    }
}

fn holding(object: &Value, pools: &BTreeMap<PoolId, Weak<ShareOf>>) -> ObjectUsage {
    let document = Document::from_value(object).ok();
    let shares = pools
        .iter()
        .filter_map(|(pool, measure)| Some((*pool, measure.upgrade()?(document.as_ref())?)));
    ObjectUsage {
        uid: text(object, "/metadata/uid").into(),
        version: version(object),
        shares: shares.collect(),
    }
}

impl Count {
    fn apply<'a>(
        &mut self,
        update: Update<ObjectUsage>,
        version: u64,
        pools: impl Iterator<Item = &'a PoolId>,
    ) {
        match update {
            Update::All(all) => {
                let usage = Usage::new(all, version);
                *self = Self { usage, pools: pools.copied().collect(), failure: None };
            }
            Update::One(key, holding) => self.usage.update(key, holding, version),
            // The watch goes on from where it was, so what has been counted still holds.
            Update::Failed(error) if error.code == 429 => {}
            Update::Failed(error) => {
                let since = self.failure.take().filter(|(before, _)| before.code == error.code);
                self.failure = Some((error, since.map_or_else(Instant::now, |(_, since)| since)));
            }
        }
    }
}
