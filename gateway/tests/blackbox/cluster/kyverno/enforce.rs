//! `--kyverno=enforce`, with no Kyverno beside it.

use serde_json::json;

use super::*;
use crate::{
    harness::{assert_contains, command, fixtures::*},
    kyverno::*,
};

#[tokio::test]
async fn usher_stands_in_for_kyverno() {
    let flags = ["--kyverno=enforce", "--kyverno-exception-namespace=admins", "--scan-interval=1s"];
    let mut usher = need!(prepare("enforce", &flags).await);
    // Each review goes from the one to the other.
    for role in ["--role=gateway", "--role=worker"] {
        usher.replicas.push(usher.launch(command(), &[role]).await);
    }
    usher.balancer.send_to(&usher.replicas[..1]);
    usher.until_healthy().await;
    a_policy_is_enforced_and_has_kyvernos_status(&usher).await;
    what_kyverno_leaves_alone_is_left_alone(&usher.api).await;
    a_broken_policy_is_refused_and_an_unsupported_one_is_reported(&usher).await;
    only_the_named_namespaces_exceptions_count(&usher).await;
    resources_follow_the_cluster_and_tell_of_missing_rights(&usher.api).await;
    an_outage_refuses_only_what_matches(&mut usher).await;
}

async fn a_policy_is_enforced_and_has_kyvernos_status(usher: &Installation) {
    let api = &usher.api;
    api.create("/api/v1/namespaces/default/pods", &pod("old", json!({}))).await.ok();
    let older = json!({"apiVersion": "policies.kyverno.io/v1alpha1"});
    let hostname = merged(mutating("host", &["Object{spec: Object.spec{hostname: 'h'}}"]), older);
    enforce(api, &[team_policy("team"), hostname.clone()]).await;
    let refusal = api.try_pod("default", &bad_pod()).await;
    assert_eq!(refusal.status, 400);
    assert_contains(&refusal.text, "denied the request: Policy team failed: no");
    assert_eq!(api.try_pod("default", &good_pod()).await.ok()["spec"]["hostname"], "h");
    assert_eq!(api.create(&deployments("default"), &deployment("web")).await.status, 400);

    let status =
        until_status(api, &team_policy("team"), |it| it["conditions"][1].is_object()).await;
    let conditions = status["conditions"].as_array().unwrap().iter();
    let conditions = Vec::from_iter(
        conditions.map(|it| json!([it["type"], it["status"], it["reason"], it["message"]])),
    );
    assert_eq!(
        json!(conditions),
        json!([
            ["WebhookConfigured", "True", "Succeeded", "Webhook configured."],
            ["RBACPermissionsGranted", "True", "Succeeded", "Policy is ready for reporting."],
        ])
    );
    let listed =
        api.kubectl(&["get", "vpol", "--cache-dir", &api.files.path("fresh")], "").await.ok().out;
    assert!(listed.contains("READY") && listed.ends_with("true\n"), "{listed}");
    let leader = &usher.replicas[usher.leader().await];
    leader.until_metric(r#"usher_scan_violations{policy="team"}"#, |count| count == 1.0).await;
    assert_contains(&api.usher(&["check", "--cluster", "--kyverno=enforce"]).await.out, "team: no");

    api.usher(&["suspend", "team", "--for=1h", "--reason=test"]).await.ok();
    api.until_pod_gets(201, "default", &bad_pod()).await;
    until_status(api, &team_policy("team"), |status| status["ready"] == false).await;
    api.kubectl(&["delete", "admissionexception", "suspend-team"], "").await.ok();
    api.delete(&path_of(&hostname)).await.ok();
    api.until_pod_gets(400, "default", &bad_pod()).await;
}

async fn what_kyverno_leaves_alone_is_left_alone(api: &ApiServer) {
    api.create_namespace("kyverno", json!({})).await;
    api.try_pod("kyverno", &bad_pod()).await.ok();
    let replica_set = merged(deployment("set"), json!({"kind": "ReplicaSet"}));
    api.create(&collection_for(&replica_set), &replica_set).await.ok();
    let as_kubelet = [
        "create",
        "--dry-run=server",
        "-f-",
        "--as=node",
        "--as-group=system:masters",
        "--as-group=system:nodes",
    ];
    api.kubectl(&as_kubelet, &bad_pod().to_string()).await.ok();
    assert_contains(
        &api.kubectl(&as_kubelet[..5], &bad_pod().to_string()).await.err,
        "Policy team failed",
    );

    let mut all = rules(&["*"], &["*"]);
    all["resourceRules"][0]["apiGroups"] = json!(["*"]);
    all["resourceRules"][0]["apiVersions"] = json!(["*"]);
    let everything = with_spec(saying("all", "'no'"), json!({"matchConstraints": all}));
    let applied =
        api.kubectl(&["create", "--dry-run=server", "-f-"], &everything.to_string()).await;
    assert_eq!(applied.ok().err, "");
    enforce(api, std::slice::from_ref(&everything)).await;
    assert_eq!(api.create(CONFIG_MAPS, &config_map("a", json!({}))).await.status, 400);
    let event = json!({"metadata": {"name": "a"}, "involvedObject": {"namespace": "default"}});
    api.create("/api/v1/namespaces/default/events", &event).await.ok();
    api.delete(&path_of(&everything)).await.ok();
    api.until_pod_gets(201, "default", &good_pod()).await;
}

async fn a_broken_policy_is_refused_and_an_unsupported_one_is_reported(usher: &Installation) {
    let api = &usher.api;
    for (policy, cause) in [
        (saying("team", "objekt.kind"), "did you mean 'object'?"),
        (with_spec(team_policy("team"), json!({"validationAction": []})), "unknown field"),
    ] {
        let reply = api.put(&collection_for(&policy), &policy).await;
        assert_eq!(reply.status, 422);
        assert_contains(&reply.text, cause);
    }
    let asking = saying("asks", "http.Get('https://a.example').b");
    assert_contains(&store(api, &asking).await, "Usher will not enforce asks");
    let status = until_status(api, &asking, |status| status["ready"] == false).await;
    assert_contains(&status["conditions"][0]["message"].to_string(), "http.Get is not supported");
    api.until_problem("ValidatingPolicy/asks is not ready").await;
    let series = r#"usher_policy_not_ready{policy="asks",reason="Unsupported"}"#;
    usher.replicas[usher.leader().await].until_metric(series, |value| value == 1.0).await;
    api.delete(&path_of(&asking)).await.ok();
    usher.until_healthy().await;
}

async fn only_the_named_namespaces_exceptions_count(usher: &Installation) {
    let api = &usher.api;
    api.create_namespace("admins", json!({})).await;
    assert_contains(
        &store(api, &lifting("default/mine", "team", json!({}))).await,
        "lifts nothing",
    );
    api.until_status(|status| status["healthy"] == true && status["kyverno"]["ready"] == 2).await;
    assert_eq!(api.try_pod("default", &bad_pod()).await.status, 400);
    let spared = lifting("admins/bad", "team", conditions(&["object.metadata.name == 'bad'"]));
    store(api, &spared).await;
    api.until_pod_gets(201, "default", &bad_pod()).await;
    assert_eq!(api.try_pod("default", &pod("other", json!({}))).await.status, 400);
    let series = r#"usher_policy_results_total{policy="team",result="excepted"}"#;
    let before = usher.replicas[0].metric(series).await;
    api.until_pod_gets(201, "default", &bad_pod()).await;
    usher.replicas[0].until_metric(series, |count| count > before).await;
    api.delete(&path_of(&spared)).await.ok();
}

async fn resources_follow_the_cluster_and_tell_of_missing_rights(api: &ApiServer) {
    let is_open = "size(resource.List('v1', 'configmaps', object.metadata.namespace, {'closes': 'yes'}).items) == 0 \
                   && resource.Get('v1', 'namespaces', '', object.metadata.namespace).status.phase == 'Active'";
    let gate = validating("gate", json!({"validations": requiring(is_open)}));
    store(api, &gate).await;
    let lacks_rights = |status: &Value| {
        status["conditions"][0]["message"].to_string().contains("usher-reads-configmaps")
    };
    until_status(api, &gate, lacks_rights).await;
    api.until_pod_gets(429, "default", &good_pod()).await;
    api.let_usher_read("", "configmaps").await;
    api.until_pod_gets(201, "default", &good_pod()).await;
    let closing =
        merged(config_map("closed", json!({})), json!({"metadata": {"labels": {"closes": "yes"}}}));
    api.create(CONFIG_MAPS, &closing).await.ok();
    assert_contains(
        &api.until_pod_gets(400, "default", &good_pod()).await.text,
        "Policy gate failed",
    );
    api.create_namespace("new", json!({})).await;
    api.try_pod("new", &good_pod()).await.ok();
    api.delete(&path_of(&gate)).await.ok();
}

async fn an_outage_refuses_only_what_matches(usher: &mut Installation) {
    let narrowed = with_spec(
        team_policy("team"),
        conditions(&["object.metadata.?labels.?app.orValue('') == 'judged'"]),
    );
    enforce(&usher.api, &[narrowed]).await;
    while !usher.replicas.is_empty() {
        usher.take_replica(0);
    }
    let api = &usher.api;
    api.until_pod_gets(201, "default", &bad_pod()).await;
    api.until_gets(201, &deployments("default"), &deployment("other")).await;
    assert_eq!(api.try_pod("default", &pod("a", json!({"app": "judged"}))).await.status, 500);
    assert_eq!(api.create(&deployments("default"), &deployment("judged")).await.status, 500);
}
