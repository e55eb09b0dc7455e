//! The `images` body.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{duration::GoDuration, remote::BundleKind};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ImagesSpec {
    /// The repositories to verify, by their full names. * matches within a segment, ** across.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patterns: Vec<String>,
    /// What becomes of other images, which are never fetched: Allow or Deny.
    pub unmatched: Unmatched,
    /// Whose signatures count. Any one suffices.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trust: Vec<Trust>,
    /// In place of patterns and trust. The first that matches an image decides.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<ImageRule>,
    /// Whether Pods are rewritten to the digest that was verified. The default is true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pin_digest: Option<bool>,
    /// Secrets in Usher's namespace, with the registries' credentials.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_pull_secrets: Vec<SecretName>,
    /// Whether the pull Secrets of the Pod and of its ServiceAccount are used too. The default is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_pull_secrets: Option<bool>,
    /// Registries that have a private CA, no TLS, or a cloud's login.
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ImageRule {
    /// The repositories, by their full names. * matches within a segment, ** across.
    pub patterns: Vec<String>,
    /// Whose signatures and attestations count. Any one suffices.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trust: Vec<Trust>,
    /// Required (the default) or NotRequired.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<SignatureNeed>,
    /// Each must exist, be signed by trust, and pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attestations: Vec<Attestation>,
    /// Where the signatures and attestations are, if not beside the image: cosign's COSIGN_REPOSITORY.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature_repository: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SignatureNeed {
    Required,
    NotRequired,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Attestation {
    /// A URI, such as https://slsa.dev/provenance/v1.
    pub predicate_type: String,
    /// One attestation of that type must pass them all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub validations: Vec<PredicateValidation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PredicateValidation {
    /// What denials call it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// CEL on predicate, which is true when that is acceptable.
    pub expression: String,
    /// What the user is told otherwise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// CEL that builds the message. If it fails, message is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_expression: Option<String>,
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

/// Exactly one of key, keyRef and keyless.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Cosign {
    /// A public key, as PEM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The same, from an object in Usher's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_ref: Option<KeyRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keyless: Option<Keyless>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyRef {
    pub kind: BundleKind,
    pub name: String,
    /// The default is cosign.pub.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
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
    /// The text of a trusted_root.json. The default is Sigstore's public one, which is built in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trusted_root: Option<String>,
    /// Keeps the trusted root up to date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tuf: Option<Tuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Tuf {
    /// The repository's URL. The default is Sigstore's public one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirror: Option<String>,
    /// The text of the repository's root.json, in any of its versions.
    pub root: String,
    /// The mirror's CAs, as base64 of PEM. The default is the system's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_bundle: Option<String>,
    /// The default is 6h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<GoDuration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum VerifyTimestamp {
    Always,
    AfterCertExpiry,
}

/// At least one of certificates and signingAuthorities.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Notation {
    /// The root certificates, as PEM: a trust store of type ca.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificates: Option<String>,
    /// Likewise, one of type signingAuthority.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signing_authorities: Option<String>,
    /// Likewise, one of type tsa.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp_authorities: Option<String>,
    /// When a timestamp is needed: AfterCertExpiry (the default) or Always.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify_timestamp: Option<VerifyTimestamp>,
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
    /// Logs in with the pod's identity in this cloud: AWS, GCP or Azure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cloud: Option<Cloud>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Cloud {
    #[serde(rename = "AWS")]
    Aws,
    #[serde(rename = "GCP")]
    Gcp,
    Azure,
}

impl std::fmt::Display for Cloud {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Prefetch {
    pub repositories: Vec<String>,
    /// The default is 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<GoDuration>,
}
