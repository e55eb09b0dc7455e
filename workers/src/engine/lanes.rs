//! Where CEL runs. Nearly every evaluation takes microseconds and runs on the async thread. One
//! that takes longer is stopped, which is safe since it has no effects, and run again on a thread.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use tokio::{sync::oneshot, time::Instant};
use usher_cel::Arena;

use crate::{
    Call,
    finding::Fault,
    gate::Gate,
    policy::expression::{Interrupted, Pace},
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
        job: impl FnOnce(Pace<'_>) -> Result<T, Interrupted>,
    ) -> Option<Result<T, Fault>> {
        self.arena.reset();
        let polls = Cell::new(self.polls);
        let interrupt = || polls.replace(polls.get() + 1) >= QUICK_POLLS;
        let pace = Pace { arena: &self.arena, interrupt: &interrupt };
        let outcome = catch_unwind(AssertUnwindSafe(|| job(pace)));
        self.polls = polls.get();
        outcome.map(Result::ok).map_err(|_| Fault::Panicked).transpose()
    }
}

pub(super) struct SlowLane(Gate);

impl SlowLane {
    pub(super) fn new(threads: usize) -> Self {
        Self(Gate::new(threads, SLOW_QUEUE))
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        call: &Arc<Call>,
        deadline: Instant,
        job: impl FnOnce(&Call, Pace<'_>) -> Result<T, Interrupted> + Send + 'static,
    ) -> Result<T, Fault> {
        if Instant::now() >= deadline {
            return Err(Fault::OutOfTime);
        }
        let permit = self.0.enter(|| call.review.tenant(), deadline).await?;
        let (call, (done, outcome)) = (call.clone(), oneshot::channel());
        tokio::task::spawn_blocking(move || {
            // The receiver goes at the deadline, or when the caller hangs up.
            let result =
                job(&call, Pace { arena: &Arena::default(), interrupt: &|| done.is_closed() });
            drop(permit);
            _ = done.send(result);
        });
        match tokio::time::timeout_at(deadline, outcome).await {
            Ok(Ok(Ok(result))) => Ok(result),
            Ok(Err(_)) => Err(Fault::Panicked),
            Ok(Ok(Err(Interrupted))) | Err(_) => Err(Fault::OutOfTime),
        }
    }
}
