//! Keeps a ledger for each policy that reserves, and for no other.

mod capacity;
mod counters;
mod expiry;
mod groups;
mod keeper;
mod keys;
mod snapshot;
mod sweep;

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use usher_proto::{
    capacity::{Amount, LedgerStatus},
    crd,
    worker::PolicyVersion,
};
use usher_workers::{
    evaluators::{capacity::Capacity, unique::Unique},
    ledger::{CLOSED, Ledger},
    policy::Policy,
};

use self::{
    capacity::CapacityController, counters::Counters, keys::KeysController, sweep::Sweeper,
};
use super::{Leader, TICK};
use crate::{
    api::{ApiError, ApiResult, Target},
    cluster::changed,
};

/// The pause between a controller's writes, so that a burst settles in few, and leaves the ledger's
/// owner room for its own.
const WRITE_PAUSE: Duration = Duration::from_millis(100);

/// Whether a ledger grants reservations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum LedgerState {
    Open,
    /// It grants nothing, for this reason.
    Closed(String),
}

/// For each policy's name, the version whose ledger is being kept, and that ledger's state.
pub(super) type States = HashMap<String, (PolicyVersion, LedgerState)>;

impl LedgerState {
    fn of(status: &LedgerStatus) -> Self {
        let why = "its ledger was lost or counts differently now, and waits for the writes in flight to end";
        if status.recovering { Self::Closed(why.into()) } else { Self::Open }
    }

    fn unwritable(error: &ApiError) -> Self {
        Self::Closed(format!("cannot write its ledger: {error}"))
    }
}

pub(super) async fn run(leader: &Arc<Leader>) -> Infallible {
    let mut policies = leader.replica.policy_store.changes();
    let mut registration = leader.registration.subscribe();
    let mut running = HashMap::<String, (PolicyVersion, AbortOnDropHandle<()>)>::new();
    let mut sweeper = Sweeper::default();
    let counters = Arc::new(Counters::new(leader.replica.api.clone()));
    loop {
        let current = leader.replica.policy_store.current();
        let set = current.filter(|_| registration.borrow_and_update().writes_status);
        let reserving =
            set.iter().flat_map(|set| set.policies()).filter(|policy| policy.reserves());
        let wanted: HashMap<&str, &Arc<Policy>> =
            reserving.map(|it| (it.name.as_str(), it)).collect();
        running.retain(|name, (version, task)| {
            let kept = wanted.get(name.as_str()).is_some_and(|policy| policy.version() == *version)
                && !task.is_finished();
            if !kept {
                forget(leader, name);
            }
            kept
        });
        for (name, policy) in &wanted {
            running.entry((*name).to_owned()).or_insert_with(|| {
                let controller =
                    run_controller(leader.clone(), Arc::clone(policy), counters.clone());
                (policy.version(), AbortOnDropHandle::new(tokio::spawn(controller)))
            });
        }
        if set.is_some() {
            let is_needed = |ledger: &Ledger| {
                wanted
                    .get(ledger.policy())
                    .is_some_and(|it| ledger.group().is_none() || has_groups(it))
            };
            sweeper.sweep_ledgers(leader, is_needed).await;
        }
        if leader.settings.ledgers.view.borrow().is_some() && are_groups_counted(leader, &wanted) {
            sweeper.sweep_marks(leader).await;
        }
        tokio::select! {
            () = changed(&mut policies) => {}
            () = changed(&mut registration) => {}
            () = sleep(2 * TICK) => {}
        }
    }
}

fn has_groups(policy: &Policy) -> bool {
    Capacity::of(policy).is_some_and(|capacity| capacity.grouping.is_some())
}

/// Whether each of these policies that has groups is being counted.
fn are_groups_counted(leader: &Leader, policies: &HashMap<&str, &Arc<Policy>>) -> bool {
    let states = leader.ledger_states.borrow();
    let mut grouped = policies.values().filter(|policy| has_groups(policy));
    grouped.all(|policy| matches!(states.get(&policy.name), Some((_, LedgerState::Open))))
}

async fn run_controller(leader: Arc<Leader>, policy: Arc<Policy>, counters: Arc<Counters>) {
    let report = |state: LedgerState| {
        let state = (policy.version(), state);
        leader.ledger_states.send_if_modified(|states| {
            states.insert(policy.name.clone(), state.clone()) != Some(state)
        });
    };
    if let Some(capacity) = Capacity::of(&policy) {
        CapacityController::new(&leader, &policy, capacity).run(&counters, report).await;
    } else if let Some(unique) = Unique::of(&policy) {
        KeysController::new(&leader, &policy.name, unique).run(report).await;
    }
}

fn forget(leader: &Leader, policy: &str) {
    leader.ledger_states.send_modify(|states| _ = states.remove(policy));
    leader.report(&format!("capacity/{policy}"), None);
    for (state, _) in amounts(&LedgerStatus::default()) {
        _ = leader.replica.metrics.capacity.remove_label_values(&[policy, state]);
    }
}

/// A ledger's amounts, each with its value of the metrics' `state` label.
fn amounts(status: &LedgerStatus) -> [(&'static str, Amount); 3] {
    [("capacity", status.capacity), ("used", status.used), ("reserved", status.reserved)]
}

async fn pause_between_writes() {
    sleep(WRITE_PAUSE.mul_f64(0.5 + fastrand::f64())).await;
}

async fn close(leader: &Leader, ledger: &Ledger) -> ApiResult<()> {
    if !ledger.status.policy_hash.starts_with(CLOSED) {
        let policy_hash = format!("{CLOSED}{}", ledger.status.policy_hash);
        let closed = ledger.with_status(&LedgerStatus { policy_hash, ..ledger.status.clone() });
        leader.term.write_status(&Target::own(&crd::LEDGER), &closed).await?;
    }
    Ok(())
}
