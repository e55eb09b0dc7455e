//! The responses of `admission.k8s.io`. Requests are read in place, not into structs.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

/// The `apiVersion` of an AdmissionReview.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReviewVersion {
    #[serde(rename = "admission.k8s.io/v1")]
    V1,
    #[serde(rename = "admission.k8s.io/v1beta1")]
    V1Beta1,
}

/// An AdmissionReview as a webhook returns it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub api_version: ReviewVersion,
    pub kind: AnswerKind,
    pub response: AdmissionResponse,
}

/// The `kind` of an [`Answer`], which has only one value.
#[derive(Debug, Serialize, Deserialize)]
pub enum AnswerKind {
    AdmissionReview,
}

/// The `response` of an AdmissionReview.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AdmissionResponse {
    pub uid: String,
    pub allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch_type: Option<PatchType>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "null_as_empty")]
    pub audit_annotations: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "null_as_empty")]
    pub warnings: Vec<String>,
}

impl AdmissionResponse {
    /// Sets both patch fields: the API server fails a call that has only one.
    pub fn set_patch(&mut self, json_patch: &[u8]) {
        self.patch = Some(BASE64_STANDARD.encode(json_patch));
        self.patch_type = Some(PatchType::JSONPatch);
    }
}

/// The format of a response's patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PatchType {
    JSONPatch,
}

/// The code and message that a denied request's client receives.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    #[serde(deserialize_with = "null_as_empty")]
    pub code: u16,
    #[serde(deserialize_with = "null_as_empty")]
    pub reason: String,
    #[serde(deserialize_with = "null_as_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<StatusDetails>,
}

/// The `details` of a [`Status`], which tell the client when to retry.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StatusDetails {
    pub retry_after_seconds: u32,
}

/// Kubernetes' reason for a status code. It is empty if the code has no reason that clients act on.
pub fn reason_for(code: u16) -> &'static str {
    match code {
        400 => "BadRequest",
        401 => "Unauthorized",
        403 => "Forbidden",
        413 => "RequestEntityTooLarge",
        422 => "Invalid",
        429 => "TooManyRequests",
        500 => "InternalError",
        _ => "",
    }
}

/// Reads null as the type's empty value. Go does the same, and webhooks in other languages rely on
/// it.
fn null_as_empty<'de, D: serde::Deserializer<'de>, T: Default + Deserialize<'de>>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}
