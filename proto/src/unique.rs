//! The `unique` body.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UniqueSpec {
    /// CEL on `object` that gives the keys that it holds: a list of strings or of ints.
    pub keys: String,
    /// Who may hold a key together: one Object (the default), or the objects of one Namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared_within: Option<SharedWithin>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SharedWithin {
    #[default]
    Object,
    Namespace,
}
