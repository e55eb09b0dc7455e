//! The `remote` body: forwards the review to an existing admission webhook.

mod answer;
mod breakers;
pub(crate) mod destination;

use std::time::Duration;

use bytes::Bytes;
use http::{Request, header::CONTENT_TYPE};
use parking_lot::Mutex;
use tokio::time::Instant;
use tower::retry::budget::{Budget, TpsBudget};
use usher_cel::json::Document;
use usher_proto::remote::{RemotePhase, RemoteSpec, SideEffects};

use self::{breakers::Breakers, destination::Destination};
use crate::{
    admission::{Outcome, Phase, TransientError},
    engine::Admission,
    kubernetes::field::{FieldError, FieldPath},
    objects::ObjectQuery,
    runtime::{
        client::{Client, NetError},
        hedge::first_success,
    },
};

/// A patch that replaces the largest object, in base64, fits.
const MAX_ANSWER_BYTES: usize = 5 << 20;
const MAX_ATTEMPTS: usize = 3;

pub(crate) struct Remote {
    pub(crate) phase: Phase,
    pub(crate) repeatable: bool,
    destination: Destination,
    hedge_after: Option<Duration>,
    breakers: Mutex<Breakers>,
    /// Retries and hedges may add a fifth to the load, and ten a second when there is little.
    budget: TpsBudget,
}

struct Failure {
    cause: String,
    sent: bool,
}

impl Remote {
    pub(crate) fn compile(spec: &RemoteSpec, own_namespace: &str) -> Result<Self, FieldError> {
        let at = FieldPath::spec().field("remote");
        let repeatable = spec.side_effects == SideEffects::None;
        let hedge_after = spec.hedge_after.map(|after| after.0);
        at.field("hedgeAfter")
            .require(repeatable || hedge_after.is_none(), "needs sideEffects: None")?;
        at.field("hedgeAfter")
            .require(hedge_after != Some(Duration::ZERO), "must be more than zero")?;
        Ok(Self {
            phase: if spec.phase == Some(RemotePhase::Mutate) {
                Phase::Mutate
            } else {
                Phase::Validate
            },
            repeatable,
            destination: Destination::compile(spec, own_namespace, &at)?,
            hedge_after,
            breakers: Mutex::default(),
            budget: TpsBudget::new(Duration::from_secs(10), 10, 0.2),
        })
    }

    pub(crate) fn queries(&self) -> Vec<ObjectQuery> {
        self.destination.queries()
    }

    pub(crate) fn open_circuits(&self) -> usize {
        self.breakers.lock().open()
    }

    /// `object` stands in for the review's once a mutator has changed it.
    pub(crate) async fn ask(
        &self,
        admission: &Admission,
        object: Option<&Document>,
        deadline: Instant,
    ) -> Result<Outcome, TransientError> {
        let unavailable = |cause: &str| {
            TransientError::Unavailable(format!("the remote webhook failed: {cause}"))
        };
        let urls =
            self.destination.urls(admission.sources()).map_err(|cause| unavailable(&cause))?;
        let client =
            self.destination.client(admission.sources()).map_err(|cause| unavailable(&cause))?;
        let body = Bytes::from(admission.review.to_json(object));
        let left = deadline.saturating_duration_since(Instant::now());
        let hedge_after =
            self.hedge_after.or((self.repeatable && urls.len() > 1).then_some(left / 3));
        let mut tried = Vec::new();
        self.budget.deposit();
        let answered = first_success(hedge_after, |failure: Option<&Failure>| {
            let may_repeat = || {
                tried.len() < MAX_ATTEMPTS
                    && failure.is_none_or(|failure| self.repeatable || !failure.sent)
                    && self.budget.withdraw()
            };
            let url = (tried.is_empty() || may_repeat())
                .then(|| self.breakers.lock().choose(&urls, &tried, Instant::now()))??;
            tried.push(url);
            let attempt = Attempt {
                remote: self,
                url,
                slow_at: Instant::now() + hedge_after.unwrap_or(left / 2),
                healthy: None,
            };
            Some(attempt.send(&client, body.clone(), deadline))
        });
        let answer = answered.await.map_err(|failure| {
            unavailable(
                failure
                    .as_ref()
                    .map_or("every endpoint has been failing", |failure| &failure.cause),
            )
        })?;
        let shown = object.map_or(admission.review.attributes().object, Document::root);
        answer::read(&answer, &admission.review, self.phase, shown)
            .map_err(|cause| unavailable(&cause))
    }
}

/// Tells the breaker how it went, also when it is abandoned.
struct Attempt<'a> {
    remote: &'a Remote,
    url: &'a str,
    slow_at: Instant,
    healthy: Option<bool>,
}

impl Attempt<'_> {
    async fn send(
        mut self,
        client: &Client,
        body: Bytes,
        deadline: Instant,
    ) -> Result<Bytes, Failure> {
        let seconds = deadline.saturating_duration_since(Instant::now()).as_secs() + 1;
        let request = Request::post(format!("{}?timeout={seconds}s", self.url))
            .header(CONTENT_TYPE, "application/json")
            .body(body);
        let request = request.map_err(|error| Failure { cause: error.to_string(), sent: false })?;
        let fetched = client.fetch(request, MAX_ANSWER_BYTES).await;
        // An answer that one object can provoke must not open the circuit for everyone.
        self.healthy = Some(fetched.as_ref().map_or_else(
            |error| matches!(error, NetError::TooLarge(_)),
            |response| response.status().as_u16() < 502,
        ));
        let response = fetched.map_err(|error| Failure {
            cause: error.to_string(),
            sent: !matches!(error, NetError::Connect(_)),
        })?;
        match response.status().as_u16() {
            200..=206 => Ok(response.into_body()),
            status => Err(Failure { cause: format!("it answered HTTP {status}"), sent: true }),
        }
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let now = Instant::now();
        self.remote.breakers.lock().finish(
            self.url,
            self.healthy.or((now >= self.slow_at).then_some(false)),
            now,
        );
    }
}
