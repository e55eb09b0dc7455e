//! Parses the review and finds the policies that it is for.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use usher_workers::{Call, Environment, review::Review};

use super::{
    Answered, Parser,
    intake::Arrival,
    measure::Outcome,
    own,
    refusal::Refusal,
    reply,
    stage::{Next, Stage},
};
use crate::{catalog::Catalog, cluster::lookups::Namespaces};

pub(super) struct Select {
    pub(super) catalog: Arc<Catalog>,
    /// Only in a cluster.
    pub(super) namespaces: Option<Arc<Namespaces>>,
    pub(super) parser: Parser,
    /// Apart from the parser's threads, so that compiling never holds a large review up.
    pub(super) compiler: Parser,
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
        let review = self.parser.parse(body).await?;
        if let Some(namespaces) = &self.namespaces {
            if own::is_probe(&terms.entry) {
                return answer_own(&terms.entry, &review, &self.catalog.environment);
            } else if terms.entry == own::OWN_KINDS {
                let catalog = self.catalog.clone();
                return self
                    .compiler
                    .on_thread(move || answer_own(&terms.entry, &review, &catalog.environment))
                    .await?;
            }
            namespaces.complete(&set, &review, &mut terms).await;
        }
        let Ok(answered) = next.send(Arc::new(Call::new(set, review, terms))).await;
        Ok(answered)
    }
}

fn answer_own(
    entry: &str,
    review: &Review,
    environment: &Environment,
) -> Result<Answered, Refusal> {
    let response = own::answer(entry, review, environment);
    let outcome = if response.allowed { Outcome::Allowed } else { Outcome::Denied };
    reply::encode(review, response, outcome).map_err(|_| Refusal::Crashed)
}
