//! The `validations` body: expressions that must be true, their messages, and audit annotations.

mod warnings;

use usher_cel::{Evaluation, Expect, InputName, Inputs, Scope};
use usher_proto::policy::{AuditAnnotation, PolicySpec, Reason, Validation};

use crate::{
    admission::Finding,
    kubernetes::{
        field::{FieldError, FieldPath},
        names,
    },
    policy::expression::{Context, Expression, Failure, Interrupted, STAGE_BUDGET, add_variables},
};

/// Kubernetes' limits.
const MAX_MESSAGE_BYTES: usize = 5 << 10;
const MAX_ANNOTATION_BYTES: usize = 10 << 10;
const MAX_ANNOTATIONS: usize = 20;

pub(crate) struct Validations {
    scope: Scope,
    checks: Vec<Check>,
    annotations: Vec<(String, Expression)>,
}

struct Check {
    holds: Expression,
    built_message: Option<Expression>,
    message: String,
    reason: Reason,
}

impl Validations {
    pub(crate) fn compile(spec: &PolicySpec, mut scope: Scope) -> Result<Self, FieldError> {
        add_variables(&mut scope, &spec.variables)?;
        let at = FieldPath::spec().field("validations");
        let checks = spec.validations.iter().enumerate();
        let checks = checks.map(|(index, check)| Check::compile(check, &scope, &at.item(index)));
        let checks = checks.collect::<Result<_, _>>()?;
        let annotations = compile_annotations(&spec.audit_annotations, &scope)?;
        Ok(Self { scope, checks, annotations })
    }

    pub(crate) fn reads(&self, input: InputName) -> bool {
        let checks = self.checks.iter().flat_map(|c| c.built_message.iter().chain([&c.holds]));
        let annotations = self.annotations.iter().map(|(_, expression)| expression);
        checks.chain(annotations).any(|expression| expression.program.reads(input))
    }

    pub(crate) fn judge(
        &self,
        inputs: &Inputs<'_>,
        context: Context<'_>,
        findings: &mut Vec<Finding>,
    ) -> Result<(), Interrupted> {
        let start = findings.len();
        let mut stage = context.stage(&self.scope, inputs, STAGE_BUDGET);
        // With a budget of their own, so that a costly message cannot undo a violation.
        let mut messages = None;
        for check in &self.checks {
            match check.holds.eval(&mut stage)? {
                Ok(value) if value.as_bool() == Some(true) => {}
                Ok(_) => {
                    let messages = messages
                        .get_or_insert_with(|| context.stage(&self.scope, inputs, STAGE_BUDGET));
                    findings.push(Finding::Violation {
                        code: check.reason.code(),
                        message: check.message(messages)?,
                        why: check.message.clone().into(),
                    })
                }
                Err(failure @ Failure::OutOfBudget) => {
                    findings.truncate(start);
                    findings.push(Finding::Error(failure.into()));
                    return Ok(());
                }
                Err(failure) => findings.push(check.holds.finding(failure)),
            }
        }
        if self.annotations.is_empty() { Ok(()) } else { self.annotate(inputs, context, findings) }
    }

    fn annotate(
        &self,
        inputs: &Inputs<'_>,
        context: Context<'_>,
        findings: &mut Vec<Finding>,
    ) -> Result<(), Interrupted> {
        let mut stage = context.stage(&self.scope, inputs, STAGE_BUDGET);
        for (key, expression) in &self.annotations {
            match expression.eval(&mut stage)? {
                Ok(value) => {
                    let text = value.as_str().unwrap_or_default().trim();
                    let value = text[..text.floor_char_boundary(MAX_ANNOTATION_BYTES)].to_owned();
                    if !value.is_empty() {
                        findings.push(Finding::Annotation { key: key.clone(), value });
                    }
                }
                Err(failure @ Failure::OutOfBudget) => {
                    findings.push(Finding::Error(failure.into()));
                    break;
                }
                Err(failure) => findings.push(expression.finding(failure)),
            }
        }
        Ok(())
    }
}

impl Check {
    fn compile(check: &Validation, scope: &Scope, at: &FieldPath) -> Result<Self, FieldError> {
        let holds =
            Expression::compile(scope, &check.expression, Expect::Bool, &at.field("expression"))?;
        let built_message = check.message_expression.as_deref().filter(|source| !source.is_empty());
        let built_message = built_message
            .map(|source| {
                Expression::compile(scope, source, Expect::String, &at.field("messageExpression"))
            })
            .transpose()?;
        let message = match check.message.as_deref().unwrap_or_default().trim() {
            "" => format!("failed expression: {}", check.expression.trim()),
            message => message.to_owned(),
        };
        Ok(Self { holds, built_message, message, reason: check.reason.unwrap_or_default() })
    }

    /// The plain message stands in for one that cannot be built.
    fn message<'a>(&'a self, stage: &mut Evaluation<'a>) -> Result<String, Interrupted> {
        let built = self.built_message.as_ref().map(|message| message.eval(stage)).transpose()?;
        let built = built.and_then(Result::ok);
        let built = built.as_ref().and_then(|value| value.as_str()).unwrap_or_default().trim();
        let usable = !built.is_empty() && built.len() <= MAX_MESSAGE_BYTES && !built.contains('\n');
        Ok(if usable { built } else { &self.message }.to_owned())
    }
}

fn compile_annotations(
    annotations: &[AuditAnnotation],
    scope: &Scope,
) -> Result<Vec<(String, Expression)>, FieldError> {
    let at = FieldPath::spec().field("auditAnnotations");
    at.require(annotations.len() <= MAX_ANNOTATIONS, "may hold at most 20 annotations")?;
    let compiled =
        annotations.iter().enumerate().map(|(index, AuditAnnotation { key, value_expression })| {
            let at = at.item(index);
            at.field("key")
                .require(names::is_label_part(key), "is not a name such as high-replica-count")?;
            let unique = annotations.iter().take(index).all(|earlier| earlier.key != *key);
            at.field("key").require(unique, "is used twice")?;
            let at = at.field("valueExpression");
            Ok((
                key.clone(),
                Expression::compile(scope, value_expression, Expect::StringOrNull, &at)?,
            ))
        });
    compiled.collect()
}
