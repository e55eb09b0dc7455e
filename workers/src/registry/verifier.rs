//! What is known of images, and the work under way to know more. The work outlives the review
//! that started it, so that the client's next try finds it done.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use moka::{Equivalent, policy::EvictionPolicy, sync::Cache};
use opentelemetry::context::FutureExt;
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, watch},
    time::{Instant, timeout, timeout_at},
};
use usher_cel::json::Document;

use super::{
    CacheEntry, ImageAnswer, ImageQuery, Login, UserLogins, fault::Fault, inspect,
    registries::Registries, trust::Signers,
};
use crate::{
    kubernetes::image::{Reference, Version},
    runtime::TransientError,
};

const MAX_ENTRIES: u64 = 20_000;
/// An answer counts as one more entry for each so many bytes of its metadata and logins.
const BYTES_PER_ENTRY: usize = 2048;
const MAX_FETCHES: usize = 2048;
/// How many reviews may wait for registries: half of the gateway's concurrency, so that one that
/// hangs cannot starve other policies.
const MAX_WAITERS: usize = 512;
const MAX_FETCH_TIME: Duration = Duration::from_mins(3);
/// How long a tag that has run out is still good for pinning, while its registry is slow or away.
/// The digest that it had is verified all the same.
const STALE_TAG: Duration = Duration::from_hours(6);
/// The share of a review's time that it waits before using such a tag. Other mutators need the rest.
const STALE_TAG_WAIT: f32 = 0.75;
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

pub struct Verifier {
    /// The answers, each with when a refresh may next be started.
    cache: Cache<Key, (CacheEntry, Instant)>,
    waiters: Semaphore,
    /// The fetches under way, by key and by whether it is this process that asks the registry.
    fetches: Mutex<HashMap<(Key, bool), Fetch>>,
    registries: Registries,
    /// The trusted roots that this process has refreshed by itself, as a ConfigMap would hold them.
    own_roots: Mutex<Option<Arc<Document>>>,
    owners: Option<Box<dyn Owners>>,
    count: Box<dyn Fn(&'static str) + Send + Sync>,
}

/// All that an answer depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    scope: Arc<str>,
    image: Reference,
    pod_logins: Vec<Login>,
}

/// A [`Key`] that borrows its parts, and has the same hash.
#[derive(Hash)]
struct KeyRef<'a> {
    scope: &'a str,
    image: &'a Reference,
    pod_logins: &'a [Login],
}

#[derive(Clone)]
struct Fetch {
    started_at: Instant,
    outcome: watch::Receiver<Option<Result<CacheEntry, TransientError>>>,
}

impl<'a> KeyRef<'a> {
    fn of(query: &'a ImageQuery, signers: &'a Signers) -> Self {
        Self { scope: &signers.scope, image: &query.image, pod_logins: &query.pod_logins }
    }

    fn to_key(&self) -> Key {
        Key {
            scope: self.scope.into(),
            image: self.image.clone(),
            pod_logins: self.pod_logins.to_vec(),
        }
    }
}

impl Equivalent<Key> for KeyRef<'_> {
    fn equivalent(&self, key: &Key) -> bool {
        (self.scope, self.image, self.pod_logins) == (&key.scope, &key.image, &key.pod_logins)
    }
}

