//! A policy's CEL expressions, with Kubernetes' budgets and its wording for their failures.

use usher_cel::{EvalError, Evaluation, Expect, InputName, Inputs, Program, Reading, Scope, Value};
use usher_proto::matching::NamedExpression;

use crate::{
    admission::Finding,
    kubernetes::field::{FieldError, FieldPath},
    runtime::{Context, Interrupted, WORK_PER_POLL},
};

/// The cost that one stage of a policy may have, as in Kubernetes.
pub(crate) const STAGE_BUDGET: u64 = 10_000_000;
/// The work of starting any expression, in the units of [`Context::charge`].
const WORK_PER_EXPRESSION: usize = 16;

/// A compiled expression, with its source for messages.
pub(crate) struct Expression {
    pub(crate) source: String,
    pub(crate) program: Program,
}

/// The text of one of a policy's expressions, and its place, for linting.
#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) at: FieldPath,
    pub(crate) text: String,
    pub(crate) role: Role,
}

/// What an expression is for.
#[derive(Debug)]
pub(crate) enum Role {
    /// It defines the variable of this name.
    Variable(String),
    Result(Expect),
}

/// Expressions that share a cost budget, and evaluate each variable once.
pub(crate) struct Stage<'a> {
    evaluation: Evaluation<'a>,
    context: &'a Context<'a>,
}

/// Why an expression has no value.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// This expression has failed, and the stage goes on.
    #[error("{0}")]
    Expression(String),
    /// This expression has passed its own cost limit, and the stage goes on.
    #[error("{0}")]
    TooCostly(String),
    /// The stage is over.
    #[error("{}", EvalError::OutOfBudget)]
    OutOfBudget,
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

    /// The finding for a failure of this expression.
    pub(crate) fn finding(&self, failure: Failure) -> Finding {
        let reads_configuration =
            self.program.reads(InputName::Params) || self.program.reads(InputName::NamespaceObject);
        match failure {
            Failure::Expression(message) if !reads_configuration => Finding::ObjectError(message),
            other => Finding::Error(other.to_string()),
        }
    }

    fn failed(&self, cause: &str) -> String {
        format!("expression '{}' resulted in error: {cause}", self.source)
    }
}

impl<'a> Stage<'a> {
    pub(crate) fn new(
        context: &'a Context<'a>,
        scope: &'a Scope,
        inputs: &'a Inputs<'a>,
        budget: u64,
    ) -> Self {
        let evaluation = Evaluation::new(context.arena, scope, inputs, budget, context.interrupt);
        Self { evaluation, context }
    }

    /// The values that give a condition its result.
    pub(crate) fn explain(&mut self, condition: &'a Expression) -> Vec<Reading> {
        self.evaluation.explain(&condition.program)
    }

    pub(crate) fn eval(
        &mut self,
        expression: &'a Expression,
    ) -> Result<Result<Value<'a>, Failure>, Interrupted> {
        let work_before = self.evaluation.work();
        let evaluated = self.evaluation.eval(&expression.program);
        // A long expression polls by itself. Many short ones must add up to a poll too.
        let work = (self.evaluation.work() - work_before).min(WORK_PER_POLL as u64);
        self.context.charge(WORK_PER_EXPRESSION + work as usize)?;
        Ok(Err(match evaluated {
            Ok(value) => return Ok(Ok(value)),
            Err(EvalError::Interrupted) => return Err(Interrupted),
            Err(EvalError::OutOfBudget) => Failure::OutOfBudget,
            Err(EvalError::Failed(cause)) => Failure::Expression(expression.failed(&cause)),
            Err(EvalError::TooCostly(cause)) => Failure::TooCostly(expression.failed(&cause)),
        }))
    }
}

/// The scope of a policy's expressions, before its variables are added.
pub(crate) fn policy_scope(has_params: bool) -> Scope {
    use InputName::{NamespaceObject, Object, OldObject, Params, Request};
    let mut inputs = vec![Object, OldObject, Request, NamespaceObject];
    inputs.extend(has_params.then_some(Params));
    Scope::new(&inputs)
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
