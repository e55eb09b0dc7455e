//! Plain HTTP errors. The API server takes each as a failed call and applies its failure policy.

use std::time::Duration;

use http::{HeaderValue, Response, StatusCode, header};
use usher_workers::admission::review::ReviewError;

use super::context::{FullResponse, Outcome};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("no such route; POST an AdmissionReview to /validate or /mutate")]
    Route,
    #[error("only POST is served here")]
    Method,
    #[error("Content-Type must be application/json")]
    ContentType,
    #[error("?timeout= is not a duration such as 10s")]
    Timeout,
    #[error("the body is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("too many bytes of other reviews are being held; try again")]
    NoRoom,
    #[error("the body stopped coming: nothing for {0:?}")]
    Stalled(Duration),
    #[error("the body is coming too slowly")]
    TooSlow,
    #[error("the body was cut off")]
    CutOff,
    #[error("the body is empty; expected an AdmissionReview")]
    Empty,
    #[error("not an AdmissionReview: {0}")]
    NotAReview(#[from] ReviewError),
    #[error("the policies are not loaded yet")]
    NotLoaded,
    #[error("this replica is cut off from the API server, and its policies may be out of date")]
    Behind,
    #[error("the review could not be read")]
    Crashed,
}

impl Rejection {
    fn status(&self) -> StatusCode {
        match self {
            Self::Route => StatusCode::NOT_FOUND,
            Self::Method => StatusCode::METHOD_NOT_ALLOWED,
            Self::ContentType => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::TooLarge(_) | Self::NoRoom => StatusCode::PAYLOAD_TOO_LARGE,
            Self::NotLoaded | Self::Behind => StatusCode::SERVICE_UNAVAILABLE,
            Self::Crashed => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        }
    }

    pub(super) fn into_response(self) -> FullResponse {
        tracing::debug!(cause = self.to_string(), "refused a request");
        let mut response = Response::new(format!("{self}\n").into());
        *response.status_mut() = self.status();
        let outcome =
            if self.status().is_server_error() { Outcome::Error } else { Outcome::Rejected };
        response.extensions_mut().insert(outcome);
        let mut set =
            |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
        set(header::CONTENT_TYPE, "text/plain; charset=utf-8");
        match self {
            // The API server repeats such a call at once, on a new connection: to another replica.
            Self::NotLoaded | Self::Behind => {
                _ = (set(header::RETRY_AFTER, "0"), set(header::CONNECTION, "close"))
            }
            Self::Method => _ = set(header::ALLOW, "POST"),
            _ => {}
        }
        response
    }
}
