//! Keeps the ledger of one capacity policy, and those of its groups.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use tokio::time::timeout;
use usher_proto::capacity::{LedgerStatus, LedgerType};
use usher_workers::{evaluators::capacity::Capacity, ledger::Ledger, policy::Policy};

use super::{
    LedgerState, close,
    counters::Counters,
    groups::{Groups, Progress},
    keeper::{Keeper, Plan},
    pause_between_writes,
    snapshot::{Counted, Snapshot, Uncounted},
};
use crate::{
    api::ApiResult,
    controllers::{Leader, TICK},
};

pub(super) struct CapacityController<'a> {
    leader: &'a Leader,
    policy: &'a Arc<Policy>,
    capacity: &'a Capacity,
    keeper: Keeper,
    groups: Option<Groups<'a>>,
}

enum Next {
    /// Not everything has been read or written yet.
    Wait,
    GoOn(LedgerState),
    CountAfresh,
}

impl<'a> CapacityController<'a> {
    pub(super) fn new(leader: &'a Leader, policy: &'a Arc<Policy>, capacity: &'a Capacity) -> Self {
        let groups = Groups::new(leader, &policy.name, capacity);
        Self { leader, policy, capacity, keeper: Keeper::new(policy.name.clone()), groups }
    }

    /// Tells `report` whether the ledger is open, and if not, why.
    pub(super) async fn run(
        mut self,
        counters: &Counters,
        report: impl Fn(LedgerState),
    ) -> Infallible {
        let api = &self.leader.replica.api;
        loop {
            let snapshot = Snapshot::new(self.policy, self.capacity, counters);
            let reconcile = async {
                loop {
                    match self.step(&snapshot).await {
                        Ok(Next::CountAfresh) => return,
                        Ok(Next::Wait) => {}
                        Ok(Next::GoOn(state)) => report(state),
                        Err(error) if error.is_conflict() => {}
                        Err(error) => report(LedgerState::unwritable(&error)),
                    }
                    pause_between_writes().await;
                    _ = timeout(TICK / 2, snapshot.changed.notified()).await;
                }
            };
            tokio::select! {
                never = snapshot.follow(api) => return never,
                () = reconcile => {}
            }
        }
    }

    /// A ledger that nobody can keep up is closed.
    async fn uncounted(&mut self, uncounted: Uncounted) -> ApiResult<Next> {
        let Uncounted::Lasting(cause) = uncounted else { return Ok(Next::Wait) };
        let stored = self.keeper.stored(self.leader).await?;
        if let Some(ledger) = stored.filter(|it| !it.status.policy_hash.is_empty()) {
            close(self.leader, &ledger).await?;
        }
        Ok(Next::GoOn(LedgerState::Closed(cause)))
    }

    async fn step(&mut self, snapshot: &Snapshot<'_>) -> ApiResult<Next> {
        let leader = self.leader;
        let targets = match snapshot.counted() {
            Ok(_) if leader.settings.ledgers.view.borrow().is_none() => return Ok(Next::Wait),
            Ok(counted) => counted.targets,
            Err(uncounted) => return self.uncounted(uncounted).await,
        };
        let progress = match &mut self.groups {
            Some(groups) => groups.step(snapshot, &targets).await?,
            None => Progress::Complete,
        };
        match progress {
            Progress::CountAfresh => return Ok(Next::CountAfresh),
            Progress::Uncounted(uncounted) => return self.uncounted(uncounted).await,
            Progress::Complete | Progress::Partial => {}
        }
        let ledger = self.keeper.stored_or_created(leader).await?;
        let due =
            self.keeper.expiry.due(&ledger.status.reservations, leader.settings.ledgers.expiry);
        self.keeper.expiry.review(&leader.replica.api, &targets, due).await;
        let ledger = self.keeper.stored_or_created(leader).await?;
        // A watch may have broken off meanwhile.
        let Ok(counted) = snapshot.counted() else { return Ok(Next::Wait) };
        let status = match self.plan(&ledger, snapshot, &counted) {
            Plan::Wait => return Ok(Next::Wait),
            Plan::CountAfresh => return Ok(Next::CountAfresh),
            Plan::Write(status) => status,
        };
        // Once it is open, a group without a ledger is taken for empty.
        if matches!(progress, Progress::Partial) && !status.recovering && status != ledger.status {
            return Ok(Next::Wait);
        }
        self.keeper.publish(leader, &ledger, &status).await?;
        self.export(&status, snapshot);
        Ok(Next::GoOn(match self.groups.as_ref().and_then(Groups::recovering) {
            Some(group) if !status.recovering => LedgerState::Closed(format!(
                "the ledger of its group {group:?} was lost, and waits for the writes in flight to end"
            )),
            _ => LedgerState::of(&status),
        }))
    }

    fn plan(&mut self, ledger: &Ledger, snapshot: &Snapshot<'_>, counted: &Counted) -> Plan {
        let Capacity { hash, unit, .. } = self.capacity;
        let expiry = self.leader.settings.ledgers.expiry;
        let blank = LedgerStatus { policy_hash: hash.clone(), ..LedgerStatus::default() };
        if self.groups.is_some() {
            let blank = LedgerStatus { kind: Some(LedgerType::Groups), ..blank };
            return self.keeper.plan(
                ledger,
                &blank,
                |base| Some(base.clone()),
                snapshot.began,
                expiry,
            );
        }
        let blank = LedgerStatus {
            unit: unit.clone(),
            capacity: counted.supply,
            nodes: counted.nodes,
            ..blank
        };
        let lapsed = self.keeper.expiry.lapsed.clone();
        snapshot.with_usage(&self.leader.replica.namespaces, |usage, namespaces| {
            let counts = |name: &str| {
                self.capacity.counted.includes_namespace(namespaces.get(name).map(AsRef::as_ref))
            };
            let used = usage
                .sums()
                .filter(|((namespace, _), _)| counts(namespace))
                .map(|(_, sum)| *sum)
                .sum();
            self.keeper.plan(
                ledger,
                &blank,
                |base| usage.settle(base, used, &lapsed),
                snapshot.began,
                expiry,
            )
        })
    }

    fn export(&self, status: &LedgerStatus, snapshot: &Snapshot<'_>) {
        let name = &self.policy.name;
        for (state, amount) in super::amounts(status).into_iter().filter(|_| self.groups.is_none())
        {
            self.leader
                .replica
                .metrics
                .capacity
                .with_label_values(&[name, state])
                .set(amount.as_f64());
        }
        let miscounted = snapshot.miscounted.load(Relaxed).then(|| {
            format!("the demand or supply of the policy {name} has failed on an object, which counts as 0")
        });
        let ungrouped = || self.groups.as_ref()?.problem.clone();
        self.leader.report(&format!("capacity/{name}"), miscounted.or_else(ungrouped));
    }
}
