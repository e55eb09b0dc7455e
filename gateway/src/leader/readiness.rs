//! Writes each policy's status.

use std::{collections::HashSet, convert::Infallible, sync::Arc};

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use usher_proto::{
    crd,
    status::{Condition, PolicyStatus},
};
use usher_workers::{Policy, PolicySet};

use super::{Leader, TICK, capacity::States, registration::Progress, scan::Counts};
use crate::cluster::{Target, changed, members::Roster, policies::Stored};

const WRITES_AT_ONCE: usize = 8;

pub(super) async fn keep(leader: &Leader) -> Infallible {
    let (mut policies, mut roster) =
        (leader.replica.policies.subscribe(), leader.replica.members.roster.subscribe());
    let (mut registration, target) = (leader.registration.subscribe(), Target::own(&crd::POLICY));
    let (mut ledgers, mut scans) = (leader.ledger_states.subscribe(), leader.scans.subscribe());
    loop {
        let changes: Vec<Value> = {
            let (policies, roster, progress) = (
                policies.borrow_and_update(),
                roster.borrow_and_update(),
                registration.borrow_and_update(),
            );
            let set = leader.replica.catalog.current().filter(|_| progress.writes_status);
            let (ledgers, scans) = (ledgers.borrow_and_update(), scans.borrow_and_update());
            let facts = set.as_deref().map(|set| Facts::new(set, &roster, &progress, &ledgers));
            policies
                .all
                .values()
                .filter_map(|stored| facts.as_ref()?.change(stored, &scans))
                .collect()
        };
        let writes = stream::iter(changes)
            .map(async |object| leader.term.write_status(&target, &object).await.err());
        let errors: Vec<_> = writes.buffer_unordered(WRITES_AT_ONCE).collect().await;
        let error =
            errors.into_iter().flatten().find(|error| !error.is_conflict() && error.code != 404);
        leader.report(
            "policies",
            error.map(|error| format!("cannot write a policy's status: {error}")),
        );
        tokio::select! {
            () = changed(&mut policies) => {}
            () = changed(&mut roster) => {}
            () = changed(&mut ledgers) => {}
            () = changed(&mut scans) => {}
            () = changed(&mut registration) => {}
            () = tokio::time::sleep(2 * TICK) => {}
        }
    }
}

struct Facts<'a> {
    set: &'a PolicySet,
    roster: &'a Roster,
    progress: &'a Progress,
    ledgers: &'a States,
    confirmed: HashSet<*const Policy>,
}

/// A condition's reason and message.
type Unready = (&'static str, String);

impl<'a> Facts<'a> {
    fn new(
        set: &'a PolicySet,
        roster: &'a Roster,
        progress: &'a Progress,
        ledgers: &'a States,
    ) -> Self {
        let confirmed =
            progress.confirmed.iter().flat_map(|set| set.0.policies()).map(Arc::as_ptr).collect();
        Self { set, roster, progress, ledgers, confirmed }
    }

    /// The object to write, if its status is out of date.
    fn change(&self, stored: &Stored, scans: &Counts) -> Option<Value> {
        let (status, reason, message) = match self.readiness(stored) {
            Ok(()) => (
                "True",
                "Enforced",
                stored
                    .enforced
                    .iter()
                    .flat_map(|(policy, _)| policy.cautions())
                    .collect::<Vec<_>>()
                    .join("; "),
            ),
            Err((reason, message)) => ("False", reason, message),
        };
        let unchanged_since = stored
            .status
            .ready()
            .filter(|ready| ready.status == status)
            .map(|ready| ready.last_transition_time.clone());
        let ready = Condition {
            kind: "Ready".into(),
            status: status.into(),
            reason: reason.into(),
            message,
            observed_generation: stored.generation,
            last_transition_time: unchanged_since
                .unwrap_or_else(|| format!("{:.0}", jiff::Timestamp::now())),
        };
        let (policy, spec) =
            stored.enforced.as_ref().map(|(policy, spec)| (policy, spec.as_object())).unzip();
        let status = PolicyStatus {
            observed_generation: stored.generation,
            accepted_spec: spec.flatten().or(stored.status.accepted_spec.as_ref()).cloned(),
            action: policy.map(|policy| policy.strongest_action()),
            failure_policy: policy.map(|policy| policy.failure_policy()),
            conditions: vec![ready],
            // Another version's counts would mislead.
            scan: policy
                .and_then(|policy| scans.get(&policy.version()))
                .or(stored
                    .status
                    .scan
                    .as_ref()
                    .filter(|_| stored.status.observed_generation == stored.generation))
                .cloned(),
        };
        (status != stored.status).then(|| json!({"apiVersion": usher_proto::API_VERSION, "kind": crd::POLICY.name, "metadata": stored.metadata, "status": status}))
    }

    fn readiness(&self, stored: &Stored) -> Result<(), Unready> {
        let policy = match (&stored.enforced, &stored.error) {
            (Some((policy, _)), None) => policy,
            (Some(_), Some(error)) => {
                return Err((
                    "Outdated",
                    format!("{error}; the last version that compiled is still enforced"),
                ));
            }
            (None, error) => {
                return Err((
                    "NotEnforced",
                    format!("{}; the policy is not enforced", error.as_deref().unwrap_or_default()),
                ));
            }
        };
        if let Some(why) = self.set.missing_objects(policy) {
            return Err(("MissingObjects", why));
        }
        if let Some(obstacle) = &self.progress.obstacle {
            return Err(("NotRegistered", obstacle.clone()));
        }
        let ledger =
            self.ledgers.get(&policy.name).filter(|(version, _)| *version == policy.version());
        if let Some((_, Err(why))) = ledger {
            return Err(("LedgerClosed", why.clone()));
        }
        let mut serving = self.roster.live.iter().filter(|(_, record)| record.is_serving());
        if let Some((replica, _)) =
            serving.clone().find(|(_, record)| record.uncompiled.contains(&policy.name))
        {
            return Err((
                "Pending",
                format!("the replica {replica} cannot compile it; see its log"),
            ));
        }
        // A change to another policy, or a new leader, is no reason to doubt it.
        if stored.status.is_ready_at(stored.generation) {
            return Ok(());
        }
        if let Some((replica, _)) = serving.find(|(_, record)| record.policies < stored.since) {
            return Err(("Pending", format!("the replica {replica} has not loaded it yet")));
        }
        if policy.capacity().is_some() && ledger.is_none() {
            return Err(("Pending", "its ledger is being built".into()));
        }
        if !self.confirmed.contains(&Arc::as_ptr(policy)) {
            return Err(("Pending", "its webhook is being registered".into()));
        }
        Ok(())
    }
}
