//! One form of a policy, compiled: for what its rules name, or for one shape of workload.

use std::{collections::BTreeSet, sync::Arc};

use usher_cel::{Expect, InputName, Reach, ResourceRead, Scope};
use usher_proto::{matching::NamedExpression, policy::AuditAnnotation};

use super::{
    kinds::Role,
    spec::{Spec, Validation},
};
use crate::{
    evaluators::kyverno::{Check, Mutations, Validations},
    kubernetes::{
        field::{FieldError, FieldPath},
        names,
    },
    matching::Matcher,
    policy::{
        conditions::Conditions,
        expression::{Expression, locate},
        mutation::Step,
    },
};

/// Each resource that is read takes a watch and an index on every replica.
const MAX_RESOURCES: usize = 16;

pub(super) struct Variant {
    pub(super) matcher: Matcher,
    pub(super) scope: Scope,
    pub(super) conditions: Conditions,
    pub(super) body: Body,
}

pub(super) enum Body {
    Validations(Arc<Validations>),
    Mutations(Arc<Mutations>),
}

/// The scope of a policy's or an exception's expressions, before any variable is added.
pub(super) fn scope_for(reach: Reach) -> Scope {
    use InputName::{Exceptions, NamespaceObject, Object, OldObject, Request};
    let scope =
        Scope::new(&[Object, OldObject, Request, NamespaceObject, Exceptions]).kyverno(reach);
    if reach == Reach::Namespace { scope.untrusted() } else { scope }
}

impl Variant {
    pub(super) fn compile(
        spec: &Spec,
        role: Role,
        reach: Reach,
        matcher: Matcher,
    ) -> Result<Self, FieldError> {
        let at = |field: &str, index: usize| FieldPath::spec().field(field).item(index);
        let mut scope = scope_for(reach);
        if role == Role::Mutating {
            scope = scope.with_patch_types();
        }
        for (index, NamedExpression { name, expression }) in spec.variables.iter().enumerate() {
            let at = at("variables", index).field("expression");
            scope.add_variable(name, expression).map_err(|error| locate(error, &at))?;
        }
        let conditions = Conditions::compile_unnamed(&spec.match_conditions, scope.clone())?;
        let body = if role == Role::Mutating {
            let steps = spec.mutations.iter().enumerate();
            let steps = steps.map(|(index, it)| Step::compile(it, &scope, &at("mutations", index)));
            Body::Mutations(Mutations(steps.collect::<Result<_, _>>()?).into())
        } else {
            let checks = spec.validations.iter().enumerate();
            let checks = checks.map(|(index, it)| check(it, &scope, &at("validations", index)));
            let annotations = spec.audit_annotations.iter().enumerate();
            let annotations = annotations
                .map(|(index, it)| annotation(it, &scope, &at("auditAnnotations", index)));
            Body::Validations(Arc::new(Validations {
                checks: checks.collect::<Result<_, _>>()?,
                annotations: annotations.collect::<Result<_, _>>()?,
            }))
        };
        Ok(Self { matcher, scope, conditions, body })
    }

    pub(super) fn expressions(&self) -> Vec<&Expression> {
        let mut all = Vec::from_iter(self.conditions.expressions());
        match &self.body {
            Body::Validations(validations) => all.extend(validations.expressions()),
            Body::Mutations(mutations) => {
                all.extend(mutations.0.iter().map(|step| &step.expression))
            }
        }
        all
    }
}

fn check(validation: &Validation, scope: &Scope, at: &FieldPath) -> Result<Check, FieldError> {
    let compile =
        |source, expect, field| Expression::compile(scope, source, expect, &at.field(field));
    let message_source = Some(&validation.message_expression).filter(|it| !it.is_empty());
    Ok(Check {
        expression: compile(&validation.expression, Expect::Bool, "expression")?,
        message_expression: message_source
            .map(|source| compile(source, Expect::String, "messageExpression"))
            .transpose()?,
        message: validation.message.clone(),
    })
}

fn annotation(
    AuditAnnotation { key, value_expression }: &AuditAnnotation,
    scope: &Scope,
    at: &FieldPath,
) -> Result<(String, Expression), FieldError> {
    let at = at.field("valueExpression");
    let expression = Expression::compile(scope, value_expression, Expect::StringOrNull, &at)?;
    // Kyverno takes any key, and the API server's audit log does not.
    let fit = |c: char| if c.is_ascii_alphanumeric() || "-_.".contains(c) { c } else { '-' };
    let key = String::from_iter(key.chars().map(fit));
    Ok((if names::is_label_part(&key) { key } else { "annotation".into() }, expression))
}

/// The resources that some expressions read.
pub(super) fn resources_read<'a>(
    expressions: impl IntoIterator<Item = &'a Expression>,
) -> Result<BTreeSet<&'a ResourceRead>, FieldError> {
    let at = FieldPath::spec();
    let mut all = BTreeSet::new();
    for Expression { program, .. } in expressions {
        if program.reads_unnamed_resource() {
            return Err(at.unsupported(
                "resource.Get and resource.List need their apiVersion and resource written out, since Usher answers them from a watch",
            ));
        }
        all.extend(program.resources_read());
    }
    at.require(all.len() <= MAX_RESOURCES, "may read at most 16 resources")?;
    Ok(all)
}
