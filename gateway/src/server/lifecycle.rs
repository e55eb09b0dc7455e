//! From a signal to the exit: go unready, keep accepting while endpoints catch up, then close.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

const PULSE: Duration = Duration::from_secs(1);
/// How long the main runtime may be silent before `/livez` fails. By then the API server has given
/// up on the reviews that were waiting.
const STUCK: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Lifecycle {
    /// Whether shutdown has begun. It is read for every answer, so a token's lock would make
    /// threads contend.
    draining: AtomicBool,
    drain_began: CancellationToken,
    closing: CancellationToken,
    /// When the runtime that serves reviews last ran a task of ours.
    pulse: Mutex<Option<Instant>>,
}

impl Lifecycle {
    pub(crate) async fn keep_pulse(self: Arc<Self>) {
        loop {
            *self.pulse.lock() = Some(Instant::now());
            tokio::time::sleep(PULSE).await;
        }
    }

    pub(crate) fn is_stuck(&self) -> bool {
        self.pulse.lock().is_some_and(|last| last.elapsed() > STUCK)
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.draining.load(Relaxed)
    }

    pub(crate) fn draining(&self) -> &CancellationToken {
        &self.drain_began
    }

    pub(crate) fn closing(&self) -> &CancellationToken {
        &self.closing
    }

    /// Takes the signals over at once. Ctrl-C, or a second signal, skips the delay.
    pub(crate) fn follow_signals(&self, delay: Duration) -> Result<impl Future<Output = ()>> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        Ok(async move {
            let delay = tokio::select! {
                _ = terminate.recv() => delay,
                _ = interrupt.recv() => Duration::ZERO,
            };
            self.draining.store(true, Relaxed);
            self.drain_began.cancel();
            tracing::info!(?delay, "draining");
            tokio::select! {
                () = tokio::time::sleep(delay) => {}
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            self.closing.cancel();
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_runtime_that_no_longer_runs_the_pulse_is_stuck() {
        let lifecycle = Arc::new(Lifecycle::default());
        let pulse = tokio::spawn(lifecycle.clone().keep_pulse());
        tokio::time::sleep(3 * STUCK).await;
        assert!(!lifecycle.is_stuck());
        pulse.abort();
        tokio::time::sleep(STUCK + 2 * PULSE).await;
        assert!(lifecycle.is_stuck());
    }
}
