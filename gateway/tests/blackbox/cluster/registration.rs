use std::time::Instant;

use serde_json::{Value, json};

use crate::harness::{
    ApiServer, Installation, MUTATING, POLICIES, Usher, VALIDATING, assert_contains, command,
    expect, fixtures::*, say, until,
};

async fn until_webhooks(api: &ApiServer, holds: impl Fn(&[Value]) -> bool) {
    until("the webhooks", async || {
        let webhooks = api.webhooks(VALIDATING).await;
        expect(holds(&webhooks), webhooks)
    })
    .await;
}

#[tokio::test]
async fn nothing_is_registered_until_the_gateway_is_reached_and_then_nothing_is_removed() {
    let mut usher = need!(
        Installation::prepare(need!(ApiServer::start().await), &["--max-connection-age=0"]).await
    );
    usher.api.put(POLICIES, &team_label()).await.ok();
    usher.replicas.push(usher.launch(command(), &[]).await);
    let api = &usher.api;
    api.until_problem("the API server cannot reach https://0.0.0.0:").await;
    let webhooks = api.webhooks(VALIDATING).await;
    assert_eq!(
        (webhooks.len(), &webhooks[0]["name"], &webhooks[0]["failurePolicy"]),
        (1, &json!("probe.usher.dev"), &json!("Ignore"))
    );
    api.try_pod("default", &bad_pod()).await.ok();
    assert_contains(
        &api.until_reason("team-label", "NotRegistered").await.to_string(),
        "cannot reach",
    );
    assert_eq!(api.usher(&["status"]).await.code, 1);

    let start = Instant::now();
    usher.balancer.send_to(&usher.replicas);
    api.until_reason("team-label", "Enforced").await;
    say(&format!("registered {:.2?} after the gateway became reachable", start.elapsed()));
    assert_contains(&api.try_pod("default", &bad_pod()).await.text, TEAM_MESSAGE);
    assert_contains(&api.usher(&["status"]).await.ok().out, "All is well.");
    assert_eq!(usher.replicas[0].metric("usher_registered").await, 1.0);

    usher.balancer.send_to([]);
    api.put(
        POLICIES,
        &policy("second", json!({"failurePolicy": "Ignore", "validations": requiring("true")})),
    )
    .await
    .ok();
    api.until_problem("cannot reach").await;
    assert!(usher.replicas[0].metric("usher_probe_age_seconds").await >= 1.0);
    assert_eq!(api.webhooks(VALIDATING).await.len(), 5);
    assert_eq!(api.try_pod("default", &good_pod()).await.status, 500);
}

#[tokio::test]
async fn one_replica_keeps_its_webhooks_right() {
    let usher = need!(Installation::start(1, &[]).await);
    in_turn!(
        usher,
        each_policy_sees_the_version_that_it_names,
        a_webhook_that_still_sends_another_version_gets_not_now,
        another_installation_touches_neither_the_webhooks_nor_the_status,
        drift_is_repaired_and_a_second_writer_is_reported,
    );
}

async fn drift_is_repaired_and_a_second_writer_is_reported(usher: &Installation) {
    let api = &usher.api;
    assert_eq!(api.get(MUTATING).await.status, 404);
    api.enforce(&team_label()).await;
    let good = api.webhooks(VALIDATING).await;

    let mut excluding = good.clone();
    excluding[1]["namespaceSelector"]["matchExpressions"]
        .as_array_mut()
        .unwrap()
        .push(json!({"key": "control-plane", "operator": "DoesNotExist"}));
    api.patch(VALIDATING, &json!({"webhooks": excluding})).await.ok();
    api.until_status(|status| {
        status["notes"]
            .to_string()
            .contains("has excluded namespaces from the webhooks, by the labels control-plane")
    })
    .await;
    assert_eq!(api.webhooks(VALIDATING).await, excluding);

    api.delete(VALIDATING).await.ok();
    until_webhooks(api, |webhooks| webhooks == good).await;
    let mut opened = good.clone();
    opened[1]["failurePolicy"] = "Ignore".into();
    until("the other writer to be reported", async || {
        api.patch(VALIDATING, &json!({"webhooks": opened})).await.ok();
        let status = api.usher(&["status"]).await.out;
        expect(status.contains("another writer keeps changing"), status)
    })
    .await;
    until_webhooks(api, |webhooks| webhooks == good).await;
}

