//! Runs compiled programs.

mod access; // Selecting fields and indexing.
mod interpreter;
mod loops;
mod trim;

use bumpalo::Bump;

use crate::{
    program::{Program, Scope},
    runtime::{CostMeter, EvalError, Inputs},
    value::Value,
};
pub(crate) use interpreter::Interpreter;

/// An arena that grew past this gives its memory back, so one odd request leaves no mark.
const RETAINED_BYTES: usize = 256 * 1024;

/// Scratch memory for evaluations.
#[derive(Debug, Default)]
pub struct Arena(Bump);

impl Arena {
    pub fn reset(&mut self) {
        if self.0.allocated_bytes() > RETAINED_BYTES {
            self.0 = Bump::new();
        } else {
            self.0.reset();
        }
    }

    /// The memory that this arena holds.
    pub fn allocated_bytes(&self) -> usize {
        self.0.allocated_bytes()
    }
}

/// One stage of a policy: its expressions share a cost budget, and evaluate each variable once.
pub struct Evaluation<'a>(Interpreter<'a>);

impl<'a> Evaluation<'a> {
    /// `interrupt` is asked once for every 50 to 100 µs of work. Before a step that cannot pause,
    /// it is asked as many times as that step is long.
    #[inline]
    pub fn new(
        arena: &'a Arena,
        scope: &'a Scope,
        inputs: &'a Inputs<'a>,
        budget: u64,
        interrupt: &'a dyn Fn() -> bool,
    ) -> Self {
        Evaluation(Interpreter::new(
            &arena.0,
            scope.variables(),
            inputs,
            CostMeter::new(budget, interrupt),
        ))
    }

    /// `program` must come from this evaluation's scope, or from one that the scope extends.
    #[inline]
    pub fn eval(&mut self, program: &'a Program) -> Result<Value<'a>, EvalError> {
        self.0.run(program).map(Value).map_err(EvalError::from)
    }

    /// Roughly the time that this stage has taken so far, in units of about 5 ns.
    #[inline]
    pub fn work(&self) -> u64 {
        self.0.cx.meter.effort()
    }

    /// What this stage has cost so far, in Kubernetes' units.
    pub fn cost(&self) -> u64 {
        self.0.cx.meter.spent()
    }
}
