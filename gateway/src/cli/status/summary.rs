//! What is wrong with an installation, from its objects. The types are `usher status -o json`.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use usher_proto::{capacity::Amount, status::PolicyStatus};
use usher_workers::ledger::{Ledger, groups::Stage};

use super::{exceptions::Exception, found::Found};
use crate::{
    api::text,
    cluster::{
        Installation,
        members::{MemberInfo, Role, StaleView, ToolReport},
    },
    controllers::registration::webhooks::stored_in,
};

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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) gatekeeper: Option<ToolReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) kyverno: Option<ToolReport>,
    pub(super) exceptions: Vec<Exception>,
    pub(super) capacity: Vec<Pool>,
    pub(super) problems: Vec<String>,
    /// What is worth knowing, though all may be well.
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) group: Option<String>,
    pub(super) unit: String,
    pub(super) capacity: Amount,
    pub(super) used: Amount,
    pub(super) reserved: Amount,
}

impl Summary {
    pub(super) fn of(installation: Installation, found: &Found, now: Timestamp) -> Self {
        let records = &found.records;
        let leader = records.iter().find(|(name, _)| Some(name) == found.holder.as_ref());
        let ours =
            found.configurations.iter().filter(|stored| installation.foreign(stored).is_none());
        let sizes: Vec<usize> = ours.map(|stored| stored_in(stored).len()).collect();
        let registration = Registration {
            registered: sizes.iter().any(|size| *size > 1),
            webhooks: sizes.iter().sum(),
        };
        // A status stays as the last leader left it.
        let overriding = match (registration.registered, records.is_empty()) {
            (false, _) => Some(("NotRegistered", "the webhooks are not registered")),
            (_, true) => Some(("Pending", "no replica is running")),
            _ => None,
        };
        let policies = found.policies.iter().flatten().map(|object| Policy::of(object, overriding));
        let report = leader.and_then(|(_, record)| record.report.clone()).unwrap_or_default();
        let mut reported = report.problems;
        let of_tools =
            report.gatekeeper.iter().chain(&report.kyverno).flat_map(|it| it.notes.clone());
        let mut summary = Self {
            installation,
            healthy: false,
            leader: leader.map(|(name, _)| name.clone()),
            replicas: records.iter().map(|(name, record)| Replica::of(name, record)).collect(),
            registration,
            certificate_expiry: records.iter().filter_map(|(_, record)| record.expiry).min(),
            policies: policies.collect(),
            exceptions: found.exceptions.iter().map(|it| Exception::of(it, now)).collect(),
            capacity: Pool::all(&found.ledgers),
            notes: reported.remove("exclusions").into_iter().chain(of_tools).collect(),
            gatekeeper: report.gatekeeper,
            kyverno: report.kyverno,
            problems: reported.into_values().collect(),
        };
        summary.add_problems_of_replicas(found, now);
        summary.add_problems_of_policies(found, overriding.map(|(_, message)| message));
        let tools = summary.gatekeeper.iter().chain(&summary.kyverno);
        summary.problems.extend(tools.filter_map(|it| it.pending.clone()));
        summary.problems.dedup();
        summary.healthy = summary.problems.is_empty();
        summary
    }

    fn add_problems_of_replicas(&mut self, found: &Found, now: Timestamp) {
        let problems = &mut self.problems;
        let records = &found.records;
        let pods =
            format!("see `kubectl -n {} get pods` and their logs", self.installation.namespace);
        match (records.is_empty(), self.leader.is_some(), self.registration.registered) {
            (true, _, true) => problems.push(format!("no replica is running, so writes that a Fail policy matches are refused; {pods}. `usher unregister` lifts the block")),
            (true, ..) => problems.push(format!("no replica is running; {pods}")),
            (_, false, _) => problems.push(format!("there is no leader, so policies and certificates are not kept up; {pods}")),
            (.., false) if problems.is_empty() => problems.push("the webhooks are not registered yet".into()),
            _ => {}
        }
        problems.extend(found.rollout.problems());
        if !records.is_empty() && records.iter().all(|(_, record)| record.role == Role::Gateway) {
            problems.push(format!("no worker is running, so the gateways either evaluate policies themselves or cannot at all; {pods}"));
        }
        if found.is_unregistered && self.leader.is_none() {
            problems.push("the webhooks are kept off until `usher unregister --undo`".into());
        }
        for (name, record) in records {
            if record.behind {
                problems.push(format!("the replica {name} is not serving, since its watches have fallen behind the other replicas'; its log says why"));
            } else if !record.is_serving() {
                problems.push(format!(
                    "the replica {name} has no policies or no certificate yet; its log says why"
                ));
            }
            problems.extend(record.stale.iter().map(|StaleView { resource, cause, .. }| {
                format!("the replica {name} cannot watch {resource}: {cause}")
            }));
        }
        if self.certificate_expiry.is_some_and(|expiry| expiry <= now) {
            problems.push(
                "the serving certificate has expired; renew it, or let Usher make its own".into(),
            );
        }
    }

