//! Policies on Pods, and the workloads whose templates would make those Pods.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    harness::{Authority, Usher, assert_contains, fixtures::*, free_port, project},
    lookups::{check, messages},
};

const REFUSAL: &str =
    "the Pod of spec.template would be refused by team-label: Team label not set on pod";

fn team_label_with(spec: Value) -> Value {
    merged(team_label(), json!({"spec": spec}))
}

async fn serving(policies: &[Value]) -> Usher {
    Usher::with_policies(&documents(policies.to_vec()), &[]).await
}

/// The review of a write to a workload.
fn writing(object: Value, old_object: Value) -> Value {
    let (operation, named) = match (object.is_null(), old_object.is_null()) {
        (true, _) => ("DELETE", old_object.clone()),
        (_, true) => ("CREATE", object.clone()),
        _ => ("UPDATE", object.clone()),
    };
    let group = named["apiVersion"].as_str().unwrap().split_once('/').unwrap_or_default().0;
    let plural = format!("{}s", named["kind"].as_str().unwrap().to_lowercase());
    let of_group = json!({"request": {"resource": {"group": group}, "kind": {"group": group}}});
    merged(review(operation, &plural, object, old_object), of_group)
}

fn new(object: Value) -> Value {
    writing(object, Value::Null)
}

/// Whether it is allowed, its warnings, and the message of its denial.
async fn answer(usher: &Usher, review: &Value) -> Value {
    let answer = usher.ask("/validate", review).await;
    json!([answer["allowed"], answer["warnings"], answer["status"]["message"]])
}

fn silence() -> Value {
    json!([true, null, null])
}

#[tokio::test]
async fn each_mode_does_what_it_says() {
    let in_template = "in the Pod of spec.template, team-label: Team label not set on pod";
    for (spec, expected, exit_code) in [
        (json!({}), json!([true, [REFUSAL], null]), 1),
        (json!({"workloads": "Enforce"}), json!([false, null, REFUSAL]), 1),
        (json!({"workloads": "Ignore"}), silence(), 0),
        (
            json!({"workloads": "Enforce", "validationActions": ["Warn"]}),
            json!([true, [in_template], null]),
            0,
        ),
        (json!({"validationActions": ["Audit"]}), silence(), 0),
    ] {
        let policies = [team_label_with(spec.clone())];
        assert_eq!(
            answer(&serving(&policies).await, &new(deployment("web"))).await,
            expected,
            "{spec}"
        );
        assert_eq!(check(&policies, &[deployment("web")], &[]).await.code, exit_code, "{spec}");
        let as_review = check(&policies, &[new(deployment("web"))], &[]).await;
        assert_eq!(as_review.code == 0, expected[0] == true, "{spec}");
    }
}

#[tokio::test]
async fn every_kind_of_workload_gets_the_verdict_of_check() {
    let path = project("gateway/tests/blackbox/cases/workloads.yaml");
    let file = usher_workers::formats::document::SourceFile {
        name: String::new(),
        bytes: std::fs::read(path).unwrap(),
    };
    let workloads =
        usher_workers::formats::document::manifests(&file).unwrap().into_iter().map(|it| it.value);
    let workloads =
        Vec::from_iter(workloads.filter(|it| it["spec"].to_string().contains("template")));
    assert!(workloads.len() >= 6);
    // The message shows what the policy has seen.
    let seen = "request.userInfo.username + ' ' + request.name + ' ' + object.status.qosClass + ' ' + \
                object.metadata.labels.map(key, key).sort().join(',') + ' ' + object.spec.?volumes.orValue([]).map(v, v.name).join(',')";
    let validations = json!([{"expression": "false", "messageExpression": seen}]);
    let policies = [policy("p", json!({"workloads": "Enforce", "validations": validations}))];
    let usher = serving(&policies).await;
    for (workload, offline) in
        workloads.iter().zip(messages(&check(&policies, &workloads, &[]).await))
    {
        let path = if workload["kind"] == "CronJob" {
            "spec.jobTemplate.spec.template"
        } else {
            "spec.template"
        };
        assert_contains(&offline, "system:serviceaccount:kube-system:");
        let expected = format!("the Pod of {path} would be refused by p: {offline}");
        assert_eq!(answer(&usher, &new(workload.clone())).await[2], expected);
    }
}

#[tokio::test]
async fn only_a_new_template_from_a_user_is_judged() {
    let usher = serving(&[team_label_with(json!({"workloads": "Enforce"}))]).await;
    let old = deployment("web");
    let changed = |change: Value| writing(merged(old.clone(), change), old.clone());
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "1", "controller": true});
    let child = new(merged(
        old.clone(),
        json!({"kind": "ReplicaSet", "metadata": {"ownerReferences": [owner]}}),
    ));
    let controller = json!({"request": {"userInfo": {"username": "system:serviceaccount:kube-system:deployment-controller"}}});
    let managed = |group: &str| {
        let metadata = json!({"managedFields": [{"manager": "kube-controller-manager"}]});
        merged(
            child.clone(),
            json!({"request": {"userInfo": {"groups": [group]}, "object": {"metadata": metadata}}}),
        )
    };
    for (review, is_allowed) in [
        (managed("system:masters"), true),
        (managed("developers"), false),
        (changed(json!({"spec": {"replicas": 0}})), true),
        (changed(json!({"metadata": {"labels": {"a": "b"}}})), true),
        (writing(Value::Null, old.clone()), true),
        (merged(child.clone(), controller), true),
        (review_in("kube-system", new(old.clone())), true),
        (changed(json!({"spec": {"template": {"metadata": {"labels": {"team": "a"}}}}})), true),
        (changed(json!({"spec": {"template": {"metadata": {"labels": {"a": "b"}}}}})), false),
        (child, false),
    ] {
        let expected = if is_allowed { silence() } else { json!([false, null, REFUSAL]) };
        assert_eq!(answer(&usher, &review).await, expected, "{review}");
    }
}

