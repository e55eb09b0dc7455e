//! ValidatingPolicy, autogen and PolicyException.

use serde_json::{Value, json};

use super::*;
use crate::harness::{Usher, assert_contains};

fn checks(expressions: &[&str]) -> Value {
    json!({"validations": Value::from_iter(expressions.iter().map(|it| json!({"expression": it})))})
}

#[tokio::test]
async fn a_policy_has_one_result_and_its_message_is_as_it_was_given() {
    let policies = [
        validating("first", checks(&["true", "false", "object.absent == 1"])),
        saying("lines", r"' a\nb'"),
        with_spec(saying("empty", "''"), json!({"validationActions": ["Deny", "Warn"]})),
        saying("failing", "object.absent + ''"),
    ];
    let expected = [
        "empty: CEL expression validation failed at index 0",
        "failing: failed to evaluate message expression: no such key: absent",
        "first: CEL expression validation failed at index 1",
        "lines:  a\nb",
    ];
    assert_eq!(violations(&policies, &[good_pod()]).await, [expected.join("; ")]);
}

#[tokio::test]
async fn ignore_spares_an_error_in_a_condition_but_not_in_a_validation() {
    let ignoring =
        |name, spec| with_spec(validating(name, spec), json!({"failurePolicy": "Ignore"}));
    let policies = [
        ignoring("validation", checks(&["object.absent == 1"])),
        ignoring("condition", merged(checks(&["false"]), conditions(&["object.absent == 1"]))),
        validating(
            "outranked",
            merged(checks(&["false"]), conditions(&["object.absent == 1", "false"])),
        ),
        with_spec(saying("closed", "'no'"), conditions(&["object.absent == 1"])),
        with_spec(saying("warned", "'mind'"), json!({"validationActions": ["Warn"]})),
        with_spec(
            saying("scanned", "'no'"),
            json!({"evaluation": {"admission": {"enabled": false}}}),
        ),
        saying("shop/own", "'no'"),
    ];
    let usher = Usher::with_policies(&documents(policies), &[]).await;
    let answer = usher.ask("/validate", &creation(good_pod())).await;
    let error = "expression 'object.absent == 1' resulted in error: no such key: absent";
    let denial = format!(
        "Policy closed error: {error}; Policy own failed: no; Policy validation error: {error}"
    );
    assert_eq!(answer["status"], json!({"code": 400, "reason": "BadRequest", "message": denial}));
    assert_eq!(
        answer["warnings"],
        json!([format!("not checked by condition: {error}"), "Policy warned failed: mind"])
    );
}

#[tokio::test]
async fn autogen_replaces_text_as_kyverno_does() {
    let message = "[object.kind, object.metadata.namespace, object.metadata.?name.orValue('unnamed'), \
                   object.spec.containers[0].name, 'object.spec'].join(' ')";
    let replica_set = merged(deployment("set"), json!({"kind": "ReplicaSet"}));
    let objects = [good_pod(), deployment("web"), cron_job("nightly"), replica_set];
    let expected = [
        "p: Pod default good app object.spec",
        "p: Deployment default unnamed app object.spec.template.spec",
        "p: CronJob default unnamed app object.spec.jobTemplate.spec.template.spec",
        "p: ReplicaSet default unnamed app object.spec.template.spec",
    ];
    assert_eq!(violations(&[saying("p", message)], &objects).await, expected);

    let controllers = |names: Value| json!({"autogen": {"podControllers": {"controllers": names}}});
    let constrained = |more: Value| json!({"matchConstraints": more});
    for (spec, judged) in [
        (controllers(json!(["cronjobs", "Deployment"])), [true, false, true]),
        (controllers(json!([])), [true, false, false]),
        (controllers(json!(["none"])), [true, false, false]),
        (constrained(json!({"objectSelector": {}})), [true; 3]),
        (
            constrained(
                json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}}}),
            ),
            [true; 3],
        ),
        (
            constrained(
                json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "shop"}}}),
            ),
            [false; 3],
        ),
        (
            constrained(
                json!({"objectSelector": {"matchExpressions": [{"key": "a", "operator": "DoesNotExist"}]}}),
            ),
            [true, false, false],
        ),
        (constrained(rules(&["CREATE"], &["pods", "services"])), [true, false, false]),
    ] {
        let found =
            violations(&[with_spec(saying("p", "'no'"), spec.clone())], &objects[..3]).await;
        assert_eq!(Vec::from_iter(found.iter().map(|it| !it.is_empty())), judged, "{spec}");
    }
}

