//! The `images` body.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::duration::GoDuration;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ImagesSpec {
    /// The repositories to verify, by their full names. * matches within a segment, ** across.
    pub patterns: Vec<String>,
    /// What becomes of other images, which are never fetched: Allow or Deny.
    pub unmatched: Unmatched,
    /// Whose signatures count. Any one suffices.
    pub trust: Vec<Trust>,
    /// Whether Pods are rewritten to the digest that was verified. The default is true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pin_digest: Option<bool>,
    /// Secrets in Usher's namespace, with the registries' credentials.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_pull_secrets: Vec<SecretName>,
    /// Registries that have a private CA, or no TLS.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub registries: Vec<Registry>,
    /// Repositories whose tags are verified ahead of time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefetch: Option<Prefetch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Unmatched {
    Allow,
    Deny,
}

/// Exactly one of cosign and notation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trust {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cosign: Option<Cosign>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notation: Option<Notation>,
}

/// Exactly one of key and keyless.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cosign {
    /// A public key, as PEM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keyless: Option<Keyless>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Keyless {
    pub issuer: String,
    /// Give either this or subjectRegex.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// It must match the whole subject.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject_regex: Option<String>,
    /// The text of Sigstore's trusted_root.json.
    pub trusted_root: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Notation {
    /// The root certificates, as PEM.
    pub certificates: String,
    /// The signers, as "x509.subject: C=..., ST=..., O=...", or "*" for any.
    pub identities: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretName {
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Registry {
    /// With its port, if it has one.
    pub host: String,
    /// The CAs to trust, as base64 of PEM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_bundle: Option<String>,
    #[serde(rename = "plainHTTP", skip_serializing_if = "Option::is_none")]
    pub plain_http: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Prefetch {
    pub repositories: Vec<String>,
    /// The default is 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<GoDuration>,
}
