//! One pool's counted objects and Nodes, from the shared watches. Admission lists nothing.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use foldhash::HashMap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};
use usher_cel::json::Document;
use usher_proto::capacity::Amount;
use usher_workers::{
    evaluators::capacity::{Capacity, Supply},
    kubernetes::resources::NamedResource,
    ledger::usage::{PoolId, Share, Usage, UsageIndex},
    policy::Policy,
};

use super::counters::{Counters, ShareOf, Subscription};
use crate::{
    api::{
        Api, Target,
        versions::{self, Served},
    },
    cluster::{changed, namespaces::Namespaces},
};

const MISSING_KIND_PAUSE: Duration = Duration::from_secs(2);
/// An API server that has answered a watch with errors for so long is not just starting.
const LASTING: Duration = Duration::from_secs(15);

pub(super) struct Snapshot<'a> {
    policy: &'a Arc<Policy>,
    capacity: &'a Capacity,
    counters: &'a Counters,
    pool: PoolId,
    /// The objects are counted from lists that began after this.
    pub(super) began: Instant,
    /// The watch of each counted resource, by `plural.group`. A resource is absent until it has
    /// been looked for.
    sources: Mutex<BTreeMap<String, Source>>,
    nodes: Option<Nodes>,
    /// Whether `demand` or `supply` has failed on some object, which then counts as 0.
    pub(super) miscounted: Arc<AtomicBool>,
    pub(super) changed: Notify,
}

enum Source {
    Watched(Arc<Subscription>),
    NoSuchKind,
    Unreadable(String),
}

struct Nodes {
    subscription: Subscription,
    pool: PoolId,
    /// The version that they were last summed at, their sum, and their number.
    summed: Mutex<(u64, Amount, u32)>,
}

/// Why there are no figures to write.
pub(super) enum Uncounted {
    NotYet,
    /// The cause will not pass by itself.
    Lasting(String),
}

pub(super) struct Counted {
    pub(super) supply: Amount,
    pub(super) nodes: Option<u32>,
    /// Where each counted resource's objects are, by `plural.group`, if the cluster has the kind.
    pub(super) targets: BTreeMap<String, Target>,
}

impl<'a> Snapshot<'a> {
    pub(super) fn new(
        policy: &'a Arc<Policy>,
        capacity: &'a Capacity,
        counters: &'a Counters,
    ) -> Self {
        let mut snapshot = Self {
            policy,
            capacity,
            counters,
            pool: counters.new_pool(),
            began: Instant::now(),
            sources: Mutex::default(),
            nodes: None,
            miscounted: Arc::default(),
            changed: Notify::new(),
        };
        if matches!(capacity.supply, Supply::Nodes(_)) {
            let measure = snapshot.measure(|capacity, node| match &capacity.supply {
                Supply::Nodes(supply) if supply.selector.matches_object(node.root()) => {
                    supply.of(node).map(|amount| Some(Share { amount, group_fields: None }))
                }
                _ => Some(None),
            });
            let pool = counters.new_pool();
            let subscription = counters.subscribe(Target::new("v1", "nodes"), pool, measure);
            snapshot.nodes = Some(Nodes { subscription, pool, summed: Mutex::default() });
        }
        snapshot
    }

    /// Counts the objects of one resource as they change. `share_of` gives `None` if its expression
    /// fails.
    fn measure(
        &self,
        share_of: impl Fn(&Capacity, &Document) -> Option<Option<Share>> + Send + Sync + 'static,
    ) -> Arc<ShareOf> {
        let policy = self.policy.clone();
        let miscounted = self.miscounted.clone();
        Arc::new(move |object| {
            let share = object.and_then(|object| share_of(Capacity::of(&policy)?, object));
            miscounted.fetch_or(share.is_none(), Relaxed);
            share.unwrap_or(Some(Share::default()))
        })
    }

    pub(super) async fn follow(&self, api: &Api) -> Infallible {
        let resources = self.capacity.counted.resources().into_iter();
        join_all(resources.map(|resource| self.follow_resource(api, resource))).await;
        std::future::pending().await
    }

