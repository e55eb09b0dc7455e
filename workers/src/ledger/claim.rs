//! What one write asks of a ledger.

use std::sync::Arc;

use tokio::time::{Instant, timeout_at};
use usher_cel::json::Json;
use usher_proto::{
    capacity::{Amount, LedgerStatus, LedgerType, Reservation},
    worker::PolicyVersion,
};

use super::{Ledgers, ReserveResult, group_id, keys::KeySpace, reserve};
use crate::{admission::Attributes, kubernetes::resources::resource_name, runtime::TransientError};

/// A reservation, and the ledger that it is for.
#[derive(Clone)]
pub struct Claim {
    pub policy: PolicyVersion,
    pub terms: Terms,
    pub reservation: Reservation,
}

/// What a policy's reservations are tested against.
#[derive(Clone)]
pub enum Terms {
    /// One capacity for all objects. It holds the hash of how the policy counts.
    Pool(String),
    Group(GroupTerms),
    Keys(Arc<KeySpace>),
}

/// One group of a capacity policy.
#[derive(Clone)]
pub struct GroupTerms {
    pub name: String,
    pub policy_hash: String,
    pub limit: Amount,
    pub unit: String,
}

impl Claim {
    pub fn ledger_id(&self) -> String {
        match &self.terms {
            Terms::Group(group) => group_id(&self.policy.name, &group.name),
            Terms::Pool(_) | Terms::Keys(_) => self.policy.name.clone(),
        }
    }

    /// Adds the reservation to its ledger's status if it can be granted. A grant counts only once
    /// that status has been swapped in.
    pub fn reserve_in(&self, ledger: &mut LedgerStatus) -> ReserveResult {
        match &self.terms {
            Terms::Pool(policy_hash) | Terms::Group(GroupTerms { policy_hash, .. }) => {
                reserve(ledger, policy_hash, &self.reservation)
            }
            Terms::Keys(keys) => keys.reserve(ledger, &self.reservation),
        }
    }
}

impl GroupTerms {
    /// The status of the group's ledger while the group is empty.
    pub fn empty_status(&self) -> LedgerStatus {
        LedgerStatus {
            unit: self.unit.clone(),
            capacity: self.limit,
            policy_hash: self.policy_hash.clone(),
            ..LedgerStatus::default()
        }
    }

    /// Why the policy's own ledger keeps all its groups from granting. While it is open, every
    /// group that has no ledger is empty.
    pub fn refusal_by(&self, own: Option<&LedgerStatus>) -> Option<ReserveResult> {
        let is_built = |own: &&LedgerStatus| {
            own.kind == Some(LedgerType::Groups) && own.policy_hash == self.policy_hash
        };
        match own.filter(is_built) {
            Some(own) => own.recovering.then_some(ReserveResult::Recovering),
            None => Some(ReserveResult::Unbuilt),
        }
    }
}

/// A claim that may be in its ledger, and so must be withdrawn if its write is refused.
#[derive(Default)]
pub(crate) struct HeldClaim(Option<(Arc<dyn Ledgers>, Claim)>);

impl HeldClaim {
    pub(crate) async fn reserve(
        &mut self,
        ledgers: &Arc<dyn Ledgers>,
        claim: &Claim,
        deadline: Instant,
    ) -> Result<ReserveResult, TransientError> {
        let reserved = timeout_at(deadline, ledgers.reserve(claim, deadline)).await;
        let reserved = reserved.unwrap_or(Err(TransientError::OutOfTime));
        if matches!(reserved, Ok(ReserveResult::Granted) | Err(_)) {
            self.0 = Some((ledgers.clone(), claim.clone()));
        }
        reserved
    }

    pub(crate) fn release(self) {
        if let Some((ledgers, claim)) = self.0 {
            ledgers.withdraw(claim);
        }
    }
}

/// A reservation of nothing yet, for the write of this request.
pub(crate) fn reservation_for(request: &Attributes<'_>) -> Reservation {
    // Kubernetes' names are shorter. A forged review's must not swell the ledger.
    let short = |text: &str| text[..text.floor_char_boundary(253)].to_owned();
    let field = |object: Json<'_>, key: &str| {
        short(object.at(&["metadata", key]).as_str().unwrap_or_default())
    };
    let stored_or_new =
        if request.old_object.is_null() { request.object } else { request.old_object };
    Reservation {
        id: format!("{:016x}", fastrand::u64(..)),
        resource: resource_name(request.resource.group, request.resource.name),
        namespace: short(if request.is_namespaced() { request.namespace } else { "" }),
        name: field(request.object, "name"),
        uid: field(stored_or_new, "uid"),
        resource_version: field(request.old_object, "resourceVersion"),
        ..Reservation::default()
    }
}
