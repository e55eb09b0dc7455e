//! Reserves a write's growth in its ledger.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use usher_proto::{
    capacity::{Amount, Reservation},
    policy::Action,
};

use super::{Capacity, Supply, growth::Growth};
use crate::{
    admission::Finding,
    ledger::{Claim, HeldClaim, LedgerTotals, ReserveResult, reservation_for},
    policy::{
        evaluator::{Commit, Reserve},
        input::AsyncInput,
    },
};

/// Why a write that would fit has to wait.
pub(super) const HELD: &str = "the room is held by writes in flight";

/// Growth that is to be reserved.
pub(super) struct Planned {
    capacity: Arc<Capacity>,
    growth: Growth,
    held: HeldClaim,
}

impl Reserve for Planned {
    fn reserve<'a>(
        &'a mut self,
        input: &'a AsyncInput,
        is_binding: bool,
    ) -> BoxFuture<'a, Option<Finding>> {
        Box::pin(async move { self.claim(input, is_binding).await.err() })
    }

    fn release(self: Box<Self>) {
        self.held.release();
    }
}

impl Planned {
    pub(super) fn new(capacity: Arc<Capacity>, growth: Growth) -> Self {
        Self { capacity, growth, held: HeldClaim::default() }
    }

    async fn claim(&mut self, input: &AsyncInput, is_binding: bool) -> Result<(), Finding> {
        let need = "it needs the ledger of an installation in a cluster";
        let ledgers = input.host.ledgers().map_err(|error| error.finding(need))?;
        let claim = Claim {
            policy: input.policy.version(),
            terms: self.capacity.terms(&self.growth.group, input.host.objects())?,
            reservation: Reservation {
                growth: self.growth.amount,
                namespace_version: self.growth.namespace_version.clone(),
                ..reservation_for(&input.review.attributes())
            },
        };
        let seconds = ledgers.retry_after_seconds();
        if !is_binding
            || !self.growth.is_counted
            || !input.policy.enforcement.has_action(Action::Deny)
        {
            return self.verdict(ledgers.preview(&claim), seconds);
        }
        match self.held.reserve(ledgers, &claim, input.deadline()).await {
            Ok(result) => self.verdict(result, seconds),
            // With the owner out of reach, room that is known to be taken is still not given away.
            Err(error) => match ledgers.preview(&claim) {
                taken @ (ReserveResult::Held(_) | ReserveResult::Full(_)) => {
                    self.verdict(taken, seconds)
                }
                _ => Err(error.into()),
            },
        }
    }

    /// What the ledger's answer means for the request.
    fn verdict(&self, result: ReserveResult, seconds: u32) -> Result<(), Finding> {
        Err(match result {
            ReserveResult::Granted => return Ok(()),
            ReserveResult::Full(totals) => Finding::Violation {
                code: 403,
                message: self.describe(totals),
                summary: "there is not enough capacity".into(),
                validation: None,
            },
            ReserveResult::Held(totals) => Finding::RetryAfter {
                message: format!("{HELD}: {}", self.describe(totals)),
                seconds,
            },
            other => other.undecided(seconds).into(),
        })
    }

    fn describe(&self, totals: LedgerTotals) -> String {
        let Capacity { unit, supply, grouping, is_binary, .. } = &*self.capacity;
        let ending = match supply {
            Supply::Nodes(supply) if totals.no_nodes => {
                format!(" (no Node matches {:?})", supply.selector.to_string())
            }
            _ if grouping.is_some() => format!(" for the group {:?}", self.growth.group),
            _ => String::new(),
        };
        let text = |amount: Amount| {
            amount.binary().filter(|_| *is_binary).unwrap_or_else(|| amount.to_string())
        };
        let [asked, used, reserved, capacity] =
            [self.growth.amount, totals.used, totals.reserved, totals.capacity].map(text);
        format!(
            "asked for {asked} {unit}; {used} in use, {reserved} reserved, capacity {capacity}{ending}"
        )
    }
}
