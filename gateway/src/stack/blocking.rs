//! Keeps long work that comes before the concurrency limit off the async threads, and bounded.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::Semaphore;
use usher_workers::admission::{
    Review,
    review::{LARGE_BYTES, ReviewError},
};

use super::rejection::Rejection;

/// How many pieces of work run at once. Parsing the largest review takes ten times its size for a
/// moment.
const THREADS: usize = 1;

#[derive(Clone)]
pub(crate) struct BlockingLimit(Arc<Semaphore>);

impl BlockingLimit {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Semaphore::new(THREADS)))
    }

    pub(crate) async fn parse(
        &self,
        body: Bytes,
        parse: fn(&[u8]) -> Result<Review, ReviewError>,
    ) -> Result<Review, Rejection> {
        match body.len() {
            0 => Err(Rejection::Empty),
            1..=LARGE_BYTES => Ok(parse(&body)?),
            _ => Ok(self.run(move || parse(&body)).await??),
        }
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Rejection> {
        let turn = self.0.clone().acquire_owned().await;
        let work = move || {
            let _turn = turn;
            work()
        };
        tokio::task::spawn_blocking(work).await.map_err(|_| Rejection::Crashed)
    }
}
