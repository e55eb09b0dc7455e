//! Most policies pass most requests, and their checklists show that quickly. Every other candidate is
//! left to be evaluated in full.

use std::time::Duration;

use usher_cel::CommonValues;

use super::{
    Admission,
    applies::{Candidate, WORK_PER_RUN},
};
use crate::{policy::expression::STAGE_BUDGET, runtime::Context};

/// The work after which a batch of checklists ends: about 20 µs. Reading the clock takes a good part of
/// a checklist's time, so a batch is timed as a whole, and each policy is given its share by its work.
const WORK_PER_BATCH: u64 = 4096;

/// The checklists of some candidates in a row.
#[derive(Default)]
pub(super) struct Batch {
    /// The position and the work of each candidate that has passed.
    passed: Vec<(usize, u64)>,
    /// All of the work, with that of a checklist that has not passed.
    work: u64,
    /// Whether it has ended with a pass, and not at a candidate that must be evaluated in full.
    pub(super) is_clean: bool,
}

impl Batch {
    /// Runs the checklists of the first `candidates`, for as long as they pass.
    pub(super) fn run(
        admission: &Admission,
        candidates: &[Candidate],
        common: &CommonValues<'_>,
        context: &Context<'_>,
    ) -> Self {
        let checklists = &admission.engine.set.shortcuts.checklists;
        let mut batch = Self::default();
        for Candidate { position, doubt } in candidates {
            let Some(checklist) = checklists.get(*position).filter(|_| doubt.is_none()) else {
                return batch;
            };
            let checked = checklist.run(common, context.arena, STAGE_BUDGET, context.interrupt);
            let work = checked.work + WORK_PER_RUN as u64;
            batch.work += work;
            if !checked.passes {
                return batch;
            } else if batch.passed.is_empty() {
                batch.passed.reserve(candidates.len().min(64));
            }
            batch.passed.push((*position, work));
            if batch.work >= WORK_PER_BATCH {
                break;
            }
        }
        Self { is_clean: true, ..batch }
    }

    /// How many candidates have passed.
    pub(super) fn passes(&self) -> usize {
        self.passed.len()
    }

    /// The share of each candidate that has passed in the batch's `time`, by its position.
    pub(super) fn shares_of(&self, time: Duration) -> Vec<(usize, Duration)> {
        let nanos_per_work = time.as_nanos() as f64 / self.work as f64;
        let share = |work: u64| Duration::from_nanos((nanos_per_work * work as f64) as u64);
        self.passed.iter().map(|(position, work)| (*position, share(*work))).collect()
    }
}
