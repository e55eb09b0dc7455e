//! A policy means the same through its webhook as it does to Kubernetes and to `usher check`.

use serde_json::{Value, json};

use crate::{
    check::outcomes,
    harness::{
        EXCEPTIONS, Installation, MUTATING, POLICIES, VALIDATING, assert_contains, fixtures::*,
    },
};

const FAILING: &str = "object.metadata.labels['tier'] == 'prod'";

#[tokio::test]
async fn registration_never_changes_what_a_policy_means() {
    let usher = need!(Installation::start(1, &[]).await);
    in_turn!(
        usher,
        a_guard_that_only_usher_can_evaluate_still_guards,
        a_failing_condition_names_its_policy_and_can_be_lifted,
        a_mutator_on_every_operation_lets_deletions_be,
        mutators_run_in_name_order_across_webhooks,
        webhooks_that_fail_open_leave_a_write_its_time,
        an_exclusion_of_a_version_that_is_not_served_excludes_nothing,
        events_are_one_resource_in_two_groups,
        a_namespace_for_a_cluster_scoped_parameter_is_an_error,
        a_namespaces_subresource_is_selected_by_its_stored_labels,
        the_api_server_passes_on_every_warning_that_it_is_sent,
        many_different_conditions_take_few_calls,
    );
}

fn conditions(expressions: &[&str]) -> Value {
    let named =
        |(number, expression)| json!({"name": format!("c{number}"), "expression": expression});
    expressions.iter().enumerate().map(named).collect()
}

/// A spec that denies every new ConfigMap.
fn denying_maps() -> Value {
    json!({"matchConstraints": rules(&["CREATE"], &["configmaps"]), "validations": requiring("false")})
}

async fn try_map(usher: &Installation) -> (u16, String) {
    let path = format!("{CONFIG_MAPS}?dryRun=All");
    let reply = usher.api.create(&path, &config_map("plain", json!({}))).await;
    (reply.status, reply.text)
}

async fn a_guard_that_only_usher_can_evaluate_still_guards(usher: &Installation) {
    let switch = config_map("switch", json!({"open": "no"}));
    usher.api.create(OWN_MAPS, &switch).await.ok();
    for guard in ["params.data.open == 'yes'", "object.?immutable.orValue(false)"] {
        let mut spec = switched_by("switch");
        spec["matchConstraints"] = rules(&["CREATE"], &["configmaps"]);
        spec["matchConditions"] = conditions(&[guard, FAILING]);
        usher.api.enforce(&policy("guarded", spec)).await;
        let (status, text) = try_map(usher).await;
        assert_eq!(status, 201, "{guard}: {text}");
    }
}

async fn a_failing_condition_names_its_policy_and_can_be_lifted(usher: &Installation) {
    let api = &usher.api;
    let plain = config_map("plain", json!({}));
    let mut spec = denying_maps();
    spec["matchConditions"] = conditions(&[FAILING]);
    api.enforce(&policy("typo", spec)).await;
    let (_, refusal) = try_map(usher).await;
    assert_contains(&refusal, "no such key: labels");
    assert_contains(&refusal, "A match condition of the Usher policy typo");

    api.usher(&["suspend", "typo", "--for=1h", "--reason=incident"]).await.ok();
    api.until_gets(201, CONFIG_MAPS, &plain).await;
    api.delete(EXCEPTIONS).await.ok();
    api.until_gets(403, CONFIG_MAPS, &plain).await;

    let here =
        json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}}});
    api.put(EXCEPTIONS, &exception_to("typo", here)).await.ok();
    api.until_gets(201, CONFIG_MAPS, &plain).await;
    api.create_namespace("elsewhere", json!({})).await;
    let elsewhere = api.create("/api/v1/namespaces/elsewhere/configmaps", &plain).await;
    assert_contains(&elsewhere.text, "no such key: labels");
}

