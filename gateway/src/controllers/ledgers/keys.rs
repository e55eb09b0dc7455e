//! Keeps the ledger of one `unique` policy. Workers test keys against their own indexes, so there
//! is nothing to count: the leader removes reservations, and rebuilds a ledger that was lost.

use std::{collections::BTreeMap, convert::Infallible};

use tokio::time::{Instant, sleep};
use usher_proto::capacity::{LedgerStatus, LedgerType};
use usher_workers::{
    evaluators::unique::Unique,
    ledger::keys::{KEYS_HASH, KeySpace, observe},
};

use super::{LedgerState, keeper::Keeper, pause_between_writes};
use crate::{
    api::{
        ApiError, ApiResult, Target, WATCH_LAG, version,
        versions::{self, Served},
    },
    controllers::{Leader, TICK},
};

pub(super) struct KeysController<'a> {
    leader: &'a Leader,
    unique: &'a Unique,
    keeper: Keeper,
    /// Since when our indexes have been older than the ledger.
    behind_since: Option<Instant>,
}

impl<'a> KeysController<'a> {
    pub(super) fn new(leader: &'a Leader, policy: &str, unique: &'a Unique) -> Self {
        Self { leader, unique, keeper: Keeper::new(policy.to_owned()), behind_since: None }
    }

    /// Tells `report` whether the ledger is open, and if not, why.
    pub(super) async fn run(mut self, report: impl Fn(LedgerState)) -> Infallible {
        loop {
            match self.step().await {
                Ok(state) => state.into_iter().for_each(&report),
                Err(error) if error.is_conflict() => {}
                Err(error) => report(LedgerState::unwritable(&error)),
            }
            pause_between_writes().await;
            sleep(TICK / 2).await;
        }
    }

    /// `None` if not everything has been read yet.
    async fn step(&mut self) -> ApiResult<Option<LedgerState>> {
        let leader = self.leader;
        let ledgers = &leader.settings.ledgers;
        let engine =
            leader.replica.policy_store.engine().filter(|_| ledgers.view.borrow().is_some());
        let Some(Ok(space)) = engine.map(|it| self.unique.key_space(it.host().objects())) else {
            return Ok(None);
        };
        let ledger = self.keeper.stored_or_created(leader).await?;
        let due = self.keeper.expiry.due(&ledger.status.reservations, ledgers.expiry);
        if !due.is_empty() {
            let targets = self.targets().await?;
            self.keeper.expiry.review(&leader.replica.api, &targets, due).await;
        }
        let blank = LedgerStatus {
            kind: Some(LedgerType::Keys),
            policy_hash: KEYS_HASH.into(),
            ..LedgerStatus::default()
        };
        let mut status = match Keeper::usable(&ledger, &blank) {
            Some(status) if self.is_foreign(&status, &space).await? => {
                self.keeper.rebuilt(&ledger, &blank)
            }
            Some(status)
                if status.recovering
                    && Instant::now() >= self.keeper.end_of_recovery(&ledger, ledgers.expiry) =>
            {
                self.recovered(status).await?
            }
            Some(status) => status,
            None => self.keeper.rebuilt(&ledger, &blank),
        };
        space.settle(&mut status, &self.keeper.expiry.lapsed);
        self.keeper.publish(leader, &ledger, &status).await?;
        Ok(Some(LedgerState::of(&status)))
    }

    /// Whether the ledger has recorded a version that no index will ever reach, as when it comes from
    /// another etcd or a kind has been removed.
    async fn is_foreign(&mut self, status: &LedgerStatus, space: &KeySpace) -> ApiResult<bool> {
        let since = self.behind_since.take().unwrap_or_else(Instant::now);
        if space.is_as_new_as(status) || self.behind_since.insert(since).elapsed() < WATCH_LAG {
            return Ok(false);
        }
        self.behind_since = None;
        let targets = self.targets().await?;
        for (resource, recorded) in &status.observed_resource_versions {
            let current = match targets.get(resource) {
                Some(target) => self.leader.replica.api.revision(target).await?,
                None if space.indexes.contains_key(resource) => 0,
                None => continue,
            };
            if recorded.parse().is_ok_and(|recorded: u64| recorded > current) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The status once the forgotten writes have all ended. An index has them when it has reached the
    /// newest object that is stored now.
    async fn recovered(&self, mut status: LedgerStatus) -> ApiResult<LedgerStatus> {
        for (resource, target) in self.targets().await? {
            let mut pages = self.leader.replica.api.pages(&target);
            while let Some(page) = pages.next().await? {
                let newest = page.into_objects().map(|object| version(&object)).max();
                observe(&mut status, &resource, newest.unwrap_or_default());
            }
        }
        Ok(LedgerStatus { recovering: false, ..status })
    }

    /// Where the objects are, by `plural.group`, for each resource that the cluster has.
    async fn targets(&self) -> ApiResult<BTreeMap<String, Target>> {
        let mut targets = BTreeMap::new();
        for resource in self.unique.resources() {
            match versions::find(&self.leader.replica.api, resource).await? {
                Served::As(target) => _ = targets.insert(resource.name(), target),
                Served::Otherwise(why) => return Err(ApiError::local(why)),
                Served::NoSuchKind => {}
            }
        }
        Ok(targets)
    }
}
