//! Latency and outcome metrics.

use std::convert::Infallible;

use http::{Request, Response};
use prometheus::{Histogram, IntCounter, IntGauge};
use tokio::time::Instant;
use usher_workers::admission::Phase;

use super::{
    ResponseBody, route,
    stage::{Next, Stage},
};
use crate::telemetry::Metrics;

/// Left in a response's extensions by the layer that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Allowed,
    Denied,
    NotNow,
    FailedOpen,
    /// No review, or past a limit.
    Rejected,
    /// Usher's own failure: not loaded, or a panic.
    Error,
    /// The caller hung up first.
    Abandoned,
}

const OUTCOMES: [&str; 7] =
    ["allowed", "denied", "not_now", "failed_open", "rejected", "error", "abandoned"];

pub(super) struct Measure {
    phases: [PhaseMetrics; 2],
    in_flight: IntGauge,
}

struct PhaseMetrics {
    duration: Histogram,
    outcomes: [IntCounter; OUTCOMES.len()],
}

impl Measure {
    pub(super) fn new(metrics: &Metrics) -> Self {
        let phases =
            [Phase::Validate, Phase::Mutate].map(Phase::as_str).map(|phase| PhaseMetrics {
                duration: metrics.review_duration.with_label_values(&[phase]),
                outcomes: OUTCOMES
                    .map(|outcome| metrics.reviews.with_label_values(&[phase, outcome])),
            });
        Self { phases, in_flight: metrics.in_flight.clone() }
    }
}

impl<B: Send, N> Stage<Request<B>, N> for Measure
where
    N: Next<Request<B>, Result<Response<ResponseBody>, Infallible>>,
{
    type Response = Response<ResponseBody>;
    type Error = Infallible;

    async fn run(&self, request: Request<B>, next: &N) -> Result<Self::Response, Infallible> {
        let Some((phase, _)) = route::route(request.uri().path()) else {
            return next.send(request).await;
        };
        self.in_flight.inc();
        let mut timing =
            Timing { measure: self, phase, since: Instant::now(), outcome: Outcome::Abandoned };
        let response = next.send(request).await?;
        timing.outcome = response.extensions().get().copied().unwrap_or(Outcome::Error);
        Ok(response)
    }
}

/// Records when dropped, so that a review whose caller gave up is counted too.
struct Timing<'a> {
    measure: &'a Measure,
    phase: Phase,
    since: Instant,
    outcome: Outcome,
}

impl Drop for Timing<'_> {
    fn drop(&mut self) {
        let metrics = &self.measure.phases[self.phase as usize];
        metrics.duration.observe(self.since.elapsed().as_secs_f64());
        metrics.outcomes[self.outcome as usize].inc();
        self.measure.in_flight.dec();
    }
}
