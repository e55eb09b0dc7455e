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

use super::{Reference, Version, inspect, registry::Registries};
use crate::{Fault, Policy, PolicySet};

const MAX_ENTRIES: u64 = 20_000;
const MAX_FLIGHTS: usize = 2048;
/// Half of the gateway's places, so that a registry that hangs cannot starve other policies.
const MAX_WAITERS: usize = 512;
const MAX_FLIGHT_TIME: Duration = Duration::from_mins(3);
/// While its registry is slow or away, a tag that has run out is still good for pinning: the
/// digest that it had is verified all the same.
const STALE_TAG: Duration = Duration::from_hours(6);
const STALE_TAG_WAIT: Duration = Duration::from_secs(1);
/// Between attempts to refresh an entry.
const REFRESH_PAUSE: Duration = Duration::from_secs(5);

/// For a tag, its digest; for a digest, whether it is signed.
#[derive(Clone)]
pub struct Question {
    pub policy: Arc<Policy>,
    pub set: Arc<PolicySet>,
    pub image: Reference,
}

#[derive(Clone, Debug)]
pub struct Known {
    /// The digest, or why the image is refused. An unreachable registry is neither.
    pub answer: Result<String, String>,
    pub refresh_at: Instant,
    pub expires_at: Instant,
}

/// Takes a question to the worker that owns its image, so that the cluster fetches it once.
pub trait Owners: Send + Sync {
    fn ask<'a>(
        &'a self,
        verifier: &'a Arc<Verifier>,
        question: &'a Question,
    ) -> BoxFuture<'a, Result<Known, Fault>>;
}

/// The policy's trust settings, and the image.
type Key = (String, Reference);
type Flight = watch::Receiver<Option<Result<Known, Fault>>>;

pub struct Verifier {
    /// Each with when a refresh may next be started.
    cache: Cache<Key, (Known, Instant)>,
    waiters: Semaphore,
    /// Also by whether it is this process that asks the registry.
    flights: Mutex<HashMap<(Key, bool), Flight>>,
    pub(super) registries: Registries,
    owners: Option<Box<dyn Owners>>,
    count: Box<dyn Fn(&'static str) + Send + Sync>,
}

impl Question {
    fn key(&self) -> Key {
        (
            self.policy.images().map(|images| images.scope.clone()).unwrap_or_default(),
            self.image.clone(),
        )
    }
}

impl Verifier {
    /// `count` is told of each hit, miss, stale use, fetch and failed fetch.
    pub fn new(
        owners: Option<Box<dyn Owners>>,
        count: impl Fn(&'static str) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            // The default policy may turn a new entry away, which the client's next try needs.
            cache: Cache::builder()
                .max_capacity(MAX_ENTRIES)
                .eviction_policy(EvictionPolicy::lru())
                .build(),
            waiters: Semaphore::new(MAX_WAITERS),
            flights: Mutex::default(),
            registries: Registries::new(),
            owners,
            count: Box::new(count),
        })
    }

    pub fn entries(&self) -> u64 {
        self.cache.run_pending_tasks();
        self.cache.entry_count()
    }

    pub async fn ask(
        self: &Arc<Self>,
        question: Question,
        deadline: Instant,
    ) -> Result<Result<String, String>, Fault> {
        let (key, now, here) = (question.key(), Instant::now(), self.owners.is_none());
        let cached = self.cache.get(&key);
        if let Some((known, refresh_at)) =
            cached.as_ref().filter(|(known, _)| now < known.expires_at)
        {
            (self.count)("hit");
            if now >= *refresh_at {
                self.cache.insert(key, (known.clone(), now + REFRESH_PAUSE));
                _ = self.start(question, here);
            }
            return Ok(known.answer.clone());
        }
        (self.count)("miss");
        let pinning = matches!(question.image.version, Version::Tag(_))
            && question.policy.images().is_some_and(|images| images.pins);
        let stale = cached
            .map(|(known, _)| known)
            .filter(|known| pinning && known.answer.is_ok() && now < known.expires_at + STALE_TAG);
        // The tag may have been moved just because its digest was refused.
        let was_refused = |digest: &String| {
            let verdict = self.cache.get(&(key.0.clone(), question.image.at(digest.clone())));
            verdict.is_some_and(|(known, _)| known.answer.is_err())
        };
        let stale = stale.filter(|known| !known.answer.as_ref().is_ok_and(was_refused));
        let deadline = if stale.is_some() { deadline.min(now + STALE_TAG_WAIT) } else { deadline };
        let place = self.waiters.try_acquire();
        let deadline = if place.is_ok() { deadline } else { now };
        let landed = Box::pin(land(self.start(question, here), deadline)).await;
        landed
            .or_else(|fault| stale.inspect(|_| (self.count)("stale")).ok_or(fault))
            .map(|known| known.answer)
    }

