//! Callers that keep working until they are stopped, or the test ends.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::{expect, until};

pub struct Load {
    tally: Arc<Tally>,
    callers: JoinSet<()>,
}

#[derive(Default)]
struct Tally {
    started: AtomicUsize,
    done: AtomicUsize,
    stopped: AtomicBool,
    faults: Mutex<Vec<String>>,
}

impl Load {
    /// `call` is given a serial number. It returns whether to go on, or what went wrong.
    pub fn start<F>(callers: usize, call: impl Fn(usize) -> F + Clone + Send + 'static) -> Self
    where
        F: Future<Output = Result<bool, String>> + Send,
    {
        let tally = Arc::new(Tally::default());
        let caller = |_| {
            let tally = tally.clone();
            let call = call.clone();
            async move {
                while !tally.stopped.load(Relaxed) && tally.faults.lock().len() < 10 {
                    match call(tally.started.fetch_add(1, Relaxed)).await {
                        Ok(true) => _ = tally.done.fetch_add(1, Relaxed),
                        Ok(false) => break,
                        Err(fault) => tally.faults.lock().push(fault),
                    }
                }
            }
        };
        Self { callers: (0..callers).map(caller).collect(), tally }
    }

    pub async fn let_run(&self, calls: usize) {
        let goal = self.tally.done.load(Relaxed) + calls;
        until("more calls", async || {
            self.assert_faultless();
            expect(self.tally.done.load(Relaxed) >= goal, &self.tally.done)
        })
        .await;
    }

    fn assert_faultless(&self) {
        assert_eq!(*self.tally.faults.lock(), Vec::<String>::new());
    }

    /// The number of calls, all of which went right.
    pub async fn finish(self) -> usize {
        self.tally.stopped.store(true, Relaxed);
        self.run_out().await
    }

    /// The same, once the callers have stopped by themselves.
    pub async fn run_out(mut self) -> usize {
        std::mem::take(&mut self.callers).join_all().await;
        self.assert_faultless();
        self.tally.done.load(Relaxed)
    }
}
