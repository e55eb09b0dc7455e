//! Where an AdmissionPolicy has CEL about the object.

use usher_cel::Expect;
use usher_proto::policy::PolicySpec;

use crate::{
    kubernetes::field::FieldPath,
    policy::expression::{Role, Source},
};

pub(super) fn of(spec: &PolicySpec) -> Vec<Source> {
    let mut sources = Vec::new();
    let mut add = |at: FieldPath, text: Option<&String>, role: Role| {
        let text = text.filter(|text| !text.is_empty()).cloned();
        sources.extend(text.map(|text| Source { at, text, role }));
    };
    let item = |list: &str, index: usize| FieldPath::spec().field(list).item(index);
    for (index, condition) in spec.match_conditions.iter().enumerate() {
        let at = item("matchConditions", index).field("expression");
        add(at, Some(&condition.expression), Role::Result(Expect::Bool));
    }
    for (index, variable) in spec.variables.iter().enumerate() {
        let at = item("variables", index).field("expression");
        add(at, Some(&variable.expression), Role::Variable(variable.name.clone()));
    }
    for (index, validation) in spec.validations.iter().enumerate() {
        let at = item("validations", index);
        add(at.field("expression"), Some(&validation.expression), Role::Result(Expect::Bool));
        let message = validation.message_expression.as_ref();
        add(at.field("messageExpression"), message, Role::Result(Expect::String));
    }
    for (index, annotation) in spec.audit_annotations.iter().enumerate() {
        let at = item("auditAnnotations", index).field("valueExpression");
        add(at, Some(&annotation.value_expression), Role::Result(Expect::StringOrNull));
    }
    for (index, mutation) in spec.mutations.iter().enumerate() {
        for (field, source, expect) in [
            ("jsonPatch", &mutation.json_patch, Expect::JsonPatches),
            ("applyConfiguration", &mutation.apply_configuration, Expect::ApplyConfiguration),
        ] {
            let at = item("mutations", index).field(field).field("expression");
            add(at, source.as_ref().map(|source| &source.expression), Role::Result(expect));
        }
    }
    let demand = spec.capacity.as_ref().map(|capacity| &capacity.demand);
    add(FieldPath::spec().field("capacity").field("demand"), demand, Role::Result(Expect::Any));
    let group_by = spec.capacity.as_ref().and_then(|capacity| capacity.group_by.as_ref());
    let at = FieldPath::spec().field("capacity").field("groupBy");
    add(at, group_by, Role::Result(Expect::String));
    let keys = spec.unique.as_ref().map(|unique| &unique.keys);
    add(FieldPath::spec().field("unique").field("keys"), keys, Role::Result(Expect::Keys));
    sources
}