async fn a_mutator_on_every_operation_lets_deletions_be(usher: &Installation) {
    let spec = json!({
        "matchConstraints": rules(&["*"], &["configmaps"]), "mutations": patching("[]"),
        "matchConditions": conditions(&["object.metadata.name != 'kube-root-ca.crt'"]),
    });
    usher.api.enforce(&policy("stamp", spec)).await;
    usher.api.create(CONFIG_MAPS, &config_map("old", json!({}))).await.ok();
    usher.api.delete(&format!("{CONFIG_MAPS}/old")).await.ok();
    let webhooks = Value::from(usher.api.webhooks(MUTATING).await).to_string();
    assert!(!webhooks.contains("DELETE"), "{webhooks}");
}

/// A mutator that adds its name to a ConfigMap's `order`. Its webhook is that of `skip`.
fn signing(name: &str, skip: usize, failure_policy: &str) -> Value {
    let mut constraints = rules(&["CREATE"], &["configmaps"]);
    constraints["objectSelector"] =
        json!({"matchExpressions": [{"key": format!("skip-{skip}"), "operator": "DoesNotExist"}]});
    let patch = format!(
        "[JSONPatch{{op: 'add', path: '/data/order', value: object.data.order + '{name}'}}]"
    );
    policy(
        name,
        json!({"matchConstraints": constraints, "failurePolicy": failure_policy, "mutations": patching(&patch)}),
    )
}

async fn signed(usher: &Installation, labels: Value) -> Value {
    let mut map = config_map("signed", json!({"order": ""}));
    map["metadata"]["labels"] = labels;
    usher.api.create(&format!("{CONFIG_MAPS}?dryRun=All"), &map).await.ok()["data"]["order"].clone()
}

async fn mutators_run_in_name_order_across_webhooks(usher: &Installation) {
    let mutators = [
        ("a", 0, "Fail"),
        ("b", 1, "Fail"),
        ("c", 0, "Fail"),
        ("d", 0, "Ignore"),
        ("e", 1, "Fail"),
    ];
    let mutators = mutators.map(|(name, skip, on_failure)| signing(name, skip, on_failure));
    for mutator in mutators.iter().rev() {
        usher.api.enforce(mutator).await;
    }
    assert_eq!(signed(usher, json!({})).await, "abcde");
    let map = config_map("signed", json!({"order": ""}));
    assert_eq!(
        outcomes(documents(mutators), map.to_string()).await[0]["patch"][0]["value"],
        "abcde"
    );
    for webhook in &usher.api.webhooks(MUTATING).await[1..] {
        assert!(webhook["name"].as_str().unwrap().starts_with("policies-"), "{webhook}");
    }
}

async fn webhooks_that_fail_open_leave_a_write_its_time(usher: &Installation) {
    let mut lenient = denying_maps();
    lenient["validationActions"] = json!(["Audit"]);
    usher.api.enforce(&policy("lenient", lenient)).await;
    let seconds = async |path: &str| -> Vec<u64> {
        let mut webhooks = usher.api.webhooks(path).await;
        webhooks.retain(|webhook| {
            webhook["rules"].to_string().contains("configmaps")
                && webhook["name"] != "probe.usher.dev"
        });
        webhooks.iter().map(|webhook| webhook["timeoutSeconds"].as_u64().unwrap()).collect()
    };
    for (skip, name) in ["a", "b", "c", "d", "e", "f", "g", "h"].into_iter().enumerate() {
        usher.api.enforce(&signing(name, skip, "Ignore")).await;
        let all = [seconds(MUTATING).await, seconds(VALIDATING).await].concat();
        assert!(all.iter().sum::<u64>() <= 30 && all.iter().all(|each| *each >= 5), "{all:?}");
    }
    assert_eq!(signed(usher, json!({"skip-2": ""})).await, "abdefgh");
}

async fn an_exclusion_of_a_version_that_is_not_served_excludes_nothing(usher: &Installation) {
    let mut spec = denying_maps();
    let mut excluded = spec["matchConstraints"]["resourceRules"].clone();
    excluded[0]["apiVersions"] = json!(["v1beta1"]);
    spec["matchConstraints"]["excludeResourceRules"] = excluded;
    usher.api.enforce(&policy("excluding", spec)).await;
    assert_eq!(try_map(usher).await.0, 422);
}

