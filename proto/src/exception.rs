//! `AdmissionException`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::matching::{MatchResources, NamedExpression};

/// With neither matchResources nor matchConditions, the policies are suspended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ExceptionSpec {
    /// The policies that do not apply.
    pub policy_names: Vec<String>,
    /// The requests that they do not apply to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_resources: Option<MatchResources>,
    /// CEL expressions that must all be true. If one fails, the policies do apply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_conditions: Vec<NamedExpression>,
    /// Why, for whoever finds it later.
    pub reason: String,
    /// When it stops applying, such as 2027-03-31T00:00:00Z.
    pub expires_at: String,
}
