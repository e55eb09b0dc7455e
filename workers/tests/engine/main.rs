//! The engine, through the crate's own API.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod exceptions;
mod fair_queue;
mod ledger;
mod matching;
mod patches;
mod released;
mod webhooks;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};
use tokio::time::Instant;
use usher_workers::{
    admission::{Phase, Review},
    engine::{Admission, Decision, Engine, Options, PolicySet},
    kubernetes::field::read_spec,
    matching::Exemptions,
    policy::Policy,
};

fn review(changes: Value) -> Review {
    let mut request = json!({
        "uid": "1", "operation": "CREATE", "namespace": "shop", "name": "web",
        "resource": {"group": "", "version": "v1", "resource": "pods"}, "object": {"metadata": {}},
    });
    request.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    Review::from_value(&json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})).unwrap()
}

fn rule(changes: Value) -> Value {
    let mut rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["pods"]});
    rule.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    json!([rule])
}

fn compile(name: &str, spec: &Value) -> Arc<Policy> {
    Arc::new(Policy::compile(name, read_spec(spec).unwrap(), &Default::default()).unwrap())
}

async fn judge(spec: &Value, phase: Phase, review: Review) -> Decision {
    let policies = vec![compile("p", spec)];
    let set = PolicySet::new(policies, Vec::new(), Exemptions::system(), Vec::new());
    judge_by(set, phase, review).await
}

async fn judge_by(set: PolicySet, phase: Phase, review: Review) -> Decision {
    let admission = Arc::new(Admission::new(
        Arc::new(set),
        review,
        Options::new(phase, Instant::now() + Duration::from_secs(600), SystemTime::now()),
    ));
    Decision::of(&admission, Ok(Engine::new(1).judge(&admission).await))
}
