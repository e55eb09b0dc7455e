//! A panic is a fault of that review alone, and follows the failure policies like any other.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use usher_workers::{Call, Fault, Judgement};

use super::{
    Judged,
    stage::{Next, Stage},
};

pub(super) struct Recover;

impl<N: Next<Arc<Call>, Judged>> Stage<Arc<Call>, N> for Recover {
    type Response = Judgement;
    type Error = Fault;

    async fn run(&self, call: Arc<Call>, next: &N) -> Judged {
        let judged = AssertUnwindSafe(async { next.send(call).await });
        judged.catch_unwind().await.unwrap_or(Err(Fault::Panicked))
    }
}
