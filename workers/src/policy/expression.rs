//! A policy's CEL expressions, with Kubernetes' budgets and its wording for their failures.

use usher_cel::{
    CompileError, EvalError, Evaluation, Expect, InputName, Inputs, LookupDeclaration, Program,
    Reading, Scope, Value,
};
use usher_proto::{lookup::LookupSpec, matching::NamedExpression, policy::PolicySpec};

use crate::{
    admission::Finding,
    kubernetes::{
        field::{FieldError, FieldPath},
        names,
    },
    runtime::{Context, Interrupted, WORK_PER_POLL},
};

/// The cost that one stage of a policy may have, as in Kubernetes.
pub(crate) const STAGE_BUDGET: u64 = 10_000_000;
/// The work of starting any expression, in the units of [`Context::charge`].
const WORK_PER_EXPRESSION: usize = 16;

/// A compiled expression, with its source for messages.
#[derive(Clone)]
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
        let program = scope.compile(source, expect).map_err(|error| locate(error, at))?;
        Ok(Self { source: source.to_owned(), program })
    }

    /// Compiles an expression whose result for a stored object must hold until the object changes.
    pub(crate) fn compile_for_stored(
        scope: &Scope,
        source: &str,
        expect: Expect,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        let expression = Self::compile(scope, source, expect, at)?;
        at.require(
            !expression.program.reads_clock(),
            "may not call now(): a stored object is measured only when it changes",
        )?;
        Ok(expression)
    }

    /// Whether it uses `lookups` or `authorizer`.
    pub(crate) fn reads_cluster(&self) -> bool {
        self.program.reads(InputName::Lookups) || self.program.reads(InputName::Authorizer)
    }

    /// The finding for a failure of this expression.
    pub(crate) fn finding(&self, failure: Failure) -> Finding {
        let reads_configuration = self.program.reads(InputName::Params)
            || self.program.reads(InputName::NamespaceObject)
            || self.reads_cluster();
        match failure {
            Failure::Expression(message) if !reads_configuration => Finding::ObjectError(message),
            other => Finding::Error(other.to_string()),
        }
    }

    /// What went wrong in a failure of this expression, without the expression's source.
    pub(crate) fn cause_of(&self, failure: &Failure) -> String {
        let message = failure.to_string();
        message.strip_prefix(&self.failed("")).unwrap_or(&message).to_owned()
    }

    #[cold]
    fn failure(&self, error: EvalError) -> Result<Failure, Interrupted> {
        match error {
            EvalError::Interrupted => Err(Interrupted),
            EvalError::OutOfBudget => Ok(Failure::OutOfBudget),
            EvalError::Failed(cause) => Ok(Failure::Expression(self.failed(&cause))),
            EvalError::TooCostly(cause) => Ok(Failure::TooCostly(self.failed(&cause))),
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
        let mut evaluation =
            Evaluation::new(context.arena, scope, inputs, budget, context.interrupt);
        if let Some(known) = context.known_values {
            evaluation.use_known_values(known);
        }
        Self { evaluation, context }
    }

    /// Goes on with other inputs. Variables keep the values that they have been given.
    pub(crate) fn change_inputs(&mut self, inputs: Inputs<'a>) {
        self.evaluation.change_inputs(self.context.arena.bump().alloc(inputs));
    }

    /// The values that give a condition its result.
    pub(crate) fn explain(&mut self, condition: &'a Expression) -> Vec<Reading> {
        self.evaluation.explain(&condition.program)
    }

    #[inline]
    pub(crate) fn eval(
        &mut self,
        expression: &'a Expression,
    ) -> Result<Result<Value<'a>, Failure>, Interrupted> {
        let work_before = self.evaluation.work();
        let evaluated = self.evaluation.eval(&expression.program);
        // A long expression polls by itself. Many short ones must add up to a poll too.
        let work = (self.evaluation.work() - work_before).min(WORK_PER_POLL as u64);
        self.context.charge(WORK_PER_EXPRESSION + work as usize)?;
        match evaluated {
            Ok(value) => Ok(Ok(value)),
            Err(error) => expression.failure(error).map(Err),
        }
    }
}

/// The scope of a policy's expressions, before its variables are added.
pub(crate) fn policy_scope(spec: &PolicySpec) -> Scope {
    use InputName::{Authorizer, NamespaceObject, Object, OldObject, Params, Request};
    let mut inputs = vec![Object, OldObject, Request, NamespaceObject, Authorizer];
    inputs.extend(spec.param_kind.is_some().then_some(Params));
    let declare = |lookup: &LookupSpec| LookupDeclaration {
        name: lookup.name.clone(),
        has_keys: lookup.keys.is_some(),
        shape: Default::default(),
    };
    Scope::new(&inputs).with_lookups(spec.lookups.iter().map(declare).collect())
}

/// Compiles the `variables` of the map at `parent`.
pub(crate) fn add_variables(
    scope: &mut Scope,
    variables: &[NamedExpression],
    parent: &FieldPath,
) -> Result<(), FieldError> {
    for (index, NamedExpression { name, expression }) in variables.iter().enumerate() {
        let at = parent.field("variables").item(index);
        at.field("name").require(names::is_identifier(name), "is not a CEL identifier")?;
        scope.add_variable(name, expression).map_err(|it| locate(it, &at.field("expression")))?;
    }
    Ok(())
}

pub(crate) fn locate(error: CompileError, at: &FieldPath) -> FieldError {
    if error.is_unsupported() { at.unsupported(error) } else { at.error(error) }
}
