//! Assign, AssignMetadata, ModifySet and AssignImage.

use serde_json::{Value, json};

use super::*;
use crate::harness::assert_contains;

fn two_containers() -> Value {
    let containers = json!([
        {"name": "a", "image": "nginx:1", "args": ["x", "y"], "ports": [{"containerPort": 80}]},
        {"name": "b", "image": "localhost:5000/team/b@sha256:00", "workingDir": "/b"},
    ]);
    merged(pod("web", json!({"tier": "web"})), json!({"spec": {"containers": containers}}))
}

/// The Pod after the mutators, or the message of its refusal.
async fn mutated(mutators: &[Value]) -> Result<Value, String> {
    let outcome = outcomes(mutators, &[two_containers()]).await.remove(0);
    if let Some(message) = outcome["violations"][0]["message"].as_str() {
        return Err(message.to_owned());
    }
    let mut pod = two_containers();
    json_patch::patch(
        &mut pod,
        &serde_json::from_value::<json_patch::Patch>(outcome["patch"].clone()).unwrap(),
    )
    .unwrap();
    Ok(pod)
}

fn testing(mutator: Value, path: &str, condition: &str) -> Value {
    merged(
        mutator,
        json!({"spec": {"parameters": {"pathTests": [{"subPath": path, "condition": condition}]}}}),
    )
}

#[tokio::test]
async fn each_kind_changes_its_location_and_nothing_else() {
    let all = "spec.containers[name: *]";
    let set = |operation: &str| {
        mutator(
            "ModifySet",
            "m",
            &format!("{all}.args"),
            json!({"operation": operation, "values": {"fromList": ["y", "z", "z"]}}),
        )
    };
    let image = |parts: Value| mutator("AssignImage", "m", &format!("{all}.image"), parts);
    let directory = || assign("m", &format!("{all}.workingDir"), json!("/new"));
    let from = |field: &str| json!({"assign": {"fromMetadata": {"field": field}}});
    let cases = [
        (
            directory(),
            json!({"/spec/containers/0/workingDir": "/new", "/spec/containers/1/workingDir": "/new"}),
        ),
        (
            testing(directory(), &format!("{all}.workingDir"), "MustNotExist"),
            json!({"/spec/containers/0/workingDir": "/new"}),
        ),
        (
            testing(directory(), &format!("{all}.workingDir"), "MustExist"),
            json!({"/spec/containers/1/workingDir": "/new"}),
        ),
        (assign("m", "spec.initContainers[name: *].image", json!("i")), json!({})),
        (
            assign("m", "spec.initContainers[name: i].image", json!("i")),
            json!({"/spec/initContainers": [{"name": "i", "image": "i"}]}),
        ),
        (
            testing(
                assign("m", "spec.containers[name: c].image", json!("c")),
                "spec.containers[name: c]",
                "MustExist",
            ),
            json!({}),
        ),
        (
            assign("m", "spec.containers[name: c]", json!({"name": "c", "image": "c"})),
            json!({"/spec/containers/-": {"name": "c", "image": "c"}}),
        ),
        (
            assign("m", "spec.containers[name: a].ports[containerPort: 80].name", json!("http")),
            json!({"/spec/containers/0/ports/0/name": "http"}),
        ),
        (mutator("Assign", "m", "spec.hostname", from("name")), json!({"/spec/hostname": "web"})),
        (assign("m", "metadata.labels.tier", json!("other")), json!({})),
        (
            mutator(
                "AssignMetadata",
                "m",
                r#"metadata.annotations."a.example/home""#,
                from("namespace"),
            ),
            json!({"/metadata/annotations": {"a.example/home": "default"}}),
        ),
        (
            set("merge"),
            json!({"/spec/containers/0/args": ["x", "y", "z"], "/spec/containers/1/args": ["y", "z"]}),
        ),
        (set("prune"), json!({"/spec/containers/0/args": ["x"]})),
        (
            image(json!({"assignDomain": "mirror.example"})),
            json!({"/spec/containers/0/image": "mirror.example/nginx:1", "/spec/containers/1/image": "mirror.example/team/b@sha256:00"}),
        ),
        (
            image(json!({"assignPath": "p/q", "assignTag": ":2"})),
            json!({"/spec/containers/0/image": "p/q:2", "/spec/containers/1/image": "localhost:5000/p/q:2"}),
        ),
        (merged(directory(), json!({"spec": {"match": {"namespaces": ["other"]}}})), json!({})),
        (
            merged(
                directory(),
                json!({"spec": {"applyTo": [{"groups": [""], "versions": ["v1"], "kinds": ["Pod"], "operations": ["UPDATE"]}]}}),
            ),
            json!({}),
        ),
    ];
    for (mutator, additions) in cases {
        let additions = additions.as_object().unwrap().iter();
        let patch = Value::from_iter(
            additions.map(|(path, value)| json!({"op": "add", "path": path, "value": value})),
        );
        let mut expected = two_containers();
        json_patch::patch(
            &mut expected,
            &serde_json::from_value::<json_patch::Patch>(patch).unwrap(),
        )
        .unwrap();
        assert_eq!(
            mutated(std::slice::from_ref(&mutator)).await,
            Ok(expected),
            "{}",
            mutator["spec"]
        );
    }
}

#[tokio::test]
async fn the_list_repeats_and_matches_afresh_with_no_defaults_in_between() {
    let policy = "spec.containers[name: *].imagePullPolicy";
    let labelled =
        json!({"spec": {"match": {"labelSelector": {"matchLabels": {"meshed": "yes"}}}}});
    let mutators = [
        testing(assign("a-pull", policy, json!("Never")), policy, "MustNotExist"),
        merged(
            assign("b-sidecar", "spec.containers[name: proxy].image", json!("proxy:1")),
            labelled,
        ),
        assign("c-one", "spec.hostname", json!("one")),
        assign("d-two", "spec.hostname", json!("two")),
        assign("label", "metadata.labels.meshed", json!("yes")),
    ];
    let spec = mutated(&mutators).await.unwrap()["spec"].take();
    assert_eq!(
        spec["containers"][2],
        json!({"name": "proxy", "image": "proxy:1", "imagePullPolicy": "Never"})
    );
    assert_eq!(spec["hostname"], "two");
}

#[tokio::test]
async fn what_cannot_be_mutated_is_refused() {
    for (location, value, cause) in [
        ("spec.containers.image", json!("a"), "spec.containers is not a map"),
        ("spec.dnsPolicy[name: a].b", json!("a"), "spec.dnsPolicy is not a list"),
        ("spec.priority", json!("high"), "/spec/priority the wrong type"),
    ] {
        assert_contains(&mutated(&[assign("m", location, value)]).await.unwrap_err(), cause);
    }
}

#[tokio::test]
async fn mutators_that_disagree_on_a_shape_are_all_switched_off() {
    let mutators = [
        assign("by-name", "spec.containers[name: *].workingDir", json!("/a")),
        assign("by-image", "spec.containers[image: *].tty", json!(true)),
        assign("other", "spec.hostname", json!("h")),
    ];
    assert_eq!(
        mutated(&mutators).await,
        Ok(merged(two_containers(), json!({"spec": {"hostname": "h"}})))
    );
    let ran = lint(&mutators).await;
    assert_contains(
        &ran.out,
        "disagrees with Assign/by-image on the shape of spec.containers, so both are switched off",
    );
    assert_contains(&ran.out, "2 warnings");
}
