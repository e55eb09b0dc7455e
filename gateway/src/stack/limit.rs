//! The concurrency limit and its queue.

use std::sync::Arc;

use futures_util::FutureExt;
use prometheus::IntGauge;
use tokio::time::Instant;
use usher_workers::{
    admission::{Evaluation, TransientError},
    engine::Admission,
    runtime::fair_queue::{FairQueue, Permit, Shed},
};

use super::{
    Judged, Limits,
    stage::{Next, Stage},
};
use crate::telemetry::Metrics;

pub(super) struct Limit {
    queue: FairQueue,
    metrics: Arc<Metrics>,
}

impl Limit {
    pub(super) fn new(limits: Limits, metrics: Arc<Metrics>) -> Self {
        Self { queue: FairQueue::new(limits.concurrency, limits.queue), metrics }
    }

    async fn enter(&self, admission: &Admission) -> Result<Permit, Shed> {
        let mut entering = std::pin::pin!(
            self.queue.enter(|| admission.review.tenant(), admission.options.deadline)
        );
        if let Some(entered) = entering.as_mut().now_or_never() {
            self.metrics.queue_wait.observe(0.0);
            return entered;
        }
        let since = Instant::now();
        let _queued = Queued::new(&self.metrics.queue_length);
        let entered = entering.await;
        self.metrics.queue_wait.observe(since.elapsed().as_secs_f64());
        entered
    }
}

impl<N: Next<Arc<Admission>, Judged>> Stage<Arc<Admission>, N> for Limit {
    type Response = Evaluation;
    type Error = TransientError;

    async fn run(&self, admission: Arc<Admission>, next: &N) -> Judged {
        let _permit = self.enter(&admission).await.inspect_err(|shed| {
            let cause = match shed {
                Shed::QueueFull => "queue_full",
                Shed::TooLate => "too_late",
            };
            self.metrics.shed.with_label_values(&[cause]).inc();
        })?;
        next.send(admission).await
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
