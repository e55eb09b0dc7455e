//! From a signal to the exit: go unready, keep accepting while endpoints catch up, then close.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub(crate) struct Lifecycle {
    /// Read for every answer, which a token's lock would make threads contend for.
    draining: AtomicBool,
    drain_began: CancellationToken,
    closing: CancellationToken,
}

impl Lifecycle {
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
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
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
