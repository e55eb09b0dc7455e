//! Gatekeeper's objects in a cluster.

mod enforce;
mod library;
mod switch;

use serde_json::{Value, json};

use crate::harness::{ApiServer, Installation, expect, until};

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// An installation with no replica yet, and the rights and definitions that the chart gives this mode.
async fn prepare(mode: &str, flags: &[&str]) -> Result<Installation, String> {
    let values = format!("gatekeeper.mode={mode},gatekeeper.installDefinitions=true");
    let chart = ["--set", &values, "-s", "templates/other-crds.yaml"];
    let usher = Installation::prepare_with(ApiServer::start().await?, flags, &chart).await?;
    usher.api.create_namespace("gatekeeper-system", json!({})).await;
    Ok(usher)
}

async fn enforcing(replicas: usize, flags: &[&str]) -> Result<Installation, String> {
    let mut usher = prepare("enforce", &[&["--gatekeeper=enforce"], flags].concat()).await?;
    usher.add_replicas(replicas).await;
    usher.until_healthy().await;
    Ok(usher)
}

fn collection_for(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap().to_lowercase();
    let root = format!("/apis/{}", object["apiVersion"].as_str().unwrap());
    match kind.as_str() {
        "config" => format!("{root}/namespaces/gatekeeper-system/configs"),
        "constrainttemplate" | "syncset" => format!("{root}/{kind}s"),
        _ => format!("{root}/{kind}"),
    }
}

fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_for(object), object["metadata"]["name"].as_str().unwrap())
}

/// Stores an object, once its kind is served. Returns the warnings.
async fn store(api: &ApiServer, object: &Value) -> String {
    api.store(&collection_for(object), object).await
}

/// An object's status, once that is of its generation and `holds`.
async fn until_status(api: &ApiServer, object: &Value, holds: impl Fn(&Value) -> bool) -> Value {
    until("its status", async || {
        let mut stored = api.get(&path_of(object)).await.ok();
        let is_current =
            stored["status"]["byPod"][0]["observedGeneration"] == stored["metadata"]["generation"];
        expect(is_current && holds(&stored["status"]), &stored).map(|()| stored["status"].take())
    })
    .await
}

/// Stores objects in turn, and waits until each that has a status is in force.
async fn enforce(api: &ApiServer, objects: &[Value]) {
    for object in objects {
        store(api, object).await;
    }
    for object in objects.iter().filter(|it| it["kind"] != "Config" && it["kind"] != "SyncSet") {
        until_status(api, object, |status| status["byPod"][0]["errors"].is_null()).await;
    }
}
