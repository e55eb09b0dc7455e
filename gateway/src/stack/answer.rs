//! Words a verdict for the API server, within what it will pass on.

use std::collections::BTreeMap;

use serde_json::json;
use usher_proto::{
    policy::Action,
    review::{AdmissionResponse, Status, StatusDetails, reason_for},
};
use usher_workers::engine::{Decision, PolicyFailure, Violation};

use crate::text::{clipped, one_line};

/// Past this, a denial only names the remaining policies.
const MAX_DENIAL_BYTES: usize = 32 << 10;
/// Past this total, the API server cuts each warning short and drops the last ones.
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

pub(super) fn response(decision: &Decision) -> serde_json::Result<AdmissionResponse> {
    let mut response = AdmissionResponse {
        allowed: decision.allowed(),
        status: denial(decision).or_else(|| not_now(decision)),
        warnings: warnings(decision),
        audit_annotations: annotations(decision),
        ..AdmissionResponse::default()
    };
    if !decision.patch.is_empty() {
        response.set_patch(&serde_json::to_vec(&decision.patch)?);
    }
    Ok(response)
}

fn denial(decision: &Decision) -> Option<Status> {
    let code = decision.with_action(Action::Deny).next()?.code;
    let mut parts = Vec::new();
    let mut bytes = 0;
    for Violation { policy, message, .. } in decision.with_action(Action::Deny) {
        bytes += message.len();
        let message = if bytes > MAX_DENIAL_BYTES && !parts.is_empty() { "..." } else { message };
        let part = format!("{}: {}", policy.name, one_line(message));
        if parts.last() != Some(&part) {
            parts.push(part);
        }
    }
    Some(Status { code, reason: reason_for(code).into(), message: parts.join("; "), details: None })
}

fn not_now(decision: &Decision) -> Option<Status> {
    let lapses = &decision.not_now;
    (!lapses.is_empty()).then(|| Status {
        code: 429,
        reason: reason_for(429).into(),
        message: format!(
            "not now, try again: {}",
            clipped(one_line(&by_detail(lapses).join("; ")), MAX_DENIAL_BYTES)
        ),
        details: Some(StatusDetails {
            retry_after_seconds: decision.retry_after_seconds.max(RETRY_AFTER_SECONDS),
        }),
    })
}

/// One fault often strikes every policy of a call: `a, b: the deadline passed`.
fn by_detail(lapses: &[PolicyFailure]) -> Vec<String> {
    let mut names: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for lapse in lapses {
        names.entry(&lapse.detail).or_default().push(&lapse.policy.name);
    }
    names.into_iter().map(|(detail, names)| format!("{}: {detail}", names.join(", "))).collect()
}

fn warnings(decision: &Decision) -> Vec<String> {
    let violated =
        decision.with_action(Action::Warn).map(|v| format!("{}: {}", v.policy.name, v.message));
    let lapsed =
        by_detail(&decision.failed_open).into_iter().map(|text| format!("not checked by {text}"));
    let remarks = decision.warnings.iter().map(|(policy, text)| format!("{}: {text}", policy.name));
    fit_warnings(lapsed.chain(violated).chain(remarks))
}

/// As many as the API server will pass on whole, and how many more there are.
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
    for (policy, key, value) in &decision.annotations {
        let values = values.entry(annotation_key(&policy.name, key)).or_default();
        if !values.contains(&value.as_str()) {
            values.push(value);
        }
    }
    let joined = values
        .into_iter()
        .map(|(key, values)| (key, clipped(values.join(", "), MAX_ANNOTATION_BYTES)));
    let mut annotations: BTreeMap<String, String> = joined.collect();

    let audited = decision.with_action(Action::Audit).take(MAX_AUDITED).map(|Violation { policy, message, .. }| {
        json!({"policy": policy.name, "message": message, "validationActions": policy.actions()})
    });
    let lapsed = decision
        .failed_open
        .iter()
        .map(|lapse| json!({"policy": lapse.policy.name, "cause": lapse.cause}));
    let excepted = decision
        .excepted
        .iter()
        .map(|(policy, exception)| json!({"policy": policy.name, "exception": exception.name}));
    for (key, records) in [
        ("validation_failure", audited.collect::<Vec<_>>()),
        ("failed-open", lapsed.collect()),
        ("excepted", excepted.collect()),
    ] {
        if !records.is_empty() {
            annotations.insert(key.to_owned(), json!(records).to_string());
        }
    }
    annotations
}

/// Kubernetes writes `<policy>/<key>`, but a webhook's key may hold no slash.
fn annotation_key(policy: &str, key: &str) -> String {
    match MAX_KEY_BYTES.checked_sub(key.len() + 1).filter(|room| *room > 0) {
        Some(room) => format!("{}.{key}", &policy[..policy.floor_char_boundary(room)]),
        None => key.to_owned(),
    }
}
