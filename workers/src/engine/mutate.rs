//! The mutating phase. Policies run in name order, each on the output of the one before.

use std::sync::Arc;

use tokio::time::Instant;
use usher_proto::policy::{Action, Reason, ReinvocationPolicy};

use super::{
    Admission,
    applies::{Candidate, when_applies},
    decision::Findings,
};
use crate::{
    admission::{Finding, Review, Subject},
    kubernetes::mutation::{MutationError, Patch, Revision, changed_paths, differs},
    policy::{
        Wording,
        evaluator::{Evaluate, Evaluator, Output, Stop},
    },
    runtime::{Context, Slice, TransientError},
};

/// How many paths the warning of a mutator without Deny names.
const SHOWN_PATHS: usize = 5;

/// The mutating phase of one review, part of the way through.
struct Progress<'a> {
    admission: &'a Arc<Admission>,
    slice: Slice,
    /// When the last mutator ended, which spares the next one a look at the clock.
    turn_ended: Instant,
    findings: Findings,
    /// The review, with its object as it is by now.
    review: Review,
    /// The review with its object as the last mutator wrote it, not yet decoded again.
    written: Review,
    /// How often the object has changed.
    revision: usize,
}

/// Returns the findings, and the review with its object as the mutators have left it.
pub(super) async fn mutate(admission: &Arc<Admission>) -> (Findings, Review) {
    let now = Instant::now();
    let mut progress = Progress {
        admission,
        slice: Slice::new(now),
        turn_ended: now,
        findings: Findings::default(),
        review: admission.review.clone(),
        written: admission.review.clone(),
        revision: 0,
    };
    let mut reinvocable = Vec::new();
    let repeats = |it: &Candidate| admission.policy(it.position).enforcement.repeats;
    for together in admission.candidates.chunk_by(|a, b| repeats(a) && repeats(b)) {
        let Some(candidate) = together.first().copied().filter(|first| !repeats(first)) else {
            Box::pin(progress.repeat_until_settled(together)).await;
            continue;
        };
        let policy = admission.policy(candidate.position);
        let revision_before = progress.revision;
        if progress.take_turn(candidate).await
            && policy.enforcement.reinvocation == ReinvocationPolicy::IfNeeded
        {
            // Kubernetes runs its own policies again after their own changes too, but not webhooks.
            let is_like_own = matches!(policy.mutate, Some(Evaluator::Pure(_)))
                && policy.wording == Wording::Usher;
            reinvocable
                .push((candidate, if is_like_own { revision_before } else { progress.revision }));
        }
    }
    // One more pass at most, and none after a refusal, as in the API server.
    for (candidate, revision) in reinvocable {
        if revision != progress.revision && !progress.findings.refuse(admission) {
            progress.findings.forget(candidate.position);
            progress.take_turn(candidate).await;
        }
    }
    let mutated = progress.review.clone();
    (progress.finish().await, mutated)
}

