//! From Gatekeeper to Usher. Gatekeeper is played by its webhook configuration, by the definition
//! that it would have made, and by the status that it would have written.

use serde_json::{Value, json};
use usher_workers::formats::{Strictness, gatekeeper::Object};

use super::*;
use crate::{
    gatekeeper::*,
    harness::{assert_contains, command, fixtures::*, render_chart},
};

const CONFIGURATIONS: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

async fn install_gatekeeper(api: &ApiServer, objects: &[Value]) {
    let webhook = json!({
        "name": "validation.gatekeeper.sh", "clientConfig": {"url": "https://127.0.0.1:1"}, "failurePolicy": "Fail",
        "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "rules": [{"apiGroups": ["none.example"], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE", "UPDATE", "DELETE"]}],
    });
    api.create(CONFIGURATIONS, &json!({"metadata": {"name": "gatekeeper"}, "webhooks": [webhook]}))
        .await
        .ok();
    let definition = Object::read(&objects[0], Strictness::Strict).unwrap().definition().unwrap();
    api.create(DEFINITIONS, &definition).await.ok();
    for object in objects {
        store(api, object).await;
    }
    let listed = |namespace: &str, name: &str| json!({"group": "", "version": "v1", "kind": "ConfigMap", "namespace": namespace, "name": name, "message": format!("ConfigMap {name}")});
    let status = json!({"totalViolations": 2, "violations": [listed("default", "both"), listed("kube-system", "theirs")]});
    api.patch(&format!("{}/status", path_of(&objects[1])), &json!({"status": status})).await.ok();
}

async fn versions_of(api: &ApiServer, objects: &[Value]) -> Vec<Value> {
    let mut versions = Vec::new();
    for path in
        objects.iter().map(path_of).chain([format!("{DEFINITIONS}/no.constraints.gatekeeper.sh")])
    {
        versions.push(api.get(&path).await.ok()["metadata"]["resourceVersion"].take());
    }
    versions
}

#[tokio::test]
async fn shadow_changes_nothing_and_enforce_writes_only_once_gatekeeper_has_gone() {
    let mut usher = need!(prepare("shadow", &["--scan-interval=1s"]).await);
    let marked = json!({"match": {"labelSelector": {"matchLabels": {"bad": "yes"}}}});
    let bad = |name: &str| {
        merged(config_map(name, json!({})), json!({"metadata": {"labels": {"bad": "yes"}}}))
    };
    for (namespace, name) in [("default", "both"), ("default", "ours"), ("kube-system", "theirs")] {
        usher
            .api
            .create(&format!("/api/v1/namespaces/{namespace}/configmaps"), &bad(name))
            .await
            .ok();
    }
    let objects = [
        refusing("No"),
        constraint("No", "c", merged(on(&["ConfigMap"]), marked)),
        assign("host", "spec.hostname", json!("h")),
    ];
    install_gatekeeper(&usher.api, &objects).await;
    usher.api.let_usher_read("", "configmaps").await;
    let before = versions_of(&usher.api, &objects).await;

    usher.replicas.push(usher.launch(command(), &["--gatekeeper=shadow"]).await);
    usher.balancer.send_to(&usher.replicas);
    let api = &usher.api;
    let is_ready = |status: &Value, mode: &str| {
        status["healthy"] == true
            && status["gatekeeper"]["mode"] == mode
            && status["gatekeeper"]["ready"] == 3
    };
    api.until_status(|status| is_ready(status, "shadow")).await;
    api.create(&format!("{CONFIG_MAPS}?dryRun=All"), &bad("new")).await.ok();
    assert_eq!(api.try_pod("default", &good_pod()).await.ok()["spec"]["hostname"], Value::Null);
    api.create_namespace("ignored", json!({"admission.gatekeeper.sh/ignore": "yes"})).await;
    api.create(&format!("{}?dryRun=All", collection_for(&objects[0])), &template("Broken", "{"))
        .await
        .ok();
    for policy in ["No/c", "Assign/host"] {
        let series = format!(r#"usher_policy_results_total{{policy="{policy}",result="audit"}}"#);
        usher.replicas[0].until_metric(&series, |count| count == 1.0).await;
    }
    usher.replicas[0]
        .until_metric(r#"usher_scan_violations{policy="No/c"}"#, |count| count == 2.0)
        .await;

    let report = api.usher(&["migrate"]).await.ok().out;
    for part in [
        "3 objects: 3 will run",
        "set --gatekeeper-failure-policy=Fail",
        "set --gatekeeper-operations=CREATE,DELETE,UPDATE",
        "ignored keep the label",
        "No/c: 2 are recorded, and Usher finds 2; Usher exempts the namespaces of some of these",
        "only recorded: ConfigMap kube-system/theirs",
        "only by Usher: ConfigMap default/ours",
    ] {
        assert_contains(&report, part);
    }
    assert!(!report.contains("default/both"));

    api.apply(
        &need!(
            render_chart(&["--set", "gatekeeper.mode=enforce", "-s", "templates/rbac.yaml"]).await
        )
        .ok()
        .out,
    )
    .await;
    usher.replicas.push(usher.launch(command(), &["--gatekeeper=enforce"]).await);
    usher.take_replica(0).process.signal("TERM");
    let api = &usher.api;
    let status = api.until_status(|status| is_ready(status, "enforce")).await;
    assert_contains(
        &status["notes"].to_string(),
        "Gatekeeper's own webhook validation.gatekeeper.sh is registered",
    );
    assert_eq!(api.create(&format!("{CONFIG_MAPS}?dryRun=All"), &bad("new")).await.status, 403);
    assert_eq!(api.try_pod("default", &good_pod()).await.ok()["spec"]["hostname"], "h");
    usher.replicas[0]
        .until_metric(r#"usher_scan_violations{policy="No/c"}"#, |count| count == 2.0)
        .await;
    assert_eq!(versions_of(api, &objects).await, before);

    api.delete(&format!("{CONFIGURATIONS}/gatekeeper")).await.ok();
    until_status(api, &objects[0], |status| status["created"] == true).await;
    until_status(api, &objects[1], |status| status["violations"][1]["name"] == "ours").await;
    until_status(api, &objects[2], |status| status["byPod"][0]["enforced"] == true).await;
    assert_contains(&api.usher(&["migrate"]).await.ok().out, "and no others");
}
