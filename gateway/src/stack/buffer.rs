//! Reads the body, within a limit for each and a limit for all together.

use std::{
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout_at},
};
use tower::{Service, ServiceExt};
use usher_workers::admission::{Options, review::LARGE_BYTES};

use super::{
    Limits,
    context::{FullResponse, RequestInfo},
    rejection::Rejection,
};
use crate::telemetry::Metrics;

/// A body takes its room once this much has come, so that a caller that only announces one holds none.
const FIRST_BYTES: usize = 4 << 10;

#[derive(Clone)]
pub(super) struct Buffer<S> {
    inner: Arc<S>,
    pools: Arc<Pools>,
}

/// The bytes that may be held. Ordinary reviews have a pool of their own, so that a few huge ones
/// cannot keep them out.
struct Pools {
    limits: Limits,
    ordinary: Semaphore,
    large: Semaphore,
    metrics: Arc<Metrics>,
}

impl<S> Buffer<S> {
    pub(super) fn new(inner: S, limits: Limits, metrics: &Arc<Metrics>) -> Self {
        let ordinary = limits.ordinary_bytes();
        let large = limits.buffered_bytes.saturating_sub(ordinary).max(limits.review_bytes);
        let pools = Pools {
            limits,
            ordinary: Semaphore::new(ordinary),
            large: Semaphore::new(large),
            metrics: metrics.clone(),
        };
        Self { inner: Arc::new(inner), pools: Arc::new(pools) }
    }
}

impl<S, B> Service<(RequestInfo, B)> for Buffer<S>
where
    S: Service<(Options, Bytes), Response = FullResponse, Error = Rejection, Future: Send>,
    S: Clone + Send + Sync + 'static,
    B: Body<Data = Bytes> + Send + 'static,
{
    type Response = FullResponse;
    type Error = Rejection;
    type Future = BoxFuture<'static, Result<FullResponse, Rejection>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Rejection>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, (info, body): (RequestInfo, B)) -> Self::Future {
        let Self { inner, pools } = self.clone();
        Box::pin(async move {
            // The room is held until the answer: the parsed review lives that long.
            let (bytes, _room) = pools.read(body, &info).await?;
            S::clone(&inner).oneshot((info.options, bytes)).await
        })
    }
}

impl Pools {
    async fn read<B>(
        &self,
        body: B,
        info: &RequestInfo,
    ) -> Result<(Bytes, SemaphorePermit<'_>), Rejection>
    where
        B: Body<Data = Bytes>,
    {
        let max = self.limits.review_bytes;
        let mut body = pin!(body);
        let declared = info.length;
        let deadline = info.options.deadline;
        if declared.is_some_and(|size| size > max) {
            return Err(Rejection::TooLarge(max));
        }
        let mut room = self.room(0, deadline).await?;
        let mut bytes = Vec::new();
        let mut since = Instant::now();
        while let Some(frame) = self.next_frame(body.as_mut(), deadline).await? {
            let Ok(data) = frame.into_data() else { continue };
            // A sender that only trickles must not keep its room until the deadline. 1 MB/s is enough.
            let size = bytes.len() + data.len();
            if Some(size) != declared
                && since.elapsed() > self.limits.read_timeout + Duration::from_micros(size as u64)
            {
                return Err(Rejection::TooSlow);
            }
            if size > max {
                return Err(Rejection::TooLarge(max));
            }
            if size > room.num_permits() && (size > FIRST_BYTES || Some(size) == declared) {
                // All at once: bodies that each grew by steps could hold one another up for good.
                let whole = declared.unwrap_or(if size > LARGE_BYTES { max } else { LARGE_BYTES });
                room = self.room(whole, deadline).await?;
                since = Instant::now();
                if bytes.is_empty() && Some(size) == declared {
                    return Ok((data, room));
                }
                bytes.reserve(declared.unwrap_or(size).saturating_sub(bytes.len()));
            }
            bytes.extend_from_slice(&data);
        }
        if bytes.len() > room.num_permits() {
            room = self.room(bytes.len(), deadline).await?;
        }
        // A body of unknown length has taken more room than it needs.
        drop(room.split(room.num_permits().saturating_sub(bytes.len())));
        Ok((bytes.into(), room))
    }

    /// Waits for half of the time that is left, and keeps the rest for reading and evaluating.
    async fn room(
        &self,
        bytes: usize,
        deadline: Instant,
    ) -> Result<SemaphorePermit<'_>, Rejection> {
        let pool = if bytes > LARGE_BYTES { &self.large } else { &self.ordinary };
        let bytes = u32::try_from(bytes).unwrap_or(u32::MAX);
        if let Ok(room) = pool.try_acquire_many(bytes) {
            return Ok(room);
        }
        let patience = deadline.saturating_duration_since(Instant::now()) / 2;
        let room = tokio::time::timeout(patience, pool.acquire_many(bytes)).await;
        room.ok().and_then(Result::ok).ok_or_else(|| {
            self.metrics.shed.with_label_values(&["buffer_full"]).inc();
            Rejection::NoRoom
        })
    }

    /// Waits for the read timeout or until the deadline, whichever is sooner.
    async fn next_frame<B: Body<Data = Bytes>>(
        &self,
        mut body: Pin<&mut B>,
        deadline: Instant,
    ) -> Result<Option<Frame<Bytes>>, Rejection> {
        let stalls = Instant::now() + self.limits.read_timeout;
        match timeout_at(stalls.min(deadline), body.frame()).await {
            Ok(frame) => frame.transpose().map_err(|_| Rejection::CutOff),
            Err(_) if stalls < deadline => Err(Rejection::Stalled(self.limits.read_timeout)),
            Err(_) => Err(Rejection::TooSlow),
        }
    }
}
