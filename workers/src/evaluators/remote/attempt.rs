//! One request to one of a webhook's endpoints.

use bytes::Bytes;
use http::{Request, header::CONTENT_TYPE};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::breakers::Breakers;
use crate::runtime::client::{ByteBudget, Client, NetError};

/// A patch that replaces the largest object, in base64, fits.
const MAX_ANSWER_BYTES: usize = 5 << 20;

/// A request that tells the endpoint's breaker how it went, also when it is abandoned.
pub(super) struct Attempt<'a> {
    breakers: &'a Mutex<Breakers>,
    url: &'a str,
    /// An attempt that is abandoned after this counts as a failure.
    slow_at: Instant,
    is_healthy: Option<bool>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum AttemptError {
    #[error(transparent)]
    Request(#[from] http::Error),
    #[error(transparent)]
    Net(#[from] NetError),
    #[error("it answered HTTP {0}")]
    Status(u16),
}

impl AttemptError {
    /// Whether the webhook may have received the review.
    pub(super) fn was_sent(&self) -> bool {
        !matches!(
            self,
            Self::Request(_)
                | Self::Net(NetError::Connect(_) | NetError::Misconfigured(_) | NetError::NotTls)
        )
    }
}

impl<'a> Attempt<'a> {
    pub(super) fn new(breakers: &'a Mutex<Breakers>, url: &'a str, slow_at: Instant) -> Self {
        Self { breakers, url, slow_at, is_healthy: None }
    }

    pub(super) async fn send(
        mut self,
        client: &Client,
        review: Bytes,
        budget: &ByteBudget,
        deadline: Instant,
    ) -> Result<Bytes, AttemptError> {
        let seconds = deadline.saturating_duration_since(Instant::now()).as_secs() + 1;
        let request = Request::post(format!("{}?timeout={seconds}s", self.url))
            .header(CONTENT_TYPE, "application/json")
            .body(review)?;
        let fetched = client.fetch_within(request, MAX_ANSWER_BYTES, Some(budget)).await;
        // An answer that one object can provoke must not open the circuit for everyone.
        self.is_healthy = Some(match &fetched {
            Ok(response) => response.status().as_u16() < 502,
            Err(error) => matches!(error, NetError::TooLarge(_)),
        });
        let response = fetched?;
        match response.status().as_u16() {
            200..=206 => Ok(response.into_body()),
            status => Err(AttemptError::Status(status)),
        }
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let now = Instant::now();
        let is_healthy = self.is_healthy.or((now >= self.slow_at).then_some(false));
        self.breakers.lock().finish(self.url, is_healthy, now);
    }
}
