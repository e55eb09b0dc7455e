//! Match conditions.

use usher_cel::{Expect, InputName, Inputs, Scope, json::Json};
use usher_proto::matching::NamedExpression;

use super::expression::{Context, Expression, Failure, Interrupted};
use crate::kubernetes::{
    field::{FieldError, FieldPath},
    names,
};

/// Kubernetes' limits.
const BUDGET: u64 = 2_500_000;
const MAX_CONDITIONS: usize = 64;

pub(crate) struct Conditions {
    scope: Scope,
    expressions: Vec<Expression>,
}

impl Conditions {
    pub(crate) fn compile(
        conditions: &[NamedExpression],
        scope: Scope,
    ) -> Result<Self, FieldError> {
        let at = FieldPath::spec().field("matchConditions");
        at.require(conditions.len() <= MAX_CONDITIONS, "may hold at most 64 conditions")?;
        let expressions = conditions.iter().enumerate().map(|(index, condition)| {
            let at = at.item(index);
            let name = &condition.name;
            at.field("name")
                .require(names::is_qualified(name), "is not a name such as not-a-lease")?;
            let unique = conditions.iter().take(index).all(|earlier| earlier.name != *name);
            at.field("name").require(unique, "is used twice")?;
            Expression::compile(
                &scope,
                &condition.expression,
                Expect::Bool,
                &at.field("expression"),
            )
        });
        let expressions = expressions.collect::<Result<_, _>>()?;
        Ok(Self { scope, expressions })
    }

    pub(crate) fn read(&self, input: InputName) -> bool {
        self.expressions.iter().any(|expression| expression.program.reads(input))
    }

    pub(crate) fn expressions(&self) -> &[Expression] {
        &self.expressions
    }

    /// A false condition outranks one that fails.
    pub(crate) fn hold(
        &self,
        inputs: &Inputs<'_>,
        context: Context<'_>,
    ) -> Result<Result<bool, String>, Interrupted> {
        if self.expressions.is_empty() {
            return Ok(Ok(true));
        }
        let inputs = Inputs { namespace_object: Json::null(), ..*inputs };
        let mut stage = context.stage(&self.scope, &inputs, BUDGET);
        let mut errors = Vec::new();
        for expression in &self.expressions {
            match expression.eval(&mut stage)? {
                Ok(value) if value.as_bool() == Some(false) => return Ok(Ok(false)),
                Ok(_) => {}
                Err(Failure::Expression(message) | Failure::TooCostly(message)) => {
                    errors.push(message)
                }
                Err(failure) => return Ok(Err(failure.into())),
            }
        }
        Ok(match errors.as_slice() {
            [] => Ok(true),
            [only] => Err(only.clone()),
            several => Err(format!("[{}]", several.join(", "))),
        })
    }
}
