//! Kyverno's policies in a cluster.

mod chainsaw;
mod enforce;
mod switch;
mod tenants;

use serde_json::{Value, json};
use usher_workers::objects::Objects;

use crate::harness::{ApiServer, Installation, expect, until};

/// An installation with no replica yet, and the rights and definitions that the chart gives this mode.
async fn prepare(mode: &str, flags: &[&str]) -> Result<Installation, String> {
    let values = format!("kyverno.mode={mode},kyverno.installDefinitions=true");
    let chart = ["--set", &values, "-s", "templates/other-crds.yaml"];
    Installation::prepare_with(ApiServer::start().await?, flags, &chart).await
}

async fn enforcing(replicas: usize, flags: &[&str]) -> Result<Installation, String> {
    let mut usher = prepare("enforce", &[&["--kyverno=enforce"], flags].concat()).await?;
    usher.add_replicas(replicas).await;
    usher.until_healthy().await;
    Ok(usher)
}

/// Where an object's kind is. One of a namespaced kind that names no namespace is put in `namespace`.
fn collection_in(namespace: &str, object: &Value) -> String {
    let api_version = object["apiVersion"].as_str().unwrap();
    let mut resource = Objects::default().resource_of(object);
    if api_version.contains("kyverno") {
        resource.namespaced = !object["metadata"]["namespace"].is_null();
    }
    let root = if api_version == "v1" { "api" } else { "apis" };
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or(namespace);
    let within =
        if resource.namespaced { format!("namespaces/{namespace}/") } else { String::new() };
    format!("/{root}/{api_version}/{within}{}", resource.plural)
}

fn collection_for(object: &Value) -> String {
    collection_in("default", object)
}

fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_for(object), object["metadata"]["name"].as_str().unwrap())
}

/// Stores an object, once its kind is served. Returns the warnings.
async fn store(api: &ApiServer, object: &Value) -> String {
    api.store(&collection_for(object), object).await
}

/// A policy's `conditionStatus`, once that is of its generation and `holds`.
async fn until_status(api: &ApiServer, policy: &Value, holds: impl Fn(&Value) -> bool) -> Value {
    until("its status", async || {
        let mut stored = api.get(&path_of(policy)).await.ok();
        let status = stored["status"]["conditionStatus"].take();
        let is_current =
            status["conditions"][0]["observedGeneration"] == stored["metadata"]["generation"];
        expect(is_current && holds(&status), (&policy["metadata"]["name"], &status))
            .map(|()| status)
    })
    .await
}

/// Stores policies, and waits until each is in force.
async fn enforce(api: &ApiServer, policies: &[Value]) {
    for policy in policies {
        store(api, policy).await;
    }
    for policy in policies {
        until_status(api, policy, |status| status["ready"] == true).await;
    }
}

/// Defines a kind whose schema keeps every field.
async fn define(api: &ApiServer, api_version: &str, kind: &str, plural: &str, scope: &str) {
    let (group, version) = api_version.split_once('/').unwrap();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let metadata = json!({"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}});
    let spec = json!({
        "group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
    });
    api.create(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        &json!({"metadata": metadata, "spec": spec}),
    )
    .await
    .ok();
}
