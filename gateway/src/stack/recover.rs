//! A panic is a fault of that review alone, and follows the failure policies like any other.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use usher_workers::{
    admission::{Evaluation, TransientError},
    engine::Admission,
};

use super::{
    Judged,
    stage::{Next, Stage},
};

pub(super) struct Recover;

impl<N: Next<Arc<Admission>, Judged>> Stage<Arc<Admission>, N> for Recover {
    type Response = Evaluation;
    type Error = TransientError;

    async fn run(&self, admission: Arc<Admission>, next: &N) -> Judged {
        let judged = AssertUnwindSafe(async { next.send(admission).await });
        judged.catch_unwind().await.unwrap_or(Err(TransientError::Panicked))
    }
}
