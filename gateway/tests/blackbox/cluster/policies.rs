use serde_json::{Value, json};

use crate::harness::{
    ApiServer, Client, Installation, POLICIES, Usher, assert_contains, expect, fixtures::*, say,
    until,
};

#[tokio::test]
async fn a_policy_is_enforced_once_ready_and_throughout_its_edits() {
    let usher = need!(Installation::start(3, &[]).await);
    let api = &usher.api;
    say(&format!(
        "a new policy was Ready on three replicas after {:.2} s",
        api.enforce(&team_label()).await
    ));
    assert_contains(&api.try_pod("default", &bad_pod()).await.text, TEAM_MESSAGE);
    for replica in &usher.replicas {
        assert_eq!(
            replica.ask("/validate", &creation(bad_pod())).await["status"]["message"],
            TEAM_MESSAGE
        );
    }
    let table = api.kubectl(&["get", "admissionpolicies"], "").await.ok().out;
    assert_eq!(
        table.lines().nth(1).unwrap().split_whitespace().take(4).collect::<Vec<_>>(),
        ["team-label", "Deny", "Fail", "True"]
    );

    let load = api.continuous_writes();
    for round in 0..24 {
        let mut edited = team_label();
        edited["spec"]["failurePolicy"] = ["Ignore", "Fail"][round % 2].into();
        let selector = ["namespaceSelector", "objectSelector"][round / 2 % 2];
        edited["spec"]["matchConstraints"][selector] =
            json!({"matchExpressions": [{"key": format!("k{round}"), "operator": "DoesNotExist"}]});
        api.put(POLICIES, &edited).await.ok();
        load.let_run(round % 5 * 4).await;
    }
    api.until_reason("team-label", "Enforced").await;
    load.finish().await;

    api.delete(&format!("{POLICIES}/team-label")).await.ok();
    api.until_pod_gets(201, "default", &bad_pod()).await;
}

#[tokio::test]
async fn a_broken_policy_is_refused_or_falls_back_and_harms_no_other() {
    let mut usher = need!(Installation::start(1, &[]).await);
    usher.api.enforce(&team_label()).await;
    let mut broken = team_label();
    broken["spec"]["validations"][0]["expression"] = "has(objet.metadata)".into();
    let refused = usher.api.kubectl(&["apply", "-f", "-"], &broken.to_string()).await;
    assert_contains(
        &refused.err,
        "spec.validations[0].expression: 1:5: undeclared reference to 'objet'",
    );
    let misspelt =
        policy("misspelt", json!({"validations": requiring("true"), "failurPolicy": "Ignore"}));
    assert_contains(&usher.api.put(POLICIES, &misspelt).await.text, "did you mean");

    // With Usher down, that check fails open.
    usher.take_replica(0);
    usher.api.put(POLICIES, &broken).await.ok();
    usher.api.put(POLICIES, &misspelt).await.ok();
    usher.add_replicas(1).await;
    let api = &usher.api;
    assert_contains(
        &api.until_reason("team-label", "Outdated").await.to_string(),
        "1:5: undeclared reference",
    );
    assert_contains(&api.until_reason("misspelt", "NotEnforced").await.to_string(), "failurPolicy");
    assert_contains(&api.until_pod_gets(422, "default", &bad_pod()).await.text, TEAM_MESSAGE);
    api.until_problem("the policy misspelt is not ready").await;
    for state in ["outdated", "unenforced"] {
        assert_eq!(
            usher.replicas[0].metric(&format!("usher_policies_broken{{state=\"{state}\"}}")).await,
            1.0
        );
    }
    api.patch(&format!("{POLICIES}/misspelt"), &json!({"metadata": {"labels": {"a": "b"}}}))
        .await
        .ok();
    api.enforce(&team_label()).await;
}

#[tokio::test]
async fn parameters_namespaces_and_definitions_come_from_watches() {
    let usher = need!(Installation::start(1, &[]).await);
    let api = &usher.api;
    let spec = json!({
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}, "paramRef": {"namespace": "default", "name": "tiers"},
        "validations": requiring("namespaceObject.metadata.labels.?tier.orValue('') == params.data.allowed"),
    });
    let maps = "/api/v1/namespaces/default/configmaps";
    api.create(maps, &json!({"metadata": {"name": "tiers"}, "data": {"allowed": "gold"}}))
        .await
        .ok();
    api.put(POLICIES, &policy("tier", spec)).await.ok();
    assert_contains(
        &api.until_reason("tier", "MissingObjects").await.to_string(),
        r#"cannot list resource \"configmaps\""#,
    );
    api.until_pod_gets(429, "default", &good_pod()).await;
    api.let_usher_read("", "configmaps").await;
    api.until_reason("tier", "Enforced").await;

    for round in 0..10 {
        // Used at once, so that the watch may not have shown it yet.
        api.create_namespace(&format!("new-{round}"), json!({"tier": "gold"})).await;
        api.try_pod(&format!("new-{round}"), &good_pod()).await.ok();
    }
    api.patch(&format!("{maps}/tiers"), &json!({"data": {"allowed": "silver"}})).await.ok();
    api.until_pod_gets(422, "new-0", &good_pod()).await;
    api.patch("/api/v1/namespaces/new-0", &json!({"metadata": {"labels": {"tier": "silver"}}}))
        .await
        .ok();
    api.until_pod_gets(201, "new-0", &good_pod()).await;

    api.apply(include_str!("../cases/widgets.yaml")).await;
    let rule = json!({"apiGroups": ["example.com"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["widgets"]});
    let merge = json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": "Object{spec: Object.spec{tags: ['b']}}"}});
    api.enforce(&policy(
        "tags",
        json!({"matchConstraints": {"resourceRules": [rule]}, "mutations": [merge]}),
    ))
    .await;
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": {"tags": ["a"]}});
    let stored = until("widgets", async || {
        Some(api.create("/apis/example.com/v1/namespaces/default/widgets", &widget).await)
            .filter(|r| r.status != 404)
            .ok_or_else(String::new)
    })
    .await;
    assert_eq!(stored.ok()["spec"]["tags"], json!(["a", "b"]));
}

#[tokio::test]
async fn until_the_policies_are_read_a_replica_is_unready_and_admits_nothing() {
    let api = need!(ApiServer::start().await);
    let replica =
        Usher::serve(&["--cluster", "--namespace=kube-system", "--kubeconfig", &api.kubeconfig])
            .await;
    replica
        .until_logged(
            "the CustomResourceDefinitions are missing; run: usher crds | kubectl apply -f -",
        )
        .await;
    replica
        .until_metric(
            "usher_certificate_expiry_timestamp_seconds{certificate=\"serving\"}",
            |expiry| expiry > 0.0,
        )
        .await;
    assert_eq!(
        replica.admin.get("/readyz").await.unwrap().text,
        "the policies are not loaded yet\n"
    );
    let client = Client::tls(replica.address, &replica.authority().await, None);
    assert_eq!(client.post("/validate", &creation(bad_pod())).await.unwrap().status, 503);

    api.apply(&api.usher(&["crds"]).await.ok().out).await;
    until("readiness", async || {
        expect(replica.admin.get("/readyz").await.unwrap().status == 200, Value::Null)
    })
    .await;
}
