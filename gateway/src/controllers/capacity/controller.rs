//! Keeps one policy's ledger.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use usher_proto::{capacity::LedgerStatus, crd};
use usher_workers::{evaluators::capacity::Capacity, policy::Policy};

use super::{
    CLOSED, LedgerState, close,
    counters::Counters,
    expiry::Expiry,
    snapshot::{Counted, Snapshot, Uncounted},
};
use crate::{
    api::{ApiResult, Target, WATCH_LAG},
    controllers::{Leader, TICK},
    host::ledgers::{Ledger, Newest},
};

/// The pause between writes, so that a burst settles in few, and leaves the ledger's owner room for
/// its own.
const WRITE_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct LedgerController<'a> {
    leader: &'a Leader,
    policy: &'a Arc<Policy>,
    capacity: &'a Capacity,
    expiry: Expiry,
    newest: Newest,
    /// Since when the ledger has been at versions that our count has not reached.
    ahead: Option<(BTreeMap<String, String>, Instant)>,
    /// The uid of a ledger that is recovering, and since when we have known.
    recovering: Option<(String, Instant)>,
    /// The uid of a ledger that is known to be the policy's first.
    first: Option<String>,
}

enum Next {
    /// Not everything has been read yet.
    Wait,
    GoOn(LedgerState),
    /// The writes that the ledger has forgotten have all ended. Only a new list surely has them.
    CountAfresh,
}

impl<'a> LedgerController<'a> {
    pub(super) fn new(leader: &'a Leader, policy: &'a Arc<Policy>, capacity: &'a Capacity) -> Self {
        Self {
            leader,
            policy,
            capacity,
            expiry: Expiry::default(),
            newest: Newest::default(),
            ahead: None,
            recovering: None,
            first: None,
        }
    }

    /// Tells `report` whether the ledger is open, and if not, why.
    pub(super) async fn run(
        mut self,
        counters: &Counters,
        report: impl Fn(LedgerState),
    ) -> Infallible {
        let api = &self.leader.replica.api;
        loop {
            let began = Instant::now();
            let snapshot = Snapshot::new(self.policy, self.capacity, counters);
            let reconcile = async {
                loop {
                    match self.step(&snapshot, began).await {
                        Ok(Next::CountAfresh) => return,
                        Ok(Next::Wait) => {}
                        Ok(Next::GoOn(state)) => report(state),
                        Err(error) if error.is_conflict() => _ = self.newest.read_again(api).await,
                        Err(error) => {
                            report(LedgerState::Closed(format!("cannot write its ledger: {error}")))
                        }
                    }
                    sleep(WRITE_PAUSE.mul_f64(0.5 + fastrand::f64())).await;
                    _ = timeout(TICK / 2, snapshot.changed.notified()).await;
                }
            };
            tokio::select! {
                never = snapshot.follow(api) => return never,
                () = reconcile => {}
            }
        }
    }

    async fn stored(&mut self) -> ApiResult<Option<Arc<Ledger>>> {
        let watched = Ledger::of(&self.policy.name, &self.leader.settings.ledgers.view.borrow());
        self.newest.get(&self.leader.replica.api, watched).await
    }

    async fn ledger(&mut self) -> ApiResult<Arc<Ledger>> {
        match self.stored().await? {
            Some(ledger) => Ok(ledger),
            None => self.create().await,
        }
    }

    /// A mark outlives the ledger, to tell a policy's first ledger from one that was deleted.
    async fn create(&mut self) -> ApiResult<Arc<Ledger>> {
        let term = &self.leader.term;
        let installation = &self.leader.replica.installation;
        let name = &self.policy.name;
        let object = json!({"apiVersion": usher_proto::API_VERSION, "kind": crd::LEDGER.name, "metadata": {"name": name}, "spec": {"policyName": name}});
        let first = match term
            .write(
                &installation.leases(),
                None,
                installation.lease(&installation.ledger_mark(name)),
            )
            .await
        {
            Err(error) if error.is_conflict() => false,
            marked => marked.map(|_| true)?,
        };
        let ledger = self.newest.set(term.write(&Target::own(&crd::LEDGER), None, object).await?);
        self.first = first.then(|| ledger.metadata["uid"].to_string());
        Ok(ledger)
    }

    /// A ledger that nobody can keep up is closed.
    async fn uncounted(&mut self, uncounted: Uncounted) -> ApiResult<Next> {
        let Uncounted::Lasting(cause) = uncounted else { return Ok(Next::Wait) };
        if let Some(ledger) = self.stored().await?.filter(|it| !it.status.policy_hash.is_empty()) {
            close(self.leader, &ledger).await?;
        }
        Ok(Next::GoOn(LedgerState::Closed(cause)))
    }

