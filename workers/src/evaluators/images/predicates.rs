//! The validations of an attestation. They see only its predicate and the time, so their result is
//! cached with the image.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use usher_cel::{
    Arena, Evaluation, Expect, InputName, Inputs, Scope,
    json::{Document, Json},
};
use usher_proto::images::{Attestation, PredicateValidation};

use crate::{
    kubernetes::{
        field::{FieldError, FieldPath},
        names,
    },
    policy::expression::Expression,
    registry::{MAX_LIFETIME, PredicateCheck},
};

/// Twice what a review may have, for a large SBOM.
const MAX_VALUES: usize = 4_000_000;
/// Enough for a few passes over such an SBOM's packages.
const BUDGET: u64 = 50_000_000;
const MAX_MESSAGE_BYTES: usize = 1024;
/// How closely the moment is found at which a validation that reads the clock stops passing.
const PRECISION: Duration = Duration::from_millis(500);

struct Validations {
    scope: Scope,
    checks: Vec<Check>,
}

struct Check {
    name: Option<String>,
    expression: Expression,
    message_expression: Option<Expression>,
    message: String,
}

pub(super) fn compile(
    attestation: &Attestation,
    at: &FieldPath,
) -> Result<Arc<dyn PredicateCheck>, FieldError> {
    let scope = Scope::new(&[InputName::Predicate]);
    let checks = attestation.validations.iter().enumerate();
    let checks =
        checks.map(|(index, it)| Check::compile(it, &scope, &at.field("validations").item(index)));
    Ok(Arc::new(Validations { checks: checks.collect::<Result<_, _>>()?, scope }))
}

impl PredicateCheck for Validations {
    fn passes_for(&self, statement: &[u8], now: SystemTime) -> Result<Duration, String> {
        let statement = Document::parse_within(statement, MAX_VALUES);
        let statement = statement.map_err(|error| format!("it cannot be read: {error}"))?;
        let predicate = statement.root().at(&["predicate"]);
        self.run(self.checks.iter(), predicate, now)?;
        let of_time = self.checks.iter().filter(|check| check.expression.program.reads_clock());
        Ok(time_while(|later| self.run(of_time.clone(), predicate, now + later).is_ok()))
    }
}

impl Validations {
    /// Fails with the message of the first that is not true.
    fn run<'a>(
        &self,
        checks: impl Iterator<Item = &'a Check>,
        predicate: Json<'_>,
        now: SystemTime,
    ) -> Result<(), String> {
        let (arena, inputs) = (Arena::default(), Inputs { predicate, now, ..Inputs::default() });
        let new_stage = || Evaluation::with_one_budget(&arena, &self.scope, &inputs, BUDGET);
        let mut stage = new_stage();
        for check in checks {
            let Check { name, expression, message_expression, message } = check;
            let mut message = match stage.eval(&expression.program) {
                Ok(value) if value.as_bool() == Some(true) => continue,
                Ok(_) => {
                    let built = message_expression
                        .as_ref()
                        .and_then(|it| new_stage().eval(&it.program).ok());
                    let built = built.as_ref().and_then(|value| value.as_str()).map(str::trim);
                    built
                        .filter(|it| !it.is_empty() && !it.contains('\n'))
                        .unwrap_or(message)
                        .to_owned()
                }
                Err(error) => {
                    format!("expression '{}' resulted in error: {error}", expression.source.trim())
                }
            };
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message.extend(name.as_ref().map(|name| format!(" [{name}]")));
            return Err(message);
        }
        Ok(())
    }
}

impl Check {
    fn compile(
        check: &PredicateValidation,
        scope: &Scope,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        let is_name = check.name.as_deref().is_none_or(names::is_label_part);
        at.field("name").require(is_name, "is not a name such as built-on-github")?;
        let compile = |source: &str, expect, field| {
            Expression::compile(scope, source, expect, &at.field(field))
        };
        let message_source = check.message_expression.as_deref();
        let message_expression =
            message_source.map(|it| compile(it, Expect::String, "messageExpression"));
        let by_default = || format!("failed expression: {}", check.expression.trim());
        Ok(Self {
            name: check.name.clone(),
            expression: compile(&check.expression, Expect::Bool, "expression")?,
            message_expression: message_expression.transpose()?,
            message: check.message.clone().unwrap_or_else(by_default),
        })
    }
}

/// For how long something that holds now goes on holding, given that once it has stopped, it does
/// not hold again within an answer's lifetime.
fn time_while(holds_after: impl Fn(Duration) -> bool) -> Duration {
    let (mut holds, mut fails) = (Duration::ZERO, MAX_LIFETIME);
    if holds_after(fails) {
        return fails;
    }
    while fails - holds > PRECISION {
        let between = (holds + fails) / 2;
        *if holds_after(between) { &mut holds } else { &mut fails } = between;
    }
    holds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_never_outlasts_its_validation() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let end = Duration::from_millis(random.u64(1..8 * 3_600_000));
            let found = time_while(|after| after < end);
            assert!(
                found < end && end.min(MAX_LIFETIME) - found <= PRECISION,
                "{end:?}: {found:?}"
            );
        }
    }
}
