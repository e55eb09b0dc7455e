//! Runs a call's policies. `serve`, `check` and the scan all come through here.

mod lanes;
mod mutate;
mod reserve;
mod validate;
mod waiting;

use std::sync::Arc;

use self::lanes::SlowLane;
use crate::{Call, Phase, capacity::Ledgers, finding::Judgement, images::Verifier};

pub struct Engine {
    slow_lane: SlowLane,
    verifier: Arc<Verifier>,
    ledgers: Option<Arc<dyn Ledgers>>,
}

impl Engine {
    /// `threads` is how many long evaluations may run at once.
    pub fn new(threads: usize) -> Self {
        Self {
            slow_lane: SlowLane::new(threads),
            verifier: Verifier::new(None, |_| ()),
            ledgers: None,
        }
    }

    pub fn with(self, verifier: Arc<Verifier>, ledgers: Option<Arc<dyn Ledgers>>) -> Self {
        Self { verifier, ledgers, ..self }
    }

    /// Returns by the call's deadline. A policy that gave no result by then has a fault.
    pub async fn judge(&self, call: &Arc<Call>) -> Judgement {
        match call.terms.phase {
            Phase::Validate => self.validate(call).await,
            Phase::Mutate => self.mutate(call).await,
        }
    }
}
