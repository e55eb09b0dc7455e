//! Keeps a ledger for each capacity policy, and for no other.

mod controller;
mod counters;
mod expiry;
mod snapshot;
mod versions;

use std::{collections::HashMap, convert::Infallible, sync::Arc};

use serde_json::json;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use usher_proto::{capacity::LedgerStatus, crd, worker::PolicyVersion};
use usher_workers::{evaluators::capacity::Capacity, policy::Policy};

use self::{controller::LedgerController, counters::Counters};
use super::{Leader, TICK};
use crate::{
    api::{ApiResult, Target},
    cluster::changed,
    host::ledgers::Ledger,
};

/// The prefix on the hash of a ledger whose figures nobody keeps up, so that it grants nothing.
const CLOSED: &str = "closed-";

/// Whether a ledger grants reservations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum LedgerState {
    Open,
    /// It grants nothing, for this reason.
    Closed(String),
}

/// For each policy's name, the version whose ledger is being kept, and that ledger's state.
pub(super) type States = HashMap<String, (PolicyVersion, LedgerState)>;

pub(super) async fn run(leader: &Arc<Leader>) -> Infallible {
    let mut policies = leader.replica.policy_store.changes();
    let mut registration = leader.registration.subscribe();
    let mut running = HashMap::<String, (PolicyVersion, AbortOnDropHandle<()>)>::new();
    let mut unneeded = HashMap::new();
    let counters = Arc::new(Counters::new(leader.replica.api.clone()));
    loop {
        let set = leader
            .replica
            .policy_store
            .current()
            .filter(|_| registration.borrow_and_update().writes_status);
        let wanted: HashMap<&str, &Arc<Policy>> = set
            .iter()
            .flat_map(|set| set.policies())
            .filter(|policy| Capacity::of(policy).is_some())
            .map(|p| (p.name.as_str(), p))
            .collect();
        running.retain(|name, (version, task)| {
            let kept = wanted.get(name.as_str()).is_some_and(|policy| policy.version() == *version)
                && !task.is_finished();
            if !kept {
                forget(leader, name);
            }
            kept
        });
        for (name, policy) in &wanted {
            let start = || {
                (
                    policy.version(),
                    AbortOnDropHandle::new(tokio::spawn(run_controller(
                        leader.clone(),
                        Arc::clone(policy),
                        counters.clone(),
                    ))),
                )
            };
            running.entry((*name).to_owned()).or_insert_with(start);
        }
        if set.is_some() {
            sweep(leader, |name| wanted.contains_key(name), &mut unneeded).await;
        }
        tokio::select! {
            () = changed(&mut policies) => {}
            () = changed(&mut registration) => {}
            () = tokio::time::sleep(2 * TICK) => {}
        }
    }
}

async fn run_controller(leader: Arc<Leader>, policy: Arc<Policy>, counters: Arc<Counters>) {
    let Some(capacity) = Capacity::of(&policy) else { return };
    let report = |state: LedgerState| {
        let state = (policy.version(), state);
        leader.ledger_states.send_if_modified(|states| {
            states.insert(policy.name.clone(), state.clone()) != Some(state)
        });
    };
    LedgerController::new(&leader, &policy, capacity).run(&counters, report).await;
}

fn forget(leader: &Leader, policy: &str) {
    leader.ledger_states.send_modify(|states| _ = states.remove(policy));
    leader.report(&format!("capacity/{policy}"), None);
    for state in ["capacity", "used", "reserved"] {
        _ = leader.replica.metrics.capacity.remove_label_values(&[policy, state]);
    }
}

async fn close(leader: &Leader, ledger: &Ledger) -> ApiResult<()> {
    if !ledger.status.policy_hash.starts_with(CLOSED) {
        let policy_hash = format!("{CLOSED}{}", ledger.status.policy_hash);
        let closed = ledger.with_status(&LedgerStatus { policy_hash, ..ledger.status.clone() });
        leader.term.write_status(&Target::own(&crd::LEDGER), &closed).await?;
    }
    Ok(())
}

/// A ledger outlives its policy by the expiry period, in case that comes straight back.
async fn sweep(
    leader: &Leader,
    is_wanted: impl Fn(&str) -> bool,
    unneeded: &mut HashMap<String, Instant>,
) {
    let replica = &leader.replica;
    let installation = &leader.replica.installation;
    let orphans: Vec<_> = leader
        .settings
        .ledgers
        .view
        .borrow()
        .iter()
        .flat_map(|all| all.values())
        .filter(|ledger| !is_wanted(&ledger.policy))
        .cloned()
        .collect();
    unneeded.retain(|policy, _| orphans.iter().any(|ledger| ledger.policy == *policy));
    for ledger in orphans {
        _ = close(leader, &ledger).await;
        if unneeded.entry(ledger.policy.clone()).or_insert_with(Instant::now).elapsed()
            >= leader.settings.ledgers.expiry
            && leader
                .term
                .delete(&Target::own(&crd::LEDGER), &json!({"metadata": ledger.metadata}))
                .await
                .is_ok()
            && let Ok(Some(mark)) = replica
                .api
                .get(&installation.leases().path_of(&installation.ledger_mark(&ledger.policy)))
                .await
        {
            _ = leader.term.delete(&installation.leases(), &mark).await;
        }
    }
}