impl Verifier {
    /// A verifier with an empty cache. `count` is told of each hit, miss, stale use, fetch and
    /// failed fetch.
    pub fn new(
        owners: Option<Box<dyn Owners>>,
        count: impl Fn(&'static str) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Self::with(owners, None, Box::new(count))
    }

    /// A verifier for a command, which may also log in as its user.
    pub fn for_command(user_logins: Option<UserLogins>) -> Arc<Self> {
        Self::with(None, user_logins, Box::new(|_| ()))
    }

    fn with(
        owners: Option<Box<dyn Owners>>,
        user_logins: Option<UserLogins>,
        count: Box<dyn Fn(&'static str) + Send + Sync>,
    ) -> Arc<Self> {
        let weigh = |key: &Key, (entry, _): &(CacheEntry, Instant)| {
            let metadata =
                if let ImageAnswer::Metadata(json) = &entry.answer { json.len() } else { 0 };
            let logins: usize = key.pod_logins.iter().map(Login::len).sum();
            1 + ((metadata + logins) / BYTES_PER_ENTRY) as u32
        };
        Arc::new(Self {
            // The default policy may turn a new entry away, which the client's next try needs.
            cache: Cache::builder()
                .weigher(weigh)
                .max_capacity(MAX_ENTRIES)
                .eviction_policy(EvictionPolicy::lru())
                .build(),
            waiters: Semaphore::new(MAX_WAITERS),
            fetches: Mutex::default(),
            registries: Registries::new(user_logins),
            own_roots: Mutex::default(),
            owners,
            count,
        })
    }

    pub fn entries(&self) -> u64 {
        self.cache.run_pending_tasks();
        self.cache.entry_count()
    }

    /// Takes the trusted roots that no leader shares. `roots` has the form of that ConfigMap.
    pub fn set_own_roots(&self, roots: Document) {
        *self.own_roots.lock() = Some(roots.into());
    }

    /// A hash of the stored keys and roots that a query's answer depends on. Empty if there are none.
    pub fn stored_trust(&self, query: &ImageQuery) -> String {
        self.signers(query).stored.clone()
    }

    fn signers(&self, query: &ImageQuery) -> Arc<Signers> {
        query.rule.trust.signers(&query.objects, Some(&self.own_roots))
    }

    fn entry(&self, query: &ImageQuery) -> Option<CacheEntry> {
        self.cache.get(&KeyRef::of(query, &self.signers(query))).map(|(entry, _)| entry)
    }

    /// The answer to a query, if that is at hand.
    pub(crate) fn cached(self: &Arc<Self>, query: &ImageQuery) -> Option<ImageAnswer> {
        let signers = self.signers(query);
        let key = KeyRef::of(query, &signers);
        let now = Instant::now();
        let (entry, refresh_at) = self.cache.get(&key).filter(|(it, _)| now < it.expires_at)?;
        (self.count)("hit");
        if now >= refresh_at {
            self.cache.insert(key.to_key(), (entry.clone(), now + REFRESH_PAUSE));
            _ = self.start(query.clone(), self.fetches_itself(query));
        }
        Some(entry.answer)
    }

    /// Whether this process asks the registry. Metadata is not worth a call to an image's owner, and
    /// a tenant's logins are sent to no peer.
    fn fetches_itself(&self, query: &ImageQuery) -> bool {
        self.owners.is_none() || query.rules.reads_metadata || !query.pod_logins.is_empty()
    }

    pub async fn ask(
        self: &Arc<Self>,
        query: ImageQuery,
        deadline: Instant,
    ) -> Result<ImageAnswer, TransientError> {
        match self.cached(&query) {
            Some(answer) => Ok(answer),
            None => Box::pin(self.ask_anew(query, deadline)).await,
        }
    }

    async fn ask_anew(
        self: &Arc<Self>,
        query: ImageQuery,
        deadline: Instant,
    ) -> Result<ImageAnswer, TransientError> {
        (self.count)("miss");
        let now = Instant::now();
        let last_digest = self.last_digest(&query, now);
        let place = self.waiters.try_acquire();
        let here = self.fetches_itself(&query);
        let ended = async {
            let fetch = self.start(query, here)?;
            // Counted from the fetch's start, so that only the first reviews wait for a registry that hangs.
            let patience = deadline.saturating_duration_since(now).mul_f32(STALE_TAG_WAIT);
            let deadline =
                if last_digest.is_some() { fetch.started_at + patience } else { deadline };
            fetch.ended(if place.is_ok() { deadline } else { now }).await
        };
        match (ended.await, last_digest) {
            (Ok(entry), _) => Ok(entry.answer),
            (Err(error), None) => Err(error),
            (Err(_), Some(digest)) => {
                (self.count)("stale");
                Ok(ImageAnswer::LastDigest(digest))
            }
        }
    }

    /// The digest of a tag whose entry has run out, if that is still good for pinning.
    fn last_digest(&self, query: &ImageQuery, now: Instant) -> Option<String> {
        let is_pinned_tag = query.rules.pins && matches!(query.image.version, Version::Tag(_));
        let entry =
            self.entry(query).filter(|it| is_pinned_tag && now < it.expires_at + STALE_TAG)?;
        let ImageAnswer::Digest(digest) = entry.answer else { return None };
        // The tag may have been moved just because its digest was refused.
        let of_digest = self.entry(&query.at(digest.clone()));
        of_digest.is_none_or(|it| !matches!(it.answer, ImageAnswer::Refused(_))).then_some(digest)
    }

    /// Answers a query as the image's owner.
    pub async fn fetch(
        self: &Arc<Self>,
        query: ImageQuery,
        deadline: Instant,
    ) -> Result<CacheEntry, TransientError> {
        match self.entry(&query).filter(|it| Instant::now() < it.refresh_at.min(it.expires_at)) {
            Some(entry) => Ok(entry),
            None => self.start(query, true)?.ended(deadline).await,
        }
    }

    /// Verifies an image ahead of need.
    pub async fn warm(self: &Arc<Self>, query: ImageQuery) -> Result<(), TransientError> {
        let deadline = Instant::now() + MAX_FETCH_TIME;
        if let (Version::Tag(_), ImageAnswer::Digest(digest) | ImageAnswer::LastDigest(digest)) =
            (&query.image.version, self.ask(query.clone(), deadline).await?)
        {
            _ = self.ask(query.at(digest), deadline).await?;
        }
        Ok(())
    }

    pub async fn tags(&self, query: &ImageQuery) -> Result<Vec<String>, TransientError> {
        let listed = timeout(MAX_FETCH_TIME, inspect::tags(&self.registries, query)).await;
        listed.map_err(|_| TransientError::OutOfTime)?.map_err(TransientError::unavailable)
    }

    /// Joins the work on a question, or starts it.
    fn start(self: &Arc<Self>, query: ImageQuery, here: bool) -> Result<Fetch, TransientError> {
        let signers = self.signers(&query);
        let key = (KeyRef::of(&query, &signers).to_key(), here);
        let mut fetches = self.fetches.lock();
        // One that has crashed never removed itself.
        if let Some(fetch) = fetches.get(&key).filter(|fetch| fetch.is_alive()) {
            return Ok(fetch.clone());
        }
        fetches.retain(|_, fetch| fetch.is_alive());
        // One registry that hangs must not take every place.
        let registry = query.image.repository.split_inclusive('/').next().unwrap_or_default();
        let of_registry =
            fetches.keys().filter(|(key, _)| key.image.repository.starts_with(registry));
        if fetches.len() >= MAX_FETCHES || of_registry.count() >= MAX_FETCHES / 4 {
            return Err(TransientError::Overloaded);
        }
        let (ended, outcome) = watch::channel(None);
        let fetch = Fetch { started_at: Instant::now(), outcome };
        let verifier = self.clone();
        fetches.insert(key.clone(), fetch.clone());
        let trace = opentelemetry::Context::current();
        tokio::spawn(async move {
            let fetching = verifier.fetch_from_source(&query, &signers, here);
            let outcome = timeout(MAX_FETCH_TIME, fetching).with_context(trace).await;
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
        signers: &Arc<Signers>,
        here: bool,
    ) -> Result<CacheEntry, TransientError> {
        if let Some(owners) = self.owners.as_ref().filter(|_| !here) {
            return owners.ask(self, query).await;
        }
        let outcome = Box::pin(inspect::answer(&self.registries, query, signers)).await;
        (self.count)(if outcome.is_ok() { "fetched" } else { "failed" });
        outcome.or_else(|fault| match fault {
            Fault::Transient(error) => Err(error),
            Fault::Lasting(cause) => {
                let last = self.cache.get(&KeyRef::of(query, signers)).map(|(entry, _)| entry);
                Ok(after_lasting_fault(last, cause))
            }
        })
    }
}

/// A fault says nothing against an image that has been verified, so that answer lasts its time.
fn after_lasting_fault(last: Option<CacheEntry>, cause: String) -> CacheEntry {
    let refusal = inspect::refusal(cause);
    match last.filter(|it| {
        Instant::now() < it.expires_at && !matches!(it.answer, ImageAnswer::Refused(_))
    }) {
        Some(last) => CacheEntry { refresh_at: refusal.refresh_at, ..last },
        None => refusal,
    }
}

impl Fetch {
    fn is_alive(&self) -> bool {
        self.outcome.has_changed().is_ok()
    }

    async fn ended(mut self, deadline: Instant) -> Result<CacheEntry, TransientError> {
        match timeout_at(deadline, self.outcome.wait_for(Option::is_some)).await {
            Ok(ended) => ended
                .ok()
                .and_then(|outcome| outcome.clone())
                .unwrap_or(Err(TransientError::Panicked)),
            Err(_) => Err(TransientError::Pending {
                cause: "it is still being verified".into(),
                seconds: 1,
            }),
        }
    }
}
