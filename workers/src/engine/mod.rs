//! Runs a call's policies. `serve`, `check` and the scan all come through here.

mod admission;
mod commit;
mod decision;
mod executor;
mod mutate;
mod observer;
mod set;
mod validate;
mod waiting;
pub mod wire;

pub use self::{
    admission::{Admission, Options},
    decision::{Decision, PolicyFailure, Violation},
    observer::{Meter, PolicyResult},
    set::PolicySet,
};
use std::sync::Arc;

use self::executor::SlowLane;
use crate::{
    admission::{Evaluation, Phase},
    evaluators::capacity::Ledgers,
    registry::Verifier,
};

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
    pub async fn judge(&self, admission: &Arc<Admission>) -> Evaluation {
        match admission.options.phase {
            Phase::Validate => self.validate(admission).await,
            Phase::Mutate => self.mutate(admission).await,
        }
    }
}
