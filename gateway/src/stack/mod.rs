//! The request path: one layer a file, composed here.

mod answer; // A verdict in the API server's terms.
mod blocking; // Where a large body is parsed.
mod buffer; // How many bytes may be held.
mod deadline; // How long a review may take.
mod limit; // How many are judged at once.
mod measure; // How long it all took.
pub(crate) mod own; // Reviews that are about Usher itself.
mod recover; // What a panic becomes.
mod rejection; // What is said to a request that is no review.
mod reply; // The one exit for reviews.
mod route; // Which requests are reviews at all.
mod select; // Which policies a review is for.
mod share; // How much of the buffer one tenant may hold.
pub(crate) mod stage;
#[cfg(test)]
mod tests;
pub(crate) mod trace; // Whose trace it is part of.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::body::Body;
use tower::{BoxError, Service, ServiceBuilder, util::BoxCloneSyncService};
use tower_http::{catch_panic::CatchPanicLayer, timeout::RequestBodyTimeoutLayer};
use usher_workers::{
    admission::{Evaluation, TransientError, review::LARGE_BYTES},
    engine::Admission,
};

pub(crate) use self::{blocking::BlockingLimit, deadline::MAX_TIMEOUT};
use self::{
    buffer::Buffer,
    deadline::Deadline,
    limit::Limit,
    measure::Measure,
    recover::Recover,
    reply::Reply,
    route::Route,
    select::Select,
    share::Share,
    stage::{Next, layer},
    trace::Trace,
};
use crate::{cluster::namespaces::Namespaces, store::PolicyStore, telemetry::Metrics};

pub(crate) type ResponseBody = UnsyncBoxBody<Bytes, io::Error>;
type Answered = Response<Full<Bytes>>;
type Judged = Result<Evaluation, TransientError>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) review_bytes: usize,
    pub(crate) buffered_bytes: usize,
    pub(crate) read_timeout: Duration,
    pub(crate) concurrency: usize,
    pub(crate) queue: usize,
    pub(crate) decisions_per_second: usize,
}

impl Limits {
    /// The part of the buffer that is kept for reviews of an ordinary size.
    fn ordinary_bytes(self) -> usize {
        (self.buffered_bytes / 4).max(LARGE_BYTES)
    }
}

pub(crate) fn build<B>(
    limits: Limits,
    policy_store: Arc<PolicyStore>,
    namespaces: Option<Arc<Namespaces>>,
    parser: BlockingLimit,
    metrics: Arc<Metrics>,
    judge: Guarded,
) -> impl Service<Request<B>, Response = Response<ResponseBody>, Error = Infallible, Future: Send>
+ Clone
+ Send
+ Sync
+ use<B>
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    ServiceBuilder::new()
        .layer(layer(Measure::new(&metrics))) // Outermost, so that every answer is counted.
        .layer(layer(Trace("review")))
        .map_response(with_plain_error)
        .layer(CatchPanicLayer::new()) // A panic before the uid is known can only be HTTP 500.
        .layer(RequestBodyTimeoutLayer::new(limits.read_timeout))
        .layer(layer(Route))
        .layer(layer(Buffer::new(limits, metrics.clone())))
        .layer(layer(Select { policy_store, namespaces, parser, compiler: BlockingLimit::new() })) // Above the queue: what no policy matches never waits.
        .layer(layer(Reply::new(limits, metrics.clone()))) // Every fault below becomes a review.
        .layer(layer(Share::new(limits, metrics)))
        .service(judge)
}

pub(crate) type Guarded = BoxCloneSyncService<Arc<Admission>, Evaluation, TransientError>;

/// The lower half, which a worker's calls from gateways pass through too.
pub(crate) fn guard(
    limits: Limits,
    metrics: Arc<Metrics>,
    judge: impl Next<Arc<Admission>, Judged>,
) -> Guarded {
    let guarded = ServiceBuilder::new()
        .layer(layer(Recover))
        .layer(layer(Deadline)) // Above the queue, so that waiting uses up the same time.
        .layer(layer(Limit::new(limits, metrics)))
        .service(judge);
    BoxCloneSyncService::new(guarded)
}

/// rustc cannot show that a connection is `Send` while its body's error is a boxed trait object.
fn with_plain_error(
    response: Response<tower_http::body::UnsyncBoxBody<Bytes, BoxError>>,
) -> Response<ResponseBody> {
    response.map(|body| body.map_err(io::Error::other).boxed_unsync())
}
