//! Finds the comprehensions that an index can keep from being quadratic.
//!
//! `[pod | some pod in pods; pod.node == node]` reads all of `pods` for each `node`. Its first
//! steps depend on `node` only through the comparison. So they can run once without it, and their
//! solutions can be looked up by what it would have compared.

use super::body::Lowering;
use crate::program::{Index, Operand, Order, Slot, Step};

/// The most steps that an index replaces, which keeps its rows short.
const MAX_STEPS: usize = 64;

impl<'p> Lowering<'_, '_, '_, 'p> {
    /// The index for a comprehension's `body`, whose own slots start at the next one.
    pub(super) fn index_for(&mut self, body: &[Step<'p>]) -> Option<Box<Index<'p>>> {
        let first_own = self.next_slot;
        let is_captured = |it: &Operand| matches!(it, Operand::Slot(slot) if *slot < first_own);
        let is_own = |it: &Operand| matches!(it, Operand::Slot(slot) if *slot >= first_own);
        let mut plan = Plan::default();
        let mut best = None;
        let mut has_looped = false;
        for (at, step) in body.iter().enumerate().take(MAX_STEPS) {
            match *step {
                Step::Equal(key, found) | Step::Equal(found, key)
                    if has_looped && is_captured(&key) && is_own(&found) =>
                {
                    plan.joins.push((key, found));
                }
                Step::Index { of, key, into } if has_looped && is_captured(&key) && is_own(&of) => {
                    // No step of the body has a slot this far on.
                    let found = self.linker.slots;
                    self.linker.slots += 1;
                    plan.steps.push(Step::Each { of, key: found, value: into, order: Order::Any });
                    plan.slots.push(into);
                    plan.joins.push((key, Operand::Slot(found)));
                }
                _ => {
                    let Some((reads, writes)) = operands(step) else { break };
                    has_looped |= matches!(step, Step::Each { .. } | Step::EachDataKey { .. });
                    if reads.iter().any(|read| plan.is_key(*read)) {
                        break;
                    }
                    plan.captured.extend(reads.into_iter().filter(is_captured));
                    plan.slots.extend(writes);
                    plan.steps.push(step.clone());
                    continue;
                }
            }
            best = Some((plan.clone(), at + 1));
        }
        best.map(|(plan, resume_at)| plan.finish(resume_at))
    }
}

/// The first steps of a body, without their comparisons to captured values.
#[derive(Clone, Default)]
struct Plan<'p> {
    steps: Vec<Step<'p>>,
    /// Each captured value, and what it is compared to.
    joins: Vec<(Operand<'p>, Operand<'p>)>,
    /// The captured values that the steps read.
    captured: Vec<Operand<'p>>,
    /// The slots that the steps write.
    slots: Vec<Slot>,
}

impl<'p> Plan<'p> {
    fn is_key(&self, operand: Operand) -> bool {
        self.joins.iter().any(|(key, _)| key.slot() == operand.slot())
    }

    fn finish(mut self, resume_at: usize) -> Box<Index<'p>> {
        let (keys, found): (Vec<_>, Vec<_>) = self.joins.into_iter().unzip();
        let row = found.into_iter().chain(self.slots.iter().copied().map(Operand::Slot));
        self.steps.push(Step::Yield(row.collect()));
        Box::new(Index {
            rows: self.steps.into(),
            captured: self.captured.into(),
            keys: keys.into(),
            slots: self.slots.into(),
            resume_at,
        })
    }
}

/// What a step reads and the slots that it writes, unless it holds a block or yields.
fn operands<'p>(step: &Step<'p>) -> Option<(Vec<Operand<'p>>, Vec<Slot>)> {
    Some(match step {
        Step::Input { into, .. } | Step::Rule { into, .. } => (vec![], vec![*into]),
        Step::Select { of, into, .. } => (vec![*of], vec![*into]),
        Step::Index { of, key, into } => (vec![*of, *key], vec![*into]),
        Step::Each { of, key, value, .. } => (vec![*of], vec![*key, *value]),
        Step::Equal(a, b) => (vec![*a, *b], vec![]),
        Step::Holds(of) | Step::HasShape { of, .. } => (vec![*of], vec![]),
        Step::Data { path: reads, into }
        | Step::EachDataKey { path: reads, key: into }
        | Step::Build { items: reads, into, .. }
        | Step::Builtin { args: reads, into, .. }
        | Step::Prepared { args: reads, into, .. }
        | Step::Part { args: reads, into, .. }
        | Step::Function { args: reads, into, .. }
        | Step::Replaceable { args: reads, into, .. } => {
            (Some(reads).filter(|reads| reads.len() <= MAX_STEPS)?.to_vec(), vec![*into])
        }
        Step::Not(body) if body.len() <= MAX_STEPS => {
            let is_flat = |step: &&Step| !matches!(step, Step::Not(_));
            let inner = body.iter().map(|step| operands(Some(step).filter(is_flat)?));
            (inner.collect::<Option<Vec<_>>>()?.into_iter().flat_map(|it| it.0).collect(), vec![])
        }
        Step::Not(_) | Step::Comprehension(_) | Step::Every { .. } => return None,
        Step::With(_) | Step::Yield(_) => return None,
    })
}