#[tokio::test]
async fn mutators_run_first_and_nothing_with_side_effects_runs() {
    let adding = configuring("Object{metadata: Object.metadata{labels: {'team': 'a'}}}");
    let repair = json!({
        "workloads": "Ignore", "mutations": adding, "matchResources": {"objectSelector": {"matchLabels": {"app": "repaired"}}},
    });
    // Nothing listens there, so a call would show as a warning.
    let remote = |side_effects: &str| {
        let url = format!("https://127.0.0.1:{}", free_port());
        let ca = BASE64_STANDARD.encode(Authority::new().pem());
        policy(
            "remote",
            json!({"remote": {"urls": [url], "caBundle": ca, "sideEffects": side_effects}}),
        )
    };
    let full = policy("full", json!({"capacity": {"demand": "1", "limit": 0}}));
    let enforced = team_label_with(json!({"workloads": "Enforce"}));
    let usher = serving(&[enforced, policy("repair", repair), remote("NoneOnDryRun"), full]).await;
    assert_eq!(answer(&usher, &new(deployment("repaired"))).await, silence());
    assert_eq!(answer(&usher, &new(deployment("other"))).await, json!([false, null, REFUSAL]));

    let usher = serving(&[remote("None")]).await;
    let unchecked = answer(&usher, &new(deployment("web"))).await;
    assert_eq!(unchecked[0], true);
    assert_contains(&unchecked[1].to_string(), "not checked by remote");
    assert_eq!(usher.metric("usher_fail_open_total").await, 0.0);
}

#[tokio::test]
async fn what_only_the_cluster_knows_or_a_huge_template_refuses_no_workload() {
    let no_volumes =
        json!({"workloads": "Enforce", "validations": requiring("!has(object.spec.volumes)")});
    let usher = serving(&[policy("p", no_volumes)]).await;
    let with_spec =
        |spec: Value| new(merged(deployment("web"), json!({"spec": {"template": {"spec": spec}}})));
    for (spec, is_allowed, part) in [
        (json!({}), true, "refuses it if its ServiceAccount's token is mounted"),
        (json!({"automountServiceAccountToken": true}), false, "would be refused by p: no"),
        (json!({"hostname": "x".repeat(3 << 20)}), true, "larger than 2 MiB"),
    ] {
        let answer = answer(&usher, &with_spec(spec)).await;
        assert_eq!(answer[0], is_allowed);
        assert_contains(&answer.to_string(), part);
    }
}

#[tokio::test]
async fn a_policy_tells_of_itself_in_denials_json_and_sarif() {
    let about = json!({"description": "Pods say\nwho runs them.", "severity": "high", "helpURL": "https://wiki.example.com/labels#pods"});
    let policies = [merged(two_labels(), json!({"spec": about}))];
    assert_eq!(
        answer(&serving(&policies).await, &creation(bad_pod())).await[2],
        "labels: no team [has-team]; labels: no tier [has-tier] \
         (Pods say who runs them, severity high, see https://wiki.example.com/labels#pods)"
    );
    let violation = &check(&policies, &[good_pod()], &[]).await.json_lines()[0]["violations"][0];
    let expected = json!({"policy": "labels", "action": "Deny", "code": 422, "message": "no tier", "validation": "has-tier"});
    assert_eq!(*violation, merged(expected, about));

    let files = crate::harness::Folder::new();
    let path = files.write("p.yaml", documents(policies));
    let ran = crate::harness::usher(
        &["check", "--policies", &path, "-osarif", "-"],
        good_pod().to_string(),
    )
    .await;
    let rule =
        &serde_json::from_str::<Value>(&ran.out).unwrap()["runs"][0]["tool"]["driver"]["rules"][0];
    assert_eq!(
        json!([rule["shortDescription"]["text"], rule["helpUri"], rule["properties"]["severity"]]),
        json!(["Pods say\nwho runs them.", "https://wiki.example.com/labels#pods", "high"])
    );
}

#[tokio::test]
async fn mistakes_in_the_new_fields_are_named() {
    let twice = json!([{"name": "a", "expression": "true"}, {"name": "a", "expression": "true"}]);
    for (spec, code, part) in [
        (json!({"helpURL": "wiki/labels"}), 2, "spec.helpURL: is not an http or https URL"),
        (json!({"helpURL": "javascript://x"}), 2, "spec.helpURL"),
        (json!({"severity": "High"}), 2, r#"did you mean "high""#),
        (json!({"workloads": "Deny"}), 2, "spec.workloads"),
        (json!({"validations": twice}), 2, "spec.validations[1].name: is used twice"),
        (json!({"namespacedExceptions": {"maxDuration": "30d"}}), 2, "is not a duration"),
        (
            json!({"workloads": "Enforce", "matchConstraints": rules(&["CREATE"], &["services"])}),
            0,
            "spec.workloads: does nothing",
        ),
    ] {
        let ran = check(&[team_label_with(spec)], &[good_pod()], &[]).await;
        assert_contains(&ran.err, part);
        assert_eq!(ran.code, code, "{part}");
    }
}
