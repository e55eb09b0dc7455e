//! Keeps one policy's ledger.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use usher_proto::{capacity::LedgerStatus, crd};
use usher_workers::{Policy, capacity::Capacity};

use super::{CLOSED, expiry::Expiry, snapshot::Snapshot};
use crate::{
    cluster::{ApiResult, Target},
    leader::{Leader, TICK},
    ledgers::Ledger,
};

/// Between writes, so that a burst settles in few, and leaves the ledger's owner room for its own.
const WRITE_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Books<'a> {
    leader: &'a Leader,
    policy: &'a Policy,
    capacity: &'a Capacity,
    expiry: Expiry,
    /// Our own last read or write, which the watch may not have shown yet.
    latest: Option<Arc<Ledger>>,
    /// The uid of a ledger that is recovering, and since when we have known.
    recovering: Option<(String, Instant)>,
    /// The uid of a ledger that is known to be the policy's first.
    first: Option<String>,
}

enum Next {
    /// Not everything has been read yet.
    Wait,
    GoOn(Result<(), String>),
    /// The writes that the ledger has forgotten have all ended. Only a new list surely has them.
    CountAfresh,
}

impl<'a> Books<'a> {
    pub(super) fn new(leader: &'a Leader, policy: &'a Policy, capacity: &'a Capacity) -> Self {
        Self {
            leader,
            policy,
            capacity,
            expiry: Expiry::default(),
            latest: None,
            recovering: None,
            first: None,
        }
    }

    /// Tells `report` whether the ledger is open, and if not, why.
    pub(super) async fn keep(mut self, report: impl Fn(Result<(), String>)) -> Infallible {
        let (api, capacity) = (&self.leader.replica.api, self.capacity);
        loop {
            let (snapshot, began) = (Snapshot::default(), Instant::now());
            let tend = async {
                loop {
                    match self.step(&snapshot, began).await {
                        Ok(Next::CountAfresh) => return,
                        Ok(Next::Wait) => {}
                        Ok(Next::GoOn(state)) => report(state),
                        Err(error) if error.is_conflict() => self.refresh().await,
                        Err(error) => report(Err(format!("cannot write its ledger: {error}"))),
                    }
                    sleep(WRITE_PAUSE.mul_f64(0.5 + fastrand::f64())).await;
                    _ = timeout(TICK / 2, snapshot.changed.notified()).await;
                }
            };
            tokio::select! {
                never = snapshot.follow(api, capacity) => return never,
                () = tend => {}
            }
        }
    }

    async fn refresh(&mut self) {
        if let Some(ledger) = &self.latest
            && let Ok(stored) = self.leader.replica.api.get(&ledger.path()).await
        {
            self.latest = stored.map(|stored| Arc::new(Ledger::read(stored)));
        }
    }

    /// The newest that is known. One that the watch does not have is looked for, or made.
    async fn ledger(&mut self) -> ApiResult<Arc<Ledger>> {
        let watched = Ledger::of(&self.policy.name, &self.leader.settings.ledgers.view.borrow());
        if watched.is_none() {
            self.refresh().await;
        }
        let newest =
            watched.into_iter().chain(self.latest.take()).max_by_key(|ledger| ledger.version);
        let ledger = match newest {
            Some(ledger) => ledger,
            None => self.create().await?,
        };
        Ok(self.latest.insert(ledger).clone())
    }

    /// A mark outlives the ledger, to tell a policy's first ledger from one that was deleted.
    async fn create(&mut self) -> ApiResult<Arc<Ledger>> {
        let (term, installation, name) =
            (&self.leader.term, &self.leader.replica.installation, &self.policy.name);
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
        let ledger = Ledger::read(term.write(&Target::own(&crd::LEDGER), None, object).await?);
        self.first = first.then(|| ledger.metadata["uid"].to_string());
        Ok(Arc::new(ledger))
    }

    async fn step(&mut self, snapshot: &Snapshot, counting_began: Instant) -> ApiResult<Next> {
        let (leader, capacity, pending) =
            (self.leader, self.capacity, |why: &str| Ok(Next::GoOn(Err(why.to_owned()))));
        let (supply, nodes) = match snapshot.supply(capacity) {
            Ok(Some(supply)) if leader.settings.ledgers.view.borrow().is_some() => supply,
            Ok(_) => return Ok(Next::Wait),
            Err(cause) => return pending(&cause),
        };
        let reservations = self.ledger().await?.status.reservations.clone();
        self.expiry
            .review(&leader.replica.api, capacity, &reservations, leader.settings.ledgers.expiry)
            .await;
        let ledger = self.ledger().await?;
        let (uid, mut base) = (ledger.metadata["uid"].to_string(), ledger.status.clone());
        // Its reservations still hold, and nothing is written until all has been counted again.
        base.policy_hash = base.policy_hash.trim_start_matches(CLOSED).to_owned();
        if base.policy_hash != capacity.hash {
            let recovering = self.first.as_ref() != Some(&uid) || !base.policy_hash.is_empty();
            (base, self.recovering) = (
                LedgerStatus {
                    policy_hash: capacity.hash.clone(),
                    recovering,
                    ..LedgerStatus::default()
                },
                None,
            );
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
        let settled = {
            let namespaces = leader.replica.namespaces.objects.namespaces.read();
            let counts =
                |name: &str| capacity.counts_namespace(namespaces.get(name).map(AsRef::as_ref));
            snapshot.tally.lock().settle(&base, counts, &self.expiry.lapsed)
        };
        let Some(settled) = settled else { return Ok(Next::Wait) };
        let status =
            LedgerStatus { unit: capacity.unit.clone(), capacity: supply, nodes, ..settled };
        self.publish(&ledger, &status, snapshot).await?;
        if status.recovering {
            pending(
                "its ledger was lost or counts differently now, and waits for the writes in flight to end",
            )
        } else {
            Ok(Next::GoOn(Ok(())))
        }
    }

    async fn publish(
        &mut self,
        ledger: &Ledger,
        status: &LedgerStatus,
        snapshot: &Snapshot,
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
            (self.latest, self.first) = (Some(Arc::new(Ledger::read(written))), None);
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
