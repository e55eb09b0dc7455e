//! Continues the caller's trace.

use std::task::{Context, Poll};

use futures_util::future::Either;
use http::Request;
use opentelemetry::context::{FutureExt, WithContext};
use tower::Service;
use usher_workers::runtime::trace;

use crate::telemetry::traces;

#[derive(Clone)]
pub(crate) struct Trace<S> {
    inner: S,
    span: &'static str,
}

impl<S> Trace<S> {
    pub(crate) fn new(inner: S, span: &'static str) -> Self {
        Self { inner, span }
    }
}

impl<S: Service<Request<B>>, B> Service<Request<B>> for Trace<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = Either<S::Future, WithContext<S::Future>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        if !traces::enabled() {
            return Either::Left(self.inner.call(request));
        }
        let span = trace::serving(self.span, request.headers());
        Either::Right(self.inner.call(request).with_context(span))
    }
}