    async fn step(&mut self, snapshot: &Snapshot<'_>, counting_began: Instant) -> ApiResult<Next> {
        let leader = self.leader;
        let capacity = self.capacity;
        let targets = match snapshot.counted() {
            Ok(_) if leader.settings.ledgers.view.borrow().is_none() => return Ok(Next::Wait),
            Ok(counted) => counted.targets,
            Err(uncounted) => return self.uncounted(uncounted).await,
        };
        let reservations = self.ledger().await?.status.reservations.clone();
        self.expiry
            .review(&leader.replica.api, &targets, &reservations, leader.settings.ledgers.expiry)
            .await;
        let ledger = self.ledger().await?;
        // A watch may have broken off meanwhile.
        let Ok(Counted { supply, nodes, .. }) = snapshot.counted() else { return Ok(Next::Wait) };
        let uid = ledger.metadata["uid"].to_string();
        let mut base = ledger.status.clone();
        // Its reservations still hold, and nothing is written until all has been counted again.
        base.policy_hash = base.policy_hash.trim_start_matches(CLOSED).to_owned();
        let ahead =
            self.ahead.take().filter(|(versions, _)| *versions == base.observed_resource_versions);
        let settle = |base: &LedgerStatus| {
            let namespaces = leader.replica.namespaces.objects.namespaces.read();
            let counts =
                |name: &str| capacity.counts_namespace(namespaces.get(name).map(AsRef::as_ref));
            snapshot.settle(base, counts, &self.expiry.lapsed)
        };
        // A list that began later and is still older shows that the ledger is from another etcd.
        let is_foreign = ahead.as_ref().is_some_and(|(_, since)| *since < counting_began)
            && settle(&base).is_none();
        if base.policy_hash != capacity.hash || is_foreign {
            let recovering = self.first.as_ref() != Some(&uid) || !base.policy_hash.is_empty();
            let policy_hash = capacity.hash.clone();
            base = LedgerStatus { policy_hash, recovering, ..LedgerStatus::default() };
            self.recovering = None;
        } else if base.recovering {
            let since = self
                .recovering
                .take()
                .filter(|(known, _)| *known == uid)
                .map_or_else(Instant::now, |(_, since)| since);
            let ended = self.recovering.insert((uid, since)).1 + leader.settings.ledgers.expiry;
            base.recovering = counting_began < ended;
            if base.recovering && Instant::now() >= ended {
                return Ok(Next::CountAfresh);
            }
        }
        let Some(settled) = settle(&base) else {
            let ahead = ahead.unwrap_or_else(|| (base.observed_resource_versions, Instant::now()));
            let has_waited = self.ahead.insert(ahead).1.elapsed() > WATCH_LAG;
            return Ok(if has_waited { Next::CountAfresh } else { Next::Wait });
        };
        let status =
            LedgerStatus { unit: capacity.unit.clone(), capacity: supply, nodes, ..settled };
        self.publish(&ledger, &status, snapshot).await?;
        let why = "its ledger was lost or counts differently now, and waits for the writes in flight to end";
        Ok(Next::GoOn(if status.recovering {
            LedgerState::Closed(why.into())
        } else {
            LedgerState::Open
        }))
    }

    async fn publish(
        &mut self,
        ledger: &Ledger,
        status: &LedgerStatus,
        snapshot: &Snapshot<'_>,
    ) -> ApiResult<()> {
        let LedgerStatus { observed_resource_version, observed_resource_versions, .. } =
            ledger.status.clone();
        // A newer version alone is not worth a write.
        if ledger.status
            != (LedgerStatus {
                observed_resource_version,
                observed_resource_versions,
                ..status.clone()
            })
        {
            let written = self
                .leader
                .term
                .write_status(&Target::own(&crd::LEDGER), &ledger.with_status(status))
                .await?;
            self.newest.set(written);
            self.first = None;
        }
        for (state, amount) in
            [("capacity", status.capacity), ("used", status.used), ("reserved", status.reserved)]
        {
            self.leader
                .replica
                .metrics
                .capacity
                .with_label_values(&[&self.policy.name, state])
                .set(amount.as_f64());
        }
        let name = &self.policy.name;
        let miscounted = snapshot.miscounted.load(Relaxed).then(|| format!("the demand or supply of the policy {name} has failed on an object, which counts as 0"));
        self.leader.report(&format!("capacity/{name}"), miscounted);
        Ok(())
    }
}
