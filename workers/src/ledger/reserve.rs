//! Whether growth fits. It is a worker's half of the protocol: no I/O, and no clock.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use usher_proto::capacity::{Amount, LedgerStatus, Reservation};

use super::keys::Holder;
use crate::runtime::TransientError;

/// Keeps the ledger far below the size of an object that etcd will take.
pub(super) const MAX_RESERVATIONS: usize = 2000;

/// A ledger's answer to a claim.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReserveResult {
    Granted,
    /// It would fit, but for reservations that may yet expire.
    Held(LedgerTotals),
    Full(LedgerTotals),
    /// There is no ledger for this way of counting yet.
    Unbuilt,
    Recovering,
    /// The policy has as many groups as it may, and this would be another.
    TooManyGroups,
    /// A write in flight may take the key with this hash.
    KeyReserved(String),
    KeysTaken(Vec<Holder>),
    /// The index of held keys is older than the ledger.
    Behind,
}

impl ReserveResult {
    /// The error that stands for an answer which says nothing of the claim itself.
    pub(crate) fn undecided(&self, seconds: u32) -> TransientError {
        let cause = match self {
            Self::Recovering => "its ledger is being rebuilt",
            Self::TooManyGroups => "it has 5,000 groups that are not empty, and can have no more",
            Self::Behind => "its view of the stored objects is behind",
            _ => "its ledger is not built yet",
        };
        TransientError::Pending { cause: cause.to_owned(), seconds }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LedgerTotals {
    pub used: Amount,
    pub reserved: Amount,
    pub capacity: Amount,
    pub no_nodes: bool,
}

/// The total that some reservations hold. Of the writes that grow one version of an object, or
/// create one name, only one can land.
pub fn reserved<'a>(reservations: impl IntoIterator<Item = &'a Reservation>) -> Amount {
    let mut largest = HashMap::<[&str; 3], Amount>::default();
    for Reservation { resource, namespace, name, uid, resource_version, growth, .. } in reservations
    {
        let rivals = if resource_version.is_empty() {
            [resource.as_str(), namespace, name]
        } else {
            ["", uid, resource_version]
        };
        let charged = largest.entry(rivals).or_default();
        *charged = (*growth).max(*charged);
    }
    largest.into_values().sum()
}

pub fn decide(ledger: &LedgerStatus, policy_hash: &str, wanted: &Reservation) -> ReserveResult {
    let LedgerStatus { used, capacity, reservations, .. } = ledger;
    let figures = || LedgerTotals {
        used: *used,
        reserved: reserved(reservations),
        capacity: *capacity,
        no_nodes: ledger.nodes == Some(0),
    };
    if ledger.policy_hash != policy_hash {
        ReserveResult::Unbuilt
    } else if ledger.recovering {
        ReserveResult::Recovering
    } else if reservations.contains(wanted) {
        ReserveResult::Granted
    } else if *used + wanted.growth > *capacity {
        ReserveResult::Full(figures())
    } else if *used + reserved(reservations.iter().chain([wanted])) > *capacity
        || reservations.len() >= MAX_RESERVATIONS
    {
        ReserveResult::Held(figures())
    } else {
        ReserveResult::Granted
    }
}

/// A grant counts only once the changed ledger has been swapped in.
pub fn reserve(
    ledger: &mut LedgerStatus,
    policy_hash: &str,
    wanted: &Reservation,
) -> ReserveResult {
    let decision = decide(ledger, policy_hash, wanted);
    if decision == ReserveResult::Granted && !ledger.reservations.contains(wanted) {
        ledger.reservations.push(wanted.clone());
        ledger.reserved = reserved(&ledger.reservations);
    }
    decision
}

pub fn withdraw(ledger: &mut LedgerStatus, id: &str) {
    ledger.reservations.retain(|reservation| reservation.id != id);
    ledger.reserved = reserved(&ledger.reservations);
}
