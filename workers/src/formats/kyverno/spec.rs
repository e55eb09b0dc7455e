//! The spec of a policy, as it is written.

use serde::{Deserialize, de::IgnoredAny};
use usher_proto::{
    matching::{LabelSelector, MatchPolicy, NamedExpression, Operation, RuleScope},
    policy::{Action, AuditAnnotation, FailurePolicy, Mutation, ReinvocationPolicy},
};

use super::kinds::Role;
use crate::kubernetes::field::{FieldError, FieldPath};

/// The fields of both kinds.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) match_constraints: MatchConstraints,
    pub(super) match_conditions: Vec<NamedExpression>,
    pub(super) variables: Vec<NamedExpression>,
    pub(super) audit_annotations: Vec<AuditAnnotation>,
    pub(super) failure_policy: FailurePolicy,
    pub(super) evaluation: Evaluation,
    pub(super) webhook_configuration: WebhookConfiguration,
    pub(super) autogen: Autogen,
    pub(super) validations: Vec<Validation>,
    pub(super) validation_actions: Vec<Action>,
    pub(super) mutations: Vec<Mutation>,
    pub(super) reinvocation_policy: Option<ReinvocationPolicy>,
    target_match_constraints: serde_json::Map<String, serde_json::Value>,
    target_match_conditions: Vec<IgnoredAny>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct MatchConstraints {
    pub(super) resource_rules: Vec<RuleSpec>,
    pub(super) exclude_resource_rules: Vec<RuleSpec>,
    pub(super) namespace_selector: Option<LabelSelector>,
    pub(super) object_selector: Option<LabelSelector>,
    pub(super) match_policy: Option<MatchPolicy>,
}

/// A rule. Kyverno takes one that lacks a list, and never matches it.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct RuleSpec {
    pub(super) api_groups: Vec<String>,
    pub(super) api_versions: Vec<String>,
    pub(super) operations: Vec<Operation>,
    pub(super) resources: Vec<String>,
    pub(super) resource_names: Vec<String>,
    pub(super) scope: Option<RuleScope>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Validation {
    pub(super) expression: String,
    #[serde(default)]
    pub(super) message: String,
    #[serde(default)]
    pub(super) message_expression: String,
    #[serde(rename = "reason")]
    _reason: Option<IgnoredAny>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Evaluation {
    mode: Option<Mode>,
    pub(super) admission: Switch,
    pub(super) background: Switch,
    mutate_existing: Switch,
    // Usher has no background requests, and always lets a configuration replace what is atomic.
    #[serde(rename = "skipBackgroundRequests")]
    _skip_background_requests: Option<bool>,
    #[serde(rename = "useServerSideApply")]
    _use_server_side_apply: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
pub(super) enum Mode {
    Kubernetes,
    #[serde(rename = "JSON")]
    Json,
    #[serde(rename = "HTTP")]
    Http,
    Envoy,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Switch {
    pub(super) enabled: Option<bool>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct WebhookConfiguration {
    pub(super) timeout_seconds: Option<u64>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Autogen {
    pub(super) pod_controllers: PodControllers,
    validating_admission_policy: Switch,
    mutating_admission_policy: Switch,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct PodControllers {
    pub(super) controllers: Option<Vec<String>>,
}

impl Spec {
    /// Refuses what is not admission.
    pub(super) fn require_supported(&self) -> Result<(), FieldError> {
        const IN_BACKGROUND: &str = "is not supported, since Usher changes no stored object; \
            leave the policy to Kyverno's background controller, or remove this to mutate at admission only";
        let at = FieldPath::spec();
        require_kubernetes(self.evaluation.mode, &at.field("evaluation").field("mode"))?;
        let in_background = [
            (
                self.evaluation.mutate_existing.enabled == Some(true),
                at.field("evaluation").field("mutateExisting"),
            ),
            (!self.target_match_constraints.is_empty(), at.field("targetMatchConstraints")),
            (!self.target_match_conditions.is_empty(), at.field("targetMatchConditions")),
        ];
        let given = in_background.into_iter().find(|(is_given, _)| *is_given);
        given.map_or(Ok(()), |(_, at)| Err(at.unsupported(IN_BACKGROUND)))
    }

    /// Refuses the fields of the other kind.
    pub(super) fn require_fields_of(&self, role: Role) -> Result<(), FieldError> {
        let fields = [
            ("validations", Role::Validating, !self.validations.is_empty()),
            ("validationActions", Role::Validating, !self.validation_actions.is_empty()),
            ("mutations", Role::Mutating, !self.mutations.is_empty()),
            ("reinvocationPolicy", Role::Mutating, self.reinvocation_policy.is_some()),
        ];
        fields.into_iter().try_for_each(|(field, owner, is_given)| {
            FieldPath::spec()
                .field(field)
                .require(!is_given || owner == role, "is not a field of this kind")
        })
    }

    /// Whether Kyverno hands it to a policy of Kubernetes' own.
    pub(super) fn generates_native_policy(&self) -> bool {
        let Autogen { validating_admission_policy, mutating_admission_policy, .. } = &self.autogen;
        [validating_admission_policy, mutating_admission_policy]
            .iter()
            .any(|it| it.enabled == Some(true))
    }
}

pub(super) fn require_kubernetes(mode: Option<Mode>, at: &FieldPath) -> Result<(), FieldError> {
    let name = match mode {
        None | Some(Mode::Kubernetes) => return Ok(()),
        Some(Mode::Json) => "JSON",
        Some(Mode::Http) => "HTTP",
        Some(Mode::Envoy) => "Envoy",
    };
    Err(at.unsupported(format!(
        "the mode {name} is not supported, since Usher judges only Kubernetes' admission requests; \
         leave the policy to Kyverno, or ask a service of your own from an AdmissionPolicy with remote"
    )))
}
