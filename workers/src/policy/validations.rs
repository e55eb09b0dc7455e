//! Validations as Kubernetes runs them: expressions that must be true, their messages, and audit annotations.

use usher_cel::{Checklist, Expect, InputName, Inputs, KindFilter, Scope};
use usher_proto::policy::{AuditAnnotation, Reason, Validation};

use super::{
    evaluator::{Describe, Evaluate, FalseValidation, Output, Stop},
    expression::{Expression, Failure, STAGE_BUDGET, Stage},
    input::Input,
};
use crate::{
    admission::Finding,
    kubernetes::{
        field::{FieldError, FieldPath},
        names,
    },
    runtime::{Context, Interrupted},
};

/// Kubernetes' limits on what a validation may say.
const MAX_MESSAGE_BYTES: usize = 5 << 10;
const MAX_ANNOTATION_BYTES: usize = 10 << 10;
const MAX_ANNOTATIONS: usize = 20;

pub(crate) struct Validations {
    scope: Scope,
    checks: Vec<Check>,
    annotations: Vec<(String, Expression)>,
}

/// One validation.
struct Check {
    name: Option<String>,
    expression: Expression,
    message_expression: Option<Expression>,
    message: String,
    reason: Reason,
}

fn refuse_namesakes(validations: &[Validation], at: &FieldPath) -> Result<(), FieldError> {
    let mut seen = foldhash::HashSet::default();
    let is_repeated =
        |check: &Validation| check.name.clone().is_some_and(|name| !seen.insert(name));
    let repeated = validations.iter().position(is_repeated);
    repeated.map_or(Ok(()), |index| Err(at.item(index).field("name").error("is used twice")))
}

impl Describe for Validations {
    fn scope(&self) -> Option<&Scope> {
        Some(&self.scope)
    }

    fn may_read_managed_fields(&self) -> bool {
        self.expressions().any(|expression| expression.program.may_read_managed_fields())
    }
}

impl Evaluate for Validations {
    fn evaluate(
        &self,
        input: &Input<'_>,
        context: &Context<'_>,
        output: &mut Output,
    ) -> Result<(), Stop> {
        Ok(self.run(&input.for_cel(), input.lifted, context, &mut output.findings)?)
    }

    fn checklist(&self) -> Option<Checklist> {
        let conditions = self.checks.iter().map(|check| check.expression.program.clone());
        self.annotations.is_empty().then(|| Checklist::new(&self.scope, conditions.collect()))
    }

    fn validations(&self) -> Vec<&str> {
        self.checks.iter().map(|check| check.expression.source.as_str()).collect()
    }

    fn validation_names(&self) -> Vec<&str> {
        self.checks.iter().filter_map(|check| check.name.as_deref()).collect()
    }

    fn explain(&self, input: &Input<'_>, context: &Context<'_>) -> Vec<FalseValidation> {
        let inputs = input.for_cel();
        let explain = |(index, Check { expression, .. }): (usize, &Check)| {
            let mut stage = Stage::new(context, &self.scope, &inputs, STAGE_BUDGET);
            let is_false = stage.eval(expression).ok()?.ok()?.as_bool() != Some(true);
            is_false.then(|| FalseValidation { index, readings: stage.explain(expression) })
        };
        let in_force =
            self.checks.iter().enumerate().filter(|(_, check)| !check.is_among(input.lifted));
        in_force.filter_map(explain).collect()
    }
}

impl Validations {
    /// Compiles the `validations` and `auditAnnotations` of the map at `parent`.
    pub(crate) fn compile(
        scope: Scope,
        validations: &[Validation],
        annotations: &[AuditAnnotation],
        parent: &FieldPath,
    ) -> Result<Self, FieldError> {
        let at = parent.field("validations");
        let checks = validations.iter().enumerate();
        let checks = checks.map(|(index, check)| Check::compile(check, &scope, &at.item(index)));
        let checks = checks.collect::<Result<_, _>>()?;
        refuse_namesakes(validations, &at)?;
        let annotations = compile_annotations(annotations, &scope, parent)?;
        Ok(Self { scope, checks, annotations })
    }

