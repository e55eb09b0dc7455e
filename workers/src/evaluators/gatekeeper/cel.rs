//! A template's CEL engine, which is Kubernetes' own validator with two variables more.

use serde::Deserialize;
use usher_cel::{InputName, Inputs, Scope, json::Json};
use usher_proto::{
    matching::NamedExpression,
    policy::{FailurePolicy, Reason, Validation},
};

use super::{FORBIDDEN, subject::Subject, violation};
use crate::{
    admission::{Finding, Mismatch},
    kubernetes::field::{FieldError, FieldPath},
    policy::{
        conditions::{Conditions, ConditionsResult},
        expression::add_variables,
        input::Input,
        validations::Validations,
    },
    runtime::{Context, Interrupted},
};

/// The variables that every template has. `params` itself is the constraint.
const RESERVED: [(&str, &str); 2] =
    [("params", "params.spec.parameters"), ("anyObject", "object == null ? oldObject : object")];

/// The `source` of a `K8sNativeValidation`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct CelSource {
    pub(crate) validations: Vec<CelValidation>,
    variables: Vec<NamedExpression>,
    failure_policy: Option<FailurePolicy>,
    match_condition: Vec<NamedExpression>,
    /// Gatekeeper takes this key, and ignores it.
    pub(crate) match_conditions: Option<serde::de::IgnoredAny>,
    #[serde(rename = "generateVAP")]
    pub(crate) generate_vap: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct CelValidation {
    expression: String,
    message: Option<String>,
    message_expression: Option<String>,
}

pub(crate) struct CelEngine {
    conditions: Conditions,
    validations: Validations,
    failure_policy: FailurePolicy,
}

impl CelEngine {
    pub(crate) fn compile(source: CelSource, at: &FieldPath) -> Result<Self, FieldError> {
        use InputName::{NamespaceObject, Object, OldObject, Params, Request};
        let mut scope = Scope::new(&[Object, OldObject, Request, NamespaceObject, Params]);
        for (name, expression) in RESERVED {
            scope.add_variable(name, expression).map_err(|error| at.error(error))?;
            if let Some(index) = source.variables.iter().position(|it| it.name == name) {
                return Err(at.field("variables").item(index).field("name").error("is reserved"));
            }
        }
        add_variables(&mut scope, &source.variables, at)?;
        let validations = Vec::from_iter(source.validations.into_iter().map(|given| Validation {
            name: None,
            expression: given.expression,
            message: given.message,
            message_expression: given.message_expression,
            reason: Some(Reason::Forbidden),
        }));
        let conditions_at = at.field("matchCondition");
        Ok(Self {
            conditions: Conditions::compile_at(
                &source.match_condition,
                scope.clone(),
                &conditions_at,
            )?,
            validations: Validations::compile(scope, &validations, &[], at)?,
            failure_policy: source.failure_policy.unwrap_or_default(),
        })
    }

    pub(super) fn reads_namespace(&self) -> bool {
        self.conditions.read(InputName::NamespaceObject)
            || self.validations.read(InputName::NamespaceObject)
    }

    pub(super) fn judge(
        &self,
        subject: Subject<'_>,
        constraint: Json<'_>,
        input: &Input<'_>,
        context: &Context<'_>,
    ) -> Result<Vec<Finding>, Interrupted> {
        let inputs = Inputs {
            object: subject.object,
            old_object: subject.old_object,
            request: subject.request,
            namespace_object: subject.namespace,
            params: constraint,
            now: input.options.now,
            ..Inputs::default()
        };
        let mut findings = Vec::new();
        match self.conditions.evaluate(&inputs, context)? {
            ConditionsResult::AllTrue => {
                self.validations.run(&inputs, &[], context, &mut findings)?
            }
            ConditionsResult::False(_) => {
                findings.push(Finding::Mismatch(Mismatch::Criterion("template's matchCondition")))
            }
            ConditionsResult::Failed(message) => findings.push(Finding::Error(message)),
        }
        // The template's failure policy is about its expressions. The constraint's is about outages.
        for error in findings.iter_mut().filter(|finding| finding.is_error()) {
            let message = error.message().into_owned();
            *error = match self.failure_policy {
                FailurePolicy::Fail => violation(FORBIDDEN, message, "it failed on this object"),
                FailurePolicy::Ignore => Finding::IgnoredError(message),
            };
        }
        Ok(findings)
    }
}
