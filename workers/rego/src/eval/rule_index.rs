//! Hides the errors that OPA's index of rules hides.
//!
//! OPA does not start a body whose tests of `input` or of the function's arguments must fail,
//! wherever in the body they stand. So an error on an earlier line does not show. Such a body has
//! no solution either way, so here it is enough to look at those tests once an error has happened.

use super::{
    machine::{Abort, Frame, Machine, Run},
    steps::field,
};
use crate::{
    program::{Kind, Operand, Rule, Slot, Step},
    value::{Type, equal},
};

impl<'a> Machine<'a> {
    /// Runs one branch of `rule`.
    #[inline(always)]
    pub(super) fn run_branch(
        &mut self,
        rule: &Rule,
        frame: Frame,
        steps: &'a [Step<'a>],
    ) -> Run<bool> {
        let start = self.yielded.len();
        match self.run(frame, steps) {
            Err(Abort::Failed) => {
                self.yielded.truncate(start);
                self.forgive(rule, frame, steps)
            }
            result => result,
        }
    }

    /// Drops the error that `steps` raised, if OPA would not have run them.
    #[cold]
    fn forgive(&mut self, rule: &Rule, frame: Frame, steps: &[Step<'a>]) -> Run<bool> {
        self.cx.meter.charge(steps.len())?;
        let arity = if let Kind::Function { arity } = rule.kind { arity } else { 0 };
        let mut known = Vec::from_iter((0..arity).map(|slot| (slot, self.slot(frame, slot))));
        for (at, step) in steps.iter().enumerate() {
            let fails = match step {
                Step::Input { fields, into } => {
                    let input = self.scope.input;
                    let found = fields.iter().fold(input, |value, name| field(value?, name));
                    known.extend(found.map(|value| (*into, value)));
                    found.is_none() && is_indexed(*into, steps.get(at + 1..).unwrap_or_default())
                }
                Step::Equal(Operand::Slot(slot), Operand::Constant(wanted))
                | Step::Equal(Operand::Constant(wanted), Operand::Slot(slot))
                    if wanted.type_of() <= Type::Array =>
                {
                    match known
                        .binary_search_by_key(slot, |it| it.0)
                        .ok()
                        .and_then(|at| known.get(at))
                    {
                        Some((_, value)) => !equal(&mut self.cx.meter, *value, *wanted)?,
                        None => false,
                    }
                }
                _ => false,
            };
            if fails {
                self.failed_at = None;
                return Ok(false);
            }
        }
        Err(Abort::Failed)
    }
}

/// Whether OPA's index holds the reference in `slot`, going by the steps right after it.
fn is_indexed(slot: Slot, after: &[Step]) -> bool {
    match after {
        [Step::Each { of, .. } | Step::Index { of, .. }, ..] => of.slot() != Some(slot),
        _ => true,
    }
}
