//! Parses the review and finds the policies that it is for.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use tokio::sync::Semaphore;
use usher_workers::{
    Call,
    review::{LARGE_BYTES, Review},
};

use super::{
    Answered,
    intake::Arrival,
    measure::Outcome,
    own,
    refusal::Refusal,
    reply,
    stage::{Next, Stage},
};
use crate::{catalog::Catalog, cluster::lookups::Namespaces};

/// Long work here is outside the concurrency limit, so it has a limit of its own.
const THREADS: usize = 2;

pub(super) struct Select {
    catalog: Arc<Catalog>,
    namespaces: Option<Arc<Namespaces>>,
    threads: Arc<Semaphore>,
}

impl<N: Next<Arc<Call>, Result<Answered, Infallible>>> Stage<(Arrival, Bytes), N> for Select {
    type Response = Answered;
    type Error = Refusal;

    async fn run(
        &self,
        (Arrival { mut terms, .. }, body): (Arrival, Bytes),
        next: &N,
    ) -> Result<Answered, Refusal> {
        let set = self.catalog.current().ok_or(Refusal::NotLoaded)?;
        let review = match body.len() {
            0 => return Err(Refusal::Empty),
            ..=LARGE_BYTES => Review::parse(&body)?,
            _ => self.on_thread(move || Review::parse(&body)).await??,
        };
        if let Some(namespaces) = &self.namespaces {
            if own::is_own(&terms.entry) {
                return self.on_thread(move || answer_own(&terms.entry, &review)).await?;
            } else if set.lacks_namespace(&terms, &review.attributes()) {
                terms.namespace =
                    Box::pin(namespaces.fetch(review.attributes().namespace, terms.deadline)).await;
            }
        }
        let Ok(answered) = next.send(Arc::new(Call::new(set, review, terms))).await;
        Ok(answered)
    }
}

impl Select {
    /// `namespaces` is given in a cluster.
    pub(super) fn new(catalog: Arc<Catalog>, namespaces: Option<Arc<Namespaces>>) -> Self {
        Self { catalog, namespaces, threads: Arc::new(Semaphore::new(THREADS)) }
    }

    async fn on_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let turn = self.threads.clone().acquire_owned().await;
        tokio::task::spawn_blocking(move || (work(), turn).0).await.map_err(|_| Refusal::Crashed)
    }
}

fn answer_own(entry: &str, review: &Review) -> Result<Answered, Refusal> {
    let response = own::answer(entry, review);
    let outcome = if response.allowed { Outcome::Allowed } else { Outcome::Denied };
    reply::encode(review, response, outcome).map_err(|_| Refusal::Crashed)
}
