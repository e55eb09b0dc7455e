//! The one exit: whatever happened below, the caller gets an AdmissionReview, and it is recorded.

use std::{
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::BoxFuture;
use opentelemetry::{KeyValue, trace::TraceContextExt};
use tokio::time::Instant;
use tower::{Service, ServiceExt};
use usher_workers::{
    admission::review::LARGE_BYTES,
    engine::{Admission, Decision},
    policy::Effect,
    runtime::TransientError,
};

use super::{BlockingLimit, Limits, answer, context::FullResponse, rejection::Rejection, wording};
use crate::{
    cluster::events::Events,
    telemetry::{DecisionLog, Metrics, traces},
};

#[derive(Clone)]
pub(super) struct Reply<S> {
    inner: Arc<S>,
    shared: Arc<Shared>,
}

struct Shared {
    metrics: Arc<Metrics>,
    log: DecisionLog,
    events: Option<Arc<Events>>,
    blocking: BlockingLimit,
}

impl<S> Reply<S> {
    pub(super) fn new(
        inner: S,
        limits: Limits,
        events: Option<Arc<Events>>,
        blocking: &BlockingLimit,
        metrics: &Arc<Metrics>,
    ) -> Self {
        let log = DecisionLog::new(limits.decisions_per_second, metrics.decisions_dropped.clone());
        let shared = Shared { metrics: metrics.clone(), log, events, blocking: blocking.clone() };
        Self { inner: Arc::new(inner), shared: Arc::new(shared) }
    }
}

impl<S> Service<Arc<Admission>> for Reply<S>
where
    S: Service<Arc<Admission>, Response = Decision, Error = TransientError, Future: Send>,
    S: Clone + Send + Sync + 'static,
{
    type Response = FullResponse;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<FullResponse, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, admission: Arc<Admission>) -> Self::Future {
        let Self { inner, shared } = self.clone();
        Box::pin(async move {
            // With no policy to evaluate there is nothing to queue for, though an exception may be noted.
            let admitted = match admission.matches_nothing() {
                true => Ok(admission.admit().await),
                false => S::clone(&inner).oneshot(admission.clone()).await,
            };
            let decision = match admitted {
                Ok(decision) => decision,
                Err(error) => Box::pin(admission.fail(&error)).await,
            };
            shared.record(&admission, &decision);
            let is_large = decision.patch().is_some_and(|patch| patch.json().len() > LARGE_BYTES);
            let respond = move || answer::respond(&admission.review, &decision);
            let response = match is_large {
                true => Box::pin(shared.blocking.run(respond)).await.ok().and_then(Result::ok),
                false => respond().ok(),
            };
            Ok(response.unwrap_or_else(|| Rejection::Crashed.into_response()))
        })
    }
}

impl Shared {
    fn record(&self, admission: &Admission, decision: &Decision) {
        // A template that goes unchecked under Warn lets nothing in: its Pods are still checked.
        for outcome in decision.with_effect(Effect::FailedOpen).filter(|it| !it.is_advisory()) {
            self.metrics.fail_open.with_label_values(&[outcome.finding.cause_label()]).inc();
        }
        decision.observe(admission);
        self.log.write(admission, decision);
        if let Some(events) = &self.events
            && let Some(denial) = wording::denial(decision)
        {
            events.record(&admission.review, denial);
        }
        let used = admission.options.now.elapsed().unwrap_or_default();
        let left = admission.options.deadline.saturating_duration_since(Instant::now());
        let allowed = (used + left).max(Duration::from_nanos(1));
        self.metrics.deadline_used.observe(used.div_duration_f64(allowed));
        if traces::enabled() {
            annotate_span(admission, decision);
        }
    }
}

fn annotate_span(admission: &Admission, decision: &Decision) {
    let request = admission.review.attributes();
    let facts = [
        ("usher.phase", admission.options.phase.as_str()),
        ("usher.operation", request.operation.as_str()),
        ("usher.resource", request.resource.name),
    ];
    let facts = facts.into_iter().map(|(key, value)| KeyValue::new(key, value.to_owned()));
    let results = decision.remarks().map(|(policy, result, _)| {
        KeyValue::new(format!("usher.policy.{}", policy.name), result.as_str())
    });
    opentelemetry::Context::current().span().set_attributes(facts.chain(results));
}
