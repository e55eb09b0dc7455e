//! A policy's next status.

use serde_json::{Value, json};
use usher_proto::{
    crd,
    status::{Condition, PolicyStatus, ScanStatus},
};

use super::facts::Unready;
use crate::{cluster::policies::Stored, controllers::scan::Counts};

/// The object to write, if its status is out of date. A policy that is Ready has its warnings.
pub(super) fn change(
    stored: &Stored,
    readiness: Result<String, Unready>,
    scans: &Counts,
) -> Option<Value> {
    let old = &stored.status;
    let policy = stored.enforced.as_ref().map(|(policy, _)| policy);
    let spec = stored.enforced.as_ref().and_then(|(_, spec)| spec.as_object());
    let spec = spec.or(old.accepted_spec.as_ref());
    let mut status = PolicyStatus {
        observed_generation: stored.generation,
        accepted_spec: None,
        action: policy.map(|policy| policy.enforcement.strongest_action()),
        failure_policy: policy.map(|policy| policy.enforcement.failure_policy),
        conditions: vec![condition(stored, readiness)],
        scan: scan(stored, policy.and_then(|policy| scans.get(&policy.version()))),
    };
    let is_unchanged = (status.observed_generation, status.action, status.failure_policy)
        == (old.observed_generation, old.action, old.failure_policy)
        && (&status.conditions, &status.scan, spec)
            == (&old.conditions, &old.scan, old.accepted_spec.as_ref());
    if is_unchanged {
        return None;
    }
    status.accepted_spec = spec.cloned();
    Some(
        json!({"apiVersion": usher_proto::API_VERSION, "kind": crd::POLICY.name, "metadata": stored.metadata, "status": status}),
    )
}

fn condition(stored: &Stored, readiness: Result<String, Unready>) -> Condition {
    let (status, reason, message) = match readiness {
        Ok(warnings) => ("True", "Enforced", warnings),
        Err((reason, message)) => ("False", reason, message),
    };
    let unchanged = stored.status.ready().filter(|ready| ready.status == status);
    Condition {
        kind: "Ready".into(),
        status: status.into(),
        reason: reason.into(),
        message,
        observed_generation: stored.generation,
        last_transition_time: unchanged.map_or_else(
            || format!("{:.0}", jiff::Timestamp::now()),
            |it| it.last_transition_time.clone(),
        ),
    }
}

/// A later time alone is not worth a write.
fn scan(stored: &Stored, latest: Option<&ScanStatus>) -> Option<ScanStatus> {
    // Another version's counts would mislead.
    let is_of_this_version = stored.status.observed_generation == stored.generation;
    let written = stored.status.scan.as_ref().filter(|_| is_of_this_version);
    let differs = |latest: &&ScanStatus| {
        written.is_none_or(|written| {
            *written != ScanStatus { time: written.time.clone(), ..(*latest).clone() }
        })
    };
    latest.filter(differs).or(written).cloned()
}
