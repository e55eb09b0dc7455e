//! The validating phase. Policies are independent there, so those that wait do so together.

use std::{mem, sync::Arc};

use futures_util::future::{OptionFuture, join, join_all};
use tokio::{sync::Semaphore, time::Instant};
use usher_cel::{Arena, CommonValues, Inputs, KindFilter, PackedChecklist};
use usher_proto::matching::Operation;

use super::{
    Admission,
    applies::{Candidate, WORK_PER_RUN, when_applies},
    commit,
    decision::Findings,
};
use crate::{
    admission::Finding,
    policy::{
        evaluator::{Evaluate, Evaluator, Output, Stop},
        expression,
        input::Input,
    },
    runtime::{Context, Interrupted, Slice, TransientError},
};

/// How many of one review's slow policies run at once, so that it cannot fill the executor's queue
/// by itself.
const SLOW_AT_ONCE: usize = 2;

/// The run of the policies that finish at once.
struct QuickRun<'a> {
    admission: &'a Admission,
    /// The candidates that have not yet had their turn.
    waiting: &'a [Candidate],
    slice: Slice,
    now: Instant,
    findings: Findings,
    /// The candidates that wait for something, or take longer.
    unfinished: Vec<Candidate>,
}

/// What all the policies of one slice are evaluated on.
struct Shared<'a> {
    input: &'a Input<'a>,
    inputs: &'a Inputs<'a>,
    kind: KindFilter,
    values: CommonValues<'a>,
}

pub(super) async fn validate(admission: &Arc<Admission>) -> Findings {
    let mut run = QuickRun::new(admission);
    while !run.waiting.is_empty() {
        run.now = run.slice.yield_if_used_up(run.now).await;
        run.use_slice();
    }
    let QuickRun { mut findings, unfinished, .. } = run;
    if !unfinished.is_empty() || admission.template.is_some() {
        Box::pin(run_the_rest(admission, unfinished, &mut findings)).await;
    }
    findings
}

impl<'a> QuickRun<'a> {
    fn new(admission: &'a Admission) -> Self {
        let now = Instant::now();
        Self {
            admission,
            waiting: &admission.candidates,
            slice: Slice::new(now),
            now,
            findings: Findings::default(),
            unfinished: Vec::new(),
        }
    }

    /// Gives the waiting candidates their turns, until the slice is used up.
    fn use_slice(&mut self) {
        let admission = self.admission;
        let input = admission.input(&admission.review);
        let (arena, inputs) = (Arena::default(), input.for_cel());
        let variables = &admission.engine.set.shortcuts.common_variables;
        let shared = Shared {
            input: &input,
            inputs: &inputs,
            kind: KindFilter::of_object(inputs.object),
            values: CommonValues::new(variables, &arena, &inputs),
        };
        let mut times = Vec::with_capacity(self.waiting.len());
        while let [candidate, rest @ ..] = self.waiting
            && !self.slice.is_used_up(self.now)
        {
            self.waiting = rest;
            let has_finished =
                self.now < admission.options.deadline && self.try_inline(*candidate, &shared);
            let start = mem::replace(&mut self.now, Instant::now());
            match has_finished {
                true => times.push((candidate.position, self.now - start)),
                false => self.unfinished.push(*candidate),
            }
        }
        admission.observe_times(&times);
    }

    /// Adds a candidate's findings. False if it cannot finish on this thread.
    fn try_inline(&mut self, candidate: Candidate, shared: &Shared<'_>) -> bool {
        let admission = self.admission;
        let Candidate { position, doubt } = candidate;
        // Most policies pass most requests. The others are evaluated again, for their findings.
        if let (Some(list), None) = (admission.engine.set.shortcuts.checklists.get(position), doubt)
        {
            match self.slice.inline(|context| shared.passes(list, context)) {
                Some(Ok(true)) => return true,
                Some(Ok(false) | Err(_)) => {}
                None => return false,
            }
        }
        let Some(Evaluator::Pure(evaluator)) = &admission.policy(position).validate else {
            return false;
        };
        let ended = self.slice.inline(|context| {
            let context = context.with_known_values(&shared.values);
            evaluate(admission, candidate, evaluator.as_ref(), shared.input, &context)
                .map_err(|_| Interrupted)
        });
        let Some(ended) = ended else { return false };
        self.findings.add(position, or_failure(ended));
        true
    }
}

impl Shared<'_> {
    fn passes(
        &self,
        list: PackedChecklist<'_>,
        context: &Context<'_>,
    ) -> Result<bool, Interrupted> {
        let context = context.with_known_values(&self.values);
        context.charge(WORK_PER_RUN)?;
        expression::passes(list, self.inputs, self.kind, &context)
    }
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
