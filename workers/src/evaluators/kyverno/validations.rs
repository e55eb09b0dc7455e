//! A ValidatingPolicy's validations. The first that is false or fails gives the policy's one result.

use usher_cel::Scope;

use super::Guarded;
use crate::{
    admission::Finding,
    policy::{
        Wording,
        evaluator::{Describe, Evaluate, FalseValidation, Output, Stop},
        expression::{Expression, STAGE_BUDGET, Stage},
        input::Input,
    },
    runtime::{Context, Interrupted},
};

const MAX_MESSAGE_BYTES: usize = 16 << 10;
const MAX_ANNOTATION_BYTES: usize = 10 << 10;

pub(crate) struct Validations {
    pub(crate) checks: Vec<Check>,
    pub(crate) annotations: Vec<(String, Expression)>,
}

/// One validation.
pub(crate) struct Check {
    pub(crate) expression: Expression,
    pub(crate) message_expression: Option<Expression>,
    pub(crate) message: String,
}

impl Describe for Guarded<Validations> {
    fn scope(&self) -> Option<&Scope> {
        Some(&self.scope)
    }

    fn may_read_managed_fields(&self) -> bool {
        self.conditions.may_read_managed_fields()
            || self.exceptions.0.iter().any(|it| it.exception.conditions.may_read_managed_fields())
            || self.body.expressions().any(|it| it.program.may_read_managed_fields())
    }
}

impl Evaluate for Guarded<Validations> {
    fn evaluate(
        &self,
        input: &Input<'_>,
        context: &Context<'_>,
        output: &mut Output,
    ) -> Result<(), Stop> {
        let granted = match self.exceptions.test(self.failure_policy, input, context)? {
            Ok(granted) => granted,
            Err(finding) => {
                output.findings.push(finding);
                return Ok(());
            }
        };
        let inputs = granted.inputs(input);
        let mut stage = Stage::new(context, &self.scope, &inputs, STAGE_BUDGET);
        if let Some(finding) = self.test_conditions(&mut stage)? {
            output.findings.push(finding);
            return Ok(());
        }
        output.findings.extend(self.body.first_failure(&mut stage)?);
        // An annotation that fails is left out, and changes no verdict.
        for (key, expression) in &self.body.annotations {
            let text = stage.eval(expression)?.ok().and_then(|value| value.as_str());
            output.findings.extend(text.filter(|text| !text.is_empty()).map(|text| {
                Finding::Annotation { key: key.clone(), value: clip(text, MAX_ANNOTATION_BYTES) }
            }));
        }
        Ok(())
    }

    fn validations(&self) -> Vec<&str> {
        self.body.checks.iter().map(|check| check.expression.source.as_str()).collect()
    }

    fn explain(&self, input: &Input<'_>, context: &Context<'_>) -> Vec<FalseValidation> {
        let Ok(Ok(granted)) = self.exceptions.test(self.failure_policy, input, context) else {
            return Vec::new();
        };
        let inputs = granted.inputs(input);
        let mut stage = Stage::new(context, &self.scope, &inputs, STAGE_BUDGET);
        for (index, Check { expression, .. }) in self.body.checks.iter().enumerate() {
            match stage.eval(expression) {
                Ok(Ok(value)) if value.as_bool() == Some(true) => {}
                Ok(Ok(_)) => {
                    return vec![FalseValidation { index, readings: stage.explain(expression) }];
                }
                _ => break,
            }
        }
        Vec::new()
    }
}

impl Validations {
    pub(crate) fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let checks = self.checks.iter();
        let checks = checks.flat_map(|it| it.message_expression.iter().chain([&it.expression]));
        checks.chain(self.annotations.iter().map(|(_, expression)| expression))
    }

    fn first_failure<'a>(&'a self, stage: &mut Stage<'a>) -> Result<Option<Finding>, Interrupted> {
        for (index, check) in self.checks.iter().enumerate() {
            match stage.eval(&check.expression)? {
                Ok(value) if value.as_bool() == Some(true) => {}
                Ok(_) => return check.violation(index, stage).map(Some),
                Err(failure) => return Ok(Some(Finding::Error(failure.to_string()))),
            }
        }
        Ok(None)
    }
}

impl Check {
    fn violation<'a>(
        &'a self,
        index: usize,
        stage: &mut Stage<'a>,
    ) -> Result<Finding, Interrupted> {
        let or_index = |message: String| match message.is_empty() {
            true => format!("CEL expression validation failed at index {index}"),
            false => message,
        };
        let message = match &self.message_expression {
            None => self.message.clone(),
            Some(expression) => match stage.eval(expression)? {
                Ok(value) => clip(value.as_str().unwrap_or_default(), MAX_MESSAGE_BYTES),
                Err(failure) => {
                    format!(
                        "failed to evaluate message expression: {}",
                        expression.cause_of(&failure)
                    )
                }
            },
        };
        Ok(Finding::Violation {
            code: Wording::KYVERNO_CODE,
            message: or_index(message),
            summary: or_index(self.message.clone()).into(),
            validation: None,
        })
    }
}

fn clip(text: &str, bytes: usize) -> String {
    text[..text.floor_char_boundary(bytes)].to_owned()
}
