//! Reads what the request line and the headers say.

use std::{convert::Infallible, time::SystemTime};

use http::{Method, Request, header};
use tokio::time::Instant;
use usher_workers::{admission::Phase, engine::Options};

use super::{
    Answered, deadline,
    rejection::Rejection,
    stage::{Next, Stage},
};

/// What is known of a review before its body is read.
pub(super) struct RequestInfo {
    pub(super) options: Options,
    /// hyper holds the body to it.
    pub(super) length: Option<usize>,
}

pub(super) struct Route;

impl<B: Send, N: Next<(RequestInfo, B), Result<Answered, Rejection>>> Stage<Request<B>, N>
    for Route
{
    type Response = Answered;
    type Error = Infallible;

    async fn run(&self, request: Request<B>, next: &N) -> Result<Answered, Infallible> {
        let answered = match info(&request) {
            Ok(info) => next.send((info, request.into_body())).await,
            Err(rejection) => Err(rejection),
        };
        Ok(answered.unwrap_or_else(Rejection::into_response))
    }
}

/// The phase, and the id of a registered entry or nothing.
pub(super) fn route(path: &str) -> Option<(Phase, &str)> {
    let path = path.strip_prefix('/')?;
    match path.split_once('/').unwrap_or((path, "")) {
        ("validate", entry) => Some((Phase::Validate, entry)),
        ("mutate", entry) => Some((Phase::Mutate, entry)),
        _ => None,
    }
}

fn info<B>(request: &Request<B>) -> Result<RequestInfo, Rejection> {
    let (phase, entry) = route(request.uri().path()).ok_or(Rejection::Route)?;
    if request.method() != Method::POST {
        return Err(Rejection::Method);
    }
    let content_type =
        request.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|value| value.split(';').next()).unwrap_or_default();
    if !media_type.trim().eq_ignore_ascii_case("application/json") {
        return Err(Rejection::ContentType);
    }
    let allowance = deadline::allowance(request.uri().query()).ok_or(Rejection::Timeout)?;
    let length = request
        .headers()
        .get(header::CONTENT_LENGTH)
        .and_then(|value| value.to_str().ok()?.parse().ok());
    let options = Options {
        entry: entry.to_owned(),
        ..Options::new(phase, Instant::now() + allowance, SystemTime::now())
    };
    Ok(RequestInfo { options, length })
}
