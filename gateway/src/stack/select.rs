//! Parses the review and finds the policies that it is for.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use usher_proto::review::AdmissionResponse;
use usher_workers::{
    admission::Review,
    engine::{Admission, Options, PolicySet},
};

use super::{
    Answered, BlockingLimit,
    measure::Outcome,
    own,
    rejection::Rejection,
    reply,
    route::RequestInfo,
    stage::{Next, Stage},
};
use crate::{
    cluster::namespaces::Namespaces,
    store::{PolicyStore, SyncState},
};

pub(super) struct Select {
    pub(super) policy_store: Arc<PolicyStore>,
    /// Only in a cluster.
    pub(super) namespaces: Option<Arc<Namespaces>>,
    pub(super) parser: BlockingLimit,
    /// Apart from the parser's threads, so that compiling never holds a large review up.
    pub(super) compiler: BlockingLimit,
}

impl<N: Next<Arc<Admission>, Result<Answered, Infallible>>> Stage<(RequestInfo, Bytes), N>
    for Select
{
    type Response = Answered;
    type Error = Rejection;

    async fn run(
        &self,
        (RequestInfo { mut options, .. }, body): (RequestInfo, Bytes),
        next: &N,
    ) -> Result<Answered, Rejection> {
        let set = self.policy_store.current().ok_or(Rejection::NotLoaded)?;
        if self.is_behind(&set, &options) {
            return Err(Rejection::Behind);
        }
        let review = self.parser.parse(body).await?;
        if let Some(namespaces) = &self.namespaces {
            if own::is_probe(&options.entry) {
                return answer_own(&review, own::admit(vec![options.entry]));
            } else if options.entry == own::OWN_KINDS {
                let policy_store = self.policy_store.clone();
                let check = move || (own::check(&review, &policy_store), review);
                let (checked, review) = self.compiler.on_thread(check).await?;
                return answer_own(&review, Box::pin(own::answer(checked, &namespaces.api)).await);
            }
            namespaces.complete(&set, &review, &mut options).await;
        }
        let Ok(answered) = next.send(Arc::new(Admission::new(set, review, options))).await;
        Ok(answered)
    }
}

impl Select {
    /// A webhook that we do not know shows that a leader has heard what we have not.
    fn is_behind(&self, set: &PolicySet, options: &Options) -> bool {
        match self.policy_store.sync_state() {
            SyncState::Current => false,
            SyncState::Unknown => {
                set.is_outdated(options)
                    && options.entry.bytes().all(|byte| byte.is_ascii_hexdigit())
            }
            SyncState::Behind => true,
        }
    }
}

fn answer_own(review: &Review, response: AdmissionResponse) -> Result<Answered, Rejection> {
    let outcome = if response.allowed { Outcome::Allowed } else { Outcome::Denied };
    reply::encode(review, response, outcome).map_err(|_| Rejection::Crashed)
}