    /// Adds the findings of all but the `lifted` validations.
    pub(crate) fn run(
        &self,
        inputs: &Inputs<'_>,
        lifted: &[String],
        context: &Context<'_>,
        findings: &mut Vec<Finding>,
    ) -> Result<(), Interrupted> {
        let start = findings.len();
        let new_stage = || Stage::new(context, &self.scope, inputs, STAGE_BUDGET);
        let mut stage = new_stage();
        // With a budget of their own, so that a costly message cannot undo a violation.
        let mut messages = None;
        let kind = KindFilter::of_object(inputs.object);
        for check in &self.checks {
            if check.expression.program.is_true_for(kind) || check.is_among(lifted) {
                continue;
            }
            match stage.eval(&check.expression)? {
                Ok(value) if value.as_bool() == Some(true) => {}
                Ok(_) => findings.push(Finding::Violation {
                    code: check.reason.code(),
                    message: check.message(messages.get_or_insert_with(new_stage))?,
                    summary: check.message.clone().into(),
                    validation: check.name.clone(),
                }),
                Err(failure @ Failure::OutOfBudget) => {
                    findings.truncate(start);
                    findings.push(Finding::Error(failure.to_string()));
                    return Ok(());
                }
                Err(failure) => findings.push(check.expression.finding(failure)),
            }
        }
        if !self.annotations.is_empty() {
            self.annotate(inputs, context, findings)?;
        }
        Ok(())
    }

    /// Whether any expression reads this input.
    pub(crate) fn read(&self, input: InputName) -> bool {
        self.expressions().any(|expression| expression.program.reads(input))
    }

    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let checks = self.checks.iter();
        let checks = checks.flat_map(|it| it.message_expression.iter().chain([&it.expression]));
        checks.chain(self.annotations.iter().map(|(_, expression)| expression))
    }

    fn annotate(
        &self,
        inputs: &Inputs<'_>,
        context: &Context<'_>,
        findings: &mut Vec<Finding>,
    ) -> Result<(), Interrupted> {
        let mut stage = Stage::new(context, &self.scope, inputs, STAGE_BUDGET);
        for (key, expression) in &self.annotations {
            match stage.eval(expression)? {
                Ok(value) => {
                    let text = value.as_str().unwrap_or_default().trim();
                    let value = text[..text.floor_char_boundary(MAX_ANNOTATION_BYTES)].to_owned();
                    if !value.is_empty() {
                        findings.push(Finding::Annotation { key: key.clone(), value });
                    }
                }
                Err(failure @ Failure::OutOfBudget) => {
                    findings.push(Finding::Error(failure.to_string()));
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
        let expression =
            Expression::compile(scope, &check.expression, Expect::Bool, &at.field("expression"))?;
        let message_source = check.message_expression.as_deref().filter(|it| !it.is_empty());
        let message_expression = message_source
            .map(|source| {
                Expression::compile(scope, source, Expect::String, &at.field("messageExpression"))
            })
            .transpose()?;
        let message = match check.message.as_deref().unwrap_or_default().trim() {
            "" => format!("failed expression: {}", check.expression.trim()),
            message => message.to_owned(),
        };
        let reason = check.reason.unwrap_or_default();
        let is_name = check.name.as_deref().is_none_or(names::is_label_part);
        at.field("name").require(is_name, "is not a name such as has-team")?;
        Ok(Self { name: check.name.clone(), expression, message_expression, message, reason })
    }

    fn is_among(&self, names: &[String]) -> bool {
        names.iter().any(|name| Some(name) == self.name.as_ref())
    }

    /// The message of a violation. The plain one stands in for one that cannot be built.
    fn message<'a>(&'a self, stage: &mut Stage<'a>) -> Result<String, Interrupted> {
        let built = self.message_expression.as_ref().map(|it| stage.eval(it)).transpose()?;
        let built = built.and_then(Result::ok);
        let built = built.as_ref().and_then(|value| value.as_str()).unwrap_or_default().trim();
        let usable = !built.is_empty() && built.len() <= MAX_MESSAGE_BYTES && !built.contains('\n');
        Ok(if usable { built } else { &self.message }.to_owned())
    }
}

fn compile_annotations(
    annotations: &[AuditAnnotation],
    scope: &Scope,
    parent: &FieldPath,
) -> Result<Vec<(String, Expression)>, FieldError> {
    let at = parent.field("auditAnnotations");
    at.require(annotations.len() <= MAX_ANNOTATIONS, "may hold at most 20 annotations")?;
    let compile =
        |(index, AuditAnnotation { key, value_expression }): (usize, &AuditAnnotation)| {
            let at = at.item(index);
            at.field("key")
                .require(names::is_label_part(key), "is not a name such as high-replica-count")?;
            let is_unique = annotations.iter().take(index).all(|earlier| earlier.key != *key);
            at.field("key").require(is_unique, "is used twice")?;
            let at = at.field("valueExpression");
            Ok((
                key.clone(),
                Expression::compile(scope, value_expression, Expect::StringOrNull, &at)?,
            ))
        };
    annotations.iter().enumerate().map(compile).collect()
}
