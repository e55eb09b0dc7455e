//! Hides the errors that OPA's index of rules hides.
//!
//! OPA does not start a body whose tests of `input` or of the function's arguments must fail,
//! wherever in the body they stand. So an error on an earlier line does not show. Such a body has
//! no solution either way, so here it is enough to look at those tests once an error has happened.

use foldhash::HashMap;

use super::{
    access::select,
    machine::{Abort, Frame, Machine, Run},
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
            Err(Abort::Failed) if self.is_skipped(rule, frame, steps)? => {
                self.drop_error(start);
                Ok(false)
            }
            result => result,
        }
    }

    /// Whether OPA's index would keep `steps` from running.
    #[cold]
    fn is_skipped(&mut self, rule: &Rule, frame: Frame, steps: &[Step<'a>]) -> Run<bool> {
        self.cx.meter.charge(steps.len())?;
        let arity = if let Kind::Function { arity } = rule.kind { arity } else { 0 };
        let arguments = (0..arity).map(|slot| (slot, self.slot(frame, slot)));
        let mut known = HashMap::from_iter(arguments);
        let mut rest = steps;
        while let Some((step, after)) = rest.split_first() {
            rest = after;
            let fails = match step {
                Step::Input { fields, into, .. } => {
                    let mut slot = *into;
                    let mut found = select(self.scope.input, &fields.names);
                    // The rest of a reference such as `input.items[0].name`.
                    while let [Step::Index { of, key: Operand::Constant(key), into }, after @ ..] =
                        rest
                        && of.slot() == Some(slot)
                    {
                        found = found.map_or(Ok(None), |it| it.index(&mut self.cx.meter, *key))?;
                        (slot, rest) = (*into, after);
                        if let [Step::Select { of, fields, into }, after @ ..] = rest
                            && of.slot() == Some(slot)
                        {
                            found = select(found, &fields.names);
                            (slot, rest) = (*into, after);
                        }
                    }
                    known.extend(found.map(|value| (slot, value)));
                    found.is_none() && !has_variable_key(slot, rest)
                }
                Step::Equal(Operand::Slot(slot), Operand::Constant(wanted))
                | Step::Equal(Operand::Constant(wanted), Operand::Slot(slot))
                    if wanted.type_of() <= Type::Array =>
                {
                    let is_equal =
                        known.get(slot).map(|it| equal(&mut self.cx.meter, *it, *wanted));
                    is_equal.transpose()? == Some(false)
                }
                _ => false,
            };
            if fails {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Whether the reference in `slot` goes on with a key that is no constant. OPA's index omits it then.
fn has_variable_key(slot: Slot, after: &[Step]) -> bool {
    matches!(after, [Step::Each { of, .. } | Step::Index { of, .. }, ..] if of.slot() == Some(slot))
}