#[tokio::test]
async fn unregister_needs_no_replica_and_holds_until_undone() {
    let mut usher = need!(Installation::start(1, &[]).await);
    usher.api.enforce(&team_label()).await;
    usher.take_replica(0);
    assert_eq!(usher.api.try_pod("default", &good_pod()).await.status, 500);
    usher
        .api
        .until_problem("no replica is running, so writes that a Fail policy matches are refused")
        .await;
    usher.api.usher(&["unregister"]).await.ok();
    usher.api.until_pod_gets(201, "default", &bad_pod()).await;

    usher.add_replicas(1).await;
    usher.api.until_problem("the webhooks were removed by `usher unregister`").await;
    assert_eq!(usher.api.get(VALIDATING).await.status, 404);
    usher.api.usher(&["unregister", "--undo"]).await.ok();
    usher.api.until_pod_gets(422, "default", &bad_pod()).await;
}

async fn another_installation_touches_neither_the_webhooks_nor_the_status(usher: &Installation) {
    let api = &usher.api;
    api.enforce(&team_label()).await;
    api.until_scanned("team-label").await;
    api.create_namespace("other", json!({})).await;
    let before = (
        api.get(VALIDATING).await.text,
        api.get(&format!("{POLICIES}/team-label")).await.ok()["status"].clone(),
    );
    let second =
        Usher::serve(&["--cluster", "--namespace=other", "--kubeconfig", &api.kubeconfig]).await;
    assert_contains(
        &second.until_logged("needs attention").await.to_string(),
        "installation usher/usher",
    );
    until("its status", async || {
        let status = api.usher(&["status", "-n", "other"]).await.out;
        expect(
            status.contains(
                "the webhook configuration usher belongs to the installation usher/usher",
            ),
            status,
        )
    })
    .await;
    for flags in [&["-n", "other"][..], &["-n", "mistyped", "--name", "usher"]] {
        let ran = api.usher(&[&["unregister"], flags].concat()).await;
        assert_eq!(ran.code, 2);
        assert_contains(&ran.err, "belongs to the installation usher/usher");
    }
    assert_eq!(
        (
            api.get(VALIDATING).await.text,
            api.get(&format!("{POLICIES}/team-label")).await.ok()["status"].clone()
        ),
        before
    );
}

#[tokio::test]
async fn with_every_replica_dead_only_what_a_fail_policy_matches_is_refused() {
    let mut usher = need!(Installation::start(1, &["--exempt-namespaces=openshift-*"]).await);
    usher.api.create_namespace("openshift-dns", json!({})).await;
    let rule = |resources: Value, names: Value| json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": resources, "resourceNames": names});
    let everything = json!({
        "matchConstraints": {
            "resourceRules": [rule(json!(["*/*"]), json!([])), rule(json!(["nodes/proxy"]), json!([]))],
            "excludeResourceRules": [rule(json!(["secrets"]), json!([])), rule(json!(["configmaps"]), json!(["spared", "\"') || true\n"]))],
        },
        "matchConditions": [{"name": "a", "expression": "request.?name.orValue('') != 'conditional' // a comment"}, {"name": "b", "expression": "now() > timestamp(0)"}],
        "validations": requiring("false"),
    });
    let named = json!({"matchConstraints": {"resourceRules": [rule(json!(["secrets"]), json!(["guarded"]))]}, "validations": requiring("false")});
    let warning = json!({"matchConstraints": rules(&["*"], &["secrets"]), "validationActions": ["Warn"], "validations": requiring("false")});
    for (name, spec) in [("everything", everything), ("named", named), ("warning", warning)] {
        usher.api.enforce(&policy(name, spec)).await;
    }
    let review = json!({"user": "ada", "resourceAttributes": {"verb": "get"}});
    let writes = [
        ("/api/v1/namespaces/default/configmaps", "other", Value::Null, false),
        ("/api/v1/namespaces/default/secrets", "guarded", Value::Null, false),
        ("/apis/rbac.authorization.k8s.io/v1/clusterroles", "usher-lookalike", Value::Null, false),
        ("/api/v1/namespaces", "new", Value::Null, false),
        ("/api/v1/namespaces", "openshift-new", Value::Null, true),
        ("/api/v1/namespaces/default/configmaps", "spared", Value::Null, true),
        ("/api/v1/namespaces/default/configmaps", "conditional", Value::Null, true),
        ("/api/v1/namespaces/default/secrets", "other", Value::Null, true),
        ("/api/v1/namespaces/kube-system/configmaps", "other", Value::Null, true),
        ("/api/v1/namespaces/openshift-dns/configmaps", "other", Value::Null, true),
        ("/api/v1/namespaces/usher/configmaps", "other", Value::Null, true),
        ("/api/v1/nodes", "node", Value::Null, true),
        ("/apis/storage.k8s.io/v1/csinodes", "node", Value::Null, true),
        ("/apis/coordination.k8s.io/v1/namespaces/default/leases", "lease", Value::Null, true),
        ("/apis/authorization.k8s.io/v1/subjectaccessreviews", "", review, true),
        ("/apis/scheduling.k8s.io/v1/priorityclasses", "usher", Value::Null, true),
    ];
    for refusal in [422, 500] {
        for (path, name, spec, passes) in &writes {
            let reply = usher
                .api
                .create(
                    &format!("{path}?dryRun=All"),
                    &json!({"metadata": {"name": name}, "spec": spec}),
                )
                .await;
            assert_eq!(
                reply.status,
                if *passes { 201 } else { refusal },
                "{path} {name}: {}",
                reply.text
            );
        }
        let as_itself = ["create", "configmap", "own", "--dry-run=server", "--as=system:apiserver"];
        usher
            .api
            .kubectl(&[&as_itself[..], &["--as-group=system:masters"]].concat(), "")
            .await
            .ok();
        usher.replicas.clear();
    }
    usher.api.delete(&format!("{POLICIES}/everything")).await.ok();
}

