//! From Kyverno to Usher. Kyverno is played by its webhook configuration, its ConfigMap and its reports.

use serde_json::json;

use super::*;
use crate::{
    harness::{assert_contains, command, fixtures::*, render_chart},
    kyverno::*,
};

const CONFIGURATIONS: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

async fn install_kyverno(api: &ApiServer) {
    let webhook = json!({
        "name": "vpol.validate.kyverno.svc-fail", "clientConfig": {"url": "https://127.0.0.1:1"},
        "sideEffects": "None", "admissionReviewVersions": ["v1"],
    });
    let metadata = json!({"name": "kyverno-resource-validating-webhook-cfg"});
    api.create(CONFIGURATIONS, &json!({"metadata": metadata, "webhooks": [webhook]})).await.ok();
    api.create_namespace("kyverno", json!({})).await;
    let filters = "[Event,*,*] [*/*,kube-system,*] [*/*,infra,*] [ReplicaSet,*,*][ReplicaSet/*,*,*] [Pod,kyverno,a]";
    let settings = json!({"resourceFilters": filters, "excludeGroups": "system:nodes", "excludeUsernames": "root"});
    store(api, &within("kyverno", config_map("kyverno", settings))).await;

    define(api, "kyverno.io/v1", "ClusterPolicy", "clusterpolicies", "Cluster").await;
    store(
        api,
        &merged(
            kyvernos("ClusterPolicy", "old", json!({})),
            json!({"apiVersion": "kyverno.io/v1"}),
        ),
    )
    .await;
    define(api, "wgpolicyk8s.io/v1alpha2", "PolicyReport", "policyreports", "Namespaced").await;
    for (kind, name, result) in [
        ("Pod", "both", "fail"),
        ("Pod", "ours", "pass"),
        ("Pod", "theirs", "fail"),
        ("ReplicaSet", "set", "fail"),
    ] {
        let report = json!({
            "apiVersion": "wgpolicyk8s.io/v1alpha2", "kind": "PolicyReport", "metadata": {"name": name},
            "scope": {"apiVersion": if kind == "Pod" { "v1" } else { "apps/v1" }, "kind": kind, "namespace": "default", "name": name},
            "results": [{"source": "KyvernoValidatingPolicy", "policy": "team", "result": result, "message": "no"}],
        });
        api.store("/apis/wgpolicyk8s.io/v1alpha2/namespaces/default/policyreports", &report).await;
    }
}

#[tokio::test]
async fn shadow_changes_nothing_and_enforce_writes_only_once_kyverno_has_gone() {
    let mut usher = need!(prepare("shadow", &[]).await);
    install_kyverno(&usher.api).await;
    for name in ["both", "ours"] {
        store(&usher.api, &pod(name, json!({}))).await;
    }
    let policies =
        [team_policy("team"), mutating("host", &["Object{spec: Object.spec{hostname: 'h'}}"])];
    for policy in &policies {
        store(&usher.api, policy).await;
    }
    usher.replicas.push(usher.launch(command(), &["--kyverno=shadow"]).await);
    usher.balancer.send_to(&usher.replicas);
    let api = &usher.api;
    let is_ready = |status: &Value, mode: &str| {
        status["healthy"] == true
            && status["kyverno"]["mode"] == mode
            && status["kyverno"]["ready"] == 2
    };
    let status = api.until_status(|status| is_ready(status, "shadow")).await;
    assert_contains(&status["notes"].to_string(), "ClusterPolicy/old is left to Kyverno");
    let admitted = api.try_pod("default", &bad_pod()).await;
    assert_eq!(admitted.headers.get("warning"), None);
    assert_eq!(admitted.ok()["spec"]["hostname"], Value::Null);
    api.create(&format!("{}?dryRun=All", collection_for(&policies[0])), &saying("broken", "("))
        .await
        .ok();
    for policy in ["team", "host"] {
        let series = format!(r#"usher_policy_results_total{{policy="{policy}",result="audit"}}"#);
        usher.replicas[0].until_metric(&series, |count| count == 1.0).await;
    }

    let report = api.usher(&["migrate"]).await;
    assert_eq!(report.code, 1, "{}", report.err);
    for part in [
        "3 objects: 2 will run",
        "set --kyverno-ignored-resources=events,replicasets.",
        "Kyverno leaves out the namespaces infra.",
        "has its own excludeUsernames,",
        "team: 2 are recorded, and Usher finds 2\n",
        "only recorded: Pod default/theirs: no",
        "only by Usher: Pod default/ours: no",
    ] {
        assert_contains(&report.out, part);
    }
    assert!(!report.out.contains("default/both") && !report.out.contains("default/set"));

    api.apply(
        &need!(render_chart(&["--set", "kyverno.mode=enforce", "-s", "templates/rbac.yaml"]).await)
            .ok()
            .out,
    )
    .await;
    usher.replicas.push(usher.launch(command(), &["--kyverno=enforce"]).await);
    usher.take_replica(0).process.signal("TERM");
    let api = &usher.api;
    let status = api.until_status(|status| is_ready(status, "enforce")).await;
    assert_contains(&status["notes"].to_string(), "Kyverno's own webhooks are registered");
    assert_eq!(api.try_pod("default", &bad_pod()).await.status, 400);
    for policy in &policies {
        assert_eq!(api.get(&path_of(policy)).await.ok()["status"], Value::Null);
    }

    api.delete(&format!("{CONFIGURATIONS}/kyverno-resource-validating-webhook-cfg")).await.ok();
    until_status(api, &policies[0], |status| status["ready"] == true).await;
    api.until_problem("ClusterPolicy/old is not ready").await;
    let series = r#"usher_policy_not_ready{policy="old",reason="Unsupported"}"#;
    usher.replicas[0].until_metric(series, |value| value == 1.0).await;
}
