//! Answers to well-formed reviews, sent directly.

use serde_json::{Value, json};

use crate::harness::{Folder, Load, Usher, assert_contains, fixtures::*};

#[tokio::test]
async fn both_protocols_and_both_review_versions_are_served() {
    let usher = Usher::with_policies(&shipped("team-label"), &[]).await;
    let client = usher.client().await;
    for version in ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"] {
        let mut review = creation(bad_pod());
        review["apiVersion"] = version.into();
        let expected = json!({"apiVersion": version, "kind": "AdmissionReview", "response": {
            "uid": review["request"]["uid"], "allowed": false,
            "status": {"code": 422, "reason": "Invalid", "message": TEAM_MESSAGE},
        }});
        assert_eq!(client.post("/validate?timeout=10s", &review).await.unwrap().ok(), expected);
        assert_eq!(
            client.post_http2("/validate/unknown-id", &review).await.unwrap().ok(),
            expected
        );
    }
    assert_eq!(usher.ask("/mutate", &creation(bad_pod())).await["allowed"], true);
    assert_eq!(
        usher.metric(r#"usher_reviews_total{outcome="denied",phase="validate"}"#).await,
        4.0
    );
    assert_eq!(usher.metric("usher_review_duration_seconds_count").await, 5.0);
}

#[tokio::test]
async fn each_action_reports_its_own_way() {
    let violated = |name, actions: &[&str], reason| {
        policy(
            name,
            json!({"validationActions": actions, "validations": [{"expression": "false", "message": name, "reason": reason}]}),
        )
    };
    let policies = [
        violated("a", &["Deny"], "Forbidden"),
        violated("b", &["Deny", "Audit"], "Invalid"),
        violated("c", &["Warn"], "Invalid"),
        policy(
            "d",
            json!({"auditAnnotations": [{"key": "name", "valueExpression": "string(object.metadata.name)"}]}),
        ),
    ];
    let usher = Usher::with_policies(&documents(policies), &[]).await;
    let response = usher.ask("/validate", &creation(good_pod())).await;
    assert_eq!(
        response["status"],
        json!({"code": 403, "reason": "Forbidden", "message": "a: a; b: b"})
    );
    assert_eq!(response["warnings"], json!(["c: c"]));
    let audited = r#"[{"message":"b","policy":"b","validationActions":["Deny","Audit"]}]"#;
    assert_eq!(
        response["auditAnnotations"],
        json!({"validation_failure": audited, "d.name": "good"})
    );
}

#[tokio::test]
async fn a_failing_expression_follows_the_failure_policy() {
    let broken = |name, on_failure| {
        policy(
            name,
            json!({"failurePolicy": on_failure, "validations": requiring("object.missing == 1")}),
        )
    };
    let usher =
        Usher::with_policies(&documents([broken("closed", "Fail"), broken("open", "Ignore")]), &[])
            .await;
    let response = usher.ask("/validate", &creation(good_pod())).await;
    let error = "expression 'object.missing == 1' resulted in error: no such key: missing";
    assert_eq!(response["status"]["message"], format!("closed: {error}"));
    assert_eq!(response["warnings"], json!([format!("not checked by open: {error}")]));
    assert_eq!(
        response["auditAnnotations"]["failed-open"],
        r#"[{"cause":"error","policy":"open"}]"#
    );
    assert_eq!(usher.metric(r#"usher_fail_open_total{cause="error"}"#).await, 1.0);
}

#[tokio::test]
async fn a_policy_whose_condition_is_false_is_not_counted_as_passed() {
    let condition = json!([{"name": "good", "expression": "object.metadata.name == 'good'"}]);
    let spec = json!({"matchConditions": condition, "validations": requiring("true")});
    let usher = Usher::with_policies(&policy("p", spec).to_string(), &[]).await;
    for pod in [good_pod(), bad_pod()] {
        assert_eq!(usher.ask("/validate", &creation(pod)).await["allowed"], true);
    }
    assert_eq!(usher.metric("usher_policy_results_total").await, 1.0);
}

#[tokio::test]
async fn a_denial_passes_on_no_control_character_from_the_object() {
    let spec = json!({"validations": requiring("object.spec[object.metadata.labels.key] == 1")});
    let usher = Usher::with_policies(&policy("p", spec).to_string(), &[]).await;
    let review = creation(pod("web", json!({"key": "a\nb\u{1b}[2J"})));
    let message = usher.ask("/validate", &review).await["status"]["message"].take();
    assert_contains(message.as_str().unwrap(), "no such key: a b [2J");
}

#[tokio::test]
async fn exempt_and_labelled_namespaces_are_passed_over() {
    let skipped = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "legacy", "labels": {"webhook-skip": "true"}}});
    let policies = shipped("team-label") + &documents([skipped]);
    let allowed = async |usher: &Usher, namespace: &str| {
        let mut review = creation(bad_pod());
        review["request"]["namespace"] = namespace.into();
        usher.ask("/validate", &review).await["allowed"] == true
    };
    let usher = Usher::with_policies(&policies, &["--exempt-namespaces", "ops,openshift-*"]).await;
    for (namespace, passed) in [
        ("legacy", true),
        ("kube-system", true),
        ("ops", true),
        ("openshift-dns", true),
        ("ops-2", false),
    ] {
        assert_eq!(allowed(&usher, namespace).await, passed, "{namespace}");
    }
    assert!(
        !allowed(
            &Usher::with_policies(&policies, &["--no-default-exemptions"]).await,
            "kube-system"
        )
        .await
    );
}

