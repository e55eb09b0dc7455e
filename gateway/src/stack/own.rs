//! The two entries that Usher registers for itself: the probe, and the check of its own kinds.

use std::time::SystemTime;

use usher_proto::{
    crd,
    review::{AdmissionResponse, Status},
};
use usher_workers::{Environment, Exception, review::Review};

use crate::{
    cluster::{exceptions, policies},
    text::one_line,
};

pub(crate) const PROBE: &str = "probe-";
pub(crate) const OWN_KINDS: &str = "own-kinds";
const MAX_PROBE_ID: usize = 64;

pub(super) fn is_probe(entry: &str) -> bool {
    entry.starts_with(PROBE) && entry.len() <= MAX_PROBE_ID
}

/// For `OWN_KINDS` it compiles a policy, so it does not belong on an async thread.
pub(super) fn answer(entry: &str, review: &Review, environment: &Environment) -> AdmissionResponse {
    let admit =
        |warnings| AdmissionResponse { allowed: true, warnings, ..AdmissionResponse::default() };
    let request = review.attributes();
    let spec = request.object.at(&["spec"]);
    if entry != OWN_KINDS {
        return admit(vec![entry.to_owned()]);
    } else if spec == request.old_object.at(&["spec"]) {
        // A broken policy can still be labelled, and lose its finalizers.
        return admit(Vec::new());
    }
    let cautions = if request.resource.name == crd::EXCEPTION.plural {
        let expired = |exception: Exception| {
            exception.has_expired(SystemTime::now()).then(|| "has already expired".to_owned())
        };
        exceptions::compile(request.name, &spec.to_value())
            .map(|exception| Vec::from_iter(expired(exception)))
    } else {
        policies::compile(request.name, &spec.to_value(), environment)
            .map(|policy| policy.cautions())
    };
    match cautions {
        Ok(cautions) => admit(
            cautions
                .iter()
                .map(|caution| one_line(&format!("{} {caution}", request.name)))
                .collect(),
        ),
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