async fn each_policy_sees_the_version_that_it_names(usher: &Installation) {
    for (version, field) in [("v1", "targetCPUUtilizationPercentage"), ("v2", "metrics")] {
        let rule = json!({"apiGroups": ["autoscaling"], "apiVersions": [version], "operations": ["CREATE"], "resources": ["horizontalpodautoscalers"]});
        let check = json!({"expression": format!("!has(object.spec.{field})"), "message": field});
        usher.api.enforce(&policy(version, json!({"matchConstraints": {"resourceRules": [rule]}, "validationActions": ["Warn"], "validations": [check]}))).await;
    }
    let spec = json!({"maxReplicas": 2, "targetCPUUtilizationPercentage": 50, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}});
    let reply = usher
        .api
        .create(
            "/apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers",
            &json!({"metadata": {"name": "web"}, "spec": spec}),
        )
        .await;
    let warnings = format!("{:?}", reply.headers.get_all("warning").iter().collect::<Vec<_>>());
    assert!(warnings.contains("v1: targetCPU") && warnings.contains("v2: metrics"), "{reply:?}");
}

async fn a_webhook_that_still_sends_another_version_gets_not_now(usher: &Installation) {
    let mut newer = policy("newer", json!({"validations": requiring("true")}));
    newer["spec"]["matchConstraints"]["resourceRules"][0]["apiVersions"] = json!(["v2"]);
    usher.api.enforce(&newer).await;
    let response = usher.replicas[0].ask("/validate/outdated", &creation(good_pod())).await;
    assert_eq!(response["status"]["code"], 429, "{response}");
}

#[tokio::test]
async fn two_object_selectors_are_registered_as_kubernetes_reads_them() {
    let mut usher = need!(Installation::start(1, &[]).await);
    let maps = "/api/v1/namespaces/default/configmaps";
    usher.api.create(maps, &json!({"metadata": {"name": "m", "labels": {"a": "1"}}})).await.ok();
    let mut constraints = rules(&["UPDATE"], &["configmaps"]);
    constraints["objectSelector"] = json!({"matchLabels": {"b": "1"}, "matchExpressions": [{"key": "c", "operator": "DoesNotExist"}]});
    let narrowing = json!({"objectSelector": {"matchLabels": {"a": "1"}}});
    let spec = json!({"matchConstraints": constraints, "matchResources": narrowing, "validations": requiring("false")});
    usher.api.enforce(&policy("both", spec)).await;
    for refusal in [422, 500] {
        for (labels, status) in [
            (json!({"a": null, "b": "1"}), refusal),
            (json!({"b": "1", "c": "1"}), 200),
            (json!({"b": "2"}), 200),
        ] {
            let change = json!({"metadata": {"labels": labels}});
            let reply = usher.api.patch(&format!("{maps}/m?dryRun=All"), &change).await;
            assert_eq!(reply.status, status, "{labels}: {}", reply.text);
        }
        usher.replicas.clear();
    }
}

#[tokio::test]
async fn while_its_owner_is_gone_nothing_is_registered_again() {
    let api = need!(ApiServer::start().await);
    let mut usher = need!(Installation::prepare(api, &["--owner=usher-base"]).await);
    usher.add_replicas(1).await;
    let api = &usher.api;
    let roles = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
    api.enforce(&team_label()).await;
    // Its permissions must outlast the owner, as they do for a moment in an uninstall.
    let account = "--serviceaccount=usher:usher";
    api.kubectl(
        &["create", "clusterrolebinding", "all", "--clusterrole=cluster-admin", account],
        "",
    )
    .await
    .ok();
    api.delete(&format!("{roles}/usher-base")).await.ok();
    api.delete(VALIDATING).await.ok();
    api.until_problem("the ClusterRole usher-base is gone").await;
    assert_eq!(api.get(VALIDATING).await.status, 404);

    api.create(roles, &json!({"metadata": {"name": "usher-base"}})).await.ok();
    api.until_pod_gets(422, "default", &bad_pod()).await;
}
