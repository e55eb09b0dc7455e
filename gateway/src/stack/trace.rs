//! Continues the caller's trace.

use http::Request;
use opentelemetry::context::FutureExt;
use tower::Service;
use usher_workers::runtime::trace;

use super::stage::{Next, Stage};
use crate::telemetry::traces;

pub(crate) struct Trace(pub(crate) &'static str);

impl<B: Send, N> Stage<Request<B>, N> for Trace
where
    N: Service<Request<B>, Future: Send> + Clone + Send + Sync + 'static,
{
    type Response = N::Response;
    type Error = N::Error;

    async fn run(&self, request: Request<B>, next: &N) -> Result<N::Response, N::Error> {
        if !traces::enabled() {
            return next.send(request).await;
        }
        let context = trace::serving(self.0, request.headers());
        next.send(request).with_context(context).await
    }
}
