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

use foldhash::HashSet;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};
use usher_cel::json::Document;
use usher_proto::capacity::{Amount, LedgerStatus};
use usher_workers::{
    evaluators::capacity::{Capacity, Supply},
    kubernetes::resources::resource_name,
    ledger::usage::{PoolId, Usage, UsageIndex},
    policy::Policy,
};

use super::{
    counters::{AmountOf, Counters, Subscription},
    versions::{self, Served},
};
use crate::{
    api::{Api, Target},
    cluster::changed,
};

const MISSING_KIND_PAUSE: Duration = Duration::from_secs(2);
/// An API server that has answered a watch with errors for so long is not just starting.
const LASTING: Duration = Duration::from_secs(15);

pub(super) struct Snapshot<'a> {
    policy: &'a Arc<Policy>,
    capacity: &'a Capacity,
    counters: &'a Counters,
    pool: PoolId,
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
            sources: Mutex::default(),
            nodes: None,
            miscounted: Arc::default(),
            changed: Notify::new(),
        };
        if matches!(capacity.supply, Supply::Nodes(_)) {
            let measure = snapshot.measure(|capacity, node| match &capacity.supply {
                Supply::Nodes(supply) if supply.selector.matches_object(node.root()) => {
                    supply.of(node).map(Some)
                }
                _ => Some(None),
            });
            let pool = counters.new_pool();
            let subscription = counters.subscribe(Target::new("v1", "nodes"), pool, measure);
            snapshot.nodes = Some(Nodes { subscription, pool, summed: Mutex::default() });
        }
        snapshot
    }

    /// Counts the objects of one resource as they change. `amount` gives `None` if its expression
    /// fails.
    fn measure(
        &self,
        amount: impl Fn(&Capacity, &Document) -> Option<Option<Amount>> + Send + Sync + 'static,
    ) -> Arc<AmountOf> {
        let policy = self.policy.clone();
        let miscounted = self.miscounted.clone();
        Arc::new(move |object| {
            let amount = object.and_then(|object| amount(Capacity::of(&policy)?, object));
            miscounted.fetch_or(amount.is_none(), Relaxed);
            amount.unwrap_or(Some(Amount::ZERO))
        })
    }

    pub(super) async fn follow(&self, api: &Api) -> Infallible {
        let resources = self.capacity.resources().into_iter();
        join_all(resources.map(|resource| self.follow_resource(api, resource))).await;
        std::future::pending().await
    }

    async fn follow_resource(&self, api: &Api, resource: [&'a str; 3]) -> Infallible {
        let name = resource_name(resource[0], resource[2]);
        let set = |source: Option<Source>| {
            let mut sources = self.sources.lock();
            sources.remove(&name);
            sources.extend(source.map(|source| (name.clone(), source)));
            self.changed.notify_one();
        };
        loop {
            match versions::find(api, &self.capacity.versions(resource)).await {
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

    fn subscribe(&self, resource: [&str; 3]) -> Subscription {
        let owned = resource.map(String::from);
        let measure = self.measure(move |capacity, object| {
            let amount = capacity.usage_of(owned.each_ref().map(String::as_str), object)?;
            Some(Some(amount).filter(|amount| *amount != Amount::ZERO))
        });
        self.counters.subscribe(versions::target(resource), self.pool, measure)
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
        if sources.len() < self.capacity.resources().len() {
            return Err(Uncounted::NotYet);
        }
        let (supply, nodes) = match (&self.capacity.supply, &self.nodes) {
            (Supply::Fixed(limit), _) => (*limit, None),
            (_, nodes) => nodes.as_ref().map(Nodes::sum).ok_or(Uncounted::NotYet)?,
        };
        Ok(Counted { supply, nodes, targets })
    }

    /// The status that the ledger should have. `None` if the ledger has been written from a newer
    /// view than this.
    pub(super) fn settle(
        &self,
        ledger: &LedgerStatus,
        counts_namespace: impl Fn(&str) -> bool,
        lapsed: &HashSet<String>,
    ) -> Option<LedgerStatus> {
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
        UsageIndex { pool: self.pool, resources: resources.collect() }.settle(
            ledger,
            counts_namespace,
            lapsed,
        )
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
