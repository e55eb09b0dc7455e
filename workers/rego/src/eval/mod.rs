//! Runs compiled programs.

mod access; // Selecting fields and indexing.
mod calls;
mod comprehensions;
mod data; // Documents under `data`, from rules, the store and `with`.
mod loops;
mod machine;
mod memo;
mod nested; // The objects of rules such as `p[a].b[c]`.
mod rule_index;
mod rules;
mod steps;
mod store;
mod with;

use std::time::SystemTime;

use usher_eval::{Arena, EvalError};

use self::machine::Machine;
pub use self::store::{Store, Stored};
use crate::{
    program::{Program, RuleId},
    runtime::Context,
    value::{Value, weigh},
};

/// What a program is evaluated against.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub input: Option<Value<'a>>,
    /// The documents under `data` that are not rules.
    pub data: Option<&'a dyn Store>,
    /// The time that `time.now_ns` gives.
    pub now: SystemTime,
}

impl Default for Inputs<'_> {
    /// No input and no data, at the Unix epoch.
    fn default() -> Self {
        Inputs { input: None, data: None, now: SystemTime::UNIX_EPOCH }
    }
}

/// One run of a program. Its rules share a budget, and the values of the rules that they use.
pub struct Evaluation<'a>(Machine<'a>);

impl<'a> Evaluation<'a> {
    /// Starts an evaluation that may cost up to `budget`, in units of about 10 ns. It stops if
    /// `interrupt` returns true, which is called once for every 50 to 100 µs of work.
    #[inline]
    pub fn new(
        arena: &'a Arena,
        program: &'a Program,
        inputs: Inputs<'a>,
        budget: u64,
        interrupt: &'a dyn Fn() -> bool,
    ) -> Self {
        let cx = Context::new(arena.bump(), inputs.now, budget, interrupt);
        Evaluation(Machine::new(cx, program.code.borrow_dependent(), inputs))
    }

    /// Makes a built-in function that fails an error, as OPA's `--strict-builtin-errors` does.
    /// Otherwise, as in Gatekeeper, only its expression is undefined.
    pub fn with_strict_builtin_errors(mut self) -> Self {
        self.0.is_strict = true;
        self
    }

    /// The value of `rule`, which must come from this evaluation's program. `None` is undefined.
    pub fn rule(&mut self, rule: RuleId) -> Result<Option<Value<'a>>, EvalError> {
        let value = self.0.rule(rule).map_err(|abort| self.0.recover(abort))?;
        if let Some(value) = value {
            weigh(&mut self.0.cx.meter, value)?;
        }
        Ok(value)
    }

    /// Roughly the time that this evaluation has taken so far, in units of about 5 ns.
    #[inline]
    pub fn work(&self) -> u64 {
        self.0.cx.meter.effort()
    }

    /// How much of the budget this evaluation has spent.
    pub fn cost(&self) -> u64 {
        self.0.cx.meter.spent()
    }
}