    async fn follow_resource(&self, api: &Api, resource: NamedResource) -> Infallible {
        let name = resource.name();
        let set = |source: Option<Source>| {
            let mut sources = self.sources.lock();
            sources.remove(&name);
            sources.extend(source.map(|source| (name.clone(), source)));
            self.changed.notify_one();
        };
        loop {
            match versions::find(api, &resource).await {
                Ok(Served::As(served)) => {
                    let subscription = Arc::new(self.subscribe(served));
                    set(Some(Source::Watched(subscription.clone())));
                    self.pass_changes_on(&subscription).await;
                    set(None);
                }
                Ok(Served::Otherwise(why)) => set(Some(Source::Unreadable(why))),
                Ok(Served::NoSuchKind) => set(Some(Source::NoSuchKind)),
                Err(error) if error.code == 0 => set(None),
                Err(error) => set(Some(Source::Unreadable(format!("cannot find {name}: {error}")))),
            }
            sleep(MISSING_KIND_PAUSE).await;
        }
    }

    fn subscribe(&self, target: Target) -> Subscription {
        let plural = target.plural.clone();
        let measure = self.measure(move |capacity, object| {
            let share = capacity.share_of(&plural, object)?;
            Some(Some(share).filter(|share| share.amount != Amount::ZERO))
        });
        self.counters.subscribe(target, self.pool, measure)
    }

    /// Returns when the version is no longer served.
    async fn pass_changes_on(&self, subscription: &Subscription) {
        let mut changes = subscription.changes();
        loop {
            changed(&mut changes).await;
            if subscription.count().failure.as_ref().is_some_and(|(error, _)| error.code == 404) {
                return;
            }
            self.changed.notify_one();
        }
    }

    pub(super) fn counted(&self) -> Result<Counted, Uncounted> {
        let sources = self.sources.lock();
        let mut checks = vec![];
        let mut targets = BTreeMap::new();
        for (name, source) in sources.iter() {
            match source {
                Source::Watched(subscription) => {
                    checks.push(check(subscription, self.pool));
                    targets.insert(name.clone(), subscription.target.clone());
                }
                Source::NoSuchKind => {}
                Source::Unreadable(why) => return Err(Uncounted::Lasting(why.clone())),
            }
        }
        checks.extend(self.nodes.iter().map(|nodes| check(&nodes.subscription, nodes.pool)));
        checks.sort_by_key(|check| !matches!(check, Err(Uncounted::Lasting(_))));
        checks.into_iter().collect::<Result<(), _>>()?;
        if sources.len() < self.capacity.counted.resources().len() {
            return Err(Uncounted::NotYet);
        }
        let (supply, nodes) = match (&self.capacity.supply, &self.nodes) {
            (Supply::Fixed(limit), _) => (*limit, None),
            (_, nodes) => nodes.as_ref().map(Nodes::sum).ok_or(Uncounted::NotYet)?,
        };
        Ok(Counted { supply, nodes, targets })
    }

    /// Calls `read` with the usage and the Namespaces, neither of which changes meanwhile.
    pub(super) fn with_usage<T>(
        &self,
        namespaces: &Namespaces,
        read: impl FnOnce(&UsageIndex<'_>, &HashMap<String, Arc<Document>>) -> T,
    ) -> T {
        let sources = self.sources.lock();
        let nothing = Usage::default();
        // Every pool locks them in the order of their names.
        let counts = sources.iter().map(|(name, source)| match source {
            Source::Watched(subscription) => (name.as_str(), Some(subscription.count())),
            _ => (name.as_str(), None),
        });
        let counts: Vec<_> = counts.collect();
        let resources = counts
            .iter()
            .map(|(name, count)| (*name, count.as_ref().map_or(&nothing, |count| &count.usage)));
        namespaces.read(|namespaces, namespace_version| {
            let usage =
                UsageIndex { pool: self.pool, resources: resources.collect(), namespace_version };
            read(&usage, namespaces)
        })
    }
}

/// Fails if a watch has broken off. Nothing is written from such a view: it may be from before a
/// restore of etcd.
fn check(subscription: &Subscription, pool: PoolId) -> Result<(), Uncounted> {
    let count = subscription.count();
    match &count.failure {
        Some((error, since))
            if error.code == 403 || (error.code != 0 && since.elapsed() > LASTING) =>
        {
            let plural = &subscription.target.plural;
            Err(Uncounted::Lasting(format!("cannot count {plural}: {}", error.with_advice())))
        }
        None if count.pools.contains(&pool) => Ok(()),
        _ => Err(Uncounted::NotYet),
    }
}

impl Nodes {
    fn sum(&self) -> (Amount, Option<u32>) {
        let count = self.subscription.count();
        let mut summed = self.summed.lock();
        if summed.0 != count.usage.version() {
            let amounts = || count.usage.amounts(self.pool);
            *summed = (count.usage.version(), amounts().sum(), amounts().count() as u32);
        }
        (summed.1, Some(summed.2))
    }
}
