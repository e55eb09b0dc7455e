//! The two webhooks that Usher registers for itself: the probe, and the check of its own kinds.

use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use tokio::time::timeout;
use usher_proto::{
    crd,
    review::{AdmissionResponse, Status},
};
use usher_workers::{
    admission::Review,
    formats::usher::{read_exception, read_policy},
    kubernetes::field::FieldError,
    objects::ObjectQuery,
};

use super::answer::fit_warnings;
use crate::{
    api::{Api, Target},
    store::PolicyStore,
};

pub(crate) const PROBE: &str = "probe-";
pub(crate) const OWN_KINDS: &str = "own-kinds";
const MAX_PROBE_ID: usize = 64;
/// The time allowed for finding out whether Usher may read what a policy looks up. Only a warning
/// depends on it.
const RIGHTS_TIME: Duration = Duration::from_secs(1);
const MAX_QUERIES: usize = 8;

pub(super) fn is_probe(webhook: &str) -> bool {
    webhook.starts_with(PROBE) && webhook.len() <= MAX_PROBE_ID
}

pub(super) fn admit(warnings: Vec<String>) -> AdmissionResponse {
    AdmissionResponse { allowed: true, warnings, ..AdmissionResponse::default() }
}

/// A policy or an exception that compiles.
#[derive(Default)]
pub(super) struct Checked {
    name: String,
    warnings: Vec<String>,
    queries: Vec<ObjectQuery>,
}

/// Checks a policy or an exception that is being written. This compiles it, so it does not belong
/// on an async thread.
pub(super) fn check(review: &Review, policy_store: &PolicyStore) -> Result<Checked, FieldError> {
    let request = review.attributes();
    let spec = request.object.at(&["spec"]);
    let mut checked = Checked { name: request.name.to_owned(), ..Checked::default() };
    // A broken policy can still be labelled, and lose its finalizers.
    if spec == request.old_object.at(&["spec"]) {
        return Ok(checked);
    }
    if request.resource.name == crd::EXCEPTION.plural {
        let exception = read_exception(request.name, &spec.to_value())?;
        if exception.has_expired(SystemTime::now()) {
            checked.warnings.push("has already expired".into());
        }
    } else {
        let policy = read_policy(request.name, &spec.to_value(), &policy_store.compile_options)?;
        checked.warnings = policy.warnings.clone();
        checked.queries = policy.watches().into_iter().take(MAX_QUERIES).collect();
        let too_wide = policy_store.unregistrable(policy);
        checked.warnings.extend(too_wide.map(|why| format!("will not be enforced: {why}")));
    }
    Ok(checked)
}

pub(super) async fn answer(checked: Result<Checked, FieldError>, api: &Api) -> AdmissionResponse {
    match checked {
        Ok(Checked { name, warnings, queries }) => {
            let tries = join_all(queries.iter().map(|query| forbidden(api, query)));
            let forbidden = timeout(RIGHTS_TIME, tries).await.unwrap_or_default();
            let warnings = warnings.into_iter().chain(forbidden.into_iter().flatten());
            admit(fit_warnings(warnings.map(|warning| format!("{name} {warning}"))))
        }
        Err(error) => {
            let status = Status {
                code: 422,
                reason: "Invalid".into(),
                message: error.to_string(),
                details: None,
            };
            AdmissionResponse { status: Some(status), ..AdmissionResponse::default() }
        }
    }
}

async fn forbidden(api: &Api, query: &ObjectQuery) -> Option<String> {
    let (all, _) = Target::discover(api, &query.kind, &query.namespace).await.ok()??;
    let error = api.may_follow(&all.narrowed_to(query)).await.err()?;
    (error.code == 403).then(|| format!("cannot read its {query}: {}", error.with_advice()))
}
