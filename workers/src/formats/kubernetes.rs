//! Kubernetes' own format: ValidatingAdmissionPolicy and MutatingAdmissionPolicy, with their bindings.
//! Each binding makes one policy.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use usher_proto::{
    native::{self, BindingSpec, MutatingPolicySpec, ValidatingPolicySpec},
    policy::PolicySpec,
};

use super::{
    Definition, Format, Loaded,
    document::{FileError, Located},
    kinds::{Kinds, ListedKinds},
    usher::compile_policy,
};
use crate::{
    evaluators::CompileOptions,
    kubernetes::field::{FieldError, FieldPath, Step},
};

/// A kind of policy, with the kind that binds it.
struct Pair {
    policy: &'static str,
    binding: &'static str,
    /// The binding has `validationActions`.
    has_actions: bool,
}

const VALIDATING: Pair = Pair {
    policy: "ValidatingAdmissionPolicy",
    binding: "ValidatingAdmissionPolicyBinding",
    has_actions: true,
};
const MUTATING: Pair = Pair {
    policy: "MutatingAdmissionPolicy",
    binding: "MutatingAdmissionPolicyBinding",
    has_actions: false,
};

pub(super) struct Kubernetes;

impl Format for Kubernetes {
    fn kinds(&self) -> Kinds {
        Kinds::Listed(ListedKinds {
            group: native::GROUP,
            versions: &["v1", "v1beta1", "v1alpha1"],
            names: &[VALIDATING.policy, VALIDATING.binding, MUTATING.policy, MUTATING.binding],
            has_other_kinds: true,
        })
    }

    fn compile<'a>(
        &self,
        documents: &'a [Located],
        options: &CompileOptions,
        loaded: &mut Loaded<'a>,
    ) -> Result<(), FileError> {
        bind::<ValidatingPolicySpec>(&VALIDATING, documents, options, loaded)?;
        bind::<MutatingPolicySpec>(&MUTATING, documents, options, loaded)
    }
}

fn bind<'a, Spec: DeserializeOwned + Into<PolicySpec>>(
    pair: &Pair,
    documents: &'a [Located],
    options: &CompileOptions,
    loaded: &mut Loaded<'a>,
) -> Result<(), FileError> {
    let of_kind = |kind| documents.iter().filter(move |document| document.kind() == kind);
    let by_name = BTreeMap::from_iter(of_kind(pair.policy).map(|policy| (policy.name(), policy)));
    let mut unbound = by_name.clone();
    for binding in of_kind(pair.binding) {
        let spec: BindingSpec = binding.spec()?;
        let at = |field: &str| FieldPath::spec().field(field);
        if spec.validation_actions.is_some() != pair.has_actions {
            let cause = if pair.has_actions { "is missing" } else { "is not a field of this kind" };
            return Err(binding.field_error(at("validationActions").error(cause)));
        }
        let Some((name, source)) = by_name.get_key_value(spec.policy_name.as_str()) else {
            let cause = format!("no file holds the policy {:?}", spec.policy_name);
            return Err(binding.field_error(at("policyName").error(cause)));
        };
        unbound.remove(name);
        let policy = compile_policy(name, spec.bind(read::<Spec>(source)?), options);
        let locate = |error: FieldError| {
            if is_in_binding(&error.path) { binding } else { source }.field_error(error)
        };
        let policy = policy.map_err(locate)?;
        loaded.policies.push(Definition { document: source, binding: Some(binding), policy });
    }
    for (name, source) in unbound {
        let policy = compile_policy(name, read::<Spec>(source)?, options)
            .map_err(|error| source.field_error(error))?;
        loaded.unbound.push(Definition { document: source, binding: None, policy });
    }
    Ok(())
}

/// A policy's spec. Only Usher's own validations have names.
fn read<Spec: DeserializeOwned + Into<PolicySpec>>(
    policy: &Located,
) -> Result<PolicySpec, FileError> {
    let spec: PolicySpec = policy.spec::<Spec>()?.into();
    let Some(index) = spec.validations.iter().position(|it| it.name.is_some()) else {
        return Ok(spec);
    };
    let at = FieldPath::spec().field("validations").item(index).field("name");
    Err(policy.field_error(at.error("is not a field of this kind")))
}

pub(super) fn is_in_binding(path: &FieldPath) -> bool {
    matches!(path.steps(), [_, Step::Field(field), ..]
        if ["matchResources", "paramRef", "validationActions"].contains(&field.as_str()))
}
