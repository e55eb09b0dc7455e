//! What the leader reports on a policy.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::policy::{Action, FailurePolicy};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PolicyStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// The last spec that compiled. Every replica enforces it while the spec itself does not compile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted_spec: Option<Map<String, Value>>,
    /// The strongest action in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
    /// The failure policy in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_policy: Option<FailurePolicy>,
    /// Ready is true once this generation is enforced by every replica and by the API server.
    pub conditions: Vec<Condition>,
    /// What the last scan found among the stored objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scan: Option<ScanStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ScanStatus {
    pub time: String,
    /// The objects that the policy matched. The other counts are of these.
    pub objects: u64,
    pub violations: u64,
    pub errors: u64,
    pub excepted: u64,
    /// What could not be listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: i64,
    pub last_transition_time: String,
}

impl PolicyStatus {
    /// The `Ready` condition, if there is any.
    pub fn ready(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == "Ready")
    }

    /// Whether the status describes `generation`, and says that it is ready.
    pub fn is_ready_at(&self, generation: i64) -> bool {
        self.observed_generation == generation
            && self.ready().is_some_and(|ready| ready.status == "True")
    }
}
