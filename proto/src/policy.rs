//! `AdmissionPolicy`. The comments on fields are also the CustomResourceDefinition's descriptions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    capacity::CapacitySpec,
    duration::GoDuration,
    images::ImagesSpec,
    lookup::LookupSpec,
    matching::{LabelSelector, MatchResources, NamedExpression},
    remote::{HandlerRef, RemoteSpec},
    unique::UniqueSpec,
};

/// What the policy matches, and exactly one body that says what it does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PolicySpec {
    /// What the policy asks for, in a sentence. Denials and reports show it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// How serious a violation is. Denials and reports show it, and it changes no verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    /// A page that says how to comply. Denials and reports link to it.
    #[serde(rename = "helpURL", skip_serializing_if = "Option::is_none")]
    pub help_url: Option<String>,
    /// The requests that the policy is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_constraints: Option<MatchResources>,
    /// Narrows matchConstraints, as a binding does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_resources: Option<MatchResources>,
    /// CEL expressions that must all be true for the policy to apply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_conditions: Vec<NamedExpression>,
    /// What a violation leads to: Deny (the default), Warn or Audit. A policy without Deny never
    /// refuses or changes anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation_actions: Option<Vec<Action>>,
    /// For a policy on Pods, what happens to a workload whose template would make a Pod that violates
    /// it: Warn (the default) never refuses the workload, Enforce applies validationActions, and
    /// Ignore does not look.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workloads: Option<Workloads>,
    /// Lets a NamespacedAdmissionException lift the policy in its own namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespaced_exceptions: Option<NamespacedExceptions>,
    /// What happens when the policy cannot be evaluated: Fail (the default) or Ignore.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_policy: Option<FailurePolicy>,
    /// How long the policy may take, such as 2s. The caller's deadline always caps it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<GoDuration>,
    /// How many reviews a remote or a handler is given at once, by each worker. The default is 64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_concurrency: Option<u32>,
    /// The kind of the objects that expressions see as `params`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub param_kind: Option<ParamKind>,
    /// Which objects of paramKind. The policy runs once for each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub param_ref: Option<ParamRef>,
    /// Sets of the cluster's objects, which expressions read as `lookups.<name>`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lookups: Vec<LookupSpec>,
    /// Named expressions, evaluated when first used as `variables.<name>`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<NamedExpression>,
    /// Values to record in the request's audit event.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub audit_annotations: Vec<AuditAnnotation>,
    /// Admits an update that adds no new violation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_existing_violations: bool,
    /// Whether mutations run again after a later mutator changed the object: Never (the default)
    /// or IfNeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reinvocation_policy: Option<ReinvocationPolicy>,

    /// A body: CEL expressions that must be true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub validations: Vec<Validation>,
    /// A body: changes to the object, made in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mutations: Vec<Mutation>,
    /// A body: a limit on what all the matching objects hold together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<CapacitySpec>,
    /// A body: no two of the matching objects hold the same key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unique: Option<UniqueSpec>,
    /// A body: images must be signed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub images: Option<ImagesSpec>,
    /// A body: an existing admission webhook, which is sent the review.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote: Option<RemoteSpec>,
    /// A body: a Rust function compiled into the gateway.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handler: Option<HandlerRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Info,
    Low,
    Medium,
    High,
    Critical,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        ["info", "low", "medium", "high", "critical"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Workloads {
    Warn,
    Enforce,
    Ignore,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NamespacedExceptions {
    /// How long such an exception may last, from its creation, such as 720h.
    pub max_duration: GoDuration,
}

/// Ordered by severity, the strongest first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Action {
    Deny,
    Warn,
    Audit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReinvocationPolicy {
    #[default]
    Never,
    IfNeeded,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ParamKind {
    pub api_version: String,
    pub kind: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ParamRef {
    /// The object's name. Give either this or selector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// For a namespaced kind, where to look. The default is the request's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    /// When no object is found: Deny (the default) follows failurePolicy, Allow skips the policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameter_not_found_action: Option<NotFoundAction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NotFoundAction {
    Allow,
    Deny,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Validation {
    /// What an exception's validationNames call it. Denials and reports show it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// CEL that is true when the request is acceptable.
    pub expression: String,
    /// What the user is told otherwise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// CEL that builds the message. If it fails, message is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_expression: Option<String>,
    /// Sets the status code of a denial. The default is Invalid, 422.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Reason {
    #[default]
    Invalid,
    Forbidden,
    RequestEntityTooLarge,
    Unauthorized,
}

impl Reason {
    /// The HTTP status code of a denial with this reason.
    pub fn code(self) -> u16 {
        match self {
            Self::Invalid => 422,
            Self::Forbidden => 403,
            Self::RequestEntityTooLarge => 413,
            Self::Unauthorized => 401,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AuditAnnotation {
    pub key: String,
    /// CEL that gives a string, or null for no annotation.
    pub value_expression: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Mutation {
    /// Says which of the other two fields is given.
    pub patch_type: MutationType,
    /// CEL that gives an Object{...} to merge into the object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apply_configuration: Option<Expression>,
    /// CEL that gives a list of JSONPatch{...} operations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub json_patch: Option<Expression>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MutationType {
    ApplyConfiguration,
    JSONPatch,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expression {
    pub expression: String,
}
