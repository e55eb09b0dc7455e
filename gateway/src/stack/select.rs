//! Parses the review and finds the policies that it is for.

use std::{
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use tower::{Service, ServiceExt};
use usher_proto::review::AdmissionResponse;
use usher_workers::{
    admission::{Options, Review},
    engine::{Admission, PolicySet},
};

use super::{
    BlockingLimit, answer,
    context::{FullResponse, Outcome},
    own,
    rejection::Rejection,
    tools,
};
use crate::{
    cluster::Replica,
    store::{PolicyStore, SyncState},
};

#[derive(Clone)]
pub(super) struct Select<S> {
    inner: Arc<S>,
    shared: Arc<Shared>,
}

struct Shared {
    policies: Arc<PolicyStore>,
    cluster: Option<Arc<Replica>>,
    parser: BlockingLimit,
    /// The thread for compiling. It is not the parser's, so that compiling never holds a large
    /// review up.
    compiler: BlockingLimit,
}

impl<S> Select<S> {
    pub(super) fn new(
        inner: S,
        policies: &Arc<PolicyStore>,
        cluster: Option<Arc<Replica>>,
        parser: &BlockingLimit,
    ) -> Self {
        let policies = policies.clone();
        let shared =
            Shared { policies, cluster, parser: parser.clone(), compiler: BlockingLimit::new() };
        Self { inner: Arc::new(inner), shared: Arc::new(shared) }
    }
}

impl<S> Service<(Options, Bytes)> for Select<S>
where
    S: Service<Arc<Admission>, Response = FullResponse, Error = Infallible, Future: Send>,
    S: Clone + Send + Sync + 'static,
{
    type Response = FullResponse;
    type Error = Rejection;
    type Future = BoxFuture<'static, Result<FullResponse, Rejection>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Rejection>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, (options, body): (Options, Bytes)) -> Self::Future {
        let Self { inner, shared } = self.clone();
        Box::pin(async move {
            let engine = shared.policies.engine().ok_or(Rejection::NotLoaded)?;
            if shared.is_behind(engine.set(), &options) {
                return Err(Rejection::Behind);
            }
            let parse = match engine.set().needs_managed_fields(&options) {
                true => Review::parse,
                false => Review::parse_without_managed_fields,
            };
            let review = shared.parser.parse(body, parse).await?;
            match &shared.cluster {
                Some(_) if own::is_probe(options.webhook()) => {
                    answer_own(&review, own::admit(vec![options.webhook().to_owned()]))
                }
                Some(cluster) if options.webhook() == own::OWN_KINDS => {
                    let check = own::check(&review, &shared.policies, cluster, &shared.compiler);
                    answer_own(&review, Box::pin(check).await?)
                }
                Some(cluster) if let Some(tool) = tools::checked_by(options.webhook()) => {
                    let check = tools::check(&review, tool, cluster, &shared.compiler);
                    answer_own(&review, Box::pin(check).await?)
                }
                _ => {
                    let admission = Arc::new(engine.select(review, options).await);
                    let Ok(response) = S::clone(&inner).oneshot(admission).await;
                    Ok(response)
                }
            }
        })
    }
}

impl Shared {
    /// Whether this replica's policies are out of date. A webhook that it does not know shows that
    /// a leader has heard what it has not.
    fn is_behind(&self, set: &PolicySet, options: &Options) -> bool {
        match self.policies.sync_state() {
            SyncState::Current => false,
            SyncState::Unknown => {
                set.is_outdated(options)
                    && options.webhook().bytes().all(|byte| byte.is_ascii_hexdigit())
            }
            SyncState::Behind => true,
        }
    }
}

fn answer_own(review: &Review, response: AdmissionResponse) -> Result<FullResponse, Rejection> {
    let outcome = if response.allowed { Outcome::Allowed } else { Outcome::Denied };
    answer::encode(review, response, outcome).map_err(|_| Rejection::Crashed)
}
