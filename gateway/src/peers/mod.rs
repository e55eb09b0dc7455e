//! Work between replicas. Owning a key buys speed, never correctness: any worker can answer for any.

mod peer;
pub(crate) mod ring;
mod router;

use std::sync::Arc;

use usher_workers::{
    admission::{Evaluation, TransientError},
    engine::{Admission, Engine},
};

pub(crate) use self::{
    peer::Client,
    router::{Route, Router},
};

/// Has the least busy worker judge a whole call.
pub(crate) async fn delegate(
    router: &Router,
    engine: &Engine,
    admission: &Arc<Admission>,
) -> Result<Evaluation, TransientError> {
    if engine.has_nothing_to_reserve(admission).await {
        return Ok(Evaluation::default());
    } else if admission.awaits_conversion() {
        // A worker is told which policies to apply, and not how well they fit.
        return Ok(engine.judge(admission).await);
    }
    let route = Route {
        key: None,
        deadline: admission.options.deadline,
        repeatable: admission.is_repeatable(),
        hedged: !admission.waits_on_others(),
    };
    let here = || async { Ok(engine.judge(admission).await.into_wire(admission)) };
    let response = router
        .run(route, admission.to_wire(), here, |mut client, request| async move {
            client.judge(request).await
        })
        .await?;
    Evaluation::from_wire(response, admission)
        .ok_or_else(|| TransientError::Unavailable("a worker's answer made no sense".into()))
}
