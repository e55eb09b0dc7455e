//! Orders a body's goals so that it is *safe*: every variable has a value before it is read.
//!
//! As in OPA, the goals are tried in the order in which they are written, and those that are not
//! ready wait for the next round. A goal is ready if a trial of lowering it succeeds.

use usher_eval::Stop;

use super::Linker;
use crate::{
    compile::{
        CompileErrorKind, TERM_COST,
        error::{Compiled, Problem},
        goal::{Body, Branch, Goal, Origin, Plain, Var, Variable},
    },
    program::{Block, Operand, Slot, Step},
    syntax::ast::Position,
};

/// Why a goal cannot be lowered.
pub(super) enum Stuck {
    /// It reads a variable that has no value yet.
    Unbound(Var),
    Failed(Box<Problem>),
}

pub(super) type Attempt<T = ()> = Result<T, Stuck>;

impl From<Box<Problem>> for Stuck {
    fn from(problem: Box<Problem>) -> Self {
        Stuck::Failed(problem)
    }
}

impl From<Stop> for Stuck {
    fn from(stop: Stop) -> Self {
        Stuck::Failed(stop.into())
    }
}

/// The lowering of one branch.
pub(super) struct Lowering<'k, 'l, 's, 'p> {
    pub(super) linker: &'k mut Linker<'l, 's, 'p>,
    variables: &'l [Variable<'s>],
    /// Where each variable's value is, once it has one.
    bindings: Vec<Option<Operand<'p>>>,
    /// The variables that have values, in the order in which they got them.
    pub(super) trail: Vec<Var>,
    pub(super) steps: Vec<Step<'p>>,
    pub(super) next_slot: Slot,
    /// The variables of the body that is being lowered.
    own: &'l [Var],
    /// Whether the steps will be thrown away. A trial does not enter nested bodies.
    pub(super) is_trial: bool,
}

/// A state to which a lowering can return.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub(super) trail: usize,
    pub(super) steps: usize,
    pub(super) next_slot: Slot,
}

impl<'k, 'l, 's, 'p> Lowering<'k, 'l, 's, 'p> {
    pub(super) fn new(
        linker: &'k mut Linker<'l, 's, 'p>,
        branch: &'l Branch<'s, 'p>,
    ) -> Compiled<Self> {
        linker.cx.meter.charge(TERM_COST * (branch.variables.len() + 1))?;
        let mut lowering = Lowering {
            linker,
            variables: &branch.variables,
            bindings: vec![None; branch.variables.len()],
            trail: Vec::new(),
            steps: Vec::new(),
            next_slot: 0,
            own: &[],
            is_trial: false,
        };
        for argument in &branch.arguments {
            lowering.bind_to_new_slot(*argument);
        }
        Ok(lowering)
    }

    pub(super) fn binding(&self, var: Var) -> Option<Operand<'p>> {
        self.bindings.get(var.0).copied().flatten()
    }

    pub(super) fn bind(&mut self, var: Var, operand: Operand<'p>) {
        if let Some(binding) = self.bindings.get_mut(var.0) {
            *binding = Some(operand);
            self.trail.push(var);
        }
    }

    pub(super) fn bind_to_new_slot(&mut self, var: Var) -> Slot {
        let slot = self.new_slot();
        self.bind(var, Operand::Slot(slot));
        slot
    }

    pub(super) fn new_slot(&mut self) -> Slot {
        self.next_slot += 1;
        self.linker.slots = self.linker.slots.max(self.next_slot);
        self.next_slot - 1
    }

    /// Adds the step that `make` gives for a new slot, and returns that slot.
    pub(super) fn emit(&mut self, make: impl FnOnce(Slot) -> Step<'p>) -> Operand<'p> {
        let into = self.new_slot();
        self.steps.push(make(into));
        Operand::Slot(into)
    }

    pub(super) fn origin(&self, var: Var) -> Origin<'s> {
        self.variables.get(var.0).map_or(Origin::Temporary, |variable| variable.origin)
    }

    pub(super) fn mark(&self) -> Mark {
        Mark { trail: self.trail.len(), steps: self.steps.len(), next_slot: self.next_slot }
    }

    /// Forgets the bindings that were made since `mark`, and takes out the steps.
    pub(super) fn rewind(&mut self, mark: Mark) -> Block<'p> {
        for var in self.trail.drain(mark.trail..) {
            self.bindings.get_mut(var.0).map(Option::take);
        }
        self.next_slot = mark.next_slot;
        self.steps.drain(mark.steps..).collect()
    }

    /// The steps of `body`, which end by yielding `yielded`. Its bindings do not outlast it.
    pub(super) fn block(
        &mut self,
        body: &'l Body<'p>,
        yielded: Option<&[Plain<'p>]>,
    ) -> Compiled<Block<'p>> {
        let mark = self.mark();
        let outer = std::mem::replace(&mut self.own, &body.own);
        self.ordered(&body.goals)?;
        if let Some(yielded) = yielded {
            let operands = self.operands(yielded).map_err(|stuck| self.problem(stuck))?;
            self.steps.push(Step::Yield(operands));
        }
        self.own = outer;
        Ok(self.rewind(mark))
    }

    /// The steps of a body within a goal. It waits for the variables that it shares with the body
    /// around it.
    pub(super) fn nested_block(
        &mut self,
        body: &'l Body<'p>,
        yielded: Option<&[Plain<'p>]>,
    ) -> Attempt<Block<'p>> {
        self.linker.cx.meter.charge(body.all.len())?;
        let is_shared = |var: &&Var| self.own.binary_search(var).is_ok();
        match body.all.iter().filter(is_shared).find(|var| self.binding(**var).is_none()) {
            Some(var) => Err(Stuck::Unbound(*var)),
            None if self.is_trial => Ok(Block::default()),
            None => Ok(self.block(body, yielded)?),
        }
    }

    fn ordered(&mut self, goals: &'l [Goal<'p>]) -> Compiled<()> {
        let mut waiting = Vec::from_iter(goals);
        while !waiting.is_empty() {
            let count = waiting.len();
            let mut unbound = Vec::new();
            for goal in std::mem::take(&mut waiting) {
                match self.trial(goal) {
                    Ok(()) => self.goal(goal).map_err(|stuck| self.problem(stuck))?,
                    Err(Stuck::Unbound(var)) => {
                        unbound.push(var);
                        waiting.push(goal);
                    }
                    Err(Stuck::Failed(problem)) => return Err(problem),
                }
            }
            if waiting.len() == count
                && let Some(var) = unbound
                    .into_iter()
                    .min_by_key(|var| !matches!(self.origin(*var), Origin::Named(_)))
            {
                return Err(self.problem(Stuck::Unbound(var)));
            }
        }
        Ok(())
    }

    fn trial(&mut self, goal: &'l Goal<'p>) -> Attempt {
        let mark = self.mark();
        self.is_trial = true;
        let attempt = self.goal(goal);
        self.is_trial = false;
        self.rewind(mark);
        attempt
    }

    pub(super) fn problem(&self, stuck: Stuck) -> Box<Problem> {
        let var = match stuck {
            Stuck::Failed(problem) => return problem,
            Stuck::Unbound(var) => var,
        };
        let at = self.variables.get(var.0).map_or(Position::START, |variable| variable.at);
        let name = if let Origin::Named(name) = self.origin(var) { name } else { "_" };
        let message = format!("var {name} is unsafe: nothing gives it a value");
        Problem::new(at, CompileErrorKind::UnsafeVariable, message)
    }
}
