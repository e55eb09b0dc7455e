//! MutatingPolicy.

use serde_json::{Value, json};

use super::*;
use crate::harness::assert_contains;

/// The object with the patch that `usher check` gives.
async fn mutated(policies: &[Value], mut object: Value) -> Value {
    let outcome = outcomes(policies, &[object.clone()]).await.remove(0);
    assert_eq!(outcome["violations"], json!([]));
    let patch: json_patch::Patch = serde_json::from_value(outcome["patch"].clone()).unwrap();
    json_patch::patch(&mut object, &patch).unwrap();
    object
}

fn labelling(key: &str, value: &str) -> String {
    format!("Object{{metadata: Object.metadata{{labels: {{'{key}': {value}}}}}}}")
}

#[tokio::test]
async fn a_variable_keeps_its_first_value_while_the_object_moves_on() {
    let count = "string(size(object.metadata.labels))";
    let steps = [
        labelling("a", "variables.early"),
        labelling("b", "variables.early"),
        labelling("c", count),
        labelling("d", "variables.late"),
    ];
    let variables = json!({"variables": [{"name": "early", "expression": count}, {"name": "late", "expression": count}]});
    let policy = mutating("p", &steps.each_ref().map(String::as_str));
    let policy = with_spec(policy, merged(variables, conditions(&["variables.early == '1'"])));
    let labels = json!({"team": "shop", "a": "1", "b": "1", "c": "3", "d": "4"});
    assert_eq!(mutated(&[policy], good_pod()).await["metadata"]["labels"], labels);
}

#[tokio::test]
async fn a_configuration_replaces_what_is_atomic_and_merges_the_rest() {
    let configuration = "Object{spec: Object.spec{nodeSelector: {'new': 'b'}, tolerations: [Object.spec.tolerations{key: 'new'}], \
                         containers: [Object.spec.containers{name: 'app', args: ['new']}]}}";
    let containers = json!([{"name": "app", "image": "app:1", "args": ["old"]}, {"name": "side", "image": "side:1"}]);
    let pod =
        with_spec(good_pod(), json!({"nodeSelector": {"old": "a"}, "containers": containers}));
    let spec = mutated(&[mutating("p", &[configuration])], pod).await["spec"].take();
    assert_eq!(spec["nodeSelector"], json!({"new": "b"}));
    assert_eq!(
        spec["containers"],
        json!([{"name": "app", "image": "app:1", "args": ["new"]}, containers[1]])
    );
    assert_eq!(spec["tolerations"], json!([{"key": "new"}]));
}

#[tokio::test]
async fn an_error_discards_all_of_a_policys_changes() {
    let failing =
        mutating("a", &[&labelling("a", "'a'"), "[JSONPatch{op: 'remove', path: '/absent'}]"]);
    let found = violations(std::slice::from_ref(&failing), &[good_pod()]).await;
    assert_contains(&found[0], "a: JSON Patch: remove operation does not apply");
    let policies = [
        with_spec(failing, json!({"failurePolicy": "Ignore"})),
        mutating("b", &[&labelling("b", "'b'")]),
    ];
    assert_eq!(
        mutated(&policies, good_pod()).await["metadata"]["labels"],
        json!({"team": "shop", "b": "b"})
    );
}

#[tokio::test]
async fn autogen_nests_a_configuration_and_leaves_a_patch_as_it_is() {
    let steps = [
        "Object{spec: Object.spec{hostname: object.metadata.name + '-' + object.spec.containers[0].name}}",
        &labelling("from", "namespaceObject.metadata.labels['kubernetes.io/metadata.name']"),
        "[JSONPatch{op: 'add', path: '/metadata/annotations', value: {'patched': 'yes'}}]",
    ];
    let policy =
        [with_spec(mutating("p", &steps), conditions(&["'app' in object.metadata.labels"]))];
    for (workload, template) in [
        (deployment("web"), "/spec/template"),
        (cron_job("web"), "/spec/jobTemplate/spec/template"),
    ] {
        let workload = mutated(&policy, workload).await;
        let template = workload.pointer(template).unwrap();
        assert_eq!(template["spec"]["hostname"], "web-app");
        assert_eq!(template["metadata"], json!({"labels": {"app": "web", "from": "default"}}));
        assert_eq!(workload["metadata"]["annotations"], json!({"patched": "yes"}));
    }
}
