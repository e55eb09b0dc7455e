//! What is refused when it loads, what draws a warning, and what `usher migrate` says of files.

use serde_json::{Value, json};

use super::*;
use crate::harness::{assert_contains, shared, usher};

fn older(kind: &str) -> Value {
    merged(kyvernos(kind, "p", json!({})), json!({"apiVersion": "kyverno.io/v1"}))
}

#[tokio::test]
async fn what_usher_does_not_run_is_refused_by_name_with_the_way_forward() {
    let in_background = |spec| with_spec(mutating("p", &["Object{}"]), spec);
    for (object, name, way_forward) in [
        (older("ClusterPolicy"), "ClusterPolicy", "Migrating to CEL Policies"),
        (older("PolicyException"), "PolicyException", "Migrating to CEL Policies"),
        (older("GlobalContextEntry"), "GlobalContextEntry", "leave it to Kyverno"),
        (older("ClusterCleanupPolicy"), "ClusterCleanupPolicy", "cleanup controllers"),
        (kyvernos("GeneratingPolicy", "p", json!({})), "GeneratingPolicy", "background"),
        (
            kyvernos("NamespacedDeletingPolicy", "a/p", json!({})),
            "DeletingPolicy",
            "cleanup controllers",
        ),
        (kyvernos("ImageValidatingPolicy", "p", json!({})), "ImageValidatingPolicy", "with images"),
        (
            in_background(json!({"evaluation": {"mutateExisting": {"enabled": true}}})),
            "mutateExisting",
            "background controller",
        ),
        (
            in_background(json!({"targetMatchConstraints": rules(&["CREATE"], &["pods"])})),
            "targetMatchConstraints",
            "background controller",
        ),
        (
            kyvernos("ValidatingPolicy", "p", json!({"evaluation": {"mode": "JSON"}})),
            "JSON",
            "with remote",
        ),
        (saying("p", "http.Get('https://a.example').b"), "http.Get", "with remote"),
        (saying("p", "resource.Post('v1', 'pods', {}).b"), "resource.Post", "authorizer"),
        (saying("p", "globalContext.Get('a', '').b"), "globalContext.Get", "resource.List"),
        (saying("p", "resource.Get('v1', object.kind, '', '').b"), "resource.Get", "written out"),
    ] {
        let ran = lint(&[object]).await;
        assert_eq!(ran.code, 2, "{name}");
        assert_contains(&ran.err, name);
        assert_contains(&ran.err, way_forward);
    }
}

