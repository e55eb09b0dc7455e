use serde_json::{Value, json};
use usher_workers::admission::{Mismatch, Phase};

use crate::{admit, compile, engine, review, rule, select};

async fn applies(mut spec: Value, request: Value) -> bool {
    spec["validations"] = json!([{"expression": "false"}]);
    !admit(&spec, Phase::Validate, review(request)).await.allowed()
}

fn resource(group: &str, version: &str, name: &str) -> Value {
    json!({"group": group, "version": version, "resource": name})
}

#[tokio::test]
async fn rules_match_as_in_kubernetes() {
    let exec = json!({"subResource": "exec"});
    let namespace = json!({"resource": resource("", "v1", "namespaces")});
    for (changes, request, expected) in [
        (json!({}), json!({}), true),
        (json!({}), exec.clone(), false),
        (json!({"resources": ["*"]}), exec.clone(), false),
        (json!({"resources": ["pods/*"]}), json!({}), true),
        (json!({"resources": ["*/exec"]}), exec.clone(), true),
        (json!({"resources": ["*/exec"]}), json!({}), false),
        (json!({"resources": ["*/*"]}), exec, true),
        (json!({"operations": ["UPDATE"]}), json!({}), false),
        (json!({"apiGroups": ["apps"]}), json!({}), false),
        (json!({"resourceNames": ["web"]}), json!({}), true),
        (json!({"resourceNames": ["web"]}), json!({"name": ""}), false),
        (json!({"scope": "Cluster"}), json!({}), false),
        (json!({"scope": "Cluster", "resources": ["*"]}), namespace.clone(), true),
        (json!({"scope": "Namespaced", "resources": ["*"]}), namespace, false),
    ] {
        let spec = json!({"matchConstraints": {"resourceRules": rule(changes.clone())}});
        assert_eq!(applies(spec, request.clone()).await, expected, "{changes} on {request}");
    }
}

#[tokio::test]
async fn exclusions_and_narrowing_take_away() {
    let all = rule(json!({"resources": ["*"]}));
    let secret = json!({"resource": resource("", "v1", "secrets")});
    let excluding = json!({"matchConstraints": {"resourceRules": all, "excludeResourceRules": rule(json!({}))}});
    assert!(
        !applies(excluding.clone(), json!({})).await && applies(excluding, secret.clone()).await
    );
    let narrowed = json!({"matchConstraints": {"resourceRules": all}, "matchResources": {"resourceRules": rule(json!({}))}});
    assert!(applies(narrowed.clone(), json!({})).await && !applies(narrowed, secret).await);
}

#[tokio::test]
async fn exact_does_not_match_a_converted_request() {
    let converted = json!({"requestResource": resource("", "v2", "pods")});
    for (policy, expected) in [("Equivalent", true), ("Exact", false)] {
        let spec =
            json!({"matchConstraints": {"resourceRules": rule(json!({})), "matchPolicy": policy}});
        assert_eq!(applies(spec, converted.clone()).await, expected);
    }
}

#[tokio::test]
async fn selectors_look_where_kubernetes_looks() {
    let labelled = json!({"metadata": {"labels": {"a": "b"}}});
    let all = rule(json!({"resources": ["*"]}));
    let node = resource("", "v1", "nodes");
    let namespace = resource("", "v1", "namespaces");
    for (selector, request, expected) in [
        ("objectSelector", json!({}), false),
        ("objectSelector", json!({"object": labelled}), true),
        ("objectSelector", json!({"operation": "UPDATE", "oldObject": labelled}), true),
        (
            "objectSelector",
            json!({"operation": "DELETE", "object": null, "oldObject": labelled}),
            true,
        ),
        ("namespaceSelector", json!({"object": labelled}), false),
        ("namespaceSelector", json!({"resource": node, "namespace": ""}), true),
        ("namespaceSelector", json!({"resource": namespace}), false),
        ("namespaceSelector", json!({"resource": namespace, "object": labelled}), true),
    ] {
        let spec = json!({"matchConstraints": {"resourceRules": all, selector: {"matchLabels": {"a": "b"}}}});
        assert_eq!(applies(spec, request.clone()).await, expected, "{selector} on {request}");
    }
}

#[tokio::test]
async fn a_false_condition_outranks_one_that_fails() {
    for (other, refused) in [("false", false), ("true", true)] {
        let conditions = json!([{"name": "a", "expression": "object.missing == 1"}, {"name": "b", "expression": other}]);
        let spec = json!({"matchConstraints": {"resourceRules": rule(json!({}))}, "matchConditions": conditions, "validations": [{"expression": "true"}]});
        assert_eq!(!admit(&spec, Phase::Validate, review(json!({}))).await.allowed(), refused);
    }
}

#[tokio::test]
async fn each_object_selector_may_match_another_version_of_the_object() {
    let spec = json!({
        "matchConstraints": {"resourceRules": rule(json!({})), "objectSelector": {"matchLabels": {"a": "1"}}},
        "matchResources": {"objectSelector": {"matchLabels": {"b": "1"}}},
    });
    let labelled = |key: &str| json!({"metadata": {"labels": {key: "1"}}});
    for (old, new, expected) in [("a", "b", true), ("a", "a", false), ("b", "b", false)] {
        let request =
            json!({"operation": "UPDATE", "oldObject": labelled(old), "object": labelled(new)});
        assert_eq!(applies(spec.clone(), request).await, expected, "{old} to {new}");
    }
}

#[tokio::test]
async fn a_policy_that_does_not_apply_says_why() {
    let selector = json!({"matchLabels": {"a": "b"}});
    let conditions =
        json!([{"name": "a", "expression": "true"}, {"name": "b", "expression": "false"}]);
    let no_params = json!({
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "paramRef": {"name": "absent", "parameterNotFoundAction": "Allow"},
    });
    for (fields, request, expected) in [
        (json!({}), json!({}), None),
        (json!({}), json!({"namespace": "kube-system"}), Some(Mismatch::Exempt)),
        (json!({}), json!({"subResource": "exec"}), Some(Mismatch::Rules)),
        (
            json!({"matchResources": {"namespaceSelector": selector}}),
            json!({}),
            Some(Mismatch::NamespaceSelector),
        ),
        (
            json!({"matchResources": {"objectSelector": selector}}),
            json!({}),
            Some(Mismatch::ObjectSelector),
        ),
        (json!({"matchConditions": conditions}), json!({}), Some(Mismatch::Condition(1))),
        (no_params, json!({}), Some(Mismatch::NoParams)),
    ] {
        let mut spec = fields;
        spec["matchConstraints"] = json!({"resourceRules": rule(json!({}))});
        spec["validations"] = json!([{"expression": "false"}]);
        let policy = compile("p", &spec);
        let admission =
            select(engine(vec![policy.clone()]), Phase::Validate, review(request)).await;
        let decision = admission.admit().await;
        assert_eq!(admission.mismatch(&policy).await.or(decision.mismatch(0)), expected);
        assert_eq!(decision.allowed(), expected.is_some(), "{expected:?}");
    }
}
