//! No user and no namespace may hold more than half of the buffer for ordinary reviews. The buffer
//! cannot see to that itself: who sent a review is known only once it has been read.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use tower::Service;
use usher_workers::{
    engine::{Admission, Decision},
    runtime::{TransientError, fair_queue::Tenant},
};

use super::{Limits, context::Admitted};
use crate::telemetry::Metrics;

#[derive(Clone)]
pub(super) struct Share<S> {
    inner: S,
    shared: Arc<Shared>,
}

struct Shared {
    max_bytes: usize,
    /// The bytes that each slot's users or namespaces hold.
    held: [AtomicUsize; Tenant::SLOTS],
    metrics: Arc<Metrics>,
}

/// One review's bytes, which count against its tenant until this is dropped.
struct Hold {
    shared: Arc<Shared>,
    slots: [usize; 2],
    bytes: usize,
}

impl<S> Share<S> {
    pub(super) fn new(inner: S, limits: Limits, metrics: &Arc<Metrics>) -> Self {
        let shared = Shared {
            max_bytes: limits.ordinary_bytes() / 2,
            held: [const { AtomicUsize::new(0) }; Tenant::SLOTS],
            metrics: metrics.clone(),
        };
        Self { inner, shared: Arc::new(shared) }
    }

    /// Counts `bytes` against a tenant's share until the result is dropped. `None` if the tenant
    /// already holds its whole share.
    fn hold(&self, tenant: Tenant, bytes: usize) -> Option<Hold> {
        let slots = tenant.slots();
        let held_before = slots.map(|slot| self.shared.held[slot].fetch_add(bytes, Relaxed));
        let hold = Hold { shared: self.shared.clone(), slots, bytes };
        held_before.iter().all(|held| *held < self.shared.max_bytes).then_some(hold)
    }
}

impl<S> Service<Arc<Admission>> for Share<S>
where
    S: Service<Arc<Admission>, Response = Decision, Error = TransientError, Future: Send + 'static>,
{
    type Response = Decision;
    type Error = TransientError;
    type Future = BoxFuture<'static, Admitted>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), TransientError>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, admission: Arc<Admission>) -> Self::Future {
        let review = &admission.review;
        let bytes = if review.is_large() { 0 } else { review.bytes() };
        let Some(hold) = self.hold(review.tenant(), bytes) else {
            self.shared.metrics.shed.with_label_values(&["buffer_full"]).inc();
            return Box::pin(async { Err(TransientError::Overloaded) });
        };
        let admitting = self.inner.call(admission);
        Box::pin(async move {
            let _hold = hold;
            admitting.await
        })
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        for slot in self.slots {
            self.shared.held[slot].fetch_sub(self.bytes, Relaxed);
        }
    }
}
