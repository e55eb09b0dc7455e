//! `--gatekeeper=enforce`, with no Gatekeeper beside it.

use serde_json::{Value, json};

use super::*;
use crate::{
    gatekeeper::*,
    harness::{MUTATING, VALIDATING, assert_contains, command, fixtures::*, render_chart},
};

const FLAGS: [&str; 3] = [
    "--gatekeeper-failure-policy=Fail",
    "--gatekeeper-exempt-namespaces=infra",
    "--scan-interval=1s",
];

#[tokio::test]
async fn usher_stands_in_for_gatekeeper() {
    let mut usher = need!(enforcing(2, &FLAGS).await);
    a_template_gets_a_definition_and_its_constraints_a_status(&usher).await;
    a_broken_object_is_refused_at_apply(&usher.api).await;
    only_matched_resources_are_registered(&usher.api).await;
    the_inventory_follows_the_cluster_and_tells_of_missing_rights(&usher).await;
    only_listed_namespaces_take_the_ignore_label(&usher.api).await;
    gatekeepers_own_writes_and_objects_are_left_alone(&usher.api).await;
    an_outage_refuses_only_what_matches_and_the_last_good_version_survives_it(&mut usher).await;
}

fn team_template() -> Value {
    let rego = r#"violation[{"msg": msg}] {
        not input.review.object.metadata.labels[input.parameters.label]
        msg := sprintf("no %v, in %q", [input.parameters.label, input.review.operation])
    }"#;
    let schema = json!({"type": "object", "default": {}, "properties": {"label": {"type": "string", "default": "team"}}});
    with_schema(template("Labels", rego), schema)
}

fn team_constraint() -> Value {
    constraint("Labels", "team", merged(on(&["Pod"]), json!({"match": {"namespaces": ["def*"]}})))
}