impl Progress<'_> {
    /// Runs mutators in turn until a whole pass leaves the object as it was.
    async fn repeat_until_settled(&mut self, candidates: &[Candidate]) {
        for _ in 0..=candidates.len() {
            let before = self.written.clone();
            let revision_before = self.revision;
            for candidate in candidates {
                self.findings.forget(candidate.position);
                self.take_turn(*candidate).await;
            }
            if self.revision == revision_before || self.findings.refuse(self.admission) {
                return;
            }
            let after = self.written.clone();
            let compare =
                move |context: &Context<'_>| differs(before.object(), after.object(), context);
            if self.compute(compare).await == Ok(false) {
                return;
            }
        }
        for Candidate { position, .. } in candidates {
            if self.findings.changed_by.contains(position) {
                self.findings.add(*position, [Finding::unsettled()]);
            }
        }
    }

    /// The review as a mutator sees it.
    fn review_for(&self, position: usize) -> &Review {
        if self.admission.policy(position).enforcement.sees_written {
            &self.written
        } else {
            &self.review
        }
    }

    /// Runs one mutator. False if it does not apply.
    async fn take_turn(&mut self, candidate: Candidate) -> bool {
        let admission = self.admission;
        let position = candidate.position;
        let start = self.slice.yield_if_used_up(self.turn_ended).await;
        let Output { mut findings, changed } = match &admission.policy(position).mutate {
            _ if start >= admission.options.deadline => {
                admission.failure_of(position, &self.review, TransientError::OutOfTime).await.into()
            }
            Some(Evaluator::Pure(evaluator)) => self.run_pure(candidate, evaluator.clone()).await,
            Some(Evaluator::Async(evaluator)) => {
                Box::pin(admission.run_async(candidate, evaluator.as_ref(), &self.review)).await
            }
            Some(Evaluator::Commit(_)) | None => Output::default(),
        };
        let applies = !matches!(findings[..], [Finding::Mismatch(_)]);
        if let Some(changed) = changed {
            findings.extend(self.take_change(position, changed).await);
        }
        if applies
            && admission.options.subject == Subject::PodOfTemplate
            && admission.policy(position).ignores_workloads()
        {
            findings.retain(|finding| {
                matches!(finding, Finding::Transient(_) | Finding::Unsupported(_))
            });
        }
        // A mutator that has changed the object has applied, whatever it finds when reinvoked.
        if applies || !self.findings.changed_by.contains(&position) {
            self.findings.add(position, findings);
        }
        self.turn_ended = admission.observe_time(position, start);
        applies
    }

    async fn run_pure(&mut self, candidate: Candidate, evaluator: Arc<dyn Evaluate>) -> Output {
        let review = self.review_for(candidate.position).clone();
        let work = move |admission: &Admission, context: &Context<'_>| {
            let policy = admission.policy(candidate.position);
            let input = admission.input(&review);
            let mut output = Output::default();
            when_applies(
                policy,
                candidate.doubt,
                &input,
                context,
                &mut output,
                |input, output| evaluator.evaluate(input, context, output),
            )?;
            Ok(output)
        };
        let deadline = self.admission.deadline_of(candidate.position);
        let ended = self.admission.compute(&mut self.slice, deadline, work).await;
        ended.unwrap_or_else(|error| Finding::Transient(error).into())
    }

    /// Goes on with a mutator's output. One without Deny changes nothing, and gets a finding instead.
    async fn take_change(&mut self, position: usize, changed: Revision) -> Option<Finding> {
        let before = self.review_for(position).clone();
        let written = self.review.with_object(changed.written);
        let after = written.clone();
        if !self.admission.policy(position).enforcement.has_action(Action::Deny) {
            return Box::pin(self.withhold(before, after)).await;
        }
        let compare =
            move |context: &Context<'_>| differs(before.object(), after.object(), context);
        match self.compute(compare).await {
            Ok(true) => {}
            Ok(false) => return None,
            Err(finding) => return Some(finding),
        }
        if self.admission.options.traces_changes {
            let before = self.review_for(position).clone();
            let patch = Box::pin(self.patch_between(before, written.clone())).await;
            self.findings.changes.extend(patch.map(|patch| (position, patch)));
        }
        self.review = self.review.with_object(changed.decoded);
        self.written = written;
        self.revision += 1;
        if !self.findings.changed_by.contains(&position) {
            self.findings.changed_by.push(position);
        }
        None
    }

    /// The finding of a mutator that may not make its change, if there is a change.
    async fn withhold(&mut self, before: Review, after: Review) -> Option<Finding> {
        let compare = move |context: &Context<'_>| {
            changed_paths(before.object(), after.object(), SHOWN_PATHS + 1, context)
        };
        match self.compute(compare).await {
            Ok(paths) => (!paths.is_empty()).then(|| withheld(&paths)),
            Err(finding) => Some(finding),
        }
    }

    /// Makes the patch. If that fails, so has each mutator that has a part in it.
    async fn finish(mut self) -> Findings {
        if self.revision == 0 {
            return self.findings;
        }
        match self.patch_between(self.admission.review.clone(), self.written.clone()).await {
            Ok(patch) => self.findings.patch = patch,
            Err(finding) => {
                for position in std::mem::take(&mut self.findings.changed_by) {
                    self.findings.add(position, [finding.clone()]);
                }
            }
        }
        self.findings
    }

    async fn patch_between(&mut self, before: Review, after: Review) -> Result<Patch, Finding> {
        self.compute(move |context| Patch::between(before.object(), after.object(), context)).await
    }

    async fn compute<T: Send + 'static>(
        &mut self,
        work: impl Fn(&Context<'_>) -> Result<T, MutationError> + Clone + Send + 'static,
    ) -> Result<T, Finding> {
        let work = move |_: &Admission, context: &Context<'_>| match work(context) {
            Ok(result) => Ok(Ok(result)),
            Err(error) => Ok::<_, Stop>(Err(error.unless_interrupted()?)),
        };
        let deadline = self.admission.options.deadline;
        let ended = self.admission.compute(&mut self.slice, deadline, work).await?;
        ended.map_err(|error| Finding::Error(error.to_string()))
    }
}

/// The violation that says what a mutator would have changed.
fn withheld(paths: &[String]) -> Finding {
    let more = if paths.len() > SHOWN_PATHS { " and more" } else { "" };
    let shown = &paths[..paths.len().min(SHOWN_PATHS)];
    Finding::Violation {
        code: Reason::Invalid.code(),
        message: format!("would change {}{more}", shown.join(", ")),
        summary: "it would change the object".into(),
        validation: None,
    }
}
