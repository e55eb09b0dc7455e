//! Image verification across replicas: each image has an owner, which asks its registry.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use usher_proto::worker::{InspectRequest, InspectResponse, inspect_response::Outcome};
use usher_workers::{
    registry::{CacheEntry, ImageAnswer, ImageQuery, Owners, Verifier},
    runtime::TransientError,
};

use crate::{
    peers::{Client, Route, Router},
    telemetry::Metrics,
};

/// One call to an owner. If its work takes longer, it is asked again.
const CALL_TIME: Duration = Duration::from_secs(20);
const CALLS: usize = 8;

pub(crate) fn verifier(router: Option<Arc<Router>>, metrics: &Metrics) -> Arc<Verifier> {
    let events = metrics.image_cache.clone();
    let hits = metrics.image_cache.with_label_values(&["hit"]);
    let count = move |event| {
        if event == "hit" { hits.inc() } else { events.with_label_values(&[event]).inc() }
    };
    Verifier::new(router.map(|router| Box::new(ByRing(router)) as _), count)
}

struct ByRing(Arc<Router>);

impl Owners for ByRing {
    fn ask<'a>(
        &'a self,
        verifier: &'a Arc<Verifier>,
        query: &'a ImageQuery,
    ) -> BoxFuture<'a, Result<CacheEntry, TransientError>> {
        Box::pin(async move {
            let request = InspectRequest {
                policy: Some(query.rules.policy.clone()),
                image: query.image.to_string(),
                stored_trust: verifier.stored_trust(query),
            };
            for _ in 0..CALLS {
                // Not hedged: a slow registry is slow for the next worker too.
                let route = Route {
                    key: Some(&request.image),
                    deadline: Instant::now() + CALL_TIME,
                    repeatable: true,
                    hedged: false,
                };
                let deadline = route.deadline;
                let there =
                    |mut client: Client, request| async move { client.inspect(request).await };
                let here = || async { Ok(inspect(verifier, query.clone(), deadline).await) };
                let response = self.0.run(route, request.clone(), here, there).await?;
                let after = |millis: u32| Instant::now() + Duration::from_millis(millis.into());
                let entry = |answer| {
                    Ok(CacheEntry {
                        answer,
                        refresh_at: after(response.refresh_millis),
                        expires_at: after(response.expiry_millis),
                    })
                };
                return match response.outcome.clone() {
                    Some(Outcome::Digest(digest)) => entry(ImageAnswer::Digest(digest)),
                    Some(Outcome::Refusal(cause)) => entry(ImageAnswer::Refused(cause)),
                    Some(Outcome::Failure(cause)) if response.retry_seconds > 0 => {
                        Err(TransientError::Pending { cause, seconds: response.retry_seconds })
                    }
                    Some(Outcome::Failure(cause)) => Err(TransientError::Unavailable(cause)),
                    None => continue,
                };
            }
            Err(TransientError::OutOfTime)
        })
    }
}

/// What an owner answers. No outcome means that it is still at work.
pub(crate) async fn inspect(
    verifier: &Arc<Verifier>,
    query: ImageQuery,
    deadline: Instant,
) -> InspectResponse {
    let until = |moment: Instant| {
        moment.saturating_duration_since(Instant::now()).as_millis().try_into().unwrap_or(u32::MAX)
    };
    let failure = |cause, retry_seconds| InspectResponse {
        outcome: Some(Outcome::Failure(cause)),
        retry_seconds,
        ..InspectResponse::default()
    };
    match verifier.fetch(query, deadline).await {
        Ok(CacheEntry { answer, refresh_at, expires_at }) => InspectResponse {
            outcome: Some(match answer {
                ImageAnswer::Digest(digest) => Outcome::Digest(digest),
                ImageAnswer::Refused(cause) => Outcome::Refusal(cause),
                ImageAnswer::Metadata(_) | ImageAnswer::LastDigest(_) => {
                    Outcome::Failure("no peer is asked for that".into())
                }
            }),
            refresh_millis: until(refresh_at),
            expiry_millis: until(expires_at),
            retry_seconds: 0,
        },
        Err(_) if Instant::now() >= deadline => InspectResponse::default(),
        Err(TransientError::Pending { cause, seconds }) => failure(cause, seconds),
        Err(error) => failure(error.to_string(), 0),
    }
}
