//! Most policies pass most requests, and their checklists show that quickly. Every other candidate is
//! left to be evaluated in full.

use std::time::Duration;

use tokio::time::Instant;
use usher_cel::{Arena, Checked, CommonValues, KindFilter};

use super::{
    Admission,
    applies::{Candidate, WORK_PER_RUN},
};
use crate::{
    policy::expression::STAGE_BUDGET,
    runtime::{Context, Slice},
};

/// The work after which a batch of checklists ends: about 20 µs. Reading the clock takes a good part of
/// a checklist's time, so a batch is timed as a whole, and each policy is given its share by its work.
const WORK_PER_BATCH: u64 = 4096;

/// The candidates that have not passed, in order.
pub(super) async fn sift(admission: &Admission, slice: &mut Slice) -> Vec<Candidate> {
    let checklists = &admission.engine.set.shortcuts.checklists;
    if admission.candidates.iter().all(|it| checklists.get(it.position).is_none()) {
        return admission.candidates.clone();
    }
    let mut sieve = Sieve { admission, waiting: &admission.candidates, left: Vec::new() };
    let mut now = Instant::now();
    while !sieve.waiting.is_empty() && now < admission.options.deadline {
        now = slice.yield_if_used_up(now).await;
        now = sieve.use_slice(slice, now);
    }
    sieve.left.extend(sieve.waiting);
    sieve.left
}

struct Sieve<'a> {
    admission: &'a Admission,
    /// The candidates that have not yet had their turn.
    waiting: &'a [Candidate],
    /// The candidates that have had it, and have not passed.
    left: Vec<Candidate>,
}

impl Sieve<'_> {
    /// Runs batches until the slice is used up, and returns the time afterwards.
    fn use_slice(&mut self, slice: &mut Slice, mut now: Instant) -> Instant {
        let admission = self.admission;
        let (arena, inputs) = (Arena::default(), admission.input(&admission.review).for_cel());
        let variables = &admission.engine.set.shortcuts.common_variables;
        let common = CommonValues::new(variables, &arena, &inputs);
        let kind = KindFilter::of_object(inputs.object);
        while !self.waiting.is_empty() && !slice.is_used_up(now) {
            let batch = slice.inline(|context| Ok(self.run_batch(&common, kind, context)));
            let start = std::mem::replace(&mut now, Instant::now());
            match batch {
                Some(Ok(batch)) => self.settle(&batch, now - start),
                // After a panic. The full evaluation finds out whose it was.
                _ => self.left.extend(std::mem::take(&mut self.waiting)),
            }
        }
        now
    }

    /// What comes of the checklists of the first candidates that wait.
    fn run_batch(
        &self,
        common: &CommonValues<'_>,
        kind: KindFilter,
        context: &Context<'_>,
    ) -> Vec<Checked> {
        let checklists = &self.admission.engine.set.shortcuts.checklists;
        let mut batch = Vec::with_capacity(self.waiting.len().min(64));
        let mut work = 0;
        for Candidate { position, doubt } in self.waiting {
            let mut checked = match checklists.get(*position).filter(|_| doubt.is_none()) {
                Some(it) => it.run(common, kind, context.arena, STAGE_BUDGET, context.interrupt),
                None => Checked { passes: false, work: 0 },
            };
            checked.work += WORK_PER_RUN as u64;
            work += checked.work;
            batch.push(checked);
            if work >= WORK_PER_BATCH {
                break;
            }
        }
        batch
    }

    /// Ends the wait of the candidates of a batch that has taken `time`.
    fn settle(&mut self, batch: &[Checked], time: Duration) {
        let (candidates, rest) = self.waiting.split_at(batch.len());
        self.waiting = rest;
        let work: u64 = batch.iter().map(|checked| checked.work).sum();
        let nanos_per_work = time.as_nanos() as f64 / work as f64;
        let mut times = Vec::with_capacity(batch.len());
        for (candidate, checked) in candidates.iter().zip(batch) {
            let share = Duration::from_nanos((nanos_per_work * checked.work as f64) as u64);
            match checked.passes {
                true => times.push((candidate.position, share)),
                false => self.left.push(*candidate),
            }
        }
        self.admission.observe_times(&times);
    }
}
