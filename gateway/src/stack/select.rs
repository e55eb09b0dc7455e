//! Parses the review and finds the policies that it is for.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use usher_proto::review::AdmissionResponse;
use usher_workers::{Call, PolicySet, Terms, review::Review};

use super::{
    Answered, Parser,
    intake::Arrival,
    measure::Outcome,
    own,
    refusal::Refusal,
    reply,
    stage::{Next, Stage},
};
use crate::{
    catalog::{Catalog, Currency},
    cluster::namespaces::Namespaces,
};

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
        if self.is_behind(&set, &terms) {
            return Err(Refusal::Behind);
        }
        let review = self.parser.parse(body).await?;
        if let Some(namespaces) = &self.namespaces {
            if own::is_probe(&terms.entry) {
                return answer_own(&review, own::admit(vec![terms.entry]));
            } else if terms.entry == own::OWN_KINDS {
                let catalog = self.catalog.clone();
                let check = move || (own::check(&review, &catalog), review);
                let (checked, review) = self.compiler.on_thread(check).await?;
                return answer_own(&review, Box::pin(own::answer(checked, &namespaces.api)).await);
            }
            namespaces.complete(&set, &review, &mut terms).await;
        }
        let Ok(answered) = next.send(Arc::new(Call::new(set, review, terms))).await;
        Ok(answered)
    }
}

impl Select {
    /// A webhook that we do not know shows that a leader has heard what we have not.
    fn is_behind(&self, set: &PolicySet, terms: &Terms) -> bool {
        match self.catalog.currency() {
            Currency::Current => false,
            Currency::Unknown => {
                set.is_outdated(terms) && terms.entry.bytes().all(|byte| byte.is_ascii_hexdigit())
            }
            Currency::Behind => true,
        }
    }
}

fn answer_own(review: &Review, response: AdmissionResponse) -> Result<Answered, Refusal> {
    let outcome = if response.allowed { Outcome::Allowed } else { Outcome::Denied };
    reply::encode(review, response, outcome).map_err(|_| Refusal::Crashed)
}
