//! The mutating phase: policies run in name order on each other's output.

use std::sync::Arc;

use usher_cel::{Inputs, json::Document};
use usher_proto::policy::{Action, Reason, ReinvocationPolicy};

use super::{Engine, lanes::QuickLane};
use crate::{
    Call,
    finding::{Finding, Judgement, Outcome},
    mutations::diff,
    policy::{
        Body,
        expression::{Interrupted, Pace},
    },
};

/// What one mutator did.
#[derive(Default)]
struct Turn {
    /// Its conditions held, so it may be reinvoked.
    ran: bool,
    changed: Option<Arc<Document>>,
    findings: Vec<Finding>,
}

#[derive(Default)]
struct Progress {
    lane: QuickLane,
    judgement: Judgement,
    object: Option<Arc<Document>>,
    /// How often the object has changed.
    revision: usize,
}

impl Engine {
    pub(super) async fn mutate(&self, call: &Arc<Call>) -> Judgement {
        let mut progress = Progress::default();
        let original = call.review.attributes().object;

        let mut reinvocable = Vec::new();
        for &(position, fit) in &call.selected {
            // A deletion has nothing to patch, yet a remote or a handler may refuse it.
            if original.is_null() && !call.policy(position).body.waits() {
                progress.judgement.record(position, vec![Finding::Unmatched]);
                continue;
            }
            if let Some(obstacle) = call.obstacle(position, fit, progress.object.as_deref()) {
                progress.judgement.record(position, vec![obstacle]);
            } else if self.take_turn(call, position, &mut progress).await
                && call.policy(position).reinvocation() == Some(ReinvocationPolicy::IfNeeded)
            {
                reinvocable.push((position, progress.revision));
            }
        }
        // One more pass at most, and none after a refusal, as in the API server.
        for (position, revision) in reinvocable {
            if revision != progress.revision && !progress.judgement.refuses(call) {
                progress.judgement.findings.retain(|(of, _)| *of != position);
                self.take_turn(call, position, &mut progress).await;
            }
        }
        if let Some(object) = &progress.object {
            progress.judgement.patch = diff(original, object.root());
        }
        progress.judgement
    }

    /// Whether the mutator ran.
    async fn take_turn(&self, call: &Arc<Call>, position: usize, progress: &mut Progress) -> bool {
        let (object, start) = (progress.object.clone(), tokio::time::Instant::now());
        let mut turn = if call.policy(position).body.waits() {
            Box::pin(self.wait_for(call, position, object))
                .await
                .map(Turn::from)
                .unwrap_or_default()
        } else {
            self.evaluate_turn(call, position, object, &mut progress.lane).await
        };
        let before =
            progress.object.as_deref().map_or(call.review.attributes().object, Document::root);
        turn.changed.take_if(|changed| changed.root() == before);
        if let Some(changed) = turn.changed {
            if call.policy(position).does(Action::Deny) {
                progress.object = Some(changed);
                progress.revision += 1;
                if !progress.judgement.changed_by.contains(&position) {
                    progress.judgement.changed_by.push(position);
                }
            } else {
                turn.findings.push(withheld(&diff(before, changed.root())));
            }
        }
        if !turn.ran
            && turn.findings.is_empty()
            && !progress.judgement.changed_by.contains(&position)
        {
            turn.findings.push(Finding::Unmatched);
        }
        progress.judgement.record(position, turn.findings);
        call.measure(position, start);
        turn.ran
    }

    async fn evaluate_turn(
        &self,
        call: &Arc<Call>,
        position: usize,
        object: Option<Arc<Document>>,
        lane: &mut QuickLane,
    ) -> Turn {
        if call.review.is_large() && !call.may_apply(position, object.as_deref()) {
            return Turn::default();
        }
        let job = move |call: &Call, pace: Pace<'_>| apply(call, position, object.clone(), pace);
        let quick = if call.review.is_large() { None } else { lane.run(|pace| job(call, pace)) };
        let outcome = match quick {
            Some(outcome) => outcome,
            None => self.slow_lane.run(call, call.deadline_of(position), job).await,
        };
        outcome.unwrap_or_else(|fault| Turn {
            findings: vec![Finding::Fault(fault)],
            ..Turn::default()
        })
    }
}

impl From<Outcome> for Turn {
    fn from(Outcome { findings, changed }: Outcome) -> Self {
        Self { ran: true, changed: changed.map(Arc::new), findings }
    }
}

fn apply(
    call: &Call,
    position: usize,
    object: Option<Arc<Document>>,
    pace: Pace<'_>,
) -> Result<Turn, Interrupted> {
    let (policy, subject) = (call.policy(position), call.subject(object.as_deref()));
    let mut turn = Turn::default();
    let Body::Mutations(mutations) = &policy.body else { return Ok(turn) };
    if !policy.matcher.selects_object(&subject.request) {
        return Ok(turn);
    }
    policy.for_each_param(&subject, pace, &mut turn.findings, |params, findings| {
        let so_far = turn.changed.clone();
        let object = so_far.as_deref().map_or(subject.request.object, Document::root);
        let inputs = Inputs { params, object, ..subject.inputs };
        if policy.conditions_hold(&inputs, pace, findings)? {
            turn.ran = true;
            if let Some(changed) = mutations.apply(&inputs, subject.sources, pace, findings)? {
                turn.changed = Some(Arc::new(changed));
            }
        }
        Ok(())
    })?;

    Ok(turn)
}

/// A mutator without Deny changes nothing, and says what it would have changed.
fn withheld(patch: &[json_patch::PatchOperation]) -> Finding {
    const SHOWN: usize = 5;
    let paths: Vec<&str> = patch.iter().take(SHOWN).map(|change| change.path().as_str()).collect();
    let more = if patch.len() > SHOWN { " and more" } else { "" };
    let message = format!("would change {}{more}", paths.join(", "));
    Finding::Violation {
        code: Reason::Invalid.code(),
        message,
        why: "it would change the object".into(),
    }
}
