//! Reservations. They come last, so that nothing is reserved for a write that another policy refuses.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::{
    Admission,
    applies::{Candidate, when_applies},
    decision::Findings,
};
use crate::{
    admission::Finding,
    policy::evaluator::{Evaluator, Output, Reserve},
    runtime::{Context, Slice},
};

/// What one policy has found so far, and what it would reserve.
#[derive(Default)]
struct Plan {
    findings: Vec<Finding>,
    reservations: Vec<Box<dyn Reserve>>,
}

/// Reserves for all of the `candidates`, or for none.
pub(super) async fn commit(
    admission: &Arc<Admission>,
    candidates: &[Candidate],
    findings: &mut Findings,
) {
    let start = Instant::now();
    let mut slice = Slice::new(start);
    let mut planned = Vec::new();
    for candidate in candidates {
        let plan = plan(admission, *candidate, &mut slice).await;
        findings.add(candidate.position, plan.findings);
        planned.extend(plan.reservations.into_iter().map(|it| (candidate.position, it)));
    }
    let is_binding = !findings.refuse(admission) && !admission.review.is_dry_run();
    let reserving = Vec::from_iter(planned.iter_mut().map(|(position, reservation)| {
        reserve(admission, *position, reservation.as_mut(), is_binding)
    }));
    for (position, finding) in join_all(reserving).await {
        findings.add(position, finding);
    }
    if findings.refuse(admission) {
        planned.into_iter().for_each(|(_, reservation)| reservation.release());
    }
    for candidate in candidates {
        admission.observe_time(candidate.position, start);
    }
}

impl Admission {
    /// Whether the review is only for policies that reserve, and none of them has anything to.
    pub(super) async fn has_nothing_to_reserve(self: &Arc<Self>) -> bool {
        let mut slice = Slice::new(Instant::now());
        for candidate in &self.candidates {
            if !self.policy(candidate.position).reserves()
                || !plan(self, *candidate, &mut slice).await.reservations.is_empty()
            {
                return false;
            }
        }
        true
    }
}

async fn plan(admission: &Arc<Admission>, candidate: Candidate, slice: &mut Slice) -> Plan {
    let Candidate { position, doubt } = candidate;
    let Some(Evaluator::Commit(evaluator)) = admission.policy(position).validate.clone() else {
        return Plan::default();
    };
    let work = move |admission: &Admission, context: &Context<'_>| {
        let policy = admission.policy(position);
        let input = admission.input(&admission.review);
        let mut output = Output::default();
        let mut reservations = Vec::new();
        when_applies(policy, doubt, &input, context, &mut output, |input, output| {
            reservations.extend(evaluator.clone().plan(input, context, output)?);
            Ok(())
        })?;
        Ok(Plan { findings: output.findings, reservations })
    };
    slice.yield_if_used_up(Instant::now()).await;
    let ended = admission.compute(slice, admission.deadline_of(position), work).await;
    ended.unwrap_or_else(|error| Plan { findings: vec![error.into()], ..Plan::default() })
}

async fn reserve(
    admission: &Admission,
    position: usize,
    reservation: &mut dyn Reserve,
    is_binding: bool,
) -> (usize, Option<Finding>) {
    let input = admission.async_input(position, &admission.review);
    (position, reservation.reserve(&input, is_binding).await)
}
