//! Keeps a ledger for each of one policy's groups that is not empty, and for no other.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, stream};
use tokio::time::Instant;
use usher_proto::capacity::{Amount, LedgerStatus};
use usher_workers::{
    evaluators::capacity::{Capacity, GroupCache, GroupTotals, Grouping},
    ledger::{
        Ledger, group_id,
        groups::{self, MAX_GROUPS, RETIRED, Stage},
        usage::UsageIndex,
    },
};

use super::{
    amounts,
    keeper::{Keeper, Plan},
    snapshot::{Snapshot, Uncounted},
};
use crate::{
    api::{ApiResult, Target},
    controllers::Leader,
    host::ledgers::{group::GroupLedger, of_groups},
    text::clipped,
};

const CALLS_AT_ONCE: usize = 16;
/// How long an empty group keeps its ledger, in case an object is only being replaced.
const RETIREMENT_DELAY: Duration = Duration::from_secs(3);
/// How many of one policy's groups the metric shows.
const MAX_EXPORTED: usize = 256;
const MAX_PROBLEM_BYTES: usize = 1024;

pub(super) struct Groups<'a> {
    leader: &'a Leader,
    policy: &'a str,
    capacity: &'a Capacity,
    grouping: &'a Grouping,
    all: BTreeMap<String, Group>,
    cache: GroupCache,
    /// The groups that the metric shows.
    exported: BTreeSet<String>,
    /// Why some objects are in no group.
    pub(super) problem: Option<String>,
}

struct Group {
    keeper: Keeper,
    /// The ledger as it was read for this step.
    ledger: Option<Arc<Ledger>>,
    empty_since: Option<Instant>,
}

/// How far one step has got.
pub(super) enum Progress {
    /// Every group that is not empty has a ledger with its figures.
    Complete,
    Partial,
    CountAfresh,
    Uncounted(Uncounted),
}

/// What is to be done for one group.
enum Action {
    /// Make a ledger with this status.
    Open(LedgerStatus),
    Keep(Plan),
    Remove,
}

impl<'a> Groups<'a> {
    /// `None` if the policy has no groups.
    pub(super) fn new(leader: &'a Leader, policy: &'a str, capacity: &'a Capacity) -> Option<Self> {
        Some(Self {
            leader,
            policy,
            capacity,
            grouping: capacity.grouping.as_ref()?,
            all: BTreeMap::new(),
            cache: GroupCache::default(),
            exported: BTreeSet::new(),
            problem: None,
        })
    }

    pub(super) async fn step(
        &mut self,
        snapshot: &Snapshot<'_>,
        targets: &BTreeMap<String, Target>,
    ) -> ApiResult<Progress> {
        let leader = self.leader;
        for (name, _) in of_groups(&leader.settings.ledgers.view.borrow(), self.policy) {
            Group::within(&mut self.all, self.policy, name);
        }
        let reads = Vec::from_iter(self.all.values_mut().map(|group| group.read(leader, targets)));
        let reads: Vec<_> = stream::iter(reads).buffer_unordered(CALLS_AT_ONCE).collect().await;
        reads.into_iter().collect::<ApiResult<()>>()?;
        // A watch may have broken off meanwhile.
        let planned = snapshot.counted().and_then(|_| self.plan(snapshot));
        let actions = match planned {
            Ok(actions) => actions,
            Err(uncounted) => return Ok(Progress::Uncounted(uncounted)),
        };
        self.export(&actions);
        let needs_count = actions.iter().any(|it| matches!(it, Action::Keep(Plan::CountAfresh)));
        let writes = Vec::from_iter(
            self.all.values_mut().zip(actions).map(|(group, action)| group.act(leader, action)),
        );
        let writes: Vec<_> = stream::iter(writes).buffer_unordered(CALLS_AT_ONCE).collect().await;
        let is_complete =
            writes.into_iter().try_fold(true, |all, is_kept| is_kept.map(|it| it && all))?;
        Ok(match (needs_count, is_complete) {
            (true, _) => Progress::CountAfresh,
            (_, true) => Progress::Complete,
            _ => Progress::Partial,
        })
    }

    /// The action for each group, in the order of `all`.
    fn plan(&mut self, snapshot: &Snapshot<'_>) -> Result<Vec<Action>, Uncounted> {
        let Self { leader, policy, capacity, .. } = *self;
        snapshot.with_usage(&leader.replica.namespaces, |usage, namespaces| {
            let counts = |name: &str| capacity.counted.includes_namespace(namespaces.get(name).map(AsRef::as_ref));
            let sums = usage.sums().filter(|((namespace, _), _)| counts(namespace));
            let GroupTotals { used, failure } = self.grouping.totals(sums, namespaces, &mut self.cache);
            self.problem = failure.map(|(namespace, error)| {
                let within = if namespace.is_empty() { String::new() } else { format!(" in the namespace {namespace}") };
                let problem = format!("the groupBy of the policy {policy} fails on objects{within}, which count in no group: {error}");
                clipped(problem, MAX_PROBLEM_BYTES)
            });
            // Writes in flight can take the number a little past the workers' own limit.
            if used.len() > 2 * MAX_GROUPS {
                let cause = format!("groupBy gives {} groups, and at most {MAX_GROUPS} are supported", used.len());
                return Err(Uncounted::Lasting(cause));
            }
            used.keys().for_each(|name| Group::within(&mut self.all, policy, name));
            self.all.retain(|name, group| group.ledger.is_some() || used.contains_key(name));
            let plan = |(name, group): (&String, &mut Group)| {
                let blank = capacity.group_terms(name).map(|it| it.empty_status()).unwrap_or_default();
                let used = used.get(name).copied().unwrap_or_default();
                group.plan(&blank, used, usage, snapshot.began, leader.settings.ledgers.expiry)
            };
            Ok(self.all.iter_mut().map(plan).collect())
        })
    }

