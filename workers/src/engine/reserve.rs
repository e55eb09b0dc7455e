//! Capacity comes last, so that nothing is reserved for a write that another policy refuses.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::timeout_at;
use usher_cel::json::Json;
use usher_proto::{
    capacity::{Amount, Reservation},
    policy::Action,
};

use super::Engine;
use crate::{
    Call, Fault,
    capacity::{Claim, Growth, ledger::Decision, resource_name},
    finding::{Finding, Judgement},
};

impl Engine {
    pub(super) async fn reserve(
        &self,
        call: &Arc<Call>,
        positions: &[usize],
        judgement: &mut Judgement,
    ) {
        let mut growing = Vec::new();
        for &position in positions {
            match self.growth(call, position).await {
                Ok(growth) => growing.extend(growth.map(|growth| (position, growth))),
                Err(finding) => judgement.record(position, vec![finding]),
            }
        }
        let binding = !judgement.refuses(call) && !call.review.is_dry_run();
        let claims = join_all(
            growing
                .into_iter()
                .map(|(position, growth)| self.claim(call, position, growth, binding)),
        )
        .await;
        let mut made = Vec::new();
        for (position, claim, finding) in claims {
            judgement.record(position, finding.into_iter().collect());
            made.extend(claim);
        }
        if let Some(ledgers) = self.ledgers.as_ref().filter(|_| judgement.refuses(call)) {
            made.into_iter().for_each(|claim| ledgers.clone().withdraw(claim));
        }
    }

    /// Whether the call is only for capacity policies, and nothing grows. It then needs no worker.
    pub async fn has_nothing_to_reserve(&self, call: &Arc<Call>) -> bool {
        for &(position, fit) in &call.selected {
            let counts = call.policy(position).capacity().is_some()
                && call.obstacle(position, fit, None).is_none();
            if !counts
                || !matches!(self.growth(call, position).await, Ok(None) | Err(Finding::Unmatched))
            {
                return false;
            }
        }
        true
    }

    async fn growth(&self, call: &Arc<Call>, position: usize) -> Result<Option<Growth>, Finding> {
        let measured = self.evaluate(call, call.deadline_of(position), move |call, pace| {
            let (policy, subject, mut failed) =
                (call.policy(position), call.subject(None), Vec::new());
            match policy.capacity() {
                Some(capacity) if policy.conditions_hold(&subject.inputs, pace, &mut failed)? => {
                    capacity.growth(&subject, pace)
                }
                _ => Ok(Err(failed.pop().unwrap_or(Finding::Unmatched))),
            }
        });
        measured.await.map_err(Finding::Fault)?
    }

    /// Gives the claim back if it may now be in the ledger.
    async fn claim(
        &self,
        call: &Call,
        position: usize,
        growth: Growth,
        binding: bool,
    ) -> (usize, Option<Claim>, Option<Finding>) {
        let policy = call.policy(position);
        let (Some(capacity), Some(ledgers)) = (policy.capacity(), &self.ledgers) else {
            let why = "it needs the ledger of an installation in a cluster".to_owned();
            return (
                position,
                None,
                Some(if call.terms.offline {
                    Finding::Skipped(why)
                } else {
                    Finding::Fault(Fault::Unavailable(why))
                }),
            );
        };
        let claim = Claim {
            policy: policy.name.clone(),
            policy_hash: capacity.hash.clone(),
            reservation: reservation(call, growth.amount),
        };
        let (writes, deadline) =
            (binding && growth.counted && policy.does(Action::Deny), call.deadline_of(position));
        let decided = match writes {
            true => timeout_at(deadline, ledgers.reserve(&claim, deadline))
                .await
                .unwrap_or(Err(Fault::OutOfTime)),
            false => Ok(ledgers.preview(&claim)),
        };
        let made =
            (writes && matches!(decided, Ok(Decision::Granted) | Err(_))).then(|| claim.clone());
        // With the owner out of reach, room that is known to be taken is still not given away.
        let decided = decided.or_else(|fault| match ledgers.preview(&claim) {
            refused @ (Decision::Held(_) | Decision::Full(_)) => Ok(refused),
            _ => Err(fault),
        });
        let finding = decided.map_or_else(
            |fault| Some(Finding::Fault(fault)),
            |decision| capacity.finding(decision, growth.amount, ledgers.retry_after_seconds()),
        );
        (position, made, finding)
    }
}

fn reservation(call: &Call, growth: Amount) -> Reservation {
    let request = call.review.attributes();
    // Kubernetes' names are shorter. A forged review's must not swell the ledger.
    let short = |text: &str| text[..text.floor_char_boundary(253)].to_owned();
    let field = |object: Json<'_>, key: &str| {
        short(object.at(&["metadata", key]).as_str().unwrap_or_default())
    };
    Reservation {
        id: format!("{:016x}", fastrand::u64(..)),
        resource: resource_name(request.resource.group, request.resource.name),
        namespace: short(if request.is_namespaced() { request.namespace } else { "" }),
        name: field(request.object, "name"),
        uid: field(
            if request.old_object.is_null() { request.object } else { request.old_object },
            "uid",
        ),
        resource_version: field(request.old_object, "resourceVersion"),
        growth,
        ..Reservation::default()
    }
}
