//! Exceptions that are confined: to a namespace, to single validations, or to one workload's Pods.

use serde_json::{Value, json};

use crate::{
    harness::{assert_contains, fixtures::*},
    lookups::{check, messages},
};

const BOTH: &str = "no team; no tier";

fn pod_in(namespace: &str) -> Value {
    within(namespace, bad_pod())
}

#[tokio::test]
async fn a_namespaced_exception_lifts_what_it_names_in_its_namespace_alone() {
    let everything =
        json!({"spec": {"matchConstraints": rules(&["CREATE"], &["pods", "namespaces"])}});
    let policies = [
        merged(two_labels(), everything),
        team_exception("a", "e", json!({})),
        team_exception("b", "e", json!({"validationNames": ["has-team"]})),
        team_exception("c", "team", json!({"validationNames": ["has-team"]})),
        team_exception("c", "tier", json!({"validationNames": ["has-tier"]})),
        team_exception(
            "d",
            "e",
            json!({"matchResources": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "e"}}}}),
        ),
    ];
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}});
    let objects =
        Vec::from_iter(["a", "b", "c", "d", "e"].map(pod_in).into_iter().chain([namespace]));
    let ran = check(&policies, &objects, &[]).await;
    assert_eq!(messages(&ran), ["", "no tier", "", BOTH, BOTH, BOTH]);
    assert_eq!(
        ran.json_lines()[1]["excepted"],
        json!([{"policy": "labels", "exception": "b/e", "validations": ["has-team"]}])
    );
    assert_contains(&ran.err, "selects other namespaces");
}

#[tokio::test]
async fn one_among_the_manifests_is_in_force_and_draws_no_note() {
    let objects = [pod_in("a"), team_exception("a", "e", json!({}))];
    let ran = check(&[two_labels()], &objects, &[]).await;
    assert_eq!(messages(&ran), ["", ""]);
    assert_eq!(ran.err, "");
}

#[tokio::test]
async fn it_lasts_only_as_long_as_the_policy_allows_from_its_creation() {
    let created = |hours: i64| {
        let exception = team_exception("a", "e", json!({"expiresAt": in_hours(100)}));
        merged(exception, json!({"metadata": {"creationTimestamp": in_hours(hours)}}))
    };
    let closed = merged(two_labels(), json!({"spec": {"namespacedExceptions": null}}));
    for (policies, expected, note) in [
        ([two_labels(), created(-23)], "", "lets an exception last 24h from its creation"),
        ([two_labels(), created(-25)], BOTH, "lets an exception last 24h from its creation"),
        ([closed, created(0)], BOTH, "the policy labels allows no namespaced exceptions"),
    ] {
        let ran = check(&policies, &[pod_in("a")], &[]).await;
        assert_eq!(messages(&ran), [expected]);
        assert_contains(&ran.err, note);
    }
}

#[tokio::test]
async fn among_manifests_only_one_that_kubectl_would_take_counts() {
    let too_long = team_exception("b", "e", json!({"expiresAt": in_hours(100)}));
    let cluster_scoped = within("c", exception_to("labels", json!({})));
    let objects = [
        pod_in("a"),
        pod_in("b"),
        pod_in("c"),
        team_exception("a", "e", json!({})),
        too_long,
        cluster_scoped,
    ];
    let ran = check(&[two_labels()], &objects, &[]).await;
    assert_eq!(messages(&ran)[..3], ["", BOTH, BOTH]);
    assert_contains(
        &ran.err,
        "metadata.namespace: is ignored, so the exception holds in every namespace",
    );
}

#[tokio::test]
async fn a_tenant_cannot_make_an_exception_costly() {
    let when =
        |expression: &str| json!({"matchConditions": [{"name": "c", "expression": expression}]});
    for (spec, cause) in [
        (json!({"reason": "x".repeat(9000)}), "may be at most 8 KiB"),
        (when("object.metadata.name.matches('(a{100}){10}\\\\pL{100}')"), "patterns are too large"),
        (when("'a'.matches(object.metadata.name)"), "the pattern must be written out"),
        (json!({"validationNames": []}), "leave it out to lift the whole policy"),
    ] {
        let ran = check(&[two_labels(), team_exception("a", "e", spec)], &[pod_in("a")], &[]).await;
        assert_eq!(ran.code, 2, "{cause}");
        assert_contains(&ran.err, cause);
    }
    let plain =
        team_exception("a", "e", when("object.metadata.name.matches('^ba[a-z]+$') && 1 + 1 == 2"));
    assert_eq!(messages(&check(&[two_labels(), plain], &[pod_in("a")], &[]).await), [""]);
}

#[tokio::test]
async fn a_workloads_exception_covers_the_pods_of_its_controller_if_it_says_so() {
    let rule = json!({"apiGroups": ["apps", "batch"], "apiVersions": ["v1"], "operations": ["*"], "resources": ["deployments", "cronjobs"], "resourceNames": ["web"]});
    let exception = exception_to("labels", json!({"resourceRules": [rule]}));
    let sent = |user: &str, kind: &str, owner: &str| {
        let api_version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
        let reference = json!({"apiVersion": api_version, "kind": kind, "name": owner, "uid": "1", "controller": true});
        let metadata =
            json!({"labels": {"pod-template-hash": "abc"}, "ownerReferences": [reference]});
        let user = json!({"username": format!("system:serviceaccount:kube-system:{user}")});
        merged(
            creation(merged(bad_pod(), json!({"metadata": metadata}))),
            json!({"request": {"userInfo": user}}),
        )
    };
    let cases = [
        (deployment("web"), ""),
        (cron_job("web"), ""),
        (sent("replicaset-controller", "ReplicaSet", "web-abc"), ""),
        (sent("job-controller", "Job", "web-29980000"), ""),
        (deployment("web-other"), BOTH),
        (sent("someone", "ReplicaSet", "web-abc"), BOTH),
        (sent("replicaset-controller", "ReplicaSet", "web-other-abc"), BOTH),
        (sent("job-controller", "Job", "web-20270331"), BOTH),
    ];
    let (objects, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let ran = check(&[two_labels(), exception.clone()], &objects, &[]).await;
    assert_eq!(messages(&ran), [BOTH; 8]);
    assert_contains(&ran.err, "set includePods: true");
    let including = merged(exception, json!({"spec": {"includePods": true}}));
    assert_eq!(messages(&check(&[two_labels(), including], &objects, &[]).await), expected);
}
