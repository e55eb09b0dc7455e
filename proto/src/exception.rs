//! `AdmissionException` and `NamespacedAdmissionException`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::matching::{MatchResources, NamedExpression};

/// With neither matchResources nor matchConditions, it covers every request that it can.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ExceptionSpec {
    /// The policies that do not apply.
    pub policy_names: Vec<String>,
    /// Only the validations with these names do not apply. The default is the whole policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation_names: Option<Vec<String>>,
    /// The requests that they do not apply to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_resources: Option<MatchResources>,
    /// CEL expressions that must all be true. If one fails, the policies do apply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_conditions: Vec<NamedExpression>,
    /// Also covers the Pods that Kubernetes' controllers create for the workloads that it matches.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub include_pods: bool,
    /// Why, for whoever finds it later.
    pub reason: String,
    /// When it stops applying, such as 2027-03-31T00:00:00Z.
    pub expires_at: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ExceptionStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// InForce, EndingSoon, Expired, or NotInForce.
    pub state: String,
    /// When it stops lifting a policy. A policy's maxDuration can make that sooner than expiresAt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ends_at: Option<String>,
    /// What it does not lift, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// The values of [`ExceptionStatus::state`].
pub mod state {
    pub const IN_FORCE: &str = "InForce";
    pub const ENDING_SOON: &str = "EndingSoon";
    pub const EXPIRED: &str = "Expired";
    pub const NOT_IN_FORCE: &str = "NotInForce";
    pub const ALL: [&str; 4] = [IN_FORCE, ENDING_SOON, EXPIRED, NOT_IN_FORCE];
}