async fn events_are_one_resource_in_two_groups(usher: &Installation) {
    for (name, group, verdict) in [("core", "", "false"), ("new", "events.k8s.io", "true")] {
        let mut constraints = rules(&["CREATE"], &["events"]);
        constraints["resourceRules"][0]["apiGroups"] = json!([group]);
        let spec = json!({"matchConstraints": constraints, "validations": requiring(verdict)});
        usher.api.enforce(&policy(name, spec)).await;
    }
    let event = json!({
        "metadata": {"name": "e"}, "eventTime": "2026-01-01T00:00:00.000000Z", "type": "Normal", "reason": "R", "action": "A",
        "reportingController": "a.b/c", "reportingInstance": "i", "regarding": {"namespace": "default"},
    });
    let reply = usher.api.create("/apis/events.k8s.io/v1/namespaces/default/events", &event).await;
    assert_contains(&reply.text, "core: no");
}

async fn a_namespace_for_a_cluster_scoped_parameter_is_an_error(usher: &Installation) {
    let spec = json!({
        "paramKind": {"apiVersion": "v1", "kind": "Namespace"}, "paramRef": {"namespace": "usher", "name": "default"},
        "validations": requiring("true"),
    });
    usher.api.put(POLICIES, &policy("scoped", spec)).await.ok();
    let refusal = usher.api.until_pod_gets(422, "default", &good_pod()).await;
    assert_contains(&refusal.text, "must not be provided for a cluster-scoped `paramKind`");
    let message = usher.until_unready("scoped", "MissingObjects").await;
    assert_contains(&message, "remove paramRef.namespace");
}

async fn a_namespaces_subresource_is_selected_by_its_stored_labels(usher: &Installation) {
    usher.api.create_namespace("orders", json!({"tier": "gold"})).await;
    let mut constraints = rules(&["UPDATE"], &["namespaces/status"]);
    constraints["namespaceSelector"] = json!({"matchLabels": {"tier": "gold"}});
    let same = requiring("object.metadata.labels == oldObject.metadata.labels");
    usher
        .api
        .enforce(&policy("labels", json!({"matchConstraints": constraints, "validations": same})))
        .await;
    let change = json!({"metadata": {"labels": {"tier": "tin"}}});
    assert_eq!(usher.api.patch("/api/v1/namespaces/orders/status", &change).await.status, 422);
}

async fn the_api_server_passes_on_every_warning_that_it_is_sent(usher: &Installation) {
    let long =
        |number| json!({"expression": "false", "message": format!("{number} {}", "x".repeat(600))});
    let checks: Value = (0..40).map(long).collect();
    usher
        .api
        .enforce(&policy("chatty", json!({"validationActions": ["Warn"], "validations": checks})))
        .await;
    let reply = usher.api.try_pod("default", &good_pod()).await;
    let warnings: Vec<_> = reply.headers.get_all("warning").iter().collect();
    let (last, shown) = warnings.split_last().unwrap();
    assert_contains(last.to_str().unwrap(), &format!("and {} more warnings", 40 - shown.len()));
}

async fn many_different_conditions_take_few_calls(usher: &Installation) {
    for number in 0..40 {
        let named = conditions(&[&format!("request.name == 'pod-{number}'")]);
        let spec = json!({"matchConditions": named, "validations": requiring("false")});
        usher.api.put(POLICIES, &policy(&format!("p{number}"), spec)).await.ok();
    }
    usher.until_healthy().await;
    assert_eq!(usher.api.webhooks(VALIDATING).await.len(), 5);
    let refusal = usher.api.try_pod("default", &pod("pod-39", json!({}))).await;
    assert_contains(&refusal.text, "denied the request: p39: no\"");
    let reviews = usher.replicas[0].metric("usher_policy_results_total").await;
    usher.api.try_pod("default", &good_pod()).await.ok();
    assert_eq!(usher.replicas[0].metric("usher_policy_results_total").await, reviews);
}
