//! What is known of images, and the work under way to know more. The work outlives the review
//! that started it, so that the client's next try finds it done.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use moka::{policy::EvictionPolicy, sync::Cache};
use opentelemetry::context::FutureExt;
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, watch},
    time::{Instant, timeout, timeout_at},
};

use super::{CacheEntry, ImageAnswer, ImageQuery, inspect, session::Registries};
use crate::{
    kubernetes::image::{Reference, Version},
    runtime::TransientError,
};

const MAX_ENTRIES: u64 = 20_000;
/// An answer counts as one more entry for each so many bytes of its metadata.
const BYTES_PER_ENTRY: usize = 2048;
const MAX_FETCHES: usize = 2048;
/// How many reviews may wait for registries: half of the gateway's concurrency, so that one that
/// hangs cannot starve other policies.
const MAX_WAITERS: usize = 512;
const MAX_FETCH_TIME: Duration = Duration::from_mins(3);
/// How long a tag that has run out is still good for pinning, while its registry is slow or away.
/// The digest that it had is verified all the same.
const STALE_TAG: Duration = Duration::from_hours(6);
const STALE_TAG_WAIT: Duration = Duration::from_secs(1);
/// The pause between attempts to refresh an entry.
const REFRESH_PAUSE: Duration = Duration::from_secs(5);

/// Takes a question to the worker that owns its image, so that the cluster fetches it once.
pub trait Owners: Send + Sync {
    fn ask<'a>(
        &'a self,
        verifier: &'a Arc<Verifier>,
        query: &'a ImageQuery,
    ) -> BoxFuture<'a, Result<CacheEntry, TransientError>>;
}

/// The policy's trust settings, and the image.
type Key = (String, Reference);
type Fetch = watch::Receiver<Option<Result<CacheEntry, TransientError>>>;

pub struct Verifier {
    /// The answers, each with when a refresh may next be started.
    cache: Cache<Key, (CacheEntry, Instant)>,
    waiters: Semaphore,
    /// The fetches under way, by key and by whether it is this process that asks the registry.
    fetches: Mutex<HashMap<(Key, bool), Fetch>>,
    pub(super) registries: Registries,
    owners: Option<Box<dyn Owners>>,
    count: Box<dyn Fn(&'static str) + Send + Sync>,
}

impl ImageQuery {
    fn key(&self) -> Key {
        (self.rules.scope.clone(), self.image.clone())
    }
}

impl Verifier {
    /// A verifier with an empty cache. `count` is told of each hit, miss, stale use, fetch and
    /// failed fetch.
    pub fn new(
        owners: Option<Box<dyn Owners>>,
        count: impl Fn(&'static str) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            // The default policy may turn a new entry away, which the client's next try needs.
            cache: Cache::builder()
                .weigher(|_, (entry, _): &(CacheEntry, Instant)| match &entry.answer {
                    ImageAnswer::Metadata(json) => 1 + (json.len() / BYTES_PER_ENTRY) as u32,
                    _ => 1,
                })
                .max_capacity(MAX_ENTRIES)
                .eviction_policy(EvictionPolicy::lru())
                .build(),
            waiters: Semaphore::new(MAX_WAITERS),
            fetches: Mutex::default(),
            registries: Registries::new(),
            owners,
            count: Box::new(count),
        })
    }

    pub fn entries(&self) -> u64 {
        self.cache.run_pending_tasks();
        self.cache.entry_count()
    }

    /// The answer to a query, if that is at hand.
    pub(super) fn cached(self: &Arc<Self>, query: &ImageQuery) -> Option<ImageAnswer> {
        let key = query.key();
        let now = Instant::now();
        let (entry, refresh_at) = self.cache.get(&key).filter(|(it, _)| now < it.expires_at)?;
        (self.count)("hit");
        if now >= refresh_at {
            self.cache.insert(key, (entry.clone(), now + REFRESH_PAUSE));
            _ = self.start(query.clone(), self.fetches_itself(query));
        }
        Some(entry.answer)
    }

    /// Whether this process asks the registry. Only signatures are worth a call to an image's owner.
    fn fetches_itself(&self, query: &ImageQuery) -> bool {
        self.owners.is_none() || query.rules.reads_metadata
    }

    pub async fn ask(
        self: &Arc<Self>,
        query: ImageQuery,
        deadline: Instant,
    ) -> Result<ImageAnswer, TransientError> {
        if let Some(answer) = self.cached(&query) {
            return Ok(answer);
        }
        (self.count)("miss");
        let now = Instant::now();
        let here = self.fetches_itself(&query);
        let cached = self.cache.get(&query.key());
        let stale = cached.map(|(entry, _)| entry).filter(|it| self.may_use_stale(&query, it, now));
        let deadline = if stale.is_some() { deadline.min(now + STALE_TAG_WAIT) } else { deadline };
        let place = self.waiters.try_acquire();
        let deadline = if place.is_ok() { deadline } else { now };
        let ended = Box::pin(await_fetch(self.start(query, here), deadline)).await;
        ended
            .or_else(|error| stale.inspect(|_| (self.count)("stale")).ok_or(error))
            .map(|entry| entry.answer)
    }

