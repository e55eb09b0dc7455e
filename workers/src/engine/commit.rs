//! Capacity comes last, so that nothing is reserved for a write that another policy refuses.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::timeout_at;
use usher_cel::json::Json;
use usher_proto::{
    capacity::{Amount, Reservation},
    policy::Action,
};

use super::{Admission, Engine};
use crate::{
    admission::{Evaluation, Finding, TransientError},
    evaluators::capacity::{Claim, Growth, resource_name},
    ledger::ReserveResult,
};

impl Engine {
    pub(super) async fn reserve(
        &self,
        admission: &Arc<Admission>,
        positions: &[usize],
        evaluation: &mut Evaluation,
    ) {
        let mut growing = Vec::new();
        for &position in positions {
            match self.growth(admission, position).await {
                Ok(growth) => growing.extend(growth.map(|growth| (position, growth))),
                Err(finding) => evaluation.record(position, vec![finding]),
            }
        }
        let binding = !evaluation.refuses(admission) && !admission.review.is_dry_run();
        let claims = join_all(
            growing
                .into_iter()
                .map(|(position, growth)| self.claim(admission, position, growth, binding)),
        )
        .await;
        let mut made = Vec::new();
        for (position, claim, finding) in claims {
            evaluation.record(position, finding.into_iter().collect());
            made.extend(claim);
        }
        if let Some(ledgers) = self.ledgers.as_ref().filter(|_| evaluation.refuses(admission)) {
            made.into_iter().for_each(|claim| ledgers.clone().withdraw(claim));
        }
    }

    /// Whether the call is only for capacity policies, and nothing grows. It then needs no worker.
    pub async fn has_nothing_to_reserve(&self, admission: &Arc<Admission>) -> bool {
        for &(position, fit) in &admission.selected {
            let counts = admission.policy(position).capacity().is_some()
                && admission.obstacle(position, fit, None).is_none();
            if !counts
                || !matches!(
                    self.growth(admission, position).await,
                    Ok(None) | Err(Finding::Unmatched)
                )
            {
                return false;
            }
        }
        true
    }

    async fn growth(
        &self,
        admission: &Arc<Admission>,
        position: usize,
    ) -> Result<Option<Growth>, Finding> {
        let measured =
            self.evaluate(admission, admission.deadline_of(position), move |admission, context| {
                let policy = admission.policy(position);
                let input = admission.input(None);
                let mut failed = Vec::new();
                match policy.capacity() {
                    Some(capacity)
                        if policy.conditions_hold(&input.inputs, context, &mut failed)? =>
                    {
                        capacity.growth(&input, context)
                    }
                    _ => Ok(Err(failed.pop().unwrap_or(Finding::Unmatched))),
                }
            });
        measured.await.map_err(Finding::TransientError)?
    }

    /// Gives the claim back if it may now be in the ledger.
    async fn claim(
        &self,
        admission: &Admission,
        position: usize,
        growth: Growth,
        binding: bool,
    ) -> (usize, Option<Claim>, Option<Finding>) {
        let policy = admission.policy(position);
        let (Some(capacity), Some(ledgers)) = (policy.capacity(), &self.ledgers) else {
            let why = "it needs the ledger of an installation in a cluster".to_owned();
            return (
                position,
                None,
                Some(if admission.options.offline {
                    Finding::Skipped(why)
                } else {
                    Finding::TransientError(TransientError::Unavailable(why))
                }),
            );
        };
        let claim = Claim {
            policy: policy.name.clone(),
            policy_hash: capacity.hash.clone(),
            reservation: reservation(admission, growth.amount),
        };
        let writes = binding && growth.counted && policy.does(Action::Deny);
        let deadline = admission.deadline_of(position);
        let decided = match writes {
            true => timeout_at(deadline, ledgers.reserve(&claim, deadline))
                .await
                .unwrap_or(Err(TransientError::OutOfTime)),
            false => Ok(ledgers.preview(&claim)),
        };
        let made = (writes && matches!(decided, Ok(ReserveResult::Granted) | Err(_)))
            .then(|| claim.clone());
        // With the owner out of reach, room that is known to be taken is still not given away.
        let decided = decided.or_else(|fault| match ledgers.preview(&claim) {
            refused @ (ReserveResult::Held(_) | ReserveResult::Full(_)) => Ok(refused),
            _ => Err(fault),
        });
        let finding = decided.map_or_else(
            |fault| Some(Finding::TransientError(fault)),
            |decision| capacity.finding(decision, growth.amount, ledgers.retry_after_seconds()),
        );
        (position, made, finding)
    }
}

fn reservation(admission: &Admission, growth: Amount) -> Reservation {
    let request = admission.review.attributes();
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