    /// What keeps all of them from being ready is said once, and not for each.
    fn add_problems_of_policies(&mut self, found: &Found, overriding: Option<&str>) {
        let is_said = |message: &String| {
            Some(message.as_str()) == overriding || self.problems.contains(message)
        };
        let unready =
            self.policies.iter().filter(|policy| !policy.ready && !is_said(&policy.message));
        let unready: Vec<String> = unready
            .map(|policy| format!("the policy {} is not ready: {}", policy.name, policy.message))
            .collect();
        self.problems.extend(found.policies.as_ref().err().map(|error| format!("cannot read the policies ({error}); `usher crds | kubectl apply -f -` installs their definition")));
        self.problems.extend(unready);
        let warned_of = self.policies.iter().filter(|it| it.ready && !it.message.is_empty());
        let warnings =
            warned_of.map(|it| format!("the policy {} has warnings: {}", it.name, it.message));
        self.notes.extend(warnings);
    }
}

impl Replica {
    fn of(name: &str, record: &MemberInfo) -> Self {
        let state = match (record.draining, record.is_serving()) {
            (true, _) => "draining",
            (_, true) => "serving",
            _ if record.behind => "behind",
            _ => "starting",
        };
        Self { name: name.to_owned(), version: record.version.clone(), role: record.role, state }
    }
}

impl Pool {
    /// The share of its capacity that is in use.
    pub(super) fn fullness(&self) -> f64 {
        self.used.as_f64() / self.capacity.as_f64().max(f64::MIN_POSITIVE)
    }

    /// The pools and groups that have amounts, by policy and group.
    fn all(ledgers: &[Value]) -> Vec<Self> {
        let mut ledgers = Vec::from_iter(ledgers.iter().cloned().map(Ledger::read));
        ledgers.retain(|it| {
            it.status.kind.is_none() && (it.group().is_none() || Stage::of(it) == Stage::Live)
        });
        ledgers.sort_by(|a, b| (a.policy(), a.group()).cmp(&(b.policy(), b.group())));
        let pool = |ledger: Ledger| Self {
            policy: ledger.policy().to_owned(),
            group: ledger.group().map(String::from),
            unit: ledger.status.unit,
            capacity: ledger.status.capacity,
            used: ledger.status.used,
            reserved: ledger.status.reserved,
        };
        ledgers.into_iter().map(pool).collect()
    }
}

impl Policy {
    /// A policy's row. `overriding` is a reason and message that hold whatever its status says.
    fn of(object: &Value, overriding: Option<(&str, &str)>) -> Self {
        let status: PolicyStatus =
            serde_json::from_value(object["status"].clone()).unwrap_or_default();
        let generation = object["metadata"]["generation"].as_i64().unwrap_or_default();
        let (reason, message) =
            match (status.ready().filter(|_| status.observed_generation == generation), overriding)
            {
                (Some(ready), Some((reason, message))) if ready.status == "True" => {
                    (reason.into(), message.into())
                }
                (Some(ready), _) => (ready.reason.clone(), ready.message.clone()),
                (None, _) => ("Pending".into(), "the leader has not seen this version yet".into()),
            };
        Self {
            name: text(object, "/metadata/name").to_owned(),
            ready: status.is_ready_at(generation) && overriding.is_none(),
            reason,
            message,
        }
    }
}
