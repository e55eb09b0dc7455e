//! Runs compiled programs.

mod access; // Selecting fields and indexing.
mod bind; // `cel.bind`.
mod checklist;
mod common; // Variables that several policies have.
mod explain;
mod interpreter;
mod loops;
mod trim;

use usher_eval::{Arena, EvalError, value::Value};

use crate::{
    program::{Program, Scope},
    runtime::{CostMeter, Inputs},
};
pub use checklist::Checked;
pub use common::{CommonValues, CommonVariables, KnownValues};
use explain::Explainer;
pub use explain::Reading;
pub(crate) use interpreter::Interpreter;

/// One stage of a policy: its expressions share a cost budget, and evaluate each variable once.
pub struct Evaluation<'a>(Interpreter<'a>);

impl<'a> Evaluation<'a> {
    /// Starts a stage that may cost up to `budget`. It stops if `interrupt` returns true, which is
    /// called once for every 50 to 100 µs of work. Before a step that cannot pause, `interrupt` is
    /// called as many times as that step is long.
    #[inline]
    pub fn new(
        arena: &'a Arena,
        scope: &'a Scope,
        inputs: &'a Inputs<'a>,
        budget: u64,
        interrupt: &'a dyn Fn() -> bool,
    ) -> Self {
        Evaluation(Interpreter::new(
            arena.bump(),
            scope.variables(),
            inputs,
            CostMeter::new(budget, interrupt),
        ))
    }

    /// Starts a stage that only its budget stops, and in which one expression may take all of that.
    pub fn with_one_budget(
        arena: &'a Arena,
        scope: &'a Scope,
        inputs: &'a Inputs<'a>,
        budget: u64,
    ) -> Self {
        let meter = CostMeter::without_expression_limit(budget, &|| false);
        Evaluation(Interpreter::new(arena.bump(), scope.variables(), inputs, meter))
    }

    /// Takes the values of variables from `known`, where it has them.
    #[inline]
    pub fn use_known_values(&mut self, known: &'a dyn KnownValues) {
        self.0.known_values = Some(known);
    }

    /// Evaluates `program`, which must come from this evaluation's scope, or from a scope that it
    /// extends.
    #[inline]
    pub fn eval(&mut self, program: &'a Program) -> Result<Value<'a>, EvalError> {
        self.0.run(program).map(Value).map_err(EvalError::from)
    }

    /// Goes on with other inputs. A variable that has been evaluated keeps its value.
    pub fn change_inputs(&mut self, inputs: &'a Inputs<'a>) {
        self.0.cx.inputs = inputs;
    }

    /// The values that give a condition its result, as far as the budget lasts.
    pub fn explain(&mut self, program: &'a Program) -> Vec<Reading> {
        Explainer::explain(&mut self.0, program)
    }

    /// Roughly the time that this stage has taken so far, in units of about 5 ns.
    #[inline]
    pub fn work(&self) -> u64 {
        self.0.effort()
    }

    /// What this stage has cost so far, in Kubernetes' units.
    pub fn cost(&self) -> u64 {
        self.0.cx.meter.spent()
    }
}
