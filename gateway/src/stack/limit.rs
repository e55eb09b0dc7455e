//! The concurrency limit and its queue.

use std::{
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{FutureExt, future::BoxFuture};
use prometheus::IntGauge;
use tokio::time::Instant;
use tower::{Service, ServiceExt};
use usher_workers::{
    engine::{Admission, Decision},
    runtime::{
        TransientError,
        fair_queue::{FairQueue, Permit, Shed},
    },
};

use super::{Limits, context::Admitted};
use crate::telemetry::Metrics;

#[derive(Clone)]
pub(super) struct Limit<S> {
    inner: S,
    shared: Arc<Shared>,
}

struct Shared {
    queue: FairQueue,
    metrics: Arc<Metrics>,
}

/// A place in the gauge of the queue's length.
struct Queued<'a>(&'a IntGauge);

impl<S> Limit<S> {
    pub(super) fn new(inner: S, limits: Limits, metrics: &Arc<Metrics>) -> Self {
        let queue = FairQueue::new(limits.concurrency, limits.queue);
        Self { inner, shared: Arc::new(Shared { queue, metrics: metrics.clone() }) }
    }
}

impl<S> Service<Arc<Admission>> for Limit<S>
where
    S: Service<Arc<Admission>, Response = Decision, Error = TransientError, Future: Send>,
    S: Clone + Send + 'static,
{
    type Response = Decision;
    type Error = TransientError;
    type Future = BoxFuture<'static, Admitted>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), TransientError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, admission: Arc<Admission>) -> Self::Future {
        let Self { inner, shared } = self.clone();
        Box::pin(async move {
            let _permit = shared.enter(&admission).await.inspect_err(|shed| {
                let cause = match shed {
                    Shed::QueueFull => "queue_full",
                    Shed::TooLate => "too_late",
                };
                shared.metrics.shed.with_label_values(&[cause]).inc();
            })?;
            inner.oneshot(admission).await
        })
    }
}

impl Shared {
    async fn enter(&self, admission: &Admission) -> Result<Permit, Shed> {
        let tenant = || admission.review.tenant();
        let mut entering = pin!(self.queue.enter(tenant, admission.options.deadline));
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
