//! An item of `lookups`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::matching::LabelSelector;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LookupSpec {
    pub name: String,
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    /// The paths to keep, such as spec.selector, beside the name, namespace, uid and labels. The
    /// default is the whole object, but for a Secret's data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields: Option<Vec<String>>,
    /// CEL on `object` that gives the keys under which byKey finds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<String>,
}
