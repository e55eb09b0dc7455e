//! The validating phase: policies are independent, so those that wait do so together.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::{sync::Semaphore, time::Instant};
use usher_cel::Inputs;
use usher_proto::matching::Operation;

use super::{Admission, Engine, executor::QuickLane};
use crate::{
    admission::{Evaluation, Finding, TransientError},
    policy::{
        Body, Input, Policy,
        expression::{Context, Interrupted},
    },
};

/// So that one review with many slow policies does not fill the slow lane's queue by itself.
const SLOW_AT_ONCE: usize = 2;

impl Engine {
    pub(super) async fn validate(&self, admission: &Arc<Admission>) -> Evaluation {
        let (mut evaluation, unfinished) = quick_pass(admission);
        if unfinished.is_empty() {
            return evaluation;
        }
        let (counting, unfinished): (Vec<_>, Vec<_>) = unfinished
            .into_iter()
            .partition(|position| admission.policy(*position).capacity().is_some());
        let turns = &Semaphore::new(SLOW_AT_ONCE);
        let judging = unfinished.into_iter().map(|position| async move {
            let waits = admission.policy(position).body.waits();
            let _turn = if waits { None } else { turns.acquire().await.ok() };
            let start = Instant::now();
            let findings = self.judge_slowly(admission, position).await;
            admission.measure(position, start);
            (position, findings)
        });
        for (position, findings) in Box::pin(join_all(judging)).await {
            evaluation.record(position, findings);
        }
        if !counting.is_empty() {
            let start = Instant::now();
            Box::pin(self.reserve(admission, &counting, &mut evaluation)).await;
            counting.into_iter().for_each(|position| _ = admission.measure(position, start));
        }
        evaluation
    }

    async fn judge_slowly(&self, admission: &Arc<Admission>, position: usize) -> Vec<Finding> {
        if admission.policy(position).body.waits() {
            let outcome = self.wait_for(admission, position, None).await;
            return outcome.unwrap_or_else(|| Finding::Unmatched.into()).findings;
        }
        let job = move |admission: &Admission, context: Context<'_>| {
            judge(admission.policy(position), &admission.input(None), context)
        };
        findings(self.slow_lane.run(admission, admission.deadline_of(position), job).await)
    }
}

fn quick_pass(admission: &Admission) -> (Evaluation, Vec<usize>) {
    let mut evaluation = Evaluation::default();
    let mut unfinished = Vec::new();
    let input = admission.input(None);
    let mut lane = QuickLane::default();
    let mut start = Instant::now();
    for &(position, fit) in &admission.selected {
        if let Some(obstacle) = admission.obstacle(position, fit, None) {
            evaluation.record(position, vec![obstacle]);
            continue;
        }
        let policy = admission.policy(position);
        match (!policy.body.waits())
            .then(|| lane.run(|context| judge(policy, &input, context)))
            .flatten()
        {
            Some(outcome) => {
                evaluation.record(position, findings(outcome));
                start = admission.measure(position, start);
            }
            None => {
                unfinished.push(position);
                start = Instant::now();
            }
        }
    }
    (evaluation, unfinished)
}

fn judge(
    policy: &Policy,
    input: &Input<'_>,
    context: Context<'_>,
) -> Result<Vec<Finding>, Interrupted> {
    let mut findings = findings_on(policy, input, context)?;
    if !findings.is_empty()
        && policy.spec.allow_existing_violations
        && input.request.operation == Operation::Update
    {
        // What an update that changed nothing would have found. A different message is a new violation.
        let mut unchanged = *input;
        (unchanged.request.object, unchanged.inputs.object) =
            (input.request.old_object, input.request.old_object);
        if policy.matcher.selects_object(&unchanged.request) {
            for existing in findings_on(policy, &unchanged, context)? {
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
    input: &Input<'_>,
    context: Context<'_>,
) -> Result<Vec<Finding>, Interrupted> {
    let mut findings = Vec::new();
    let Body::Validations(validations) = &policy.body else { return Ok(findings) };
    let mut applied = false;
    policy.for_each_param(input, context, &mut findings, |params, findings| {
        let inputs = Inputs { params, ..input.inputs };
        if policy.conditions_hold(&inputs, context, findings)? {
            applied = true;
            validations.judge(&inputs, context, findings)?;
        }
        Ok(())
    })?;
    if !applied && findings.is_empty() {
        findings.push(Finding::Unmatched);
    }
    Ok(findings)
}

fn findings(outcome: Result<Vec<Finding>, TransientError>) -> Vec<Finding> {
    outcome.unwrap_or_else(|fault| vec![Finding::TransientError(fault)])
}
