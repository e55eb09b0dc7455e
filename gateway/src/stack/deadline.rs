//! The answer must arrive while the caller is still listening.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::{FutureExt, Map};
use tokio::time::{Timeout, error::Elapsed, timeout_at};
use tower::Service;
use usher_proto::duration::GoDuration;
use usher_workers::{
    engine::{Admission, Decision},
    runtime::TransientError,
};

use super::context::Admitted;

/// Kubernetes' default and maximum for a webhook's timeout.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const MAX_TIMEOUT: Duration = Duration::from_secs(30);
/// The API server rounds its timeout up to whole seconds, and dialling has come out of it too.
const MARGIN: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(1));
/// The engine stops at the deadline by itself and keeps what it has found. This layer waits a
/// little longer, and is for whatever does not stop.
const GRACE: Duration = Duration::from_millis(20);

/// The time for evaluating, given the request's query. `None` if its timeout is malformed.
pub(super) fn allowance(query: Option<&str>) -> Option<Duration> {
    let given = query.unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("timeout="));
    let timeout = match given {
        Some(text) => text.parse::<GoDuration>().ok()?.0.min(MAX_TIMEOUT),
        None => DEFAULT_TIMEOUT,
    };
    let margin = (timeout / 10).clamp(MARGIN.0, MARGIN.1).min(timeout / 2);
    (!timeout.is_zero()).then(|| timeout - margin)
}

#[derive(Clone)]
pub(super) struct Deadline<S> {
    inner: S,
}

impl<S> Deadline<S> {
    pub(super) fn new(inner: S) -> Self {
        Self { inner }
    }
}

impl<S> Service<Arc<Admission>> for Deadline<S>
where
    S: Service<Arc<Admission>, Response = Decision, Error = TransientError>,
{
    type Response = Decision;
    type Error = TransientError;
    type Future = Map<Timeout<S::Future>, fn(Result<Admitted, Elapsed>) -> Admitted>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), TransientError>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, admission: Arc<Admission>) -> Self::Future {
        let end = admission.options.deadline + GRACE;
        let timed = timeout_at(end, self.inner.call(admission));
        timed.map(|timed| timed.unwrap_or(Err(TransientError::OutOfTime)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_margin_is_kept_back() {
        for (query, millis) in [
            (None, 9_000),
            (Some("timeout=1s"), 800),
            (Some("a=b&timeout=5s"), 4_500),
            (Some("timeout=100ms"), 50),
            (Some("timeout=1h"), 29_000),
        ] {
            assert_eq!(allowance(query), Some(Duration::from_millis(millis)), "{query:?}");
        }
        for query in ["timeout=", "timeout=10", "timeout=-1s", "timeout=0s"] {
            assert_eq!(allowance(Some(query)), None, "{query}");
        }
    }
}
