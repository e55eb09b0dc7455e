//! Kubernetes' own policy kinds. A policy and one of its bindings make one [`PolicySpec`].

use serde::Deserialize;

use crate::{
    matching::{MatchResources, NamedExpression},
    policy::{
        Action, AuditAnnotation, FailurePolicy, Mutation, ParamKind, ParamRef, PolicySpec,
        ReinvocationPolicy, Validation,
    },
};

/// The API group of Kubernetes' own policy kinds.
pub const GROUP: &str = "admissionregistration.k8s.io";

/// The spec of a ValidatingAdmissionPolicy.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ValidatingPolicySpec {
    match_constraints: MatchResources,
    #[serde(default)]
    match_conditions: Vec<NamedExpression>,
    failure_policy: Option<FailurePolicy>,
    param_kind: Option<ParamKind>,
    #[serde(default)]
    variables: Vec<NamedExpression>,
    #[serde(default)]
    audit_annotations: Vec<AuditAnnotation>,
    #[serde(default)]
    validations: Vec<Validation>,
}

/// The spec of a MutatingAdmissionPolicy.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MutatingPolicySpec {
    match_constraints: MatchResources,
    #[serde(default)]
    match_conditions: Vec<NamedExpression>,
    failure_policy: Option<FailurePolicy>,
    param_kind: Option<ParamKind>,
    #[serde(default)]
    variables: Vec<NamedExpression>,
    reinvocation_policy: Option<ReinvocationPolicy>,
    mutations: Vec<Mutation>,
}

/// The spec of either kind of binding.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct BindingSpec {
    pub policy_name: String,
    match_resources: Option<MatchResources>,
    param_ref: Option<ParamRef>,
    pub validation_actions: Option<Vec<Action>>,
}

impl BindingSpec {
    /// The policy with this binding's resources, parameters and actions applied.
    pub fn bind(self, policy: PolicySpec) -> PolicySpec {
        PolicySpec {
            match_resources: self.match_resources,
            // Kubernetes ignores the paramRef of a binding whose policy takes no parameters.
            param_ref: self.param_ref.filter(|_| policy.param_kind.is_some()),
            validation_actions: self.validation_actions,
            ..policy
        }
    }
}

impl From<ValidatingPolicySpec> for PolicySpec {
    fn from(spec: ValidatingPolicySpec) -> Self {
        Self {
            match_constraints: Some(spec.match_constraints),
            match_conditions: spec.match_conditions,
            failure_policy: spec.failure_policy,
            param_kind: spec.param_kind,
            variables: spec.variables,
            audit_annotations: spec.audit_annotations,
            validations: spec.validations,
            ..Self::default()
        }
    }
}

impl From<MutatingPolicySpec> for PolicySpec {
    fn from(spec: MutatingPolicySpec) -> Self {
        Self {
            match_constraints: Some(spec.match_constraints),
            match_conditions: spec.match_conditions,
            failure_policy: spec.failure_policy,
            param_kind: spec.param_kind,
            variables: spec.variables,
            reinvocation_policy: spec.reinvocation_policy,
            mutations: spec.mutations,
            ..Self::default()
        }
    }
}