    /// The name of a group whose ledger is being rebuilt.
    pub(super) fn recovering(&self) -> Option<&str> {
        let is_recovering =
            |group: &Group| group.ledger.as_ref().is_some_and(|it| it.status.recovering);
        self.all.iter().find(|(_, group)| is_recovering(group)).map(|(name, _)| name.as_str())
    }

    /// Shows the groups that are closest to their limits.
    fn export(&mut self, actions: &[Action]) {
        let statuses = self.all.keys().zip(actions).filter_map(|(name, action)| match action {
            Action::Open(status) | Action::Keep(Plan::Write(status))
                if status.policy_hash != RETIRED =>
            {
                Some((name, status))
            }
            _ => None,
        });
        let mut statuses = Vec::from_iter(statuses);
        let metrics = &self.leader.replica.metrics;
        metrics.capacity_groups.with_label_values(&[self.policy]).set(statuses.len() as f64);
        let fullness = |status: &LedgerStatus| {
            status.used.as_f64() / status.capacity.as_f64().max(f64::MIN_POSITIVE)
        };
        statuses.sort_by(|(_, a), (_, b)| fullness(b).total_cmp(&fullness(a)));
        statuses.truncate(MAX_EXPORTED);
        for (name, status) in &statuses {
            for (state, amount) in amounts(status) {
                metrics
                    .group_capacity
                    .with_label_values(&[self.policy, name, state])
                    .set(amount.as_f64());
            }
        }
        let shown = statuses.into_iter().map(|(name, _)| name.clone()).collect();
        self.stop_exporting_all_but(shown);
    }

    fn stop_exporting_all_but(&mut self, shown: BTreeSet<String>) {
        for name in self.exported.difference(&shown) {
            for (state, _) in amounts(&LedgerStatus::default()) {
                _ = self.leader.replica.metrics.group_capacity.remove_label_values(&[
                    self.policy,
                    name,
                    state,
                ]);
            }
        }
        self.exported = shown;
    }
}

impl Drop for Groups<'_> {
    fn drop(&mut self) {
        self.stop_exporting_all_but(BTreeSet::new());
        _ = self.leader.replica.metrics.capacity_groups.remove_label_values(&[self.policy]);
    }
}

impl Group {
    /// Makes sure that `all` has the group of this name.
    fn within(all: &mut BTreeMap<String, Self>, policy: &str, name: &str) {
        if !all.contains_key(name) {
            let keeper = Keeper::new(group_id(policy, name));
            all.insert(name.to_owned(), Self { keeper, ledger: None, empty_since: None });
        }
    }

    /// Reads the ledger, and finds out which of its reservations have lapsed.
    async fn read(&mut self, leader: &Leader, targets: &BTreeMap<String, Target>) -> ApiResult<()> {
        self.ledger = self.keeper.stored(leader).await?;
        let reservations = self.ledger.as_ref().map_or(&[][..], |it| &it.status.reservations);
        let due = self.keeper.expiry.due(reservations, leader.settings.ledgers.expiry);
        self.keeper.expiry.review(&leader.replica.api, targets, due).await;
        Ok(())
    }

    fn plan(
        &mut self,
        blank: &LedgerStatus,
        used: Amount,
        usage: &UsageIndex<'_>,
        counting_began: Instant,
        expiry: Duration,
    ) -> Action {
        let lapsed = self.keeper.expiry.lapsed.clone();
        let settle = |base: &LedgerStatus| usage.settle(base, used, &lapsed);
        let empty_since = self.empty_since.take().unwrap_or_else(Instant::now);
        let ledger = match self.ledger.as_deref().map(|ledger| (ledger, Stage::of(ledger))) {
            Some((ledger, Stage::Live)) => ledger,
            Some((_, Stage::Retired)) if used == Amount::ZERO => return Action::Remove,
            _ => return settle(blank).map_or(Action::Keep(Plan::Wait), Action::Open),
        };
        let mut plan = self.keeper.plan(ledger, blank, settle, counting_began, expiry);
        if let Plan::Write(status) = &mut plan
            && status.used == Amount::ZERO
            && status.reservations.is_empty()
            && !status.recovering
            && self.empty_since.insert(empty_since).elapsed() >= RETIREMENT_DELAY
        {
            status.policy_hash = RETIRED.into();
        }
        Action::Keep(plan)
    }

    /// Returns whether the group's ledger is now known to be as the count says.
    async fn act(&mut self, leader: &Leader, action: Action) -> ApiResult<bool> {
        let id = self.keeper.id.clone();
        let store = GroupLedger {
            api: &leader.replica.api,
            installation: &leader.replica.installation,
            id: &id,
        };
        match (action, self.ledger.as_deref()) {
            (Action::Open(first), seen) => {
                Ok(self.keeper.newest.set(store.open(seen, &first).await?).status == first)
            }
            (Action::Remove, Some(retired)) => groups::remove(&store, retired).await.map(|()| true),
            (Action::Keep(Plan::Write(status)), Some(ledger)) => {
                match self.keeper.publish(leader, ledger, &status).await {
                    Err(error) if error.is_conflict() || error.code == 404 => Ok(false),
                    published => published.map(|()| true),
                }
            }
            _ => Ok(false),
        }
    }
}
