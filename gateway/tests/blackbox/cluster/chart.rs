use serde_json::{Value, json};
use usher_workers::formats::document::{SourceFile, manifests};

use crate::{
    harness::{
        ApiServer, Installation, POLICIES, Ran, assert_contains, expect, fixtures::*, program,
        project, render_chart, until, usher,
    },
    lookups::check,
};

#[tokio::test]
async fn the_charts_definitions_are_the_programs() {
    for (args, file) in [
        (&["crds"][..], "crds"),
        (&["crds", "--of-gatekeeper"], "gatekeeper-crds"),
        (&["crds", "--of-kyverno"], "kyverno-crds"),
    ] {
        let path = format!("deploy/chart/files/{file}.yaml");
        let stored = std::fs::read_to_string(project(&path)).unwrap();
        assert!(stored == usher(args, "").await.ok().out, "run: usher {} > {path}", args.join(" "));
    }
}

#[tokio::test]
async fn gatekeepers_objects_may_be_read_and_written_only_as_the_mode_asks() {
    let render =
        async |mode: &str| render_chart(&["--set", &format!("gatekeeper.mode={mode}")]).await;
    let off = need!(render("off").await).ok().out;
    assert!(!off.contains("gatekeeper"));
    assert_eq!(need!(render("false").await).ok().out, off);
    let shadow = need!(render("shadow").await).ok().out;
    let enforce = need!(render("enforce").await).ok().out;
    assert_contains(&shadow, "--gatekeeper=shadow");
    assert_contains(&shadow, "constrainttemplates]");
    for right in ["*/status", "constrainttemplates/status", "[create, update, delete]"] {
        assert!(!shadow.contains(right) && enforce.contains(right), "{right}");
    }
    assert_contains(&need!(render("audit").await).err, "mode");
}

#[tokio::test]
async fn kyvernos_objects_may_be_read_and_written_only_as_the_mode_asks() {
    let render =
        async |values: &str| render_chart(&["--set-json", &format!("kyverno={values}")]).await;
    assert!(!need!(render("{}").await).ok().out.contains("kyverno"));
    let shadow = need!(render(r#"{"mode": "shadow"}"#).await).ok().out;
    let values = r#"{"mode": "enforce", "exceptionNamespace": "*", "ignoredResources": [], "namespacedResources": ["pods", "jobs.batch"]}"#;
    let enforce = need!(render(values).await).ok().out;
    assert_contains(&shadow, "--kyverno=shadow");
    for part in [
        "validatingpolicies/status",
        "--kyverno-exception-namespace=*",
        "--kyverno-ignored-resources=\n",
        "--kyverno-namespaced-resources=pods,jobs.batch",
    ] {
        assert!(!shadow.contains(part) && enforce.contains(part), "{part}");
    }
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
async fn every_policy_of_the_library_can_be_installed_with_each_action() {
    let files = project("deploy/policies").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let names = Vec::from_iter(
        files
            .filter(|path| path.is_file())
            .map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned()),
    );
    let own_values = "policies.allowed-registries.variables.registries={a.example/b/},\
                      policies.registry-mirror.variables.mirrors.quay\\.io=a.example,policies.sidecar.variables.image=a.example/s:1";
    for action in ["Audit", "Warn", "Deny"] {
        let actions =
            Vec::from_iter(names.iter().map(|name| format!("policies.{name}.action={action}")))
                .join(",");
        let rendered = need!(
            render_chart(&["--set", &actions, "--set", own_values, "-s", "templates/library.yaml"])
                .await
        );
        let listed = manifest(&rendered.ok().out)["data"].take();
        let policies = Vec::from_iter(names.iter().map(|name| {
            policy(name, serde_json::from_str(listed[name].as_str().unwrap()).unwrap())
        }));
        assert!(policies.iter().all(|it| it["spec"]["validationActions"] == json!([action])));
        let ran = check(&policies, &[bad_pod()], &[]).await;
        assert_eq!(ran.code, i32::from(action == "Deny"), "{}", ran.err);
        assert_contains(&ran.out, "use an image from a.example/b/");
        let from_there = merged(
            bad_pod(),
            json!({"spec": {"containers": [{"name": "app", "image": "a.example/b/c:1"}]}}),
        );
        assert!(!check(&policies, &[from_there], &[]).await.out.contains("use an image from"));
    }
    for (values, cause) in [
        ("policies.no-lates=Warn", "there is no such policy"),
        (
            "policies.no-latest.action=Warn,policies.no-latest.variables.containers={a}",
            "has no variable",
        ),
        (
            "policies.required-labels.action=Warn,policies.required-labels.variables.labels=a",
            "in the form",
        ),
        ("policies.no-latest=Enforce", "no-latest"),
        (
            "policies.allowed-registries=Deny",
            "policies.allowed-registries.variables.registries: set it",
        ),
        ("policies.sidecar.action=Warn,policies.sidecar.variables.imag=a", "has no variable"),
    ] {
        let ran = need!(render_chart(&["--set", values]).await);
        assert_eq!(ran.code, 1, "{values}");
        assert_contains(&ran.err, cause);
    }
}

#[tokio::test]
async fn the_leader_keeps_the_charts_policies_and_no_others() {
    let usher = need!(Installation::start(1, &[]).await);
    let api = &usher.api;
    let install = async |values: &str| {
        let parts = ["--set", values, "-s", "templates/rbac.yaml", "-s", "templates/library.yaml"];
        api.apply(&render_chart(&parts).await.unwrap().ok().out).await;
    };
    let until_actions = async |name: &str, expected: Value| {
        until(name, async || {
            let stored = api.get(&format!("{POLICIES}/{name}")).await.json();
            expect(stored["spec"]["validationActions"] == expected, &stored).map(|()| stored)
        })
        .await
    };
    install("policies.no-latest=Warn").await;
    let made = until_actions("no-latest", json!(["Warn"])).await;
    let edit = json!({"spec": {"validationActions": ["Audit"]}});
    api.patch(&format!("{POLICIES}/no-latest"), &edit).await.ok();
    until_actions("no-latest", json!(["Warn"])).await;

    let metadata = json!({"labels": made["metadata"]["labels"], "annotations": made["metadata"]["annotations"]});
    api.enforce(&merged(team_label(), json!({"metadata": metadata}))).await;
    install("policies.team-label=Audit").await;
    api.until_problem("another policy has its name").await;
    until_actions("no-latest", Value::Null).await;
    install("policies.no-latest=Deny").await;
    until_actions("no-latest", json!(["Deny"])).await;
    usher.until_healthy().await;
    until_actions("team-label", json!(["Deny"])).await;
}

#[test]
fn restricted_has_each_of_baselines_controls() {
    let [baseline, restricted] = ["baseline", "restricted"]
        .map(|level| shipped_object(&format!("pod-security-{level}"))["spec"].take());
    for list in ["matchConditions", "variables", "validations"] {
        for item in
            baseline[list].as_array().unwrap().iter().filter(|it| it["name"] != "capabilities")
        {
            assert!(restricted[list].as_array().unwrap().contains(item), "{item}");
        }
    }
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
