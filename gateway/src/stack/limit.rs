//! The concurrency limit and its queue.

use std::sync::Arc;

use futures_util::FutureExt;
use prometheus::IntGauge;
use tokio::time::Instant;
use usher_workers::{
    Call, Fault, Judgement,
    gate::{Gate, Permit, Shed},
};

use super::{
    Judged, Limits,
    stage::{Next, Stage},
};
use crate::telemetry::Metrics;

pub(super) struct Limit {
    gate: Gate,
    metrics: Arc<Metrics>,
}

impl Limit {
    pub(super) fn new(limits: Limits, metrics: Arc<Metrics>) -> Self {
        Self { gate: Gate::new(limits.concurrency, limits.queue), metrics }
    }

    async fn enter(&self, call: &Call) -> Result<Permit, Shed> {
        let mut entering =
            std::pin::pin!(self.gate.enter(|| call.review.tenant(), call.terms.deadline));
        if let Some(entered) = entering.as_mut().now_or_never() {
            self.metrics.queue_wait.observe(0.0);
            return entered;
        }
        let (since, _queued) = (Instant::now(), Queued::new(&self.metrics.queue_length));
        let entered = entering.await;
        self.metrics.queue_wait.observe(since.elapsed().as_secs_f64());
        entered
    }
}

impl<N: Next<Arc<Call>, Judged>> Stage<Arc<Call>, N> for Limit {
    type Response = Judgement;
    type Error = Fault;

    async fn run(&self, call: Arc<Call>, next: &N) -> Judged {
        let _permit = self.enter(&call).await.inspect_err(|shed| {
            let cause = match shed {
                Shed::QueueFull => "queue_full",
                Shed::TooLate => "too_late",
            };
            self.metrics.shed.with_label_values(&[cause]).inc();
        })?;
        next.send(call).await
    }
}

struct Queued<'a>(&'a IntGauge);

impl<'a> Queued<'a> {
    fn new(length: &'a IntGauge) -> Self {
        length.inc();
        Self(length)
    }
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}
