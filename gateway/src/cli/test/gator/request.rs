//! The request of a suite's case. Its review may lack nearly everything, so the engine is given a
//! complete one, and templates are shown the one that is written.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::time::Instant;
use usher_cel::json::{Document, Json};
use usher_workers::{
    admission::{Options, Origin, Phase, Review},
    evaluators::gatekeeper::bare_request,
    kubernetes::resources::ResourceType,
};

use crate::api::text;

const TIME_PER_CASE: Duration = Duration::from_secs(30);

/// The review for a manifest or an AdmissionReview.
pub(super) fn of(mut given: Value) -> Result<(Review, Options)> {
    if given["kind"] != "AdmissionReview" {
        let shown = bare_request(Document::from_value(&given)?.root());
        return complete(&shown, given, Value::Null);
    }
    let mut shown = bare_request(Json::null());
    ensure!(given["request"].is_object(), "the AdmissionReview has no request");
    let [mut object, old_object] =
        ["object", "oldObject"].map(|field| given["request"][field].take());
    json_patch::merge(&mut shown, &given["request"]);
    if shown["operation"] == "DELETE" {
        ensure!(!old_object.is_null(), "the AdmissionReview of a DELETE needs an oldObject");
        object = Value::Null;
    }
    complete(&shown, object, old_object)
}

fn complete(shown: &Value, object: Value, old_object: Value) -> Result<(Review, Options)> {
    let either = if object.is_null() { &old_object } else { &object };
    ensure!(!text(either, "/kind").is_empty(), "it needs an object with a kind");
    let resource = ResourceType::guess(text(either, "/apiVersion"), text(either, "/kind"));
    let or = |given: &'_ str, otherwise: &str| {
        if given.is_empty() { otherwise } else { given }.to_owned()
    };
    let request = json!({
        "uid": "suite",
        "operation": or(text(shown, "/operation"), "CREATE"),
        "resource": {"group": resource.group, "version": or(&resource.version, "v1"), "resource": resource.plural},
        "namespace": or(text(shown, "/namespace"), text(either, "/metadata/namespace")),
        "object": object,
        "oldObject": old_object,
    });
    let review =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    let options = Options {
        origin: Origin::File,
        suite_request: Some(Arc::new(Document::from_value(shown)?)),
        ..Options::new(Phase::Validate, Instant::now() + TIME_PER_CASE, SystemTime::now())
    };
    Ok((Review::from_value(&review)?, options))
}
