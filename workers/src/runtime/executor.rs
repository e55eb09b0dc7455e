//! Where CPU-bound work runs. Nearly all of it takes microseconds, and runs inline on the async
//! thread. Work that takes longer is stopped, and run again on a blocking thread.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use tokio::{sync::oneshot, time::Instant};
use usher_cel::Arena;

use super::{
    Context, Interrupted, TransientError,
    fair_queue::{FairQueue, Tenant},
};

/// How often inline work may be polled before it has to leave the async thread: about 1 ms.
pub(crate) const INLINE_POLLS: u32 = 10;
/// How long a review may use the async thread before it lets other tasks run.
const SLICE: Duration = Duration::from_micros(500);
/// How many pieces of work may wait: far fewer than the stack admits, so that slow reviews cannot
/// take every place there.
const MAX_WAITING: usize = 128;

/// One review's use of the async thread since it last yielded.
pub(crate) struct Slice {
    arena: Arena,
    ends: Instant,
    polls_left: u32,
    /// Whether some work has used up its polls, or has had to leave the thread. The rest of the review
    /// then gets little time on it.
    has_overrun: bool,
}

impl Slice {
    pub(crate) fn new(now: Instant) -> Self {
        Self {
            arena: Arena::default(),
            ends: now + SLICE,
            polls_left: INLINE_POLLS,
            has_overrun: false,
        }
    }

    /// A slice for work that is known to be slow.
    pub(crate) fn overrun() -> Self {
        Self { polls_left: 0, has_overrun: true, ..Self::new(Instant::now()) }
    }

    /// Runs `work` on this thread. `None` if it takes too long for that.
    #[inline]
    pub(crate) fn inline<T>(
        &mut self,
        work: impl FnOnce(&Context<'_>) -> Result<T, Interrupted>,
    ) -> Option<Result<T, TransientError>> {
        self.arena.reset();
        let polls = Cell::new(self.polls_left);
        let ended =
            catch_unwind(AssertUnwindSafe(|| Context::within_polls(&self.arena, &polls, work)));
        self.polls_left = polls.get();
        self.has_overrun |= self.polls_left == 0 || matches!(ended, Ok(Err(Interrupted)));
        ended.map(Result::ok).map_err(|_| TransientError::Panicked).transpose()
    }

    pub(crate) fn is_used_up(&self, now: Instant) -> bool {
        now >= self.ends
    }

    /// Lets other tasks run if the slice is used up at `now`. Returns the time afterwards.
    pub(crate) async fn yield_if_used_up(&mut self, now: Instant) -> Instant {
        if !self.is_used_up(now) {
            return now;
        }
        tokio::task::yield_now().await;
        let now = Instant::now();
        self.ends = now + SLICE;
        self.polls_left = if self.has_overrun { 0 } else { INLINE_POLLS };
        now
    }
}

/// The blocking threads, which tenants take turns on.
#[derive(Clone)]
pub struct Executor {
    threads: FairQueue,
}

impl Executor {
    /// An executor that runs at most `threads` pieces of long work at once.
    pub fn new(threads: usize) -> Self {
        Self { threads: FairQueue::new(threads, MAX_WAITING) }
    }

    /// An executor with a thread for each core.
    pub fn for_all_cores() -> Self {
        Self::new(std::thread::available_parallelism().map_or(1, usize::from))
    }

    /// Runs `work` inline if it is quick, and otherwise on a blocking thread, with a clone of `shared`.
    pub(crate) async fn run<S: Clone + Send + 'static, T: Send + 'static>(
        &self,
        slice: &mut Slice,
        tenant: impl FnOnce() -> Tenant,
        deadline: Instant,
        shared: &S,
        work: impl Fn(&S, &Context<'_>) -> Result<T, Interrupted> + Send + 'static,
    ) -> Result<T, TransientError> {
        if let Some(ended) = slice.inline(|context| work(shared, context)) {
            return ended;
        }
        let shared = shared.clone();
        Box::pin(self.spawn_blocking(tenant, deadline, move |context| work(&shared, context))).await
    }

    async fn spawn_blocking<T: Send + 'static>(
        &self,
        tenant: impl FnOnce() -> Tenant,
        deadline: Instant,
        work: impl FnOnce(&Context<'_>) -> Result<T, Interrupted> + Send + 'static,
    ) -> Result<T, TransientError> {
        if Instant::now() >= deadline {
            return Err(TransientError::OutOfTime);
        }
        let permit = self.threads.enter(tenant, deadline).await?;
        let (done, ended) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            // The receiver is dropped at the deadline, or when the caller hangs up.
            let result = work(&Context::new(&Arena::default(), &|| done.is_closed()));
            drop(permit);
            _ = done.send(result);
        });
        match tokio::time::timeout_at(deadline, ended).await {
            Ok(Ok(Ok(result))) => Ok(result),
            Ok(Err(_)) => Err(TransientError::Panicked),
            Ok(Ok(Err(Interrupted))) | Err(_) => Err(TransientError::OutOfTime),
        }
    }
}
