//! No user and no namespace may hold more than half of the buffer for ordinary reviews. The buffer
//! cannot see to that itself: who sent a review is known only once it has been read.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use usher_workers::{
    admission::{Evaluation, TransientError},
    engine::Admission,
    runtime::fair_queue::Tenant,
};

use super::{
    Judged, Limits,
    stage::{Next, Stage},
};
use crate::telemetry::Metrics;

pub(super) struct Share {
    max_bytes: usize,
    held: [AtomicUsize; Tenant::SLOTS],
    metrics: Arc<Metrics>,
}

impl Share {
    pub(super) fn new(limits: Limits, metrics: Arc<Metrics>) -> Self {
        Self {
            max_bytes: limits.ordinary_bytes() / 2,
            held: [const { AtomicUsize::new(0) }; Tenant::SLOTS],
            metrics,
        }
    }
}

impl<N: Next<Arc<Admission>, Judged>> Stage<Arc<Admission>, N> for Share {
    type Response = Evaluation;
    type Error = TransientError;

    async fn run(&self, admission: Arc<Admission>, next: &N) -> Judged {
        let bytes = if admission.review.is_large() { 0 } else { admission.review.bytes() };
        let holds =
            admission.review.tenant().slots().map(|slot| Hold::new(&self.held[slot], bytes));
        if holds.iter().any(|hold| hold.before >= self.max_bytes) {
            self.metrics.shed.with_label_values(&["buffer_full"]).inc();
            return Err(TransientError::Overloaded);
        }
        next.send(admission).await
    }
}

struct Hold<'a> {
    held: &'a AtomicUsize,
    bytes: usize,
    before: usize,
}

impl<'a> Hold<'a> {
    fn new(held: &'a AtomicUsize, bytes: usize) -> Self {
        Self { held, bytes, before: held.fetch_add(bytes, Relaxed) }
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.held.fetch_sub(self.bytes, Relaxed);
    }
}
