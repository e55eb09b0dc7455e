//! The validating phase: policies are independent, so those that wait do so together.

use std::sync::Arc;

use futures_util::future::join_all;
use usher_cel::Inputs;

use super::{Engine, lanes::QuickLane};
use crate::{
    Call, Policy,
    finding::{Fault, Finding, Judgement},
    policy::{
        Body, Subject,
        expression::{Interrupted, Pace},
    },
};

impl Engine {
    pub(super) async fn validate(&self, call: &Arc<Call>) -> Judgement {
        let (mut judgement, unfinished) = quick_pass(call);
        if unfinished.is_empty() {
            return judgement;
        }
        let (counting, unfinished): (Vec<_>, Vec<_>) = unfinished
            .into_iter()
            .partition(|position| call.policy(*position).capacity().is_some());
        let judging = unfinished
            .into_iter()
            .map(|position| async move { (position, self.judge_slowly(call, position).await) });
        for (position, findings) in Box::pin(join_all(judging)).await {
            judgement.record(position, findings);
        }
        if !counting.is_empty() {
            Box::pin(self.reserve(call, counting, &mut judgement)).await;
        }
        judgement
    }

    async fn judge_slowly(&self, call: &Arc<Call>, position: usize) -> Vec<Finding> {
        if call.policy(position).body.waits() {
            return self.wait_for(call, position, None).await.unwrap_or_default().findings;
        }
        let job = move |call: &Call, pace: Pace<'_>| {
            judge(call.policy(position), &call.subject(None), pace)
        };
        findings(self.slow_lane.run(call, call.deadline_of(position), job).await)
    }
}

fn quick_pass(call: &Call) -> (Judgement, Vec<usize>) {
    let (mut judgement, mut unfinished) = (Judgement::default(), Vec::new());
    let (subject, mut lane) = (call.subject(None), QuickLane::default());
    for &(position, fit) in &call.selected {
        if let Some(obstacle) = call.obstacle(position, fit) {
            judgement.record(position, vec![obstacle]);
            continue;
        }
        let policy = call.policy(position);
        match (!policy.body.waits())
            .then(|| lane.run(|pace| judge(policy, &subject, pace)))
            .flatten()
        {
            Some(outcome) => judgement.record(position, findings(outcome)),
            None => unfinished.push(position),
        }
    }
    (judgement, unfinished)
}

fn judge(
    policy: &Policy,
    subject: &Subject<'_>,
    pace: Pace<'_>,
) -> Result<Vec<Finding>, Interrupted> {
    let mut findings = Vec::new();
    let Body::Validations(validations) = &policy.body else { return Ok(findings) };
    policy.for_each_param(subject, pace, &mut findings, |params, findings| {
        let inputs = Inputs { params, ..subject.inputs };
        if policy.conditions_hold(&inputs, pace, findings)? {
            validations.judge(&inputs, pace, findings)?;
        }
        Ok(())
    })?;
    Ok(findings)
}

fn findings(outcome: Result<Vec<Finding>, Fault>) -> Vec<Finding> {
    outcome.unwrap_or_else(|fault| vec![Finding::Fault(fault)])
}
