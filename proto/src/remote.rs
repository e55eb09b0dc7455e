//! The `remote` and `handler` bodies.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::duration::GoDuration;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RemoteSpec {
    /// The webhook's endpoints. Give either these or service.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub urls: Vec<String>,
    /// A Service, over whose ready endpoints the requests are spread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceRef>,
    /// The CAs to trust, as base64 of PEM. The default is the system's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_bundle: Option<String>,
    /// The same, from an object in Usher's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_bundle_ref: Option<BundleRef>,
    /// Validate (the default) or Mutate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<RemotePhase>,
    /// None or NoneOnDryRun. Only with None is a review ever sent twice.
    pub side_effects: SideEffects,
    /// After this long without an answer another endpoint is asked too. The default is a third of
    /// the time that is left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hedge_after: Option<GoDuration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceRef {
    pub namespace: String,
    pub name: String,
    /// The default is 443.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BundleRef {
    pub kind: BundleKind,
    pub name: String,
    /// The default is ca.crt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum BundleKind {
    ConfigMap,
    Secret,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RemotePhase {
    Validate,
    Mutate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SideEffects {
    None,
    NoneOnDryRun,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HandlerRef {
    /// The name that the function was registered under.
    pub name: String,
}
