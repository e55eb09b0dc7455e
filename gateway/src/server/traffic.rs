//! What a connection has been doing, for the watchdog that ends stalled and idle ones.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, ReadBuf};

#[derive(Default)]
pub(super) struct Traffic {
    started: AtomicUsize,
    finished: AtomicUsize,
    /// Bytes have come since the last answer.
    unanswered: AtomicBool,
    /// An answer has told the caller to go elsewhere.
    pub(super) dismissed: AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Activity {
    Answering,
    /// A request's headers have begun, after so many earlier requests.
    Reading(usize),
    Idle(usize),
}

impl Traffic {
    pub(super) fn activity(&self) -> Activity {
        match self.started.load(Relaxed) {
            started if started != self.finished.load(Relaxed) => Activity::Answering,
            started if self.unanswered.load(Relaxed) => Activity::Reading(started),
            started => Activity::Idle(started),
        }
    }

    pub(super) fn begin(self: &Arc<Self>) -> Answering {
        self.started.fetch_add(1, Relaxed);
        Answering(self.clone())
    }
}

pub(super) struct Answering(pub(super) Arc<Traffic>);

impl Drop for Answering {
    fn drop(&mut self) {
        self.0.unanswered.store(false, Relaxed);
        self.0.finished.fetch_add(1, Relaxed);
    }
}

/// A stream that tells `Traffic` when bytes come.
pub(super) struct Watched<'a, S> {
    pub(super) stream: &'a mut S,
    pub(super) traffic: &'a Traffic,
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = ready!(Pin::new(&mut *self.stream).poll_read(cx, buffer));
        self.traffic.unanswered.store(true, Relaxed);
        Poll::Ready(read)
    }
}

impl<S: tokio::io::AsyncWrite + Unpin> tokio::io::AsyncWrite for Watched<'_, S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_shutdown(cx)
    }
}
