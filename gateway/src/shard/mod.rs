//! Work between replicas. Owning a key buys speed, never correctness: any worker can answer for any.

mod peer;
pub(crate) mod ring;
mod router;
mod service;

use std::sync::Arc;

pub(crate) use peer::Client;
pub(crate) use router::{Route, Router};
use serde::{Deserialize, Serialize};
pub(crate) use service::Service;
use usher_workers::{Call, Engine, Fault, Judgement};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    /// Serves reviews, and judges them
    #[default]
    All,
    /// Serves reviews, and has workers judge them
    Gateway,
    /// Judges for gateways
    Worker,
}

/// Has the least busy worker judge a whole call.
pub(crate) async fn delegate(
    router: &Router,
    engine: &Engine,
    call: &Arc<Call>,
) -> Result<Judgement, Fault> {
    if engine.has_nothing_to_reserve(call).await {
        return Ok(Judgement::default());
    } else if call.awaits_conversion() {
        // A worker is told which policies to apply, and not how well they fit.
        return Ok(engine.judge(call).await);
    }
    let route = Route {
        key: None,
        deadline: call.terms.deadline,
        repeatable: call.is_repeatable(),
        hedged: !call.waits_on_others(),
    };
    let here = || async { Ok(engine.judge(call).await.into_wire(call)) };
    let response = router
        .run(route, call.to_wire(), here, |mut client, request| async move {
            client.judge(request).await
        })
        .await?;
    Judgement::from_wire(response, call)
        .ok_or_else(|| Fault::Unavailable("a worker's answer made no sense".into()))
}