    /// Whether a tag's entry that has run out is still good for pinning.
    fn may_use_stale(&self, query: &ImageQuery, entry: &CacheEntry, now: Instant) -> bool {
        let (Version::Tag(_), ImageAnswer::Digest(digest)) = (&query.image.version, &entry.answer)
        else {
            return false;
        };
        // The tag may have been moved just because its digest was refused.
        let of_digest =
            self.cache.get(&(query.rules.scope.clone(), query.image.at(digest.clone())));
        let was_refused =
            of_digest.is_some_and(|(it, _)| matches!(it.answer, ImageAnswer::Refused(_)));
        query.rules.pins && now < entry.expires_at + STALE_TAG && !was_refused
    }

    /// Answers a query as the image's owner.
    pub async fn fetch(
        self: &Arc<Self>,
        query: ImageQuery,
        deadline: Instant,
    ) -> Result<CacheEntry, TransientError> {
        match self
            .cache
            .get(&query.key())
            .map(|(entry, _)| entry)
            .filter(|entry| Instant::now() < entry.refresh_at.min(entry.expires_at))
        {
            Some(entry) => Ok(entry),
            None => await_fetch(self.start(query, true), deadline).await,
        }
    }

    /// Verifies an image ahead of need.
    pub async fn warm(self: &Arc<Self>, mut query: ImageQuery) -> Result<(), TransientError> {
        let deadline = Instant::now() + MAX_FETCH_TIME;
        if let (Version::Tag(_), ImageAnswer::Digest(digest)) =
            (&query.image.version, self.ask(query.clone(), deadline).await?)
        {
            query.image = query.image.at(digest);
            _ = self.ask(query, deadline).await?;
        }
        Ok(())
    }

    pub async fn tags(&self, query: &ImageQuery) -> Result<Vec<String>, TransientError> {
        timeout(MAX_FETCH_TIME, inspect::tags(&self.registries, query))
            .await
            .unwrap_or(Err(TransientError::OutOfTime))
    }

    /// Joins the work on a question, or starts it.
    fn start(self: &Arc<Self>, query: ImageQuery, here: bool) -> Result<Fetch, TransientError> {
        let key = (query.key(), here);
        let mut fetches = self.fetches.lock();
        // One that has crashed never removed itself.
        if let Some(fetch) = fetches.get(&key).filter(|fetch| fetch.has_changed().is_ok()) {
            return Ok(fetch.clone());
        }
        fetches.retain(|_, fetch| fetch.has_changed().is_ok());
        // One registry that hangs must not take every place.
        let registry = query.image.repository.split_inclusive('/').next().unwrap_or_default();
        if fetches.len() >= MAX_FETCHES
            || fetches
                .keys()
                .filter(|((_, image), _)| image.repository.starts_with(registry))
                .count()
                >= MAX_FETCHES / 4
        {
            return Err(TransientError::Overloaded);
        }
        let (ended, fetch) = watch::channel(None);
        let verifier = self.clone();
        fetches.insert(key.clone(), fetch.clone());
        let trace = opentelemetry::Context::current();
        tokio::spawn(async move {
            let outcome = timeout(MAX_FETCH_TIME, verifier.fetch_from_source(&query, here))
                .with_context(trace)
                .await;
            let outcome = outcome.unwrap_or_else(|_| {
                Err(TransientError::Unavailable("its registry does not answer".into()))
            });
            if let Ok(entry) = &outcome {
                verifier.cache.insert(key.0.clone(), (entry.clone(), entry.refresh_at));
            }
            verifier.fetches.lock().remove(&key);
            ended.send_replace(Some(outcome));
        });
        Ok(fetch)
    }

    async fn fetch_from_source(
        self: &Arc<Self>,
        query: &ImageQuery,
        here: bool,
    ) -> Result<CacheEntry, TransientError> {
        if let Some(owners) = self.owners.as_ref().filter(|_| !here) {
            return owners.ask(self, query).await;
        }
        let outcome = inspect::answer(&self.registries, query).await;
        (self.count)(if outcome.is_ok() { "fetched" } else { "failed" });
        outcome
    }
}

async fn await_fetch(
    fetch: Result<Fetch, TransientError>,
    deadline: Instant,
) -> Result<CacheEntry, TransientError> {
    match timeout_at(deadline, fetch?.wait_for(Option::is_some)).await {
        Ok(ended) => {
            ended.ok().and_then(|outcome| outcome.clone()).unwrap_or(Err(TransientError::Panicked))
        }
        Err(_) => {
            Err(TransientError::Pending { cause: "it is still being verified".into(), seconds: 1 })
        }
    }
}
