//! Reads what the request line and the headers say, and turns every rejection into a response.

use std::{
    convert::Infallible,
    future::{Ready, ready},
    task::{Context, Poll},
    time::SystemTime,
};

use futures_util::future::{Either, FutureExt, Map};
use http::{Method, Request, header};
use tokio::time::Instant;
use tower::{Service, ServiceExt, util::Oneshot};
use usher_workers::admission::{Options, Origin};

use super::{
    context::{FullResponse, RequestInfo, parse_path},
    deadline,
    rejection::Rejection,
};

#[derive(Clone)]
pub(super) struct Route<S> {
    inner: S,
}

type Routed = Result<FullResponse, Rejection>;

impl<S> Route<S> {
    pub(super) fn new(inner: S) -> Self {
        Self { inner }
    }
}

impl<S, B> Service<Request<B>> for Route<S>
where
    S: Service<(RequestInfo, B), Response = FullResponse, Error = Rejection> + Clone,
{
    type Response = FullResponse;
    type Error = Infallible;
    type Future = Map<
        Either<Oneshot<S, (RequestInfo, B)>, Ready<Routed>>,
        fn(Routed) -> Result<FullResponse, Infallible>,
    >;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let routed = match request_info(&request) {
            Ok(info) => Either::Left(self.inner.clone().oneshot((info, request.into_body()))),
            Err(rejection) => Either::Right(ready(Err(rejection))),
        };
        routed.map(|routed| Ok(routed.unwrap_or_else(Rejection::into_response)))
    }
}

fn request_info<B>(request: &Request<B>) -> Result<RequestInfo, Rejection> {
    let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
    let (phase, subject, webhook) = parse_path(request.uri().path()).ok_or(Rejection::Route)?;
    if request.method() != Method::POST {
        return Err(Rejection::Method);
    }
    let media_type = header(header::CONTENT_TYPE).and_then(|value| value.split(';').next());
    if !media_type.unwrap_or_default().trim().eq_ignore_ascii_case("application/json") {
        return Err(Rejection::ContentType);
    }
    let allowance = deadline::allowance(request.uri().query()).ok_or(Rejection::Timeout)?;
    let options = Options {
        origin: Origin::Webhook(webhook.to_owned()),
        subject,
        ..Options::new(phase, Instant::now() + allowance, SystemTime::now())
    };
    let length = header(header::CONTENT_LENGTH).and_then(|value| value.parse().ok());
    Ok(RequestInfo { options, length })
}
