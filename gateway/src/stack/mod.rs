//! The request path: one tower layer a file, composed here.
//!
//! No layer applies backpressure through `poll_ready`. Whether a review may wait depends on who sent
//! it and when it is due, which is known only once it has been read.
//!
//! A layer with many others below it keeps the next one in an `Arc`, or each review would clone them all.

mod answer; // A decision in the API server's terms.
mod blocking; // Where long work ahead of the limit runs.
mod buffer; // How many bytes may be held.
mod context; // What the layers hand to one another.
mod deadline; // How long a review may take.
mod limit; // How many reviews are evaluated at once.
mod measure; // How long it all took.
pub(crate) mod own; // Reviews that are about Usher itself.
mod recover; // What a panic becomes.
mod rejection; // What is said to a request that is no review.
mod reply; // The one exit for reviews.
mod route; // Which requests are reviews at all.
mod select; // Which policies a review is for.
mod share; // How much of the buffer one tenant may hold.
mod tenancy; // Which namespaced exceptions may be stored.
#[cfg(test)]
mod tests;
pub(crate) mod tools;
mod trace; // Whose trace it is part of.
mod wording; // Violations in words.

use std::{convert::Infallible, io, sync::Arc};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use hyper::body::Body;
use tower::{BoxError, Service, ServiceBuilder, util::BoxCloneSyncService};
use tower_http::catch_panic::CatchPanicLayer;
use usher_workers::{
    engine::{Admission, Decision},
    runtime::TransientError,
};

pub(crate) use self::{
    blocking::BlockingLimit,
    context::{Limits, WORKLOADS},
    deadline::MAX_TIMEOUT,
    trace::Trace,
};
use self::{
    buffer::Buffer, deadline::Deadline, limit::Limit, measure::Measure, recover::Recover,
    reply::Reply, route::Route, select::Select, share::Share,
};
use crate::{
    cluster::{Replica, events::Events},
    store::PolicyStore,
    telemetry::Metrics,
};

pub(crate) type ResponseBody = UnsyncBoxBody<Bytes, io::Error>;

/// The lower half of the stack, which a worker's calls from gateways pass through too.
pub(crate) type Admit = BoxCloneSyncService<Arc<Admission>, Decision, TransientError>;

/// What the upper half of the stack works with.
pub(crate) struct Config {
    pub(crate) limits: Limits,
    pub(crate) policies: Arc<PolicyStore>,
    /// The cluster and its kinds, if Usher has registered itself there.
    pub(crate) cluster: Option<Arc<Replica>>,
    /// Where refused Pods are recorded, if Events are switched on.
    pub(crate) events: Option<Arc<Events>>,
    /// The thread for parsing and writing large bodies.
    pub(crate) blocking: BlockingLimit,
    pub(crate) metrics: Arc<Metrics>,
}

/// The whole stack, from an HTTP request down to `admit`.
pub(crate) fn build<B>(
    config: Config,
    admit: Admit,
) -> impl Service<Request<B>, Response = Response<ResponseBody>, Error = Infallible, Future: Send>
+ Clone
+ Send
+ Sync
+ use<B>
where
    B: Body<Data = Bytes> + Send + 'static,
{
    let Config { limits, policies, cluster, events, blocking, metrics } = &config;
    ServiceBuilder::new()
        .layer_fn(|inner| Measure::new(inner, metrics)) // Outermost, so that every answer is counted.
        .layer_fn(|inner| Trace::new(inner, "review"))
        .map_response(with_plain_error)
        .layer(CatchPanicLayer::new()) // A panic before the uid is known can only be HTTP 500.
        .layer_fn(Route::new)
        .layer_fn(|inner| Buffer::new(inner, *limits, metrics))
        .layer_fn(|inner| Select::new(inner, policies, cluster.clone(), blocking)) // Above the queue: what no policy matches never waits.
        .layer_fn(|inner| Reply::new(inner, *limits, events.clone(), blocking, metrics)) // Every error below becomes a review.
        .layer_fn(|inner| Share::new(inner, *limits, metrics))
        .service(admit)
}

/// Puts `admit` under the deadline and the concurrency limit, and catches its panics.
pub(crate) fn guard<S>(limits: Limits, metrics: &Arc<Metrics>, admit: S) -> Admit
where
    S: Service<Arc<Admission>, Response = Decision, Error = TransientError, Future: Send>,
    S: Clone + Send + Sync + 'static,
{
    let guarded = ServiceBuilder::new()
        .layer_fn(Recover::new)
        .layer_fn(Deadline::new) // Above the queue, so that waiting uses up the same time.
        .layer_fn(|inner| Limit::new(inner, limits, metrics))
        .service(admit);
    BoxCloneSyncService::new(guarded)
}

/// Makes a body's errors `io::Error`s. rustc cannot show that a connection is `Send` while its
/// body's error is a boxed trait object.
fn with_plain_error(
    response: Response<tower_http::body::UnsyncBoxBody<Bytes, BoxError>>,
) -> Response<ResponseBody> {
    response.map(|body| body.map_err(io::Error::other).boxed_unsync())
}