#[tokio::test]
async fn a_mistake_is_refused_with_its_field_and_its_cause() {
    let on = |resources: &[&str]| {
        with_spec(saying("a/p", "''"), json!({"matchConstraints": rules(&["CREATE"], resources)}))
    };
    let typed = |change: Value| vec![merged(saying("p", "''"), change)];
    let cases = [
        (typed(json!({"kind": "ValidationPolicy"})), r#"did you mean "ValidatingPolicy"?"#),
        (typed(json!({"apiVersion": "kyverno.io/v1"})), "must be policies.kyverno.io/v1"),
        (typed(json!({"apiVersion": "policy.kyverno.io/v1"})), "must be policies.kyverno.io/v1"),
        (
            typed(json!({"spec": {"validationAction": ["Deny"]}})),
            r#"did you mean "validationActions"?"#,
        ),
        (typed(json!({"spec": {"validationActions": ["Enforce"]}})), "unknown value"),
        (
            typed(json!({"spec": {"matchConstraints": null}})),
            "resourceRules: needs at least one rule",
        ),
        (typed(json!({"spec": {"reinvocationPolicy": "Never"}})), "is not a field of this kind"),
        (
            typed(json!({"spec": {"webhookConfiguration": {"timeoutSeconds": 31}}})),
            "must be from 1 to 30",
        ),
        (vec![saying("p", "params.a")], "validations[0].messageExpression"),
        (vec![saying("p", "''"), saying("p", "''")], "is also defined at"),
        (
            vec![policy(
                "own",
                json!({"validations": requiring("parseServiceAccount('').Name == ''")}),
            )],
            "undeclared reference",
        ),
        (
            vec![lifting("a/e", "p", json!({"matchCondition": []}))],
            r#"did you mean "matchConditions"?"#,
        ),
        (vec![lifting("a/e", "p", json!({"expiresAt": "soon"}))], "spec.expiresAt"),
        (vec![on(&["secrets"])], "may not match secrets; an admin can allow that"),
        (vec![on(&["namespaces"])], "may not match namespaces"),
        (vec![on(&["*"])], "may not have a wildcard"),
        (vec![on(&["serviceaccounts/token"])], "may not match serviceaccounts/token"),
        (vec![saying("a/p", "resource.Get('v1', 'secrets', 's').type")], "may not read secrets"),
        (
            vec![saying("a/p", "resource.Get(resource.ToGVR('v1', 'Secret'), 's').type")],
            "may not read secrets",
        ),
        (
            vec![saying("a/p", "resource.Get('v1', 'configmaps', 'other', 's').kind")],
            "no matching overload",
        ),
        (vec![saying("a/p", "image.GetMetadata('a').tag")], "not available in a namespaced policy"),
        (vec![saying("a/p", &format!("'{}'", "a".repeat(17 << 10)))], "at most 16 KiB"),
        (
            (0..33).map(|n| saying(&format!("a/p{n}"), "''")).collect(),
            "more than 32 namespaced policies",
        ),
    ];
    for (objects, cause) in cases {
        let ran = lint(&objects).await;
        assert_eq!(ran.code, 2, "{cause}: {}", ran.out);
        assert_contains(&ran.err, cause);
    }
    usher(
        &["lint", "--kyverno-namespaced-resources=pods,secrets", "-"],
        on(&["secrets"]).to_string(),
    )
    .await
    .ok();
    let namesakes =
        [saying("a/p", "''"), saying("b/p", "''"), saying("p", "''"), mutating("p", &["Object{}"])];
    assert_contains(&lint(&namesakes).await.ok().out, "4 policies");
}

#[tokio::test]
async fn what_loads_and_is_probably_a_mistake_draws_a_warning() {
    let with = |spec: Value| vec![with_spec(saying("p", "''"), spec)];
    let cases = [
        (
            with(json!({"matchConstraints": rules(&["CREATE"], &["Pod"])})),
            "resourceRules[0].resources: \"Pod\" is not a lower-case plural",
        ),
        (
            with(json!({"matchConstraints": rules(&[], &["pods"])})),
            "resourceRules[0].operations: needs at least one entry",
        ),
        (
            with(json!({"matchConstraints": rules(&["CREATE"], &["deployments"])})),
            r#"did you mean "apps"?"#,
        ),
        (
            with(json!({"autogen": {"podControllers": {"controllers": ["deployment"]}}})),
            r#"did you mean "deployments"?"#,
        ),
        (with(conditions(&["object.?spec.hasValue()"])), "which autogen does not rewrite"),
        (
            vec![saying("team", "''"), lifting("a/e", "teem", json!({}))],
            r#"there is no ValidatingPolicy "teem"; did you mean "team"?"#,
        ),
    ];
    for (objects, warning) in cases {
        let ran = lint(&objects).await;
        assert_eq!(ran.code, 1, "{warning}: {}", ran.err);
        assert_contains(&ran.out, warning);
    }
}

#[tokio::test]
async fn migrate_says_what_will_run_what_changes_and_which_rights_to_add() {
    let objects = [
        saying("p", "resource.Get('v1', 'configmaps', 'a', 'b').kind"),
        with_spec(saying("n", "''"), json!({"matchConstraints": rules(&["UPDATE"], &["nodes"])})),
        lifting("a/e", "p", json!({})),
        older("ClusterPolicy"),
    ];
    let ran = usher(&["migrate", "-"], documents(objects)).await;
    assert_eq!(ran.code, 1);
    for part in [
        "ClusterPolicy/p (-:8): kind: ClusterPolicy is not supported",
        "nodes are left alone, as by Kyverno's default filters",
        "says where they may be. That affects PolicyException/a/e",
        r#"{"apiGroups":[""],"resources":["configmaps"],"verbs":["list","watch"]}"#,
        r#"{"apiGroups":["apps"],"resources":["daemonsets","deployments","statefulsets"],"verbs":["list"]}"#,
        "4 objects: 3 will run, 1 will not",
    ] {
        assert_contains(&ran.out, part);
    }
    assert!(!ran.out.contains("Gatekeeper"), "{}", ran.out);

    let corpus = need!(shared("corpora/kyverno-policies"));
    let ran = usher(&["migrate", corpus.to_str().unwrap()], "").await;
    assert_contains(&ran.out, "106 objects: 102 will run");
    assert_eq!(ran.out.matches("spec.evaluation.mutateExisting: is not supported").count(), 4);
}

#[tokio::test]
async fn an_exception_to_a_namespaced_policy_reads_nothing_with_ushers_rights() {
    for call in ["resource.Get('v1', 'secrets', 'b', 'x')", "image.GetMetadata('app')"] {
        let refs = json!({"policyRefs": [{"name": "own", "kind": "NamespacedValidatingPolicy"}]});
        let exception = kyvernos(
            "PolicyException",
            "a/peek",
            merged(refs, conditions(&[&format!("{call} == null")])),
        );
        let ran = lint(&[saying("a/own", "''"), exception]).await;
        assert_eq!(ran.code, 2);
        assert_contains(&ran.err, "may not call resource or image.GetMetadata");
    }
}
