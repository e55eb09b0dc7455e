//! The scan, exceptions, and existing violations.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::{
    check::check,
    harness::{
        ApiServer, EXCEPTIONS, Installation, POLICIES, Usher, assert_contains, command, expect,
        fixtures::*, free_port, shared, until,
    },
};

async fn until_scanned(api: &ApiServer, expected: Value) {
    until("a scan", async || {
        let scan = api.get(&format!("{POLICIES}/team-label")).await.ok()["status"]["scan"].clone();
        expect(expected.as_object().unwrap().iter().all(|(key, value)| scan[key] == *value), scan)
    })
    .await;
}

async fn until_reported(api: &ApiServer, expected: &BTreeSet<String>) {
    until("the reports", async || {
        let listed = api.get("/apis/openreports.io/v1alpha1/reports").await;
        expect(listed.is_success(), &listed)?;
        let reports = listed.json()["items"].as_array().unwrap().clone();
        let objects = reports
            .iter()
            .flat_map(|report| report["results"].as_array().unwrap())
            .map(|result| &result["resources"][0]);
        let names: BTreeSet<String> = objects
            .map(|object| {
                format!(
                    "{}/pods/{}",
                    object["namespace"].as_str().unwrap(),
                    object["name"].as_str().unwrap()
                )
            })
            .collect();
        expect(names == *expected, names)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_scan_of_ten_thousand_pods_finds_just_the_planted_violations() {
    let definitions = need!(shared("corpora/openreports/config/crd"));
    let api = need!(ApiServer::start().await);
    let mut usher =
        need!(Installation::prepare(api, &["--scan-interval=1s", "--scan-rate=100000"]).await);
    let place = |number: usize| (format!("team-{}", number % 7), format!("pod-{number}"));
    for namespace in 0..7 {
        usher.api.create_namespace(&place(namespace).0, json!({})).await;
    }
    let is_planted = |number: &usize| number.is_multiple_of(271);
    let api = &usher.api;
    stream::iter(0..10_000)
        .for_each_concurrent(16, async |number| {
            let (namespace, name) = place(number);
            let labels = if is_planted(&number) { json!({}) } else { json!({"team": "a"}) };
            assert!(
                api.create(&format!("/api/v1/namespaces/{namespace}/pods"), &pod(&name, labels))
                    .await
                    .is_success()
            );
        })
        .await;
    let mut planted: BTreeSet<String> = (0..10_000)
        .filter(is_planted)
        .map(place)
        .map(|(namespace, name)| format!("{namespace}/pods/{name}"))
        .collect();

    let preview = api
        .usher(&[
            "check",
            "--cluster",
            "--scan-rate=100000",
            "--policies",
            &api.files.write("new.yaml", shipped("team-label")),
        ])
        .await;
    assert_eq!(preview.code, 1, "{}", preview.err);
    assert_contains(
        &preview.out,
        "Pod team-5/pod-271: refused\n  deny  team-label: Team label not set on pod\n",
    );
    assert_contains(&preview.out, "10000 objects: 9963 admitted, 37 refused");

    // The API server cannot reach this replica, so nothing is registered.
    api.put(POLICIES, &team_label()).await.ok();
    usher.replicas.push(usher.launch(command(), &[]).await);
    let api = &usher.api;
    until_scanned(api, json!({"objects": 10_000, "violations": 37, "errors": 0})).await;
    api.kubectl(&["apply", "--server-side", "-f", definitions.to_str().unwrap()], "").await.ok();
    until_reported(api, &planted).await;
    assert_eq!(
        api.get("/apis/openreports.io/v1alpha1/namespaces/team-0/reports/usher").await.ok()["summary"],
        json!({"fail": 6, "pass": 1423})
    );

    api.patch(
        &format!("/api/v1/namespaces/{}", planted.pop_last().unwrap()),
        &json!({"metadata": {"labels": {"team": "fixed"}}}),
    )
    .await
    .ok();
    for deleted in planted.extract_if(.., |name| name.starts_with("team-0/")) {
        api.delete(&format!("/api/v1/namespaces/{deleted}")).await.ok();
    }
    until_reported(api, &planted).await;

    // A scan's results are not admissions, and are not counted as such.
    assert_eq!(usher.replicas[0].exported("usher_policy_results_total").await, None);
    usher.replicas[0].ask("/validate", &creation(bad_pod())).await;
    assert_eq!(usher.replicas[0].exported("usher_policy_results_total").await, Some(1.0));
}

fn exception(expires_in: i64, spec: Value) -> Value {
    let expiry = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(expires_in);
    let mut object = json!({"apiVersion": "usher.dev/v1", "kind": "AdmissionException", "metadata": {"name": "legacy"},
                            "spec": {"policyNames": ["team-label"], "reason": "Relabelled soon", "expiresAt": expiry.to_string()}});
    json_patch::merge(&mut object["spec"], &spec);
    object
}

#[tokio::test]
async fn an_exception_applies_in_all_three_places_until_it_expires() {
    let usher = need!(Installation::start(1, &["--scan-interval=500ms"]).await);
    let api = &usher.api;
    let replica = &usher.replicas[0];
    api.create("/api/v1/namespaces/default/pods", &bad_pod()).await.ok();
    api.enforce(&team_label()).await;
    assert_contains(
        &api.put(EXCEPTIONS, &exception(60, json!({"expiresAt": "March"}))).await.text,
        "spec.expiresAt: is not a time",
    );
    let narrow = json!({"matchConditions": [{"name": "named", "expression": "object.metadata.name.startsWith('bad')"}]});
    let another = pod("bad-too", json!({}));
    let policy_file = api.files.write("p.yaml", shipped("team-label"));
    let everywhere = async |exception: &Value, excepted: bool| {
        api.until_pod_gets(if excepted { 201 } else { 422 }, "default", &another).await;
        until_scanned(
            api,
            json!({"excepted": u8::from(excepted), "violations": u8::from(!excepted)}),
        )
        .await;
        let offline = check(
            shipped("team-label") + &documents([exception.clone()]),
            another.to_string(),
            &[],
        )
        .await;
        for ran in [offline, api.usher(&["check", "--cluster", "--policies", &policy_file]).await] {
            assert_eq!(
                (ran.code == 0, ran.out.contains("team-label: by the exception legacy")),
                (excepted, excepted),
                "{ran:?}"
            );
        }
    };
    let lasting = exception(3600, narrow.clone());
    api.put(EXCEPTIONS, &lasting).await.ok();
    everywhere(&lasting, true).await;
    assert_eq!(api.try_pod("default", &pod("other", json!({}))).await.status, 422);
    let recorded =
        replica.ask("/validate", &creation(bad_pod())).await["auditAnnotations"]["excepted"]
            .clone();
    assert_eq!(recorded, r#"[{"exception":"legacy","policy":"team-label"}]"#);
    assert!(
        replica
            .logged("decision")
            .iter()
            .any(|line| line["result"] == "excepted" && line["why"] == "legacy")
    );

    let brief = exception(3, narrow);
    api.put(EXCEPTIONS, &brief).await.ok();
    everywhere(&brief, false).await;

    assert_contains(
        &api.usher(&["suspend", "team-lable", "--for=1h", "--reason=typo"]).await.err,
        "has no AdmissionPolicy",
    );
    api.usher(&["suspend", "team-label", "--for=1h", "--reason=an incident"]).await.ok();
    api.until_pod_gets(201, "default", &pod("other", json!({}))).await;
    api.delete(&format!("{EXCEPTIONS}/suspend-team-label")).await.ok();
    api.until_pod_gets(422, "default", &another).await;
}

#[tokio::test]
async fn an_update_that_adds_no_new_violation_may_pass() {
    let checks = json!([
        {"expression": "!has(object.metadata.labels.a)", "messageExpression": "'a is ' + object.metadata.labels.a"},
        {"expression": "!has(object.metadata.labels.b)", "message": "b is set"},
    ]);
    let spec = json!({"matchConstraints": rules(&["CREATE", "UPDATE"], &["pods"]), "allowExistingViolations": true, "validations": checks});
    let usher = Usher::with_policies(&policy("p", spec).to_string(), &[]).await;
    let old = pod("web", json!({"a": "1"}));
    for (labels, refusal) in [
        (json!({"a": "1", "c": "1"}), Value::Null),
        (json!({"a": "2"}), json!("p: a is 2")),
        (json!({"a": "1", "b": "1"}), json!("p: b is set")),
    ] {
        assert_eq!(
            usher
                .ask("/validate", &review("UPDATE", "pods", pod("web", labels), old.clone()))
                .await["status"]["message"],
            refusal
        );
    }
    assert_eq!(usher.ask("/validate", &creation(old)).await["allowed"], false);
}

#[tokio::test]
async fn an_existing_error_is_excused_only_if_the_object_causes_it_and_never_silently() {
    let mut lacks_key = switched_by("switch");
    lacks_key["validations"] = requiring("params.data.absent == object.metadata.name");
    let costly = "lists.range(2000).all(a, lists.range(2000).all(b, object.kind != ''))";
    let mut switch = config_map("switch", json!({"open": "yes"}));
    switch["metadata"]["namespace"] = "usher".into();
    for (mut spec, is_excused) in [
        (switched_by("absent"), false),
        (lacks_key, false),
        (json!({"validations": requiring(costly)}), false),
        (json!({"validations": requiring("object.spec.absent == 1")}), true),
    ] {
        spec["matchConstraints"] = rules(&["UPDATE"], &["pods"]);
        spec["allowExistingViolations"] = true.into();
        let files = documents([policy("p", spec.clone()), switch.clone()]);
        let usher = Usher::with_policies(&files, &[]).await;
        let update = review("UPDATE", "pods", good_pod(), good_pod());
        let response = usher.ask("/validate?timeout=30s", &update).await;
        assert_eq!(response["status"]["code"] == 422, !is_excused, "{spec}: {response}");
        let is_reported = response["auditAnnotations"]["failed-open"].is_string();
        assert_eq!(is_reported, is_excused, "{spec}: {response}");
    }
}

#[tokio::test]
async fn a_broken_resource_or_a_terminating_namespace_does_not_spoil_the_scan() {
    let definitions = need!(shared("corpora/openreports/config/crd"));
    let usher = need!(Installation::start(1, &["--scan-interval=500ms"]).await);
    let api = &usher.api;
    api.kubectl(&["apply", "--server-side", "-f", definitions.to_str().unwrap()], "").await.ok();
    api.create_namespace("leaving", json!({})).await;
    for namespace in ["default", "leaving"] {
        api.create(&format!("/api/v1/namespaces/{namespace}/pods"), &bad_pod()).await.ok();
    }
    api.delete("/api/v1/namespaces/leaving").await.ok();

    super::kubevirt::define(api, "example.com/v1", "Gadget", "Cluster").await;
    api.let_usher_read("example.com", "gadgets").await;
    let gadget =
        json!({"apiVersion": "example.com/v1", "kind": "Gadget", "metadata": {"name": "g"}});
    api.create("/apis/example.com/v1/gadgets", &gadget).await.ok();
    let version = |name: &str| json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": {"type": "object"}}});
    let dead = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": format!("https://127.0.0.1:{}", free_port())}});
    let spec = json!({"versions": [version("v1"), version("v2")], "conversion": {"strategy": "Webhook", "webhook": dead}});
    let definition = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gadgets.example.com";
    api.patch(definition, &json!({"spec": spec})).await.ok();
    let rule = json!({"apiGroups": ["example.com"], "apiVersions": ["v2"], "operations": ["CREATE"], "resources": ["gadgets"]});
    api.enforce(&policy(
        "gadgets",
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": requiring("true")}),
    ))
    .await;
    until("the gap to be named", async || {
        let status =
            api.get(&format!("{POLICIES}/gadgets")).await.ok()["status"]["scan"].to_string();
        expect(status.contains("cannot list gadgets"), status)
    })
    .await;

    api.enforce(&team_label()).await;
    until_scanned(api, json!({"violations": 2})).await;
    until_reported(api, &BTreeSet::from(["default/pods/bad".into()])).await;
    let replica = &usher.replicas[0];
    let completed = "usher_scan_completed_timestamp_seconds";
    let first = replica.metric(completed).await;
    replica.until_metric(completed, |time| time > first).await;
    assert!(!replica.process.log().contains("being terminated"));
}
