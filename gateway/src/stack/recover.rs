//! A panic is an error of that review alone, and follows the failure policies like any other.

use std::{
    panic::AssertUnwindSafe,
    task::{Context, Poll},
    thread,
};

use futures_util::future::{CatchUnwind, FutureExt, Map};
use tower::Service;
use usher_workers::{engine::Decision, runtime::TransientError};

use super::context::Admitted;

#[derive(Clone)]
pub(super) struct Recover<S> {
    inner: S,
}

impl<S> Recover<S> {
    pub(super) fn new(inner: S) -> Self {
        Self { inner }
    }
}

impl<S: Service<R, Response = Decision, Error = TransientError>, R> Service<R> for Recover<S> {
    type Response = Decision;
    type Error = TransientError;
    type Future =
        Map<CatchUnwind<AssertUnwindSafe<S::Future>>, fn(thread::Result<Admitted>) -> Admitted>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), TransientError>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: R) -> Self::Future {
        let caught = AssertUnwindSafe(self.inner.call(request)).catch_unwind();
        caught.map(|caught| caught.unwrap_or(Err(TransientError::Panicked)))
    }
}
