//! The engine, through the crate's own API.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod exceptions;
mod fair_queue;
mod groups;
mod host;
mod keys;
mod ledger;
mod matching;
mod patches;
mod released;
mod scheduling;
mod together;
mod webhooks;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};
use tokio::time::Instant;
use usher_workers::{
    admission::{Options, Phase, Review},
    engine::{Admission, Decision, Engine, EngineConfig, PolicySource},
    formats::usher::read_policy,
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
    Arc::new(read_policy(name, spec, &Default::default()).unwrap())
}

fn engine(source: impl Into<PolicySource>) -> Engine {
    EngineConfig::offline(Exemptions::system()).load(source.into())
}

async fn select(engine: Engine, phase: Phase, review: Review) -> Arc<Admission> {
    let options = Options::new(phase, Instant::now() + Duration::from_secs(600), SystemTime::now());
    Arc::new(Arc::new(engine).select(review, options).await)
}

async fn admit(spec: &Value, phase: Phase, review: Review) -> Decision {
    select(engine(vec![compile("p", spec)]), phase, review).await.admit().await
}
