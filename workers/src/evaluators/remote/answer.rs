//! Checks a webhook's answer as the API server would.

use base64::{Engine, prelude::BASE64_STANDARD};
use usher_cel::json::Document;
use usher_proto::review::{AdmissionResponse, Answer};

use crate::{
    admission::{Finding, Phase, Review},
    kubernetes::{
        mutation::{MutationError, Revision, json_patch, revise},
        names,
    },
    policy::evaluator::Output,
    runtime::{Context, Interrupted},
};

/// The API server would keep only a fraction of more.
const MAX_REMARKS: usize = 32;
/// The longest wait that a webhook may ask for. kubectl would sleep for as long as it is told to.
const MAX_RETRY_AFTER_SECONDS: u32 = 60;
const MAX_TEXT_BYTES: usize = 5 << 10;

/// What is wrong with an answer, in words that quote nothing of it.
#[derive(Debug, thiserror::Error)]
pub(super) enum AnswerError {
    #[error("its answer is not an AdmissionReview with a response")]
    NotAReview,
    #[error("it answered in another version of AdmissionReview")]
    Version,
    #[error("it answered with the wrong uid")]
    Uid,
    #[error("it answered a validation with a patch")]
    PatchInValidation,
    #[error("it sent only one of patch and patchType")]
    PatchType,
    #[error("its patch is not base64 of JSON")]
    PatchEncoding,
    #[error("its patch does not apply")]
    Inapplicable(#[from] MutationError),
    #[error("its patch does not apply")]
    FailedTest,
}

/// What a webhook's answer to `review` says.
pub(super) fn read(
    body: &[u8],
    review: &Review,
    phase: Phase,
    context: &Context<'_>,
) -> Result<Result<Output, AnswerError>, Interrupted> {
    // Parsing cannot pause. It takes about as long as this, with the patch's own JSON.
    context.charge(2 * body.len())?;
    match interpret(body, review, phase, context) {
        Err(AnswerError::Inapplicable(MutationError::Interrupted(interrupted))) => Err(interrupted),
        read => Ok(read),
    }
}

fn interpret(
    body: &[u8],
    review: &Review,
    phase: Phase,
    context: &Context<'_>,
) -> Result<Output, AnswerError> {
    let Answer { api_version, response, .. } =
        serde_json::from_slice(body).map_err(|_| AnswerError::NotAReview)?;
    if api_version != review.version() {
        return Err(AnswerError::Version);
    } else if response.uid != review.uid() {
        return Err(AnswerError::Uid);
    }
    let changed = match patch_of(&response, phase)? {
        Some(patch) => apply(&patch, review, context)?,
        None => None,
    };
    Ok(Output { findings: findings_of(response), changed })
}

fn findings_of(response: AdmissionResponse) -> Vec<Finding> {
    let warnings = response.warnings.iter().take(MAX_REMARKS);
    let mut findings = Vec::from_iter(warnings.map(|text| Finding::Warning(bounded(text))));
    let annotations = response.audit_annotations.iter();
    for (key, value) in annotations.filter(|(key, _)| names::is_label_part(key)).take(MAX_REMARKS) {
        findings.push(Finding::Annotation { key: key.clone(), value: bounded(value) });
    }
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
                summary: "the remote webhook denied it".into(),
                validation: None,
            },
        });
    }
    findings
}

/// The patch to apply, if there is one.
fn patch_of(response: &AdmissionResponse, phase: Phase) -> Result<Option<Document>, AnswerError> {
    let patch = response.patch.as_deref().filter(|patch| !patch.is_empty());
    let encoded = match (patch, response.patch_type, phase) {
        (None, None, _) => return Ok(None),
        (.., Phase::Validate) => return Err(AnswerError::PatchInValidation),
        (Some(_), Some(_), _) if !response.allowed => return Ok(None),
        (Some(patch), Some(_), _) => patch,
        _ => return Err(AnswerError::PatchType),
    };
    let json = BASE64_STANDARD.decode(encoded).map_err(|_| AnswerError::PatchEncoding)?;
    let patch = Document::parse(&json).map_err(|_| AnswerError::PatchEncoding)?;
    // Go writes an empty list as null.
    let is_empty = patch.root().is_null() || (patch.root().is_array() && patch.root().is_empty());
    Ok((!is_empty).then_some(patch))
}

/// Applies a webhook's patch. Unlike in a policy's own, a `test` that fails is a failure.
fn apply(
    patch: &Document,
    review: &Review,
    context: &Context<'_>,
) -> Result<Option<Revision>, AnswerError> {
    let mut has_failed_test = false;
    let revised = revise(&review.object_document(), context, |object, editor| {
        let patched = json_patch::apply(object, editor.copy(patch.root())?, editor)?;
        has_failed_test = patched.is_none();
        Ok(patched.unwrap_or(object))
    })?;
    if has_failed_test { Err(AnswerError::FailedTest) } else { Ok(revised) }
}

fn bounded(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
}
