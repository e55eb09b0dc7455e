//! Records each review's latency and outcome.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use http::{Request, Response};
use pin_project_lite::pin_project;
use prometheus::{Histogram, IntCounter, IntGauge};
use tokio::time::Instant;
use tower::Service;
use usher_workers::admission::Phase;

use super::context::{Outcome, parse_path};
use crate::telemetry::Metrics;

/// The values of the `outcome` label, in the order of [`Outcome`].
const OUTCOMES: [&str; 7] =
    ["allowed", "denied", "not_now", "failed_open", "rejected", "error", "abandoned"];

#[derive(Clone)]
pub(super) struct Measure<S> {
    inner: S,
    series: Arc<Series>,
}

struct Series {
    phases: [PhaseSeries; 2],
    in_flight: IntGauge,
}

struct PhaseSeries {
    duration: Histogram,
    outcomes: [IntCounter; OUTCOMES.len()],
}

pin_project! {
    pub(super) struct ResponseFuture<F> {
        #[pin]
        inner: F,
        timing: Option<Timing>,
    }
}

/// One review's measurement. It is recorded when dropped, so that an abandoned review counts too.
struct Timing {
    series: Arc<Series>,
    phase: Phase,
    since: Instant,
    outcome: Outcome,
}

impl<S> Measure<S> {
    pub(super) fn new(inner: S, metrics: &Metrics) -> Self {
        let phases = Phase::ALL.map(Phase::as_str).map(|phase| PhaseSeries {
            duration: metrics.review_duration.with_label_values(&[phase]),
            outcomes: OUTCOMES.map(|outcome| metrics.reviews.with_label_values(&[phase, outcome])),
        });
        Self { inner, series: Arc::new(Series { phases, in_flight: metrics.in_flight.clone() }) }
    }
}

impl<S: Service<Request<B>>, B> Service<Request<B>> for Measure<S>
where
    ResponseFuture<S::Future>: Future<Output = Result<S::Response, S::Error>>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let timing = parse_path(request.uri().path()).map(|(phase, ..)| {
            self.series.in_flight.inc();
            let series = self.series.clone();
            Timing { series, phase, since: Instant::now(), outcome: Outcome::Abandoned }
        });
        ResponseFuture { inner: self.inner.call(request), timing }
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for ResponseFuture<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let response = ready!(this.inner.poll(context));
        if let (Some(mut timing), Ok(response)) = (this.timing.take(), &response) {
            timing.outcome = response.extensions().get().copied().unwrap_or(Outcome::Error);
        }
        Poll::Ready(response)
    }
}

impl Drop for Timing {
    fn drop(&mut self) {
        let series = &self.series.phases[self.phase as usize];
        series.duration.observe(self.since.elapsed().as_secs_f64());
        series.outcomes[self.outcome as usize].inc();
        self.series.in_flight.dec();
    }
}
