//! Words a verdict for the API server, within what it will pass on.

use std::{borrow::Cow, collections::BTreeMap};

use http::{HeaderValue, Response, header};
use serde_json::json;
use usher_proto::{
    policy::Action,
    review::{AdmissionResponse, Answer, AnswerKind, Status, StatusDetails, reason_for},
};
use usher_workers::{
    admission::{Finding, Review},
    engine::{Decision, Excepted, PolicyOutcome},
    policy::Effect,
};

use super::{
    context::{FullResponse, Outcome},
    wording::{self, MAX_DENIAL_BYTES},
};
use crate::text::{clipped, one_line};

/// The total past which the API server cuts each warning short and drops the last ones.
const MAX_WARNINGS_BYTES: usize = 4096;
const SHORT_WARNING_BYTES: usize = 256;
const MAX_WARNING_BYTES: usize = 1024;
const MAX_WARNINGS: usize = 32;
/// The API server's own limits for audit annotations.
const MAX_KEY_BYTES: usize = 63;
const MAX_ANNOTATION_BYTES: usize = 10 << 10;
const MAX_AUDITED: usize = 50;
/// Clients try ten times.
const RETRY_AFTER_SECONDS: u32 = 1;

/// The HTTP response that tells the API server of a decision.
pub(super) fn respond(review: &Review, decision: &Decision) -> serde_json::Result<FullResponse> {
    let mut response = AdmissionResponse {
        allowed: decision.allowed(),
        status: denial(decision).or_else(|| not_now(decision)),
        warnings: warnings(decision),
        audit_annotations: annotations(decision),
        ..AdmissionResponse::default()
    };
    if let Some(patch) = decision.patch() {
        response.set_patch(patch.json());
    }
    encode(review, response, outcome(decision))
}

/// The HTTP response with an AdmissionReview of the request's version and uid.
pub(super) fn encode(
    review: &Review,
    mut response: AdmissionResponse,
    outcome: Outcome,
) -> serde_json::Result<FullResponse> {
    review.uid().clone_into(&mut response.uid);
    let answer =
        Answer { api_version: review.version(), kind: AnswerKind::AdmissionReview, response };
    let mut encoded = Response::new(serde_json::to_vec(&answer)?.into());
    encoded
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    encoded.extensions_mut().insert(outcome);
    Ok(encoded)
}

fn outcome(decision: &Decision) -> Outcome {
    if decision.with_action(Action::Deny).next().is_some() {
        Outcome::Denied
    } else if !decision.allowed() {
        Outcome::NotNow
    } else if decision.with_effect(Effect::FailedOpen).next().is_some() {
        Outcome::FailedOpen
    } else {
        Outcome::Allowed
    }
}

fn denial(decision: &Decision) -> Option<Status> {
    let code = decision.with_action(Action::Deny).next()?.code();
    let message = wording::denial(decision)?;
    Some(Status { code, reason: reason_for(code).into(), message, details: None })
}

fn not_now(decision: &Decision) -> Option<Status> {
    let causes = by_cause(decision.with_effect(Effect::NotNow));
    let seconds = decision.retry_after_seconds().unwrap_or_default().max(RETRY_AFTER_SECONDS);
    (!causes.is_empty()).then(|| Status {
        code: 429,
        reason: reason_for(429).into(),
        message: format!(
            "not now, try again: {}",
            clipped(one_line(&causes.join("; ")), MAX_DENIAL_BYTES)
        ),
        details: Some(StatusDetails { retry_after_seconds: seconds }),
    })
}

/// One line for each cause, since one often strikes every policy: `a, b: the deadline passed`.
fn by_cause<'a>(failures: impl Iterator<Item = &'a PolicyOutcome>) -> Vec<String> {
    let mut names: BTreeMap<Cow<'_, str>, Vec<&str>> = BTreeMap::new();
    for failure in failures {
        let cause = match failure.via {
            Some(path) => format!("{} (for the Pod of {path})", failure.message()).into(),
            None => failure.message(),
        };
        names.entry(cause).or_default().push(&failure.policy.name);
    }
    names.into_iter().map(|(cause, names)| format!("{}: {cause}", names.join(", "))).collect()
}

