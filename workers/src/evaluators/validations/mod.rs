//! The `validations` body.

mod warnings;

use std::sync::Arc;

use usher_cel::InputName;
use usher_proto::policy::PolicySpec;

use super::{Body, CompileOptions};
use crate::{
    kubernetes::field::{FieldError, FieldPath},
    policy::{
        Policy,
        evaluator::Evaluator,
        expression::{add_variables, policy_scope},
        validations::Validations,
    },
};

pub(crate) const BODY: Body = Body {
    name: "validations",
    is_given: |spec| !spec.validations.is_empty() || !spec.audit_annotations.is_empty(),
    accepts: &["paramKind", "variables", "allowExistingViolations"],
    complete: None,
    compile,
};

fn compile(spec: &PolicySpec, _: &CompileOptions, policy: &mut Policy) -> Result<(), FieldError> {
    let at = FieldPath::spec();
    let mut scope = policy_scope(spec);
    add_variables(&mut scope, &spec.variables, &at)?;
    let validations = Validations::compile(scope, &spec.validations, &spec.audit_annotations, &at)?;
    policy.needs.namespace = validations.read(InputName::NamespaceObject);
    policy.needs.authorizer |= validations.read(InputName::Authorizer);
    policy.warnings.extend(warnings::about_ephemeral_containers(spec, &policy.matcher));
    policy.validate = Some(Evaluator::Pure(Arc::new(validations)));
    Ok(())
}
