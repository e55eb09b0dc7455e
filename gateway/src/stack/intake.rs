//! Reads what the request line and the headers say.

use std::{convert::Infallible, time::SystemTime};

use http::{Method, Request, header};
use tokio::time::Instant;
use usher_workers::{Phase, Terms};

use super::{
    Answered, deadline,
    refusal::Refusal,
    stage::{Next, Stage},
};

/// What is known of a review before its body is read.
pub(super) struct Arrival {
    pub(super) terms: Terms,
    /// hyper holds the body to it.
    pub(super) length: Option<usize>,
}

pub(super) struct Intake;

impl<B: Send, N: Next<(Arrival, B), Result<Answered, Refusal>>> Stage<Request<B>, N> for Intake {
    type Response = Answered;
    type Error = Infallible;

    async fn run(&self, request: Request<B>, next: &N) -> Result<Answered, Infallible> {
        let answered = match arrival(&request) {
            Ok(arrival) => next.send((arrival, request.into_body())).await,
            Err(refusal) => Err(refusal),
        };
        Ok(answered.unwrap_or_else(Refusal::into_response))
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

fn arrival<B>(request: &Request<B>) -> Result<Arrival, Refusal> {
    let (phase, entry) = route(request.uri().path()).ok_or(Refusal::Route)?;
    if request.method() != Method::POST {
        return Err(Refusal::Method);
    }
    let content_type =
        request.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|value| value.split(';').next()).unwrap_or_default();
    if !media_type.trim().eq_ignore_ascii_case("application/json") {
        return Err(Refusal::ContentType);
    }
    let allowance = deadline::allowance(request.uri().query()).ok_or(Refusal::Timeout)?;
    let length = request
        .headers()
        .get(header::CONTENT_LENGTH)
        .and_then(|value| value.to_str().ok()?.parse().ok());
    let terms = Terms {
        entry: entry.to_owned(),
        ..Terms::new(phase, Instant::now() + allowance, SystemTime::now())
    };
    Ok(Arrival { terms, length })
}
