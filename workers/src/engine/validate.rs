//! The validating phase. Policies are independent there, so those that wait do so together.

use std::sync::Arc;

use futures_util::future::{OptionFuture, join, join_all};
use tokio::{sync::Semaphore, time::Instant};
use usher_cel::{Arena, CommonValues};
use usher_proto::matching::Operation;

use super::{
    Admission,
    applies::{Candidate, when_applies},
    checklists::Batch,
    commit,
    decision::Findings,
};
use crate::{
    admission::Finding,
    policy::{
        evaluator::{Evaluate, Evaluator, Output, Stop},
        input::Input,
    },
    runtime::{Context, Interrupted, Slice, TransientError},
};

/// How many of one review's slow policies run at once, so that it cannot fill the executor's queue
/// by itself.
const SLOW_AT_ONCE: usize = 2;

pub(super) async fn validate(admission: &Arc<Admission>) -> Findings {
    let mut findings = Findings::default();
    let mut now = Instant::now();
    let mut slice = Slice::new(now);
    let mut waiting = admission.candidates.as_slice();
    let mut unfinished = Vec::new();
    while !waiting.is_empty() {
        now = slice.yield_if_used_up(now).await;
        unfinished.extend(run_inline(admission, &mut waiting, &mut slice, &mut now, &mut findings));
    }
    if !unfinished.is_empty() || admission.template.is_some() {
        Box::pin(run_the_rest(admission, unfinished, &mut findings)).await;
    }
    findings
}

/// Gives candidates their turns until the slice is used up. Returns those that cannot finish at once.
fn run_inline(
    admission: &Admission,
    waiting: &mut &[Candidate],
    slice: &mut Slice,
    now: &mut Instant,
    findings: &mut Findings,
) -> Vec<Candidate> {
    let input = admission.input(&admission.review);
    let (arena, inputs) = (Arena::default(), input.for_cel());
    let variables = &admission.engine.set.shortcuts.common_variables;
    let common = CommonValues::new(variables, &arena, &inputs);
    let mut unfinished = Vec::new();
    while !waiting.is_empty() && !slice.is_used_up(*now) {
        if *now >= admission.options.deadline {
            unfinished.extend(std::mem::take(waiting));
            break;
        }
        let batch = slice.inline(|context| Ok(Batch::run(admission, waiting, &common, context)));
        // After a panic, the full evaluations find out whose it was.
        let batch = batch.and_then(Result::ok).unwrap_or_default();
        if batch.passes() > 0 {
            let start = std::mem::replace(now, Instant::now());
            admission.observe_times(&batch.shares_of(*now - start));
            *waiting = &waiting[batch.passes()..];
        }
        // With no look at the deadline: a policy that is known not to pass must not fail open.
        if !batch.is_clean
            && let Some(&candidate) = waiting.split_off_first()
        {
            match evaluate_inline(admission, candidate, &input, &common, slice) {
                Some(found) => {
                    findings.add(candidate.position, found);
                    *now = admission.observe_time(candidate.position, *now);
                }
                None => {
                    unfinished.push(candidate);
                    *now = Instant::now();
                }
            }
        }
    }
    unfinished
}

/// What a candidate finds, unless it has to wait or takes too long for this thread.
fn evaluate_inline(
    admission: &Admission,
    candidate: Candidate,
    input: &Input<'_>,
    common: &CommonValues<'_>,
    slice: &mut Slice,
) -> Option<Vec<Finding>> {
    let Some(Evaluator::Pure(evaluator)) = &admission.policy(candidate.position).validate else {
        return None;
    };
    let ended = slice.inline(|context| {
        let context = context.with_known_values(common);
        evaluate(admission, candidate, evaluator.as_ref(), input, &context).map_err(|_| Interrupted)
    });
    ended.map(or_failure)
}

async fn run_the_rest(admission: &Arc<Admission>, rest: Vec<Candidate>, findings: &mut Findings) {
    let (reserving, others): (Vec<_>, Vec<_>) =
        rest.into_iter().partition(|candidate| admission.policy(candidate.position).reserves());
    let turns = Semaphore::new(SLOW_AT_ONCE);
    let running = Vec::from_iter(others.iter().map(|it| run_slowly(admission, *it, &turns)));
    let judging = OptionFuture::from(admission.template.as_ref().map(|it| it.judge(admission)));
    let (found, of_template) = join(join_all(running), judging).await;
    findings.template = of_template;
    for (candidate, found) in others.iter().zip(found) {
        findings.add(candidate.position, found);
    }
    if !reserving.is_empty() {
        Box::pin(commit::commit(admission, &reserving, findings)).await;
    }
}

async fn run_slowly(
    admission: &Arc<Admission>,
    candidate: Candidate,
    turns: &Semaphore,
) -> Vec<Finding> {
    let position = candidate.position;
    let evaluator = admission.policy(position).validate.clone();
    let _turn = match evaluator {
        Some(Evaluator::Pure(_)) => turns.acquire().await.ok(),
        _ => None,
    };
    let start = Instant::now();
    let found = match evaluator {
        Some(Evaluator::Async(evaluator)) => {
            admission.run_async(candidate, evaluator.as_ref(), &admission.review).await.findings
        }
        Some(Evaluator::Pure(_)) if start >= admission.options.deadline => {
            vec![admission.failure_of(position, &admission.review, TransientError::OutOfTime).await]
        }
        Some(Evaluator::Pure(evaluator)) => {
            let work = move |admission: &Admission, context: &Context<'_>| {
                let input = admission.input(&admission.review);
                evaluate(admission, candidate, evaluator.as_ref(), &input, context)
            };
            let deadline = admission.deadline_of(position);
            or_failure(admission.compute(&mut Slice::overrun(), deadline, work).await)
        }
        Some(Evaluator::Commit(_)) | None => Vec::new(),
    };
    admission.observe_time(position, start);
    found
}

fn evaluate(
    admission: &Admission,
    candidate: Candidate,
    evaluator: &dyn Evaluate,
    input: &Input<'_>,
    context: &Context<'_>,
) -> Result<Vec<Finding>, Stop> {
    let policy = admission.policy(candidate.position);
    let input = match admission.lifted_of(candidate.position) {
        [] => input,
        lifted => &Input { lifted, ..*input },
    };
    let findings_on = |input: &Input<'_>| {
        let mut output = Output::default();
        when_applies(policy, candidate.doubt, input, context, &mut output, |input, output| {
            evaluator.evaluate(input, context, output)
        })?;
        Ok::<_, Stop>(output.findings)
    };
    let mut findings = findings_on(input)?;
    if !findings.is_empty()
        && policy.enforcement.allows_existing_violations
        && input.request.operation == Operation::Update
    {
        // What an update that changed nothing would have found. A different message is a new violation.
        let mut unchanged = *input;
        unchanged.request.object = input.request.old_object;
        for existing in findings_on(&unchanged)? {
            allow_existing(&mut findings, existing);
        }
    }
    Ok(findings)
}

/// Lets one finding pass that equals `existing`. An error of configuration or of budget is the same
/// for every object, and says nothing of what the update adds, so it stays.
fn allow_existing(findings: &mut Vec<Finding>, existing: Finding) {
    let Some(at) = findings.iter().position(|found| *found == existing) else { return };
    match existing {
        Finding::Violation { .. } => _ = findings.remove(at),
        Finding::ObjectError(message) => findings[at] = Finding::IgnoredError(message),
        _ => {}
    }
}

fn or_failure(ended: Result<Vec<Finding>, TransientError>) -> Vec<Finding> {
    ended.unwrap_or_else(|error| vec![error.into()])
}
