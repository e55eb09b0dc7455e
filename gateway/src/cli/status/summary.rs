//! What is wrong with an installation, from its objects. The types are `usher status -o json`.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;
use usher_proto::{capacity::Amount, status::PolicyStatus};

use crate::{
    cluster::{Installation, api::text, members::Record},
    leader::registration::webhooks::stored_in,
    ledgers::Ledger,
    shard::Role,
};

/// Our clock and the replicas' may differ, and one look cannot show whether a record is changing.
const CLOCK_ALLOWANCE: SignedDuration = SignedDuration::from_secs(5);

pub(super) struct Found {
    pub(super) leases: Vec<Value>,
    pub(super) leader_lease: Value,
    pub(super) configurations: Vec<Value>,
    pub(super) ledgers: Vec<Value>,
    pub(super) policies: Result<Vec<Value>, String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Summary {
    pub(super) installation: Installation,
    pub(super) healthy: bool,
    pub(super) leader: Option<String>,
    pub(super) replicas: Vec<Replica>,
    pub(super) registration: Registration,
    /// The earliest among the replicas.
    pub(super) certificate_expiry: Option<Timestamp>,
    pub(super) policies: Vec<Policy>,
    pub(super) capacity: Vec<Pool>,
    pub(super) problems: Vec<String>,
    /// Worth knowing, though all may be well.
    pub(super) notes: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Replica {
    pub(super) name: String,
    pub(super) version: String,
    pub(super) role: Role,
    pub(super) state: &'static str,
}

#[derive(Serialize)]
pub(super) struct Registration {
    pub(super) registered: bool,
    pub(super) webhooks: usize,
}

#[derive(Serialize)]
pub(super) struct Policy {
    name: String,
    pub(super) ready: bool,
    reason: String,
    message: String,
}

#[derive(Serialize)]
pub(super) struct Pool {
    pub(super) policy: String,
    pub(super) unit: String,
    pub(super) capacity: Amount,
    pub(super) used: Amount,
    pub(super) reserved: Amount,
}

impl Summary {
    pub(super) fn of(installation: Installation, found: &Found, now: Timestamp) -> Self {
        let live = found.leases.iter().filter(|lease| is_current(lease, now));
        let records: Vec<(&str, Record)> = live
            .filter_map(|lease| Some((text(lease, "/spec/holderIdentity"), Record::of(lease)?)))
            .collect();
        let holder = text(&found.leader_lease, "/spec/holderIdentity");
        let leader = records
            .iter()
            .find(|(name, _)| *name == holder && is_current(&found.leader_lease, now));
        let ours =
            found.configurations.iter().filter(|stored| installation.foreign(stored).is_none());
        let sizes: Vec<usize> = ours.map(|stored| stored_in(stored).len()).collect();
        let registration = Registration {
            registered: sizes.iter().any(|size| *size > 1),
            webhooks: sizes.iter().sum(),
        };
        let policies: Vec<Policy> = found.policies.iter().flatten().map(Policy::of).collect();
        let certificate_expiry = records.iter().filter_map(|(_, record)| record.expiry).min();

        let mut reported =
            leader.and_then(|(_, record)| record.report.clone()).unwrap_or_default().problems;
        let notes = reported.remove("exclusions").into_iter().collect();
        let mut problems: Vec<String> = reported.into_values().collect();
        let pods = format!("see `kubectl -n {} get pods` and their logs", installation.namespace);
        let unregistered = found
            .leases
            .iter()
            .any(|lease| text(lease, "/metadata/name") == installation.unregistered_mark());
        match (records.is_empty(), leader.is_some(), registration.registered) {
            (true, _, true) => problems.push(format!("no replica is running, so writes that a Fail policy matches are refused; {pods}. `usher unregister` lifts the block")),
            (true, ..) => problems.push(format!("no replica is running; {pods}")),
            (_, false, _) => problems.push(format!("there is no leader, so policies and certificates are not kept up; {pods}")),
            (.., false) if problems.is_empty() => problems.push("the webhooks are not registered yet".into()),
            _ => {}
        }
        if !records.is_empty() && records.iter().all(|(_, record)| record.role == Role::Gateway) {
            problems.push(format!("no worker is running, so no policy can be judged; {pods}"));
        }
        if unregistered && leader.is_none() {
            problems.push("the webhooks are kept off until `usher unregister --undo`".into());
        }
        for (name, _) in records.iter().filter(|(_, record)| !record.is_serving()) {
            problems.push(format!(
                "the replica {name} has no policies or no certificate yet; its log says why"
            ));
        }
        if certificate_expiry.is_some_and(|expiry| expiry <= now) {
            problems.push(
                "the serving certificate has expired; renew it, or let Usher make its own".into(),
            );
        }
        problems.extend(found.policies.as_ref().err().map(|error| format!("cannot read the policies ({error}); `usher crds | kubectl apply -f -` installs their definition")));
        let unready =
            policies.iter().filter(|policy| !policy.ready && policy.reason != "NotRegistered");
        problems.extend(
            unready.map(|policy| {
                format!("the policy {} is not ready: {}", policy.name, policy.message)
            }),
        );
        Self {
            installation,
            healthy: problems.is_empty(),
            leader: leader.map(|(name, _)| (*name).to_owned()),
            replicas: records.iter().map(|(name, record)| Replica::of(name, record)).collect(),
            registration,
            certificate_expiry,
            policies,
            capacity: found.ledgers.iter().cloned().map(Ledger::read).map(Pool::from).collect(),
            problems,
            notes,
        }
    }
}

fn is_current(lease: &Value, now: Timestamp) -> bool {
    let duration = SignedDuration::from_secs(
        lease["spec"]["leaseDurationSeconds"].as_i64().unwrap_or_default(),
    );
    text(lease, "/spec/renewTime")
        .parse()
        .is_ok_and(|renewed| now.duration_since(renewed) < duration + CLOCK_ALLOWANCE)
}

impl Replica {
    fn of(name: &str, record: &Record) -> Self {
        let state = match (record.draining, record.is_serving()) {
            (true, _) => "draining",
            (_, true) => "serving",
            _ => "starting",
        };
        Self { name: name.to_owned(), version: record.version.clone(), role: record.role, state }
    }
}

impl From<Ledger> for Pool {
    fn from(Ledger { policy, status, .. }: Ledger) -> Self {
        Self {
            policy,
            unit: status.unit,
            capacity: status.capacity,
            used: status.used,
            reserved: status.reserved,
        }
    }
}

impl Policy {
    fn of(object: &Value) -> Self {
        let status: PolicyStatus =
            serde_json::from_value(object["status"].clone()).unwrap_or_default();
        let generation = object["metadata"]["generation"].as_i64().unwrap_or_default();
        let (reason, message) =
            match status.ready().filter(|_| status.observed_generation == generation) {
                Some(ready) => (ready.reason.clone(), ready.message.clone()),
                None => ("Pending".into(), "the leader has not seen this version yet".into()),
            };
        Self {
            name: text(object, "/metadata/name").to_owned(),
            ready: status.is_ready_at(generation),
            reason,
            message,
        }
    }
}
