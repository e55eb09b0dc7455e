//! Runs one policy, in the way that its kind of evaluator needs.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::time::{Instant, timeout_at};

use super::{
    Admission,
    applies::{Candidate, validates_whatever_matches, when_applies},
};
use crate::{
    admission::{Finding, Options, Phase, Review},
    policy::{
        evaluator::{EvaluateAsync, Output, Stop},
        input::AsyncInput,
    },
    runtime::{Context, Interrupted, Slice, TransientError},
};

/// How often one evaluation may stop for the host to fetch something: more than the access checks
/// that the cost budgets of a policy's conditions and validations allow.
const MAX_FETCHES: usize = 64;

impl Admission {
    /// The review's deadline, or sooner if the policy has a timeout, which starts now.
    pub(super) fn deadline_of(&self, position: usize) -> Instant {
        let timeout = self.policy(position).enforcement.timeout;
        let own = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        own.map_or(self.options.deadline, |own| own.min(self.options.deadline))
    }

    /// Tells the observer how long a policy has taken since `start`, and returns the time now.
    pub(super) fn observe_time(&self, position: usize, start: Instant) -> Instant {
        let now = Instant::now();
        self.observe_times(&[(position, now - start)]);
        now
    }

    pub(super) fn observe_times(&self, times: &[(usize, Duration)]) {
        if let Some(observer) = &self.engine.observer {
            observer.took(times);
        }
    }

    /// Runs CPU-bound work until it has a result: inline if it is quick, else on a blocking thread,
    /// and again whenever the host has had to fetch something for it.
    pub(super) async fn compute<T: Send + 'static>(
        self: &Arc<Self>,
        slice: &mut Slice,
        deadline: Instant,
        work: impl Fn(&Self, &Context<'_>) -> Result<T, Stop> + Clone + Send + 'static,
    ) -> Result<T, TransientError> {
        for _ in 0..=MAX_FETCHES {
            let work = work.clone();
            let attempt = move |admission: &Arc<Self>, context: &Context<'_>| match work(
                admission, context,
            ) {
                Err(Stop::Interrupted) => Err(Interrupted),
                ended => Ok(ended),
            };
            let tenant = || self.review.tenant();
            match self.engine.executor.run(slice, tenant, deadline, self, attempt).await? {
                Ok(result) => return Ok(result),
                Err(Stop::Needs(query)) => {
                    _ = Box::pin(self.answers.fetch(self.engine.host(), &query, deadline)).await
                }
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::Interrupted) => return Err(TransientError::OutOfTime),
            }
        }
        Err(TransientError::unavailable(format!(
            "it needs more than {MAX_FETCHES} access checks or images"
        )))
    }

    /// Runs an evaluator that waits on `review`, if its policy applies.
    pub(super) async fn run_async(
        self: &Arc<Self>,
        candidate: Candidate,
        evaluator: &dyn EvaluateAsync,
        review: &Review,
    ) -> Output {
        let input = self.async_input(candidate.position, review);
        let running = async {
            match self.finding_in_place_of(candidate, &input).await? {
                Some(finding) => Ok(finding.into()),
                None => evaluator.evaluate(&input).await,
            }
        };
        let ended = timeout_at(input.deadline(), AssertUnwindSafe(running).catch_unwind()).await;
        let ended = ended.map_or(Err(TransientError::OutOfTime), |caught| {
            caught.unwrap_or(Err(TransientError::Panicked))
        });
        ended.unwrap_or_else(|error| Finding::Transient(error).into())
    }

    pub(super) fn async_input(&self, position: usize, review: &Review) -> AsyncInput {
        AsyncInput {
            review: review.clone(),
            options: Options { deadline: self.deadline_of(position), ..self.options.clone() },
            policy: self.policy(position).clone(),
            host: self.engine.host.clone(),
            executor: self.engine.executor.clone(),
        }
    }

    /// The reason not to run a candidate's evaluator. `None` if the policy applies.
    async fn finding_in_place_of(
        self: &Arc<Self>,
        Candidate { position, doubt }: Candidate,
        input: &AsyncInput,
    ) -> Result<Option<Finding>, TransientError> {
        let is_sure = doubt.is_none() && self.options.phase == Phase::Validate;
        if is_sure && validates_whatever_matches(&input.policy) {
            return Ok(None);
        }
        let review = input.review.clone();
        let check = move |admission: &Self, context: &Context<'_>| {
            let mut output = Output::default();
            let input = admission.input(&review);
            let policy = admission.policy(position);
            when_applies(policy, doubt, &input, context, &mut output, |_, _| Ok(()))?;
            Ok(output.findings.pop())
        };
        self.compute(&mut Slice::new(Instant::now()), input.deadline(), check).await
    }
}
