use serde_json::{Value, json};
use usher_workers::formats::document::{SourceFile, manifests};

use crate::harness::{ApiServer, Ran, assert_contains, program, project, render_chart, usher};

#[tokio::test]
async fn the_charts_definitions_are_the_programs() {
    let stored = std::fs::read_to_string(project("deploy/chart/files/crds.yaml")).unwrap();
    assert!(
        stored == usher(&["crds"], "").await.ok().out,
        "run: usher crds > deploy/chart/files/crds.yaml"
    );
}

#[tokio::test]
async fn it_renders_the_same_every_time_and_refuses_a_misspelt_value() {
    let rendered = need!(render_chart(&[]).await).ok().out;
    assert_eq!(need!(render_chart(&[]).await).out, rendered);
    assert!(
        !rendered.contains("kind: Secret")
            && !rendered.contains("kind: ValidatingWebhookConfiguration")
    );
    assert_contains(&need!(render_chart(&["--set", "replica=2"]).await).err, "replica");
}

#[tokio::test]
async fn it_accepts_what_a_parent_chart_passes_down() {
    let from_parent = need!(render_chart(&["--set", "enabled=true,global.region=eu"]).await);
    assert_eq!(from_parent.ok().out, need!(render_chart(&[]).await).out);
}

#[tokio::test]
async fn every_option_gives_valid_objects_and_no_access_to_other_secrets() {
    let api = need!(ApiServer::start().await);
    api.create_namespace("usher", json!({})).await;
    let options = "hostNetwork=true,tls.secretName=own,networkPolicy.enabled=true,networkPolicy.adminFrom[0].namespaceSelector.matchLabels.a=b,\
                   exemptNamespaces={a,b-*},podLabels.a=b,nodeSelector.a=b,extraArgs={--log-level=debug},extraEnv[0].name=A,\
                   rbac.extraRules[0].apiGroups={a},rbac.extraRules[0].resources={b},rbac.extraRules[0].verbs={list}";
    let rendered = need!(render_chart(&["--set", options]).await).ok().out;
    assert_contains(&rendered, "--listen=[::]:10260");
    api.apply(&rendered).await;
    for (namespace, answer) in [("usher", "yes\n"), ("default", "no\n")] {
        let asked = api
            .kubectl(
                &[
                    "auth",
                    "can-i",
                    "list",
                    "secrets",
                    "-n",
                    namespace,
                    "--as=system:serviceaccount:usher:usher",
                ],
                "",
            )
            .await;
        assert_eq!(asked.out, answer);
    }
}

#[tokio::test]
async fn monitoring_is_rendered_for_the_releases_namespace() {
    let options = "monitoring.serviceMonitor.enabled=true,monitoring.alerts.enabled=true,monitoring.dashboard.enabled=true";
    let rendered =
        need!(render_chart(&["--set", options, "-s", "templates/monitoring.yaml"]).await);
    let file = SourceFile { name: String::new(), bytes: rendered.ok().out.into() };
    let objects: Vec<Value> =
        manifests(&file).unwrap().into_iter().map(|found| found.value).collect();
    let of = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    for (label, value) in
        of("ServiceMonitor")["spec"]["selector"]["matchLabels"].as_object().unwrap()
    {
        assert_eq!(of("Service")["metadata"]["labels"][label], *value);
    }
    let dashboard = std::fs::read_to_string(project("deploy/monitoring/dashboard.json")).unwrap();
    assert_eq!(of("ConfigMap")["data"]["usher.json"].as_str().unwrap().trim(), dashboard.trim());
    let rules = of("PrometheusRule")["spec"].to_string();
    Ran::of(need!(program("promtool")), &["check", "rules", "/dev/stdin"], &rules).await.ok();
    assert_contains(&rules, r#"usher_leader{namespace=\"usher\"}"#);
}
