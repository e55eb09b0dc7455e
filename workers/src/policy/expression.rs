//! A policy's CEL expressions, with Kubernetes' budgets and its wording for their failures.

use usher_cel::{Arena, EvalError, Evaluation, Expect, InputName, Inputs, Program, Scope, Value};
use usher_proto::matching::NamedExpression;

use crate::{
    admission::Finding,
    kubernetes::field::{FieldError, FieldPath},
};

/// The cost that one stage of a policy may have, as in Kubernetes.
pub(crate) const STAGE_BUDGET: u64 = 10_000_000;
const OUT_OF_BUDGET: &str =
    "validation failed due to running out of cost budget, no further validation rules will be run";

/// Evaluation was told to stop, and has no result.
#[derive(Debug)]
pub(crate) struct Interrupted;

/// Scratch memory, and the check that stops a long evaluation.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) arena: &'a Arena,
    pub(crate) interrupt: &'a dyn Fn() -> bool,
}

impl<'a> Context<'a> {
    pub(crate) fn stage(
        self,
        scope: &'a Scope,
        inputs: &'a Inputs<'a>,
        budget: u64,
    ) -> Evaluation<'a> {
        Evaluation::new(self.arena, scope, inputs, budget, self.interrupt)
    }

    pub(crate) fn check(self) -> Result<(), Interrupted> {
        if (self.interrupt)() { Err(Interrupted) } else { Ok(()) }
    }
}

pub(crate) enum Failure {
    /// This expression failed; the stage goes on.
    Expression(String),
    /// This expression passed its own cost limit; the stage goes on.
    TooCostly(String),
    /// The stage is over.
    OutOfBudget,
}

impl From<Failure> for String {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Expression(message) | Failure::TooCostly(message) => message,
            Failure::OutOfBudget => OUT_OF_BUDGET.to_owned(),
        }
    }
}

pub(crate) struct Expression {
    pub(crate) source: String,
    pub(crate) program: Program,
}

impl Expression {
    pub(crate) fn compile(
        scope: &Scope,
        source: &str,
        expect: Expect,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        at.require(!source.trim().is_empty(), "is empty")?;
        let program = scope.compile(source, expect).map_err(|error| at.error(error))?;
        Ok(Self { source: source.to_owned(), program })
    }

    pub(crate) fn eval<'a>(
        &'a self,
        stage: &mut Evaluation<'a>,
    ) -> Result<Result<Value<'a>, Failure>, Interrupted> {
        match stage.eval(&self.program) {
            Ok(value) => Ok(Ok(value)),
            Err(EvalError::Interrupted) => Err(Interrupted),
            Err(EvalError::OutOfBudget) => Ok(Err(Failure::OutOfBudget)),
            Err(EvalError::Failed(cause)) => Ok(Err(Failure::Expression(self.failed(&cause)))),
            Err(EvalError::TooCostly(cause)) => Ok(Err(Failure::TooCostly(self.failed(&cause)))),
        }
    }

    fn failed(&self, cause: &str) -> String {
        format!("expression '{}' resulted in error: {cause}", self.source)
    }

    /// The finding for a failure of this expression.
    pub(crate) fn finding(&self, failure: Failure) -> Finding {
        let reads_configuration =
            self.program.reads(InputName::Params) || self.program.reads(InputName::NamespaceObject);
        match failure {
            Failure::Expression(message) if !reads_configuration => Finding::ObjectError(message),
            other => Finding::Error(other.into()),
        }
    }
}

pub(crate) fn add_variables(
    scope: &mut Scope,
    variables: &[NamedExpression],
) -> Result<(), FieldError> {
    for (index, NamedExpression { name, expression }) in variables.iter().enumerate() {
        let at = FieldPath::spec().field("variables").item(index);
        let is_identifier = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        at.field("name").require(is_identifier, "is not a CEL identifier")?;
        scope
            .add_variable(name, expression)
            .map_err(|error| at.field("expression").error(error))?;
    }
    Ok(())
}
