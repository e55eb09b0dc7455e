//! The mutating phase: policies run in name order on each other's output.

use std::sync::Arc;

use usher_cel::{Inputs, json::Document};
use usher_proto::policy::{Action, Reason, ReinvocationPolicy};

use super::{Admission, Engine, executor::QuickLane};
use crate::{
    admission::{Evaluation, Finding, Outcome},
    evaluators::mutations::diff,
    policy::{
        Body,
        expression::{Context, Interrupted},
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
    evaluation: Evaluation,
    object: Option<Arc<Document>>,
    /// How often the object has changed.
    revision: usize,
}

impl Engine {
    pub(super) async fn mutate(&self, admission: &Arc<Admission>) -> Evaluation {
        let mut progress = Progress::default();
        let original = admission.review.attributes().object;

        let mut reinvocable = Vec::new();
        for &(position, fit) in &admission.selected {
            // A deletion has nothing to patch, yet a remote or a handler may refuse it.
            if original.is_null() && !admission.policy(position).body.waits() {
                progress.evaluation.record(position, vec![Finding::Unmatched]);
                continue;
            }
            if let Some(obstacle) = admission.obstacle(position, fit, progress.object.as_deref()) {
                progress.evaluation.record(position, vec![obstacle]);
            } else if self.take_turn(admission, position, &mut progress).await
                && admission.policy(position).reinvocation() == Some(ReinvocationPolicy::IfNeeded)
            {
                reinvocable.push((position, progress.revision));
            }
        }
        // One more pass at most, and none after a refusal, as in the API server.
        for (position, revision) in reinvocable {
            if revision != progress.revision && !progress.evaluation.refuses(admission) {
                progress.evaluation.findings.retain(|(of, _)| *of != position);
                self.take_turn(admission, position, &mut progress).await;
            }
        }
        if let Some(object) = &progress.object {
            progress.evaluation.patch = diff(original, object.root());
        }
        progress.evaluation
    }

    /// Whether the mutator ran.
    async fn take_turn(
        &self,
        admission: &Arc<Admission>,
        position: usize,
        progress: &mut Progress,
    ) -> bool {
        let object = progress.object.clone();
        let start = tokio::time::Instant::now();
        let mut turn = if admission.policy(position).body.waits() {
            Box::pin(self.wait_for(admission, position, object))
                .await
                .map(Turn::from)
                .unwrap_or_default()
        } else {
            self.evaluate_turn(admission, position, object, &mut progress.lane).await
        };
        let before =
            progress.object.as_deref().map_or(admission.review.attributes().object, Document::root);
        turn.changed.take_if(|changed| changed.root() == before);
        if let Some(changed) = turn.changed {
            if admission.policy(position).does(Action::Deny) {
                progress.object = Some(changed);
                progress.revision += 1;
                if !progress.evaluation.changed_by.contains(&position) {
                    progress.evaluation.changed_by.push(position);
                }
            } else {
                turn.findings.push(withheld(&diff(before, changed.root())));
            }
        }
        if !turn.ran
            && turn.findings.is_empty()
            && !progress.evaluation.changed_by.contains(&position)
        {
            turn.findings.push(Finding::Unmatched);
        }
        progress.evaluation.record(position, turn.findings);
        admission.measure(position, start);
        turn.ran
    }

    async fn evaluate_turn(
        &self,
        admission: &Arc<Admission>,
        position: usize,
        object: Option<Arc<Document>>,
        lane: &mut QuickLane,
    ) -> Turn {
        if admission.review.is_large() && !admission.may_apply(position, object.as_deref()) {
            return Turn::default();
        }
        let job = move |admission: &Admission, context: Context<'_>| {
            apply(admission, position, object.clone(), context)
        };
        let quick = if admission.review.is_large() {
            None
        } else {
            lane.run(|context| job(admission, context))
        };
        let outcome = match quick {
            Some(outcome) => outcome,
            None => self.slow_lane.run(admission, admission.deadline_of(position), job).await,
        };
        outcome.unwrap_or_else(|fault| Turn {
            findings: vec![Finding::TransientError(fault)],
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
    admission: &Admission,
    position: usize,
    object: Option<Arc<Document>>,
    context: Context<'_>,
) -> Result<Turn, Interrupted> {
    let policy = admission.policy(position);
    let input = admission.input(object.as_deref());
    let mut turn = Turn::default();
    let Body::Mutations(mutations) = &policy.body else { return Ok(turn) };
    if !policy.matcher.selects_object(&input.request) {
        return Ok(turn);
    }
    policy.for_each_param(&input, context, &mut turn.findings, |params, findings| {
        let so_far = turn.changed.clone();
        let object = so_far.as_deref().map_or(input.request.object, Document::root);
        let inputs = Inputs { params, object, ..input.inputs };
        if policy.conditions_hold(&inputs, context, findings)? {
            turn.ran = true;
            if let Some(changed) = mutations.apply(&inputs, input.sources, context, findings)? {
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
