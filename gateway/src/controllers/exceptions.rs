//! Tells of each exception's state: in its status, and in a metric.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};
use tokio::time::sleep;
use usher_proto::{
    crd,
    exception::{ExceptionStatus, state},
};
use usher_workers::{engine::PolicySet, policy::Exception};

use super::{Leader, TICK};
use crate::{
    api::{Target, reflector::Key, text},
    cluster::{
        changed,
        exceptions::{MAX_PER_NAMESPACE, Stored, surplus},
    },
    text::clipped,
};

/// An exception is ending soon in the last quarter of its life, and for this long at most.
const NOTICE: Duration = Duration::from_hours(7 * 24);
/// How often states are worked out again when only time passes.
const PAUSE: Duration = Duration::from_secs(5);
/// How many statuses of each kind are written before all are looked at again.
const WRITES_IN_A_PASS: usize = 64;
const MAX_MESSAGE_BYTES: usize = 1024;

pub(super) async fn run(leader: &Leader) -> Infallible {
    let replica = &leader.replica;
    let mut cluster_scoped = replica.exceptions.subscribe();
    let mut namespaced = replica.namespaced_exceptions.subscribe();
    let mut policies = replica.policy_store.changes();
    let mut registration = leader.registration.subscribe();
    loop {
        _ = registration.wait_for(|progress| progress.writes_status).await;
        let mut failure = None;
        for (kind, scope, view) in [
            (&crd::EXCEPTION, "cluster", &mut cluster_scoped),
            (&crd::NAMESPACED_EXCEPTION, "namespace", &mut namespaced),
        ] {
            let Some(set) = replica.policy_store.current() else { continue };
            let changes =
                view.borrow_and_update().as_ref().map(|all| survey(leader, kind, scope, all, &set));
            for object in changes.into_iter().flatten() {
                let target = Target::own(kind).within(text(&object, "/metadata/namespace"));
                let written = leader.term.write_status(&target, &object).await;
                failure =
                    written.err().filter(|it| !it.is_conflict() && it.code != 404).or(failure);
            }
        }
        leader.report(
            "exceptions",
            failure.map(|error| format!("cannot write an exception's status: {error}")),
        );
        sleep(TICK).await;
        tokio::select! {
            () = changed(&mut cluster_scoped) => {}
            () = changed(&mut namespaced) => {}
            () = changed(&mut policies) => {}
            () = sleep(PAUSE) => {}
        }
    }
}

/// Exports how many exceptions are in each state, and returns some of those whose status is out of date.
fn survey(
    leader: &Leader,
    kind: &crd::Kind,
    scope: &str,
    all: &BTreeMap<Key, Stored>,
    set: &PolicySet,
) -> Vec<Value> {
    let surplus = surplus(all);
    let now = SystemTime::now();
    let statuses = all
        .iter()
        .map(|(key, stored)| (stored, status_of(stored, surplus.contains(key), set, now)));
    let statuses = Vec::from_iter(statuses);
    for state in state::ALL {
        let count = statuses.iter().filter(|(_, status)| status.state == state).count();
        leader.replica.metrics.exceptions.with_label_values(&[scope, state]).set(count as f64);
    }
    let outdated = statuses.into_iter().filter(|(stored, status)| stored.status != *status);
    let change = |(stored, status): (&Stored, ExceptionStatus)| json!({"apiVersion": usher_proto::API_VERSION, "kind": kind.name, "metadata": stored.metadata, "status": status});
    outdated.take(WRITES_IN_A_PASS).map(change).collect()
}

fn status_of(
    stored: &Stored,
    is_surplus: bool,
    set: &PolicySet,
    now: SystemTime,
) -> ExceptionStatus {
    let (ends, gaps) = match &stored.compiled {
        Err(error) => (Vec::new(), vec![error.clone()]),
        Ok(_) if is_surplus => {
            (Vec::new(), vec![format!("its namespace has {MAX_PER_NAMESPACE} older exceptions")])
        }
        Ok(exception) => ends_of(exception, set),
    };
    let created = text(&stored.metadata, "/creationTimestamp")
        .parse::<jiff::Timestamp>()
        .map_or(now, Into::into);
    let next_end = ends.iter().filter(|end| **end > now).min();
    let (state, end) = match (next_end, ends.iter().max()) {
        (Some(end), _) if is_soon(created, now, *end) => (state::ENDING_SOON, Some(end)),
        (Some(end), _) => (state::IN_FORCE, Some(end)),
        (None, Some(last)) => (state::EXPIRED, Some(last)),
        (None, None) => (state::NOT_IN_FORCE, None),
    };
    ExceptionStatus {
        observed_generation: stored.metadata["generation"].as_i64().unwrap_or_default(),
        state: state.into(),
        ends_at: end
            .and_then(|end| jiff::Timestamp::try_from(*end).ok())
            .map(|end| format!("{end:.0}")),
        message: (!gaps.is_empty()).then(|| clipped(gaps.join("; "), MAX_MESSAGE_BYTES)),
    }
}

/// When an exception stops lifting each policy that it lifts, and why it does not lift the others.
fn ends_of(exception: &Exception, set: &PolicySet) -> (Vec<SystemTime>, Vec<String>) {
    let mut ends = Vec::new();
    let mut gaps = Vec::new();
    for name in &exception.policy_names {
        match set.named(name).first().map(|policy| exception.end_for(policy)) {
            Some(Ok(end)) => ends.push(end),
            Some(Err(why)) => gaps.push(format!("the policy {name} {why}")),
            None => gaps.push(format!("there is no policy {name}")),
        }
    }
    (ends, gaps)
}

fn is_soon(created: SystemTime, now: SystemTime, end: SystemTime) -> bool {
    let until_end = |from: SystemTime| end.duration_since(from).unwrap_or_default();
    until_end(now) <= NOTICE.min(until_end(created) / 4)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notice_is_the_last_quarter_and_a_week_at_most() {
        let hour = |number: u64| SystemTime::UNIX_EPOCH + Duration::from_hours(number);
        for (now, end, expected) in
            [(2, 4, false), (3, 4, true), (8000, 8169, false), (8001, 8169, true)]
        {
            assert_eq!(is_soon(hour(0), hour(now), hour(end)), expected, "{now} of {end}");
        }
    }
}