fn warnings(decision: &Decision) -> Vec<String> {
    let failed_open = by_cause(decision.with_effect(Effect::FailedOpen));
    let failed_open = failed_open.into_iter().map(|text| format!("not checked by {text}"));
    let others = decision.with_action(Action::Warn).chain(decision.with_effect(Effect::Warning));
    fit_warnings(failed_open.chain(others.map(wording::warning)))
}

/// As many warnings as the API server will pass on whole, and how many more there are.
pub(super) fn fit_warnings(all: impl Iterator<Item = String>) -> Vec<String> {
    const LAST_LINE_BYTES: usize = 32;
    let bytes = |warnings: &[String]| warnings.iter().map(String::len).sum::<usize>();
    let mut all = all.fuse();
    let first = all.by_ref().take(MAX_WARNINGS);
    let mut warnings: Vec<_> =
        first.map(|text| clipped(one_line(&text), MAX_WARNING_BYTES)).collect();
    let mut more = all.count();
    if bytes(&warnings) + LAST_LINE_BYTES > MAX_WARNINGS_BYTES {
        warnings = warnings.into_iter().map(|text| clipped(text, SHORT_WARNING_BYTES)).collect();
    }
    while bytes(&warnings) + LAST_LINE_BYTES > MAX_WARNINGS_BYTES {
        warnings.pop();
        more += 1;
    }
    if more > 0 {
        warnings.push(format!("and {more} more warnings"));
    }
    warnings
}

fn annotations(decision: &Decision) -> BTreeMap<String, String> {
    let mut values: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for PolicyOutcome { policy, finding, .. } in decision.with_effect(Effect::Annotation) {
        let Finding::Annotation { key, value } = finding else { continue };
        let values = values.entry(annotation_key(&policy.name, key)).or_default();
        if !values.contains(&value.as_str()) {
            values.push(value);
        }
    }
    let joined = values
        .into_iter()
        .map(|(key, values)| (key, clipped(values.join(", "), MAX_ANNOTATION_BYTES)));
    let mut annotations: BTreeMap<String, String> = joined.collect();

    let audited = decision.with_action(Action::Audit).take(MAX_AUDITED).map(|violation| {
        let policy = &violation.policy;
        let actions = &violation.enforcement().actions;
        let mut record = json!({"policy": policy.name, "message": violation.message(), "validationActions": actions});
        for (field, text) in [("validation", violation.finding.validation()), ("via", violation.via)] {
            if let Some(text) = text {
                record[field] = text.into();
            }
        }
        record
    });
    let failed_open = decision.with_effect(Effect::FailedOpen).map(
        |failure| json!({"policy": failure.policy.name, "cause": failure.finding.cause_label()}),
    );
    let excepted = decision
        .excepted
        .iter()
        .map(|Excepted { policy, exception, .. }| json!({"policy": policy.name, "exception": exception.name}));
    for (key, records) in [
        ("validation_failure", audited.collect::<Vec<_>>()),
        ("failed-open", failed_open.collect()),
        ("excepted", excepted.collect()),
        (
            "mutated-by",
            decision.mutators().iter().take(MAX_AUDITED).map(|it| json!(it.name)).collect(),
        ),
    ] {
        if !records.is_empty() {
            annotations.insert(key.to_owned(), json!(records).to_string());
        }
    }
    annotations
}

/// Kubernetes writes `<policy>/<key>`, but a webhook's key may hold no slash.
fn annotation_key(policy: &str, key: &str) -> String {
    let policy = policy.replace('/', ".");
    match MAX_KEY_BYTES.checked_sub(key.len() + 1).filter(|room| *room > 0) {
        Some(room) => format!("{}.{key}", &policy[..policy.floor_char_boundary(room)]),
        None => key.to_owned(),
    }
}
