//! Parses the review and finds the policies that it is for.

use std::{convert::Infallible, sync::Arc, time::SystemTime};

use bytes::Bytes;
use usher_workers::{
    Call,
    review::{LARGE_BYTES, Review},
};

use super::{
    Answered,
    intake::Arrival,
    refusal::Refusal,
    stage::{Next, Stage},
};
use crate::catalog::Catalog;

pub(super) struct Select {
    pub(super) catalog: Arc<Catalog>,
}

impl<N: Next<Arc<Call>, Result<Answered, Infallible>>> Stage<(Arrival, Bytes), N> for Select {
    type Response = Answered;
    type Error = Refusal;

    async fn run(&self, (arrival, body): (Arrival, Bytes), next: &N) -> Result<Answered, Refusal> {
        let set = self.catalog.current().ok_or(Refusal::NotLoaded)?;
        let review = parse(body).await?;
        let call = Call::new(set, arrival.phase, review, arrival.deadline, SystemTime::now());
        let Ok(answered) = next.send(Arc::new(call)).await;
        Ok(answered)
    }
}

async fn parse(body: Bytes) -> Result<Review, Refusal> {
    if body.is_empty() {
        Err(Refusal::Empty)
    } else if body.len() <= LARGE_BYTES {
        Ok(Review::parse(&body)?)
    } else {
        let parsed = tokio::task::spawn_blocking(move || Review::parse(&body)).await;
        Ok(parsed.map_err(|_| Refusal::Crashed)??)
    }
}