async fn a_template_gets_a_definition_and_its_constraints_a_status(usher: &Installation) {
    let api = &usher.api;
    api.create("/api/v1/namespaces/default/pods", &pod("old", json!({}))).await.ok();
    enforce(api, &[team_template(), team_constraint()]).await;
    let refusal = api.try_pod("default", &bad_pod()).await;
    assert_eq!(refusal.status, 403);
    assert_contains(&refusal.text, r#"denied the request: [team] no team, in \"CREATE\""#);
    api.try_pod("default", &good_pod()).await.ok();

    assert_eq!(until_status(api, &team_template(), |_| true).await["created"], true);
    let status =
        until_status(api, &team_constraint(), |status| status["totalViolations"] == 1).await;
    assert_eq!(status["byPod"][0]["enforced"], true);
    let expected = json!({
        "group": "", "version": "v1", "kind": "Pod", "namespace": "default", "name": "old",
        "message": r#"no team, in """#, "enforcementAction": "deny",
    });
    assert_eq!(status["violations"], json!([expected]));
    // kubectl finds a category only in what it has cached of discovery.
    let listed = api
        .kubectl(&["get", "constraints", "--cache-dir", &api.files.path("fresh")], "")
        .await
        .ok()
        .out;
    assert_eq!(
        Vec::from_iter(listed.split_whitespace()),
        ["NAME", "ENFORCEMENT-ACTION", "TOTAL-VIOLATIONS", "team", "deny", "1"]
    );
    let leader = &usher.replicas[usher.leader().await];
    leader
        .until_metric(r#"usher_scan_violations{policy="Labels/team"}"#, |count| count == 1.0)
        .await;
    let checked = api.usher(&["check", "--cluster", "--gatekeeper=enforce"]).await;
    assert_contains(&checked.out, "Labels/team");

    assert_eq!(api.usher(&["suspend", "labels/team", "--for=1h", "--reason=test"]).await.code, 2);
    api.usher(&["suspend", "Labels/team", "--for=1h", "--reason=test"]).await.ok();
    api.until_pod_gets(201, "default", &bad_pod()).await;
    until_status(api, &team_constraint(), |status| status["byPod"][0]["enforced"] == false).await;
    api.kubectl(&["delete", "admissionexception", "suspend-labels.team"], "").await.ok();
    usher.until_healthy().await;
}

async fn a_broken_object_is_refused_at_apply(api: &ApiServer) {
    let wrong_default =
        json!({"type": "object", "properties": {"n": {"type": "integer", "default": "one"}}});
    for (object, cause) in [
        (template("Labels", "violation[x] {"), "spec.targets[0].rego: line 2"),
        (refusing("LABELS"), r#"must stay \"Labels\""#),
        (saying("Asks", "external_data({})"), "with remote"),
        (with_schema(refusing("Typed"), wrong_default), "its schema is not valid"),
        (constraint("Labels", "c", json!({"parameters": {"label": 1}})), "label"),
        (constraint("Labels", "c", json!({"enforcementAction": "block"})), "unknown value"),
        (assign("m", "spec.containers[", json!(1)), "spec.location"),
    ] {
        let reply = api.put(&collection_for(&object), &object).await;
        assert!(!reply.is_success(), "{object}");
        assert_contains(&reply.text, cause);
    }
    let misplaced = constraint("Labels", "misplaced", on(&["Deployment"]));
    assert_contains(&store(api, &misplaced).await, "Deployment is not in the group");
    api.delete(&path_of(&misplaced)).await.ok();
}

/// The resources of the webhooks that constraints or mutators have, as `group/resource`.
async fn registered(api: &ApiServer, configuration: &str) -> Vec<String> {
    let webhooks = api.webhooks(configuration).await;
    let theirs = webhooks.iter().filter(|it| it["matchPolicy"] == "Exact");
    let rules = theirs.flat_map(|it| it["rules"].as_array().unwrap());
    let names =
        rules.map(|it| format!("{}/{}", it["apiGroups"][0], it["resources"][0]).replace('"', ""));
    Vec::from_iter(std::collections::BTreeSet::from_iter(names))
}

async fn only_matched_resources_are_registered(api: &ApiServer) {
    let kinds = json!({"match": {"kinds": [{"apiGroups": ["autoscaling", "example.com"], "kinds": ["Scale", "Cactus"]}]}});
    let label = merged(
        assign("label", "metadata.labels.seen", json!("yes")),
        json!({"spec": on(&["ConfigMap"])}),
    );
    let objects = [refusing("No"), constraint("No", "kinds", kinds), label];
    enforce(api, &objects).await;
    let of_pods = ["/pods", "/pods/ephemeralcontainers", "/pods/resize"];
    let of_scales = [
        "/replicationcontrollers/scale",
        "apps/deployments/scale",
        "apps/replicasets/scale",
        "apps/statefulsets/scale",
    ];
    let guessed = ["example.com/cactuses", "example.com/scales"];
    assert_eq!(registered(api, VALIDATING).await, [&of_pods[..], &of_scales, &guessed].concat());
    assert_eq!(registered(api, MUTATING).await, ["/configmaps"]);
    assert_eq!(
        api.create(CONFIG_MAPS, &config_map("new", json!({}))).await.ok()["metadata"]["labels"]["seen"],
        "yes"
    );

    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({"group": "example.com", "scope": "Cluster", "names": {"kind": "Cactus", "plural": "cacti"}, "versions": [version]});
    api.create(DEFINITIONS, &json!({"metadata": {"name": "cacti.example.com"}, "spec": spec}))
        .await
        .ok();
    // A change of policies has the kinds read again at once.
    api.delete(&path_of(&objects[2])).await.ok();
    let cactus =
        json!({"apiVersion": "example.com/v1", "kind": "Cactus", "metadata": {"name": "a"}});
    api.until_gets(403, "/apis/example.com/v1/cacti", &cactus).await;

    api.delete(&path_of(&objects[0])).await.ok();
    until("the definition to go", async || {
        let reply = api.get(&format!("{DEFINITIONS}/no.constraints.gatekeeper.sh")).await;
        expect(reply.status == 404, reply)
    })
    .await;
    api.until_gets(201, "/apis/example.com/v1/cacti", &cactus).await;
}

async fn the_inventory_follows_the_cluster_and_tells_of_missing_rights(usher: &Installation) {
    let api = &usher.api;
    let rego = r#"violation[{"msg": "closed"}] { data.inventory.namespace[input.review.namespace].v1.ConfigMap.closed }"#;
    let gate = template("Gate", rego);
    assert_contains(&store(api, &gate).await, "reads ConfigMap objects in v1 from data.inventory");
    api.until_status(|status| status["notes"].to_string().contains("not-synced")).await;
    let closing = constraint("Gate", "gate", on(&["Pod"]));
    enforce(api, &[closing, sync_set("", "Service")]).await;
    store(api, &sync_set("", "ConfigMap")).await;
    api.until_problem("Gate/gate is not ready: cannot read ConfigMap objects").await;
    let series = r#"usher_policy_not_ready{policy="Gate/gate",reason="MissingObjects"}"#;
    usher.replicas[usher.leader().await].until_metric(series, |value| value == 1.0).await;
    api.until_pod_gets(429, "default", &good_pod()).await;

    api.let_usher_read("", "configmaps").await;
    api.until_pod_gets(201, "default", &good_pod()).await;
    api.create(CONFIG_MAPS, &config_map("closed", json!({}))).await.ok();
    assert_contains(&api.until_pod_gets(403, "default", &good_pod()).await.text, "[gate] closed");
    api.delete(&path_of(&gate)).await.ok();
    api.until_pod_gets(201, "default", &good_pod()).await;
}

async fn only_listed_namespaces_take_the_ignore_label(api: &ApiServer) {
    let label = json!({"admission.gatekeeper.sh/ignore": "yes"});
    let refusal = api.create("/api/v1/namespaces", &namespace("defiant", label.clone())).await;
    assert_contains(&refusal.text, "only the namespaces of --gatekeeper-exempt-namespaces");
    let everywhere = constraint("Labels", "everywhere", on(&["Pod"]));
    enforce(api, std::slice::from_ref(&everywhere)).await;
    api.create_namespace("infra", label).await;
    api.create_namespace("shop", json!({})).await;
    api.try_pod("infra", &bad_pod()).await.ok();
    assert_eq!(api.try_pod("shop", &bad_pod()).await.status, 403);
    enforce(
        api,
        &[config(json!({"match": [{"excludedNamespaces": ["shop"], "processes": ["webhook"]}]}))],
    )
    .await;
    api.until_pod_gets(201, "shop", &bad_pod()).await;
    api.delete(&path_of(&everywhere)).await.ok();
    api.delete(&path_of(&config(json!({})))).await.ok();
}

async fn gatekeepers_own_writes_and_objects_are_left_alone(api: &ApiServer) {
    let on_all =
        json!({"match": {"kinds": [{"apiGroups": ["", "apiextensions.k8s.io"], "kinds": ["*"]}]}});
    let label = assign("label", "metadata.labels.seen", json!("yes"));
    let objects = [refusing("All"), label, constraint("All", "all", on_all)];
    enforce(api, &objects).await;
    store(api, &refusing("Later")).await;
    let status = until_status(api, &refusing("Later"), |_| true).await;
    assert_eq!(status["created"], true, "{status}");
    assert_eq!(api.get(&path_of(&refusing("Later"))).await.ok()["metadata"]["labels"], Value::Null);

    let create = async |namespace: &str, user: &str| {
        let args = ["create", "configmap", "a", "--dry-run=server", "--as-group=system:masters"];
        api.kubectl(&[&args[..], &["--as", user, "-n", namespace]].concat(), "").await
    };
    assert_contains(&create("default", "alice").await.err, "[all] ConfigMap a");
    create("gatekeeper-system", "alice").await.ok();
    create("default", "system:serviceaccount:gatekeeper-system:gatekeeper-admin").await.ok();
    for object in [&objects[0], &objects[1], &refusing("Later")] {
        api.delete(&path_of(object)).await.ok();
    }
}

#[tokio::test]
async fn a_replica_that_may_not_read_the_objects_is_not_ready() {
    let usher = need!(prepare("shadow", &["--gatekeeper=enforce"]).await);
    let rights = |args: &'static [&'static str]| async move {
        render_chart(&[args, &["-s", "templates/rbac.yaml"]].concat()).await.unwrap().ok().out
    };
    usher.api.apply(&rights(&[]).await).await;
    let replica = usher.launch(command(), &[]).await;
    usher.api.until_problem("some of Gatekeeper's objects cannot be read").await;
    assert_eq!(replica.admin.get("/readyz").await.unwrap().status, 503);
    usher.api.apply(&rights(&["--set", "gatekeeper.mode=enforce"]).await).await;
    until("readiness", async || {
        expect(replica.admin.get("/readyz").await.unwrap().is_success(), "503")
    })
    .await;
}

async fn an_outage_refuses_only_what_matches_and_the_last_good_version_survives_it(
    usher: &mut Installation,
) {
    usher
        .api
        .until_status(|status| status["healthy"] == true && status["gatekeeper"]["objects"] == 4)
        .await;
    until("one webhook for constraints", async || {
        let webhooks = usher.api.webhooks(VALIDATING).await;
        let theirs = Vec::from_iter(webhooks.iter().filter(|it| it["matchPolicy"] == "Exact"));
        expect(theirs.len() == 1 && !theirs[0].to_string().contains("shop"), &webhooks)
    })
    .await;
    while !usher.replicas.is_empty() {
        usher.take_replica(0);
    }
    usher.api.until_pod_gets(201, "shop", &bad_pod()).await;
    assert_eq!(usher.api.try_pod("default", &good_pod()).await.status, 500);
    usher.api.create_namespace("unlabelled", json!({})).await;
    let broken =
        merged(team_template(), json!({"spec": template("Labels", "violation[x] {")["spec"]}));
    store(&usher.api, &broken).await;

    usher.add_replicas(1).await;
    let api = &usher.api;
    let status = until_status(api, &broken, |_| true).await;
    assert_contains(
        status["byPod"][0]["errors"][0]["message"].as_str().unwrap(),
        "the last version that compiled is still enforced",
    );
    api.until_problem("ConstraintTemplate/labels is not ready").await;
    assert_eq!(usher.replicas[0].metric(r#"usher_policies_broken{state="outdated"}"#).await, 1.0);
    assert_contains(&api.until_pod_gets(403, "default", &bad_pod()).await.text, "[team] no team");
}
