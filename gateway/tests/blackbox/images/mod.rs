//! The `images` body, with a real registry and real cosign.

mod attestations;
mod caching;
mod clouds;
mod faults;
mod forms;
mod logins;
mod mock;
mod refreshing;
mod registries;
mod rules;
mod tuf;
mod verdicts;

use std::net::SocketAddr;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::harness::{Usher, fixtures::*};

/// The `Authorization` header of [`ada`].
const LOGIN: &str = "Basic YWRhOmh1bnRlcjI=";

fn signed_by(registry: SocketAddr, key: &str) -> Value {
    json!({"apiVersion": "usher.dev/v1", "kind": "AdmissionPolicy", "metadata": {"name": "signed"}, "spec": {"images": {
        "patterns": [format!("{registry}/**")], "unmatched": "Deny", "trust": [{"cosign": {"key": key}}],
        "registries": [{"host": registry.to_string(), "plainHTTP": true}],
    }}})
}

fn pod_of(image: &str) -> Value {
    let mut pod = good_pod();
    pod["spec"]["containers"][0]["image"] = image.into();
    pod
}

/// The denial's message, or `admitted`.
async fn verdict(usher: &Usher, image: &str) -> String {
    usher.ask("/validate?timeout=30s", &creation(pod_of(image))).await["status"]["message"]
        .as_str()
        .unwrap_or("admitted")
        .to_owned()
}

/// Asserts a verdict: a refusal that no failure policy would lift.
async fn refuses(usher: &Usher, image: &str, cause: &str) {
    let status =
        usher.ask("/validate?timeout=60s", &creation(pod_of(image))).await["status"].take();
    assert!(
        status["code"] == 403 && status["message"].as_str().unwrap().contains(cause),
        "{cause}: {status}"
    );
}

async fn admits(usher: &Usher, image: &str) {
    assert_eq!(verdict(usher, image).await, "admitted");
}

/// The patch that pins an image, and the warnings.
async fn pinning(usher: &Usher, image: &str, timeout: &str) -> (String, String) {
    let answer = usher.ask(&format!("/mutate?timeout={timeout}"), &creation(pod_of(image))).await;
    let patch = BASE64_STANDARD.decode(answer["patch"].as_str().unwrap_or_default()).unwrap();
    (String::from_utf8(patch).unwrap(), answer["warnings"].to_string())
}

async fn serving(objects: impl IntoIterator<Item = Value>) -> Usher {
    Usher::with_policies(&documents(objects), &[]).await
}

/// A policy with more fields in `images`. A null takes one out.
fn with_images(policy: Value, images: Value) -> Value {
    merged(policy, json!({"spec": {"images": images}}))
}

/// A policy with these `rules` in place of its patterns and trust.
fn with_rules(policy: Value, rules: Value) -> Value {
    with_images(policy, json!({"patterns": null, "trust": null, "rules": rules}))
}

fn ada() -> Value {
    json!({"username": "ada", "password": "hunter2"})
}

fn pull_secret(name: &str, auths: Value) -> Value {
    let config = BASE64_STANDARD.encode(json!({"auths": auths}).to_string());
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "type": "kubernetes.io/dockerconfigjson",
           "data": {".dockerconfigjson": config}})
}
