//! The `remote` body: forwards the review to an existing admission webhook.

mod answer;
mod attempt;
mod breakers;
mod destination;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;
use tower::retry::budget::{Budget, TpsBudget};
use usher_proto::{
    policy::PolicySpec,
    remote::{RemotePhase, SideEffects},
};

use self::{
    answer::AnswerError,
    attempt::{Attempt, AttemptError},
    breakers::Breakers,
    destination::{Destination, DestinationError},
};
use super::{Body, CompileOptions, concurrency_limit};
use crate::{
    admission::Phase,
    kubernetes::field::{FieldError, FieldPath},
    policy::{
        Policy,
        evaluator::{Describe, EvaluateAsync, Evaluator, Output},
        input::AsyncInput,
    },
    runtime::{
        TransientError,
        client::{ByteBudget, Client},
        fair_queue::FairQueue,
        hedge::first_success,
    },
};

const MAX_ATTEMPTS: usize = 3;
/// What the large answers to one policy may take together, from their first byte until they are used.
const MAX_HELD_BYTES: usize = 32 << 20;

pub(crate) const BODY: Body = Body {
    name: "remote",
    is_given: |spec| spec.remote.is_some(),
    accepts: &["maxConcurrency"],
    complete: None,
    compile,
};

struct Remote {
    is_idempotent: bool,
    destination: Destination,
    hedge_after: Option<Duration>,
    queue: FairQueue,
    breakers: Mutex<Breakers>,
    /// Retries and hedges may add a fifth to the load, and ten a second when there is little.
    retries: TpsBudget,
    answer_bytes: ByteBudget,
}

/// Why a webhook has given no usable answer.
#[derive(Debug, thiserror::Error)]
enum RemoteError {
    #[error(transparent)]
    Destination(#[from] DestinationError),
    #[error("every endpoint has been failing")]
    NoEndpoint,
    #[error(transparent)]
    Attempt(#[from] AttemptError),
    #[error(transparent)]
    Answer(#[from] AnswerError),
}

impl From<RemoteError> for TransientError {
    fn from(error: RemoteError) -> Self {
        Self::Unavailable(format!("the remote webhook failed: {error}"))
    }
}

fn compile(
    spec: &PolicySpec,
    options: &CompileOptions,
    policy: &mut Policy,
) -> Result<(), FieldError> {
    let Some(remote) = &spec.remote else { return Ok(()) };
    let at = FieldPath::spec().field("remote");
    let is_idempotent = remote.side_effects == SideEffects::None;
    let hedge_after = remote.hedge_after.map(|after| after.0);
    at.field("hedgeAfter")
        .require(is_idempotent || hedge_after.is_none(), "needs sideEffects: None")?;
    at.field("hedgeAfter")
        .require(hedge_after != Some(Duration::ZERO), "must be more than zero")?;
    let destination = Destination::compile(remote, &options.namespace, &at)?;
    destination.add_needs(&mut policy.needs);
    let evaluator = Remote {
        is_idempotent,
        destination,
        hedge_after,
        queue: concurrency_limit(spec)?,
        breakers: Mutex::default(),
        retries: TpsBudget::new(Duration::from_secs(10), 10, 0.2),
        answer_bytes: ByteBudget::new(MAX_HELD_BYTES),
    };
    let mutates = remote.phase == Some(RemotePhase::Mutate);
    let phase = if mutates { Phase::Mutate } else { Phase::Validate };
    policy.set_evaluator(phase, Evaluator::Async(Arc::new(evaluator)));
    Ok(())
}

impl Describe for Remote {
    fn open_circuits(&self) -> Option<usize> {
        Some(self.breakers.lock().open())
    }
}

impl EvaluateAsync for Remote {
    fn evaluate<'a>(
        &'a self,
        input: &'a AsyncInput,
    ) -> BoxFuture<'a, Result<Output, TransientError>> {
        Box::pin(self.forward(input))
    }

    fn is_idempotent(&self) -> bool {
        self.is_idempotent
    }
}

impl Remote {
    async fn forward(&self, input: &AsyncInput) -> Result<Output, TransientError> {
        let clients = match input.host.http_clients() {
            Ok(clients) => clients,
            Err(error) => return Ok(error.finding("it asks a remote webhook").into()),
        };
        let _permit = self.queue.enter(|| input.review.tenant(), input.deadline()).await?;
        let objects = input.host.objects();
        let urls = self.destination.urls(objects).map_err(RemoteError::from)?;
        let client = self.destination.client(objects, clients).map_err(RemoteError::from)?;
        let review = input.compute(|review, context| review.to_json(context)).await?;
        let answer = self.send(&client, &urls, review.into(), input.deadline()).await?;
        let phase = input.options.phase;
        let read =
            input.compute(move |review, context| answer::read(&answer, review, phase, context));
        Ok(read.await?.map_err(RemoteError::from)?)
    }

    /// The first answer from any endpoint, with as many retries and hedges as are safe.
    async fn send(
        &self,
        client: &Client,
        urls: &[String],
        review: Bytes,
        deadline: Instant,
    ) -> Result<Bytes, RemoteError> {
        let time_left = deadline.saturating_duration_since(Instant::now());
        let may_hedge = self.is_idempotent && urls.len() > 1;
        let hedge_after = self.hedge_after.or(may_hedge.then_some(time_left / 3));
        let mut tried = Vec::new();
        self.retries.deposit();
        let answered = first_success(hedge_after, |failure: Option<&AttemptError>| {
            let may_repeat = || {
                tried.len() < MAX_ATTEMPTS
                    && failure.is_none_or(|failure| self.is_idempotent || !failure.was_sent())
                    && self.retries.withdraw()
            };
            let url = (tried.is_empty() || may_repeat())
                .then(|| self.breakers.lock().choose(urls, &tried, Instant::now()))??;
            tried.push(url);
            let slow_at = Instant::now() + hedge_after.unwrap_or(time_left / 2);
            let attempt = Attempt::new(&self.breakers, url, slow_at);
            Some(attempt.send(client, review.clone(), &self.answer_bytes, deadline))
        });
        answered.await.map_err(|failure| failure.map_or(RemoteError::NoEndpoint, Into::into))
    }
}
