//! Where CEL runs. Nearly every evaluation takes microseconds and runs on the async thread. One
//! that takes longer is stopped, which is safe since it has no effects, and run again on a thread.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use tokio::{sync::oneshot, time::Instant};
use usher_cel::Arena;

use super::Admission;
use crate::{
    admission::TransientError,
    policy::expression::{Context, Interrupted},
    runtime::fair_queue::FairQueue,
};

/// How often one call may be polled for interruption, each time after about 0.1 ms of work, before
/// it has to leave the async thread.
const QUICK_POLLS: u32 = 10;
/// Far fewer than the stack admits, so that slow requests cannot take every place there.
const SLOW_QUEUE: usize = 128;

#[derive(Default)]
pub(super) struct QuickLane {
    arena: Arena,
    polls: u32,
}

impl QuickLane {
    /// `None` if the job belongs in the slow lane.
    pub(super) fn run<T>(
        &mut self,
        job: impl FnOnce(Context<'_>) -> Result<T, Interrupted>,
    ) -> Option<Result<T, TransientError>> {
        self.arena.reset();
        let polls = Cell::new(self.polls);
        let interrupt = || polls.replace(polls.get() + 1) >= QUICK_POLLS;
        let context = Context { arena: &self.arena, interrupt: &interrupt };
        let outcome = catch_unwind(AssertUnwindSafe(|| job(context)));
        self.polls = polls.get();
        outcome.map(Result::ok).map_err(|_| TransientError::Panicked).transpose()
    }
}

pub(super) struct SlowLane(FairQueue);

impl SlowLane {
    pub(super) fn new(threads: usize) -> Self {
        Self(FairQueue::new(threads, SLOW_QUEUE))
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        admission: &Arc<Admission>,
        deadline: Instant,
        job: impl FnOnce(&Admission, Context<'_>) -> Result<T, Interrupted> + Send + 'static,
    ) -> Result<T, TransientError> {
        if Instant::now() >= deadline {
            return Err(TransientError::OutOfTime);
        }
        let permit = self.0.enter(|| admission.review.tenant(), deadline).await?;
        let admission = admission.clone();
        let (done, outcome) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            // The receiver goes at the deadline, or when the caller hangs up.
            let result = job(
                &admission,
                Context { arena: &Arena::default(), interrupt: &|| done.is_closed() },
            );
            drop(permit);
            _ = done.send(result);
        });
        match tokio::time::timeout_at(deadline, outcome).await {
            Ok(Ok(Ok(result))) => Ok(result),
            Ok(Err(_)) => Err(TransientError::Panicked),
            Ok(Ok(Err(Interrupted))) | Err(_) => Err(TransientError::OutOfTime),
        }
    }
}
