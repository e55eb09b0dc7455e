//! Variables that several policies define alike are evaluated once for a review. Each policy is still
//! charged for them, so that its verdict does not depend on which others there are.

use std::{cell::RefCell, ptr};

use usher_eval::{Arena, value::Val};

use super::Interpreter;
use crate::{
    program::{KindFilter, Program, Scope},
    runtime::{CostMeter, InputName, Inputs},
};

/// The inputs that are the same for all the policies of a review.
const COMMON_INPUTS: [InputName; 3] = [InputName::Object, InputName::OldObject, InputName::Request];

/// How many values are kept for one review.
const MAX_VALUES: usize = 64;

/// The variables that more than one scope has, and that depend on the review alone.
#[derive(Debug)]
pub struct CommonVariables {
    /// In the order of their ids.
    programs: Vec<Program>,
}

/// The values of [`CommonVariables`] for one review, each worked out when it is first asked for.
pub struct CommonValues<'a> {
    variables: &'a CommonVariables,
    arena: &'a Arena,
    pub(super) inputs: &'a Inputs<'a>,
    /// The kind of the inputs' object.
    pub(super) kind: KindFilter,
    /// The values by their program's id. `None` if each policy has to evaluate it for itself.
    known: RefCell<Vec<(usize, Option<Evaluated<'a>>)>>,
}

/// A value, and what it took to work it out.
#[derive(Clone, Copy)]
pub struct Evaluated<'a> {
    pub(super) value: Val<'a>,
    pub(super) cost: u64,
    pub(super) work: u64,
}

/// [`CommonValues`] as an evaluation sees them, which ends sooner than they do.
pub trait KnownValues {
    /// The value of a variable's `program` for these `inputs`, if it is a common one.
    fn get(&self, program: &Program, inputs: &Inputs<'_>) -> Option<Evaluated<'_>>;
}

impl CommonVariables {
    pub fn of<'a>(scopes: impl IntoIterator<Item = &'a Scope>) -> Self {
        let variables = scopes.into_iter().flat_map(Scope::variables);
        let programs = variables.map(|variable| &variable.program);
        let mut all = Vec::from_iter(programs.filter(|program| depends_on_review_alone(program)));
        all.sort_unstable_by_key(|program| program.id());
        let repeated = all.chunk_by(|a, b| a.id() == b.id()).filter_map(|equal| equal.get(1));
        Self { programs: repeated.map(|program| Program::clone(program)).collect() }
    }
}

impl<'a> CommonValues<'a> {
    pub fn new(variables: &'a CommonVariables, arena: &'a Arena, inputs: &'a Inputs<'a>) -> Self {
        let known = Vec::with_capacity(variables.programs.len().min(MAX_VALUES));
        let kind = KindFilter::of_object(inputs.object);
        Self { variables, arena, inputs, kind, known: known.into() }
    }

    /// `None` if it fails, or takes until a poll. The policy's own evaluation knows what to do then.
    fn evaluate(&self, program: &'a Program) -> Option<Evaluated<'a>> {
        let meter = CostMeter::new(u64::MAX, &|| true);
        let mut interpreter = Interpreter::new(self.arena.bump(), &[], self.inputs, meter);
        let value = interpreter.run(program).ok()?;
        let meter = &interpreter.cx.meter;
        Some(Evaluated { value, cost: meter.spent(), work: meter.worked() })
    }
}

impl KnownValues for CommonValues<'_> {
    fn get(&self, program: &Program, inputs: &Inputs<'_>) -> Option<Evaluated<'_>> {
        if !COMMON_INPUTS.iter().all(|name| ptr::addr_eq(inputs.get(*name), self.inputs.get(*name)))
        {
            return None;
        }
        let mut known = self.known.borrow_mut();
        if let Some((_, evaluated)) = known.iter().find(|(id, _)| *id == program.id()) {
            return *evaluated;
        } else if known.len() == MAX_VALUES {
            return None;
        }
        let programs = &self.variables.programs;
        let at = programs.binary_search_by_key(&program.id(), Program::id).ok()?;
        let evaluated = self.evaluate(programs.get(at)?);
        known.push((program.id(), evaluated));
        evaluated
    }
}

fn depends_on_review_alone(program: &Program) -> bool {
    let info = program.info();
    let mut read = InputName::ALL.into_iter().filter(|input| program.reads(*input));
    read.all(|input| COMMON_INPUTS.contains(&input))
        && !(info.uses_variables || info.resolves_instancetypes || info.reads_clock)
}
