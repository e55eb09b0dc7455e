//! Work between replicas. Owning a key buys speed, never correctness: any worker can answer for any.

mod peer;
pub(crate) mod ring;
mod router;

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use tower::Service;
use usher_workers::{
    engine::{Admission, Decision},
    runtime::TransientError,
};

pub(crate) use self::{
    peer::{Client, Dialler},
    router::{Route, Router},
};

/// The service that has the least busy worker evaluate a whole review.
#[derive(Clone)]
pub(crate) struct Delegate(Arc<Router>);

impl Delegate {
    pub(crate) fn new(router: Arc<Router>) -> Self {
        Self(router)
    }
}

impl Service<Arc<Admission>> for Delegate {
    type Response = Decision;
    type Error = TransientError;
    type Future = BoxFuture<'static, Result<Decision, TransientError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), TransientError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, admission: Arc<Admission>) -> Self::Future {
        let router = self.0.clone();
        Box::pin(async move { delegate(&router, &admission).await })
    }
}

async fn delegate(router: &Router, admission: &Arc<Admission>) -> Result<Decision, TransientError> {
    if admission.needs_no_worker().await {
        return Ok(admission.admit().await);
    }
    let route = Route {
        key: None,
        deadline: admission.options.deadline,
        repeatable: admission.is_repeatable(),
        hedged: !admission.waits_on_others(),
    };
    let here = || async { Ok(admission.admit().await.into_wire(admission)) };
    let there = |mut client: Client, request| async move { client.judge(request).await };
    let response = router.run(route, admission.to_wire().await?, here, there).await?;
    Decision::from_wire(response, admission)
        .ok_or_else(|| TransientError::unavailable("a worker's answer made no sense"))
}
