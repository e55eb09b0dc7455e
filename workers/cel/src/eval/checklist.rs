//! Runs a checklist, which tells only whether all of its conditions are true.

use usher_eval::Arena;

use super::{CommonValues, Interpreter};
use crate::{program::PackedChecklist, runtime::CostMeter};

/// What running a checklist has come to.
#[derive(Clone, Copy)]
pub struct Checked {
    /// Whether all of its conditions are true. False too if it was stopped.
    pub passes: bool,
    /// Roughly the time that it took, in units of about 5 ns.
    pub work: u64,
}

impl PackedChecklist<'_> {
    /// Runs it as one stage, on the inputs of `common`.
    pub fn run(
        self,
        common: &CommonValues<'_>,
        arena: &Arena,
        budget: u64,
        interrupt: &dyn Fn() -> bool,
    ) -> Checked {
        let meter = CostMeter::new(budget, interrupt);
        let mut interpreter = Interpreter::new(arena.bump(), self.variables, common.inputs, meter);
        interpreter.known_values = Some(common);
        let mut conditions = self.conditions.iter().filter(|it| it.kinds.overlaps(common.kind));
        let passes = conditions.all(|condition| {
            matches!(
                interpreter.as_expression(condition.locals, |it| it.test(condition.root)),
                Ok(true)
            )
        });
        Checked { passes, work: interpreter.effort() }
    }
}
