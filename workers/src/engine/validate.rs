//! The validating phase: policies are independent, so those that wait do so together.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::{sync::Semaphore, time::Instant};
use usher_cel::Inputs;
use usher_proto::matching::Operation;

use super::{Engine, lanes::QuickLane};
use crate::{
    Call, Policy,
    finding::{Fault, Finding, Judgement},
    policy::{
        Body, Subject,
        expression::{Interrupted, Pace},
    },
};

/// So that one review with many slow policies does not fill the slow lane's queue by itself.
const SLOW_AT_ONCE: usize = 2;

impl Engine {
    pub(super) async fn validate(&self, call: &Arc<Call>) -> Judgement {
        let (mut judgement, unfinished) = quick_pass(call);
        if unfinished.is_empty() {
            return judgement;
        }
        let (counting, unfinished): (Vec<_>, Vec<_>) = unfinished
            .into_iter()
            .partition(|position| call.policy(*position).capacity().is_some());
        let turns = &Semaphore::new(SLOW_AT_ONCE);
        let judging = unfinished.into_iter().map(|position| async move {
            let waits = call.policy(position).body.waits();
            let _turn = if waits { None } else { turns.acquire().await.ok() };
            let start = Instant::now();
            let findings = self.judge_slowly(call, position).await;
            call.measure(position, start);
            (position, findings)
        });
        for (position, findings) in Box::pin(join_all(judging)).await {
            judgement.record(position, findings);
        }
        if !counting.is_empty() {
            let start = Instant::now();
            Box::pin(self.reserve(call, &counting, &mut judgement)).await;
            counting.into_iter().for_each(|position| _ = call.measure(position, start));
        }
        judgement
    }

    async fn judge_slowly(&self, call: &Arc<Call>, position: usize) -> Vec<Finding> {
        if call.policy(position).body.waits() {
            let outcome = self.wait_for(call, position, None).await;
            return outcome.unwrap_or_else(|| Finding::Unmatched.into()).findings;
        }
        let job = move |call: &Call, pace: Pace<'_>| {
            judge(call.policy(position), &call.subject(None), pace)
        };
        findings(self.slow_lane.run(call, call.deadline_of(position), job).await)
    }
}

fn quick_pass(call: &Call) -> (Judgement, Vec<usize>) {
    let (mut judgement, mut unfinished) = (Judgement::default(), Vec::new());
    let (subject, mut lane, mut start) = (call.subject(None), QuickLane::default(), Instant::now());
    for &(position, fit) in &call.selected {
        if let Some(obstacle) = call.obstacle(position, fit, None) {
            judgement.record(position, vec![obstacle]);
            continue;
        }
        let policy = call.policy(position);
        match (!policy.body.waits())
            .then(|| lane.run(|pace| judge(policy, &subject, pace)))
            .flatten()
        {
            Some(outcome) => {
                judgement.record(position, findings(outcome));
                start = call.measure(position, start);
            }
            None => {
                unfinished.push(position);
                start = Instant::now();
            }
        }
    }
    (judgement, unfinished)
}

fn judge(
    policy: &Policy,
    subject: &Subject<'_>,
    pace: Pace<'_>,
) -> Result<Vec<Finding>, Interrupted> {
    let mut findings = findings_on(policy, subject, pace)?;
    if !findings.is_empty()
        && policy.spec.allow_existing_violations
        && subject.request.operation == Operation::Update
    {
        // What an update that changed nothing would have found. A different message is a new violation.
        let mut unchanged = *subject;
        (unchanged.request.object, unchanged.inputs.object) =
            (subject.request.old_object, subject.request.old_object);
        if policy.matcher.selects_object(&unchanged.request) {
            for existing in findings_on(policy, &unchanged, pace)? {
                forgive(&mut findings, existing);
            }
        }
    }
    Ok(findings)
}

/// Lets one finding pass that equals `existing`. An error of configuration or of budget is the same
/// for every object, and says nothing of what the update adds, so it stays.
fn forgive(findings: &mut Vec<Finding>, existing: Finding) {
    let Some(at) = findings.iter().position(|found| *found == existing) else { return };
    match existing {
        Finding::Violation { .. } => _ = findings.remove(at),
        Finding::ObjectError(message) => findings[at] = Finding::ExistingError(message),
        _ => {}
    }
}

fn findings_on(
    policy: &Policy,
    subject: &Subject<'_>,
    pace: Pace<'_>,
) -> Result<Vec<Finding>, Interrupted> {
    let mut findings = Vec::new();
    let Body::Validations(validations) = &policy.body else { return Ok(findings) };
    let mut applied = false;
    policy.for_each_param(subject, pace, &mut findings, |params, findings| {
        let inputs = Inputs { params, ..subject.inputs };
        if policy.conditions_hold(&inputs, pace, findings)? {
            applied = true;
            validations.judge(&inputs, pace, findings)?;
        }
        Ok(())
    })?;
    if !applied && findings.is_empty() {
        findings.push(Finding::Unmatched);
    }
    Ok(findings)
}

fn findings(outcome: Result<Vec<Finding>, Fault>) -> Vec<Finding> {
    outcome.unwrap_or_else(|fault| vec![Finding::Fault(fault)])
}