    /// As the image's owner.
    pub async fn fetch(
        self: &Arc<Self>,
        question: Question,
        deadline: Instant,
    ) -> Result<Known, Fault> {
        match self
            .cache
            .get(&question.key())
            .map(|(known, _)| known)
            .filter(|known| Instant::now() < known.refresh_at.min(known.expires_at))
        {
            Some(known) => Ok(known),
            None => land(self.start(question, true), deadline).await,
        }
    }

    /// Verifies an image ahead of need.
    pub async fn warm(self: &Arc<Self>, mut question: Question) -> Result<(), Fault> {
        let deadline = Instant::now() + MAX_FLIGHT_TIME;
        if let (Version::Tag(_), Ok(digest)) =
            (&question.image.version, self.ask(question.clone(), deadline).await?)
        {
            question.image = question.image.at(digest);
            _ = self.ask(question, deadline).await?;
        }
        Ok(())
    }

    pub async fn tags(&self, question: &Question) -> Result<Vec<String>, Fault> {
        timeout(MAX_FLIGHT_TIME, inspect::tags(&self.registries, question))
            .await
            .unwrap_or(Err(Fault::OutOfTime))
    }

    /// Joins the work on a question, or starts it.
    fn start(self: &Arc<Self>, question: Question, here: bool) -> Result<Flight, Fault> {
        let (key, mut flights) = ((question.key(), here), self.flights.lock());
        // One that has crashed never removed itself.
        if let Some(flight) = flights.get(&key).filter(|flight| flight.has_changed().is_ok()) {
            return Ok(flight.clone());
        }
        flights.retain(|_, flight| flight.has_changed().is_ok());
        // One registry that hangs must not take every place.
        let registry = question.image.repository.split_inclusive('/').next().unwrap_or_default();
        if flights.len() >= MAX_FLIGHTS
            || flights
                .keys()
                .filter(|((_, image), _)| image.repository.starts_with(registry))
                .count()
                >= MAX_FLIGHTS / 4
        {
            return Err(Fault::Overloaded);
        }
        let ((landed, flight), verifier) = (watch::channel(None), self.clone());
        flights.insert(key.clone(), flight.clone());
        let trace = opentelemetry::Context::current();
        tokio::spawn(async move {
            let outcome =
                timeout(MAX_FLIGHT_TIME, verifier.fly(&question, here)).with_context(trace).await;
            let outcome = outcome
                .unwrap_or_else(|_| Err(Fault::Unavailable("its registry does not answer".into())));
            if let Ok(known) = &outcome {
                verifier.cache.insert(key.0.clone(), (known.clone(), known.refresh_at));
            }
            verifier.flights.lock().remove(&key);
            landed.send_replace(Some(outcome));
        });
        Ok(flight)
    }

    async fn fly(self: &Arc<Self>, question: &Question, here: bool) -> Result<Known, Fault> {
        if let Some(owners) = self.owners.as_ref().filter(|_| !here) {
            return owners.ask(self, question).await;
        }
        let outcome = inspect::answer(&self.registries, question).await;
        (self.count)(if outcome.is_ok() { "fetched" } else { "failed" });
        outcome
    }
}

async fn land(flight: Result<Flight, Fault>, deadline: Instant) -> Result<Known, Fault> {
    match timeout_at(deadline, flight?.wait_for(Option::is_some)).await {
        Ok(landed) => {
            landed.ok().and_then(|outcome| outcome.clone()).unwrap_or(Err(Fault::Panicked))
        }
        Err(_) => Err(Fault::Later { cause: "it is still being verified".into(), seconds: 1 }),
    }
}
