//! Checks a webhook's answer as the API server would.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use usher_cel::json::{Document, Json};
use usher_proto::review::{AdmissionResponse, Answer};

use crate::{
    admission::{Finding, Outcome, Phase, Review},
    evaluators::mutations,
    kubernetes::names,
};

/// The API server would keep only a fraction of more.
const MAX_REMARKS: usize = 32;
/// kubectl would sleep for as long as it is told to.
const MAX_RETRY_AFTER_SECONDS: u32 = 60;
const MAX_TEXT_BYTES: usize = 5 << 10;

/// `object` is what the webhook was shown. An error quotes nothing of the answer.
pub(super) fn read(
    body: &[u8],
    review: &Review,
    phase: Phase,
    object: Json<'_>,
) -> Result<Outcome, String> {
    let Answer { api_version, response, .. } = serde_json::from_slice(body)
        .map_err(|_| "its answer is not an AdmissionReview with a response")?;
    if api_version != review.version() {
        return Err("it answered in another version of AdmissionReview".into());
    } else if response.uid != review.uid() {
        return Err("it answered with the wrong uid".into());
    }
    let changed = patched(&response, phase, object)?;
    let mut findings: Vec<Finding> = response
        .warnings
        .iter()
        .take(MAX_REMARKS)
        .map(|text| Finding::Warning(bounded(text)))
        .collect();
    let annotations = response
        .audit_annotations
        .iter()
        .filter(|(key, _)| names::is_label_part(key))
        .take(MAX_REMARKS);
    findings.extend(
        annotations
            .map(|(key, value)| Finding::Annotation { key: key.clone(), value: bounded(value) }),
    );
    if !response.allowed {
        let status = response.status.unwrap_or_default();
        let said = [&status.message, &status.reason].into_iter().find(|text| !text.is_empty());
        let message =
            said.map_or_else(|| "denied without explanation".into(), |text| bounded(text));
        findings.push(match status.details.map(|details| details.retry_after_seconds) {
            Some(seconds @ 1..) if status.code == 429 => {
                Finding::RetryAfter { message, seconds: seconds.min(MAX_RETRY_AFTER_SECONDS) }
            }
            _ => Finding::Violation {
                code: status.code.clamp(400, 599),
                message,
                why: "the remote webhook denied it".into(),
            },
        });
    }
    Ok(Outcome { findings, changed })
}

fn patched(
    response: &AdmissionResponse,
    phase: Phase,
    object: Json<'_>,
) -> Result<Option<Document>, String> {
    let patch = match (
        response.patch.as_deref().filter(|patch| !patch.is_empty()),
        response.patch_type,
        phase,
    ) {
        (None, None, _) => return Ok(None),
        (.., Phase::Validate) => return Err("it answered a validation with a patch".into()),
        (Some(_), Some(_), _) if !response.allowed => return Ok(None),
        (Some(patch), Some(_), _) => patch,
        _ => return Err("it sent only one of patch and patchType".into()),
    };
    let patch =
        BASE64_STANDARD.decode(patch).ok().and_then(|patch| serde_json::from_slice(&patch).ok());
    match patch.ok_or("its patch is not base64 of JSON")? {
        // Go writes an empty list as null.
        Value::Null => Ok(None),
        Value::Array(operations) if operations.is_empty() => Ok(None),
        patch => mutations::apply_foreign(object, patch)
            .ok_or_else(|| "its patch does not apply".into())
            .map(Some),
    }
}

fn bounded(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
}
