//! Reserves a write's growth in its policy's ledger.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::timeout_at;
use usher_cel::json::Json;
use usher_proto::{
    capacity::{Amount, Reservation},
    policy::Action,
};

use super::{Capacity, NodeSupply, Supply};
use crate::{
    admission::{Attributes, Finding},
    kubernetes::resources::resource_name,
    ledger::{Claim, LedgerTotals, Ledgers, ReserveResult},
    policy::{evaluator::Reserve, input::AsyncInput},
    runtime::TransientError,
};

/// What one write would add to a pool.
pub(super) struct Growth {
    capacity: Arc<Capacity>,
    amount: Amount,
    /// Whether the object itself is counted. A parent of the counted objects is only tested.
    is_counted: bool,
    /// The claim, once it may be in the ledger.
    held: Option<(Arc<dyn Ledgers>, Claim)>,
}

impl Reserve for Growth {
    fn reserve<'a>(
        &'a mut self,
        input: &'a AsyncInput,
        is_binding: bool,
    ) -> BoxFuture<'a, Option<Finding>> {
        Box::pin(self.claim(input, is_binding))
    }

    fn release(self: Box<Self>) {
        if let Some((ledgers, claim)) = self.held {
            ledgers.withdraw(claim);
        }
    }
}

impl Growth {
    pub(super) fn new(capacity: Arc<Capacity>, amount: Amount, is_counted: bool) -> Self {
        Self { capacity, amount, is_counted, held: None }
    }

    async fn claim(&mut self, input: &AsyncInput, is_binding: bool) -> Option<Finding> {
        let ledgers = match input.host.ledgers() {
            Ok(ledgers) => ledgers,
            Err(error) => {
                return Some(error.finding("it needs the ledger of an installation in a cluster"));
            }
        };
        let claim = Claim {
            policy: input.policy.name.clone(),
            policy_hash: self.capacity.hash.clone(),
            reservation: reservation(&input.review.attributes(), self.amount),
        };
        let seconds = ledgers.retry_after_seconds();
        if !is_binding || !self.is_counted || !input.policy.enforcement.has_action(Action::Deny) {
            return self.finding(ledgers.preview(&claim), seconds);
        }
        let deadline = input.deadline();
        let reserved = timeout_at(deadline, ledgers.reserve(&claim, deadline)).await;
        let reserved = reserved.unwrap_or(Err(TransientError::OutOfTime));
        if matches!(reserved, Ok(ReserveResult::Granted) | Err(_)) {
            self.held = Some((ledgers.clone(), claim.clone()));
        }
        match reserved {
            Ok(result) => self.finding(result, seconds),
            // With the owner out of reach, room that is known to be taken is still not given away.
            Err(error) => match ledgers.preview(&claim) {
                taken @ (ReserveResult::Held(_) | ReserveResult::Full(_)) => {
                    self.finding(taken, seconds)
                }
                _ => Some(error.into()),
            },
        }
    }

    /// What the ledger's answer means for the request. `None` if it passes.
    fn finding(&self, result: ReserveResult, seconds: u32) -> Option<Finding> {
        let pending = |cause: &str| TransientError::Pending { cause: cause.to_owned(), seconds };
        Some(match result {
            ReserveResult::Granted => return None,
            ReserveResult::Full(totals) => Finding::Violation {
                code: 403,
                message: self.describe(totals),
                summary: "there is not enough capacity".into(),
            },
            ReserveResult::Held(totals) => Finding::RetryAfter {
                message: format!("{HELD}: {}", self.describe(totals)),
                seconds,
            },
            ReserveResult::Unbuilt => pending("its ledger is not built yet").into(),
            ReserveResult::Recovering => pending("its ledger is being rebuilt").into(),
        })
    }

    fn describe(
        &self,
        LedgerTotals { used, reserved, capacity, no_nodes }: LedgerTotals,
    ) -> String {
        let cause = match &self.capacity.supply {
            Supply::Nodes(NodeSupply { selector, .. }) if no_nodes => {
                format!(" (no Node matches {:?})", selector.to_string())
            }
            _ => String::new(),
        };
        let (asked, unit) = (self.amount, &self.capacity.unit);
        format!(
            "asked for {asked} {unit}; {used} in use, {reserved} reserved, capacity {capacity}{cause}"
        )
    }
}

/// Why a write that would fit has to wait.
pub(super) const HELD: &str = "the room is held by writes in flight";

fn reservation(request: &Attributes<'_>, growth: Amount) -> Reservation {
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
        growth,
        ..Reservation::default()
    }
}
