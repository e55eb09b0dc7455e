//! Match conditions.

use usher_cel::{Expect, InputName, Inputs, Scope};
use usher_proto::matching::NamedExpression;

use super::expression::{Expression, Failure, Stage};
use crate::{
    kubernetes::{
        field::{FieldError, FieldPath},
        names,
    },
    runtime::{Context, Interrupted},
};

/// Kubernetes' cost budget for all the conditions of one policy.
const BUDGET: u64 = 2_500_000;
/// Kubernetes' limit on a policy's conditions.
const MAX_CONDITIONS: usize = 64;

/// The match conditions of a policy or an exception.
#[derive(Clone)]
pub(crate) struct Conditions {
    scope: Scope,
    expressions: Vec<Expression>,
}

/// What match conditions come to. A false condition outranks one that fails.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ConditionsResult {
    AllTrue,
    /// The index of the first condition that is false.
    False(usize),
    Failed(String),
}

impl Conditions {
    pub(crate) fn none() -> Self {
        Self { scope: Scope::new(&[]), expressions: Vec::new() }
    }

    /// Compiles a spec's `matchConditions`.
    pub(crate) fn compile(
        conditions: &[NamedExpression],
        scope: Scope,
    ) -> Result<Self, FieldError> {
        Self::compile_at(conditions, scope, &FieldPath::spec().field("matchConditions"))
    }

    pub(crate) fn compile_at(
        conditions: &[NamedExpression],
        scope: Scope,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        at.require(conditions.len() <= MAX_CONDITIONS, "may hold at most 64 conditions")?;
        let expressions = conditions.iter().enumerate().map(|(index, condition)| {
            let at = at.item(index);
            let name = &condition.name;
            at.field("name")
                .require(names::is_qualified(name), "is not a name such as not-a-lease")?;
            let is_unique = conditions.iter().take(index).all(|earlier| earlier.name != *name);
            at.field("name").require(is_unique, "is used twice")?;
            let at = at.field("expression");
            Expression::compile(&scope, &condition.expression, Expect::Bool, &at)
        });
        let expressions = expressions.collect::<Result<_, _>>()?;
        Ok(Self { scope, expressions })
    }

    /// Compiles a spec's `matchConditions` whatever their names, of which Kyverno asks nothing.
    pub(crate) fn compile_unnamed(
        conditions: &[NamedExpression],
        scope: Scope,
    ) -> Result<Self, FieldError> {
        let numbered = conditions.iter().enumerate().map(|(index, condition)| NamedExpression {
            name: index.to_string(),
            expression: condition.expression.clone(),
        });
        Self::compile(&Vec::from_iter(numbered), scope)
    }

    /// Whether any condition reads this input.
    pub(crate) fn read(&self, input: InputName) -> bool {
        self.expressions.iter().any(|expression| expression.program.reads(input))
    }

    pub(crate) fn may_read_managed_fields(&self) -> bool {
        self.expressions.iter().any(|expression| expression.program.may_read_managed_fields())
    }

    pub(crate) fn expressions(&self) -> &[Expression] {
        &self.expressions
    }

    pub(crate) fn evaluate(
        &self,
        inputs: &Inputs<'_>,
        context: &Context<'_>,
    ) -> Result<ConditionsResult, Interrupted> {
        if self.expressions.is_empty() {
            return Ok(ConditionsResult::AllTrue);
        }
        self.evaluate_in(&mut Stage::new(context, &self.scope, inputs, BUDGET))
    }

    /// Evaluates them as a part of a stage whose scope is theirs.
    pub(crate) fn evaluate_in<'a>(
        &'a self,
        stage: &mut Stage<'a>,
    ) -> Result<ConditionsResult, Interrupted> {
        let mut errors = Vec::new();
        // Those that ask the cluster come last, so that a false condition spares the question.
        let all = self.expressions.iter().enumerate();
        let asking = all.clone().filter(|(_, expression)| expression.reads_cluster());
        for (index, expression) in all.filter(|(_, it)| !it.reads_cluster()).chain(asking) {
            match stage.eval(expression)? {
                Ok(value) if value.as_bool() == Some(false) => {
                    return Ok(ConditionsResult::False(index));
                }
                Ok(_) => {}
                Err(Failure::Expression(message) | Failure::TooCostly(message)) => {
                    errors.push(message)
                }
                Err(failure) => return Ok(ConditionsResult::Failed(failure.to_string())),
            }
        }
        Ok(match errors.as_slice() {
            [] => ConditionsResult::AllTrue,
            [only] => ConditionsResult::Failed(only.clone()),
            several => ConditionsResult::Failed(format!("[{}]", several.join(", "))),
        })
    }
}