#[tokio::test]
async fn an_exception_lifts_a_policy_or_hands_it_values() {
    let named = |name: &str| conditions(&[&format!("object.metadata.name == '{name}'")]);
    let expiring = |time: &str| json!({"expiresAt": time});
    let policies = [
        saying("p", "(exceptions.allowedImages + exceptions.allowedValues).join(',') + '.'"),
        lifting("a/whole", "p", merged(named("web"), expiring("2999-01-01T00:00:00Z"))),
        lifting("a/expired", "p", expiring("2020-01-01T00:00:00Z")),
        lifting("a/images", "p", merged(named("good"), json!({"images": ["i"]}))),
        lifting("b/values", "p", merged(named("good"), json!({"allowedValues": ["v", "w"]}))),
        kyvernos(
            "PolicyException",
            "a/other",
            json!({"policyRefs": [{"name": "p", "kind": "MutatingPolicy"}]}),
        ),
    ];
    // An exception is never rewritten, so it sees the workload's own name.
    let objects = [good_pod(), bad_pod(), deployment("web")];
    assert_eq!(violations(&policies, &objects).await, ["p: i,v,w.", "p: .", ""]);
    assert_eq!(
        outcomes(&policies, &objects).await[2]["excepted"],
        json!([{"policy": "p", "exception": "a/whole"}])
    );
    let only_b = check(&policies, &objects, &["--kyverno-exception-namespace=b"]).await;
    assert_eq!(crate::lookups::messages(&only_b), ["v,w.", ".", "."]);
    assert_contains(
        &only_b.err,
        "lifts nothing, since --kyverno-exception-namespace does not name a",
    );

    let broken =
        [saying("p", "'no'"), lifting("a/broken", "p", conditions(&["object.absent == 1"]))];
    assert_contains(&violations(&broken, &[good_pod()]).await[0], "in the exception a/broken, ");
}

#[tokio::test]
async fn resources_are_read_from_the_files_and_a_namespaced_policy_reads_only_its_own() {
    let map = |namespace: &str, name: &str, labels: Value| {
        merged(
            within(namespace, config_map(name, json!({"in": namespace}))),
            json!({"metadata": {"labels": labels}}),
        )
    };
    let names = |call: &str| {
        format!("{call}.items.map(it, it.metadata.namespace + '/' + it.metadata.name).join(' ')")
    };
    let policies = [
        map("shop", "a", json!({"x": "y"})),
        map("shop", "b", json!({})),
        map("bank", "a", json!({"x": "y"})),
        saying("all", &names("resource.List('v1', 'configmaps', '')")),
        saying("absent", "resource.get('v1', 'configmaps', 'bank', 'b').data['in']"),
        saying("kind", "resource.Get(resource.ToGVR('v1', 'ConfigMap'), 'bank', 'a').data['in']"),
        saying("labelled", &names("resource.List('v1', 'configmaps', 'shop', {'x': 'y'})")),
        saying("shop/get", "resource.Get('v1', 'configmaps', 'a').data['in']"),
        saying("shop/list", &names("resource.List('v1', 'configmaps')")),
        saying("bank/other", "'not for the shop'"),
    ];
    let expected = [
        r#"absent: failed to evaluate message expression: failed to get resource: configmaps "b" not found"#,
        "all: bank/a shop/a shop/b",
        "kind: bank",
        "labelled: shop/a",
        "shop/get: shop",
        "shop/list: shop/a shop/b",
    ];
    assert_eq!(violations(&policies, &[within("shop", good_pod())]).await, [expected.join("; ")]);
}