#[tokio::test]
async fn a_six_mebibyte_update_is_evaluated() {
    let grows = json!({"matchConstraints": rules(&["UPDATE"], &["configmaps"]), "validations": requiring("size(object.data) >= size(oldObject.data)")});
    let usher = Usher::with_policies(&documents([policy("grows", grows)]), &[]).await;
    let map = |keys: usize| json!({"data": (0..keys).map(|key| (key.to_string(), json!("x".repeat(1 << 10)))).collect::<Value>()});
    for (keys, allowed) in [(3073, true), (3071, false)] {
        let review = review("UPDATE", "configmaps", map(keys), map(3072));
        assert!(review.to_string().len() > 6 << 20);
        assert_eq!(usher.ask("/validate?timeout=30s", &review).await["allowed"], allowed);
    }
}

/// Far more work than any deadline here allows, each policy within its cost budget.
fn slow_policies(on_failure: &str) -> Vec<Value> {
    let check = json!({"expression": "object.data.all(a, object.data.all(b, a == b || a != b))"});
    let spec = json!({"matchConstraints": rules(&["CREATE"], &["configmaps"]), "failurePolicy": on_failure, "validations": vec![check; 10]});
    (0..100).map(|number| policy(&format!("slow-{number}"), spec.clone())).collect()
}

fn slow_review() -> Value {
    let data: Value = (0..250).map(|key| (key.to_string(), json!(""))).collect();
    review("CREATE", "configmaps", json!({"data": data}), Value::Null)
}

