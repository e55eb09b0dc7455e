//! The `images` body, with a real registry and real cosign.

mod caching;
mod registries;
mod verdicts;

use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::harness::{Usher, fixtures::*};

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