#[tokio::test]
async fn a_slow_expression_is_cut_off_at_the_deadline() {
    let closed = Usher::with_policies(&documents(slow_policies("Fail")), &[]).await;
    let status = closed.ask("/validate?timeout=100ms", &slow_review()).await["status"].clone();
    assert_eq!(
        (&status["code"], &status["details"]),
        (&json!(429), &json!({"retryAfterSeconds": 1}))
    );

    let open = Usher::with_policies(&documents(slow_policies("Ignore")), &[]).await;
    let response = open.ask("/validate?timeout=100ms", &slow_review()).await;
    assert_eq!(response["allowed"], true);
    assert_contains(&response["warnings"].to_string(), "not checked by slow-");
    assert_contains(&response["warnings"].to_string(), "the deadline passed");
    // An answer that had waited for the work would have had every policy's verdict.
    let last =
        |result| format!(r#"usher_policy_results_total{{policy="slow-99",result="{result}"}}"#);
    assert_eq!(open.exported(&last("pass")).await, Some(0.0));
    assert_eq!(open.exported(&last("failed_open")).await, Some(1.0));
}

#[tokio::test]
async fn slow_expressions_stall_neither_other_reviews_nor_probes() {
    let usher =
        Usher::with_policies(&(shipped("team-label") + &documents(slow_policies("Fail"))), &[])
            .await;
    let client = usher.client().await;
    let _slow = Load::start(8, move |_| {
        let client = client.clone();
        async move { Ok(client.post("/validate?timeout=30s", &slow_review()).await.is_ok()) }
    });
    usher.until_metric("usher_reviews_in_flight", |reviews| reviews > 0.0).await;
    for _ in 0..20 {
        assert_eq!(
            usher.ask("/validate", &creation(bad_pod())).await["status"]["message"],
            TEAM_MESSAGE
        );
        assert_eq!(usher.admin.get("/readyz").await.unwrap().status, 200);
    }
    assert!(usher.metric("usher_reviews_in_flight").await > 0.0);
}

#[tokio::test]
async fn one_review_with_many_slow_policies_does_not_overload_an_idle_server() {
    let check = requiring("object.data.all(a, object.data.all(b, true))");
    let spec =
        json!({"matchConstraints": rules(&["CREATE"], &["configmaps"]), "validations": check});
    let policies = (0..200).map(|number| policy(&format!("slow-{number}"), spec.clone()));
    let usher = Usher::with_policies(&documents(policies), &[]).await;
    let data: Value = (0..80).map(|key| (key.to_string(), json!(""))).collect();
    let review = review("CREATE", "configmaps", json!({"data": data}), Value::Null);
    assert_eq!(usher.ask("/validate?timeout=30s", &review).await["status"], Value::Null);
}

#[tokio::test]
async fn a_message_that_runs_out_of_budget_does_not_hide_its_violation() {
    let costly = "string(object.spec.text.contains(object.spec.text))";
    let mut checks =
        vec![json!({"expression": "false", "message": "no", "messageExpression": costly}); 12];
    checks.push(json!({"expression": "true"}));
    let spec = json!({"failurePolicy": "Ignore", "validations": checks});
    let usher = Usher::with_policies(&policy("p", spec).to_string(), &[]).await;
    let mut pod = good_pod();
    pod["spec"]["text"] = "x".repeat(9_900).into();
    let response = usher.ask("/validate?timeout=30s", &creation(pod)).await;
    assert_eq!(response["status"]["message"], "p: true; p: no");
}

#[tokio::test]
async fn logs_hold_nothing_of_an_object() {
    let quoting = json!({"validations": [
        {"expression": "false", "messageExpression": "'saw ' + object.spec.secret"},
        {"expression": "object.metadata[object.spec.secret] == 1"},
    ]});
    let files = Folder::new();
    let policies = files.write("policy.yaml", documents([policy("quoting", quoting)]));
    let usher = Usher::serve(&["--policies", &policies, "--log-level", "trace"]).await;
    let mut pod = good_pod();
    pod["spec"]["secret"] = "hunter2".into();
    let review = creation(pod);
    assert_contains(&usher.ask("/validate", &review).await.to_string(), "saw hunter2");
    let broken = review.to_string().replace("\"hunter2\"", "hunter2");
    assert_eq!(
        usher
            .client()
            .await
            .send("POST", "/validate", "application/json", broken)
            .await
            .unwrap()
            .status,
        400
    );
    usher.until_logged("refused a request").await;
    assert!(!usher.process.log().contains("hunter2"), "{}", usher.process.log());
}

#[tokio::test]
async fn whatever_reads_managed_fields_sees_them() {
    let is_helm = "object.metadata.managedFields.exists(it, it.manager == 'helm')";
    let conditions = json!([{"name": "helm", "expression": is_helm}]);
    let always = json!({"validations": requiring("false")});
    let mut exception = exception_to("p", rules(&["CREATE"], &["pods"]));
    exception["spec"]["matchConditions"] = conditions.clone();
    let removal = "[JSONPatch{op: 'remove', path: '/metadata/managedFields/0'}]";
    let mut pod = good_pod();
    pod["metadata"]["managedFields"] = json!([{"manager": "helm"}]);
    for (objects, path, allowed) in [
        (vec![policy("p", json!({"validations": requiring(is_helm)}))], "/validate", true),
        (
            vec![policy("p", merged(always.clone(), json!({"matchConditions": conditions})))],
            "/validate",
            false,
        ),
        (vec![policy("p", always), exception], "/validate", true),
        (vec![policy("p", json!({"mutations": patching(removal)}))], "/mutate", true),
    ] {
        let policies = documents(objects);
        let answer =
            Usher::with_policies(&policies, &[]).await.ask(path, &creation(pod.clone())).await;
        assert_eq!(answer["allowed"], allowed, "{policies}: {answer}");
    }
}
