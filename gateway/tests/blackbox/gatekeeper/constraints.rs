//! What constraints match, see and say.

use serde_json::{Value, json};

use super::*;
use crate::harness::{Usher, assert_contains};

const IGNORED: &str = "admission.gatekeeper.sh/ignore";

async fn serve(objects: &[Value], flags: &[&str]) -> Usher {
    Usher::with_policies(&documents(objects.to_vec()), flags).await
}

#[tokio::test]
async fn each_criterion_of_match_holds_as_under_gatekeeper() {
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "role"}});
    let objects = [
        within("shop", pod("web-1", json!({"tier": "web"}))),
        within("lab", config_map("settings", json!({}))),
        namespace("shop", json!({"paid": "yes"})),
        namespace("lab", json!({})),
        role,
    ];
    let cases = [
        (json!({}), "web-1 settings shop lab role"),
        (json!({"kinds": [{"apiGroups": ["*"], "kinds": ["Pod", "ClusterRole"]}]}), "web-1 role"),
        (
            json!({"kinds": [{"apiGroups": ["apps"], "kinds": ["Pod"]}, {"kinds": ["Namespace"]}]}),
            "shop lab",
        ),
        (json!({"kinds": [{"apiGroups": [""]}]}), "web-1 settings shop lab"),
        (json!({"scope": "Cluster"}), "shop lab role"),
        (json!({"scope": "Namespaced"}), "web-1 settings"),
        (json!({"scope": "namespaced"}), "web-1 settings shop lab role"),
        (json!({"namespaces": ["sh*"]}), "web-1 shop role"),
        (json!({"excludedNamespaces": ["*ho*"]}), "settings lab role"),
        (json!({"labelSelector": {"matchLabels": {"tier": "web"}}}), "web-1"),
        (json!({"namespaceSelector": {"matchLabels": {"paid": "yes"}}}), "web-1 shop role"),
        (json!({"name": "*-1"}), "web-1"),
        (json!({"name": "web"}), ""),
        (json!({"source": "Original", "namespaces": ["lab"], "scope": "Namespaced"}), "settings"),
        (json!({"source": "Generated"}), ""),
    ];
    let mut policies = vec![refusing("No")];
    for (index, (criteria, _)) in cases.iter().enumerate() {
        policies.push(constraint("No", &format!("c{index}"), json!({"match": criteria})));
    }
    let found = violations(&policies, &objects).await.concat();
    for (index, (criteria, expected)) in cases.iter().enumerate() {
        let own = found.iter().filter(|line| line.starts_with(&format!("No/c{index} ")));
        let names = Vec::from_iter(own.map(|line| line.rsplit(' ').next().unwrap()));
        assert_eq!(names.join(" "), *expected, "{criteria}");
    }
}

#[tokio::test]
async fn a_namespace_that_is_not_known_is_a_violation_of_a_selector() {
    let selector = json!({"match": {"namespaceSelector": {"matchLabels": {"a": "b"}}}});
    let found = violations(
        &[
            template("Never", "violation[x] { x := input.absent }"),
            constraint("Never", "c", selector),
        ],
        &[good_pod()],
    )
    .await;
    assert_contains(&found[0][0], r#"needs the Namespace "default", which is not known"#);
}

#[tokio::test]
async fn the_old_object_the_kind_of_a_subresource_and_a_generated_name_match() {
    let gateway = serve(
        &[
            saying("Say", "input.review.operation"),
            constraint(
                "Say",
                "label",
                json!({"match": {"labelSelector": {"matchLabels": {"old": "yes"}}}}),
            ),
            constraint(
                "Say",
                "scale",
                json!({"match": {"kinds": [{"apiGroups": ["autoscaling"], "kinds": ["Scale"]}]}}),
            ),
            constraint("Say", "name", json!({"match": {"name": "job-*"}})),
        ],
        &[],
    )
    .await;
    let message =
        async |review: Value| gateway.ask("/validate", &review).await["status"]["message"].take();
    let old = pod("a", json!({"old": "yes"}));
    let unlabelling = review("UPDATE", "pods", pod("a", json!({})), old.clone());
    assert_eq!(message(unlabelling.clone()).await, r#"[label] "UPDATE""#);
    assert_eq!(
        message(merged(unlabelling, json!({"request": {"subResource": "status"}}))).await,
        Value::Null
    );
    assert_eq!(message(review("DELETE", "pods", Value::Null, old)).await, r#"[label] "DELETE""#);
    let scale =
        json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "web"}});
    let scaling = json!({"request": {"resource": {"group": "apps"}, "subResource": "scale"}});
    assert_eq!(
        message(merged(review("UPDATE", "deployments", scale.clone(), scale), scaling)).await,
        r#"[scale] "UPDATE""#
    );
    let generated = merged(good_pod(), json!({"metadata": {"name": null, "generateName": "job-"}}));
    assert_eq!(message(creation(generated)).await, r#"[name] "CREATE""#);
}

#[tokio::test]
async fn each_action_is_taken_at_its_enforcement_point_in_gatekeepers_words() {
    let scoped = |all: &[(&str, &str)]| {
        let actions = all.iter().map(
            |(action, point)| json!({"action": action, "enforcementPoints": [{"name": point}]}),
        );
        json!({"enforcementAction": "scoped", "scopedEnforcementActions": Vec::from_iter(actions)})
    };
    let policies = [
        template("Two", r#"violation[{"msg": m}] { m := ["one\nline", "two"][_] }"#),
        refusing("No"),
        cel_template("Cel", json!({"validations": [{"expression": "false", "message": "by CEL"}]})),
        constraint("Two", "denies", Value::Null),
        constraint("No", "warns", json!({"enforcementAction": "warn"})),
        constraint("No", "records", json!({"enforcementAction": "dryrun"})),
        constraint(
            "No",
            "mixed",
            scoped(&[("warn", "validation.gatekeeper.sh"), ("deny", "gator.gatekeeper.sh")]),
        ),
        constraint("No", "audited", scoped(&[("deny", "audit.gatekeeper.sh")])),
        constraint("No", "no-vap", scoped(&[("deny", "vap.k8s.io")])),
        constraint("Cel", "vap", scoped(&[("deny", "vap.k8s.io")])),
    ];
    let answer = serve(&policies, &[]).await.ask("/validate", &creation(pod("a", json!({})))).await;
    assert_eq!(answer["status"]["code"], 403);
    assert_eq!(answer["status"]["message"], "[vap] by CEL\n[denies] one line\n[denies] two");
    assert_eq!(answer["warnings"], json!(["[mixed] Pod a", "[warns] Pod a"]));
    assert_contains(
        answer["auditAnnotations"]["validation_failure"].as_str().unwrap(),
        "No/records",
    );
    let offline = violations(&policies, &[pod("a", json!({}))]).await.concat();
    assert_eq!(
        offline[..3],
        ["No/mixed Deny: Pod a", "No/records Audit: Pod a", "No/warns Warn: Pod a"]
    );
    assert_eq!(offline.len(), 5);
}

#[tokio::test]
async fn rego_sees_the_review_and_the_parameters_with_their_defaults() {
    let limits =
        json!({"type": "object", "properties": {"max": {"type": "integer", "default": 3}}});
    let schema = json!({"type": "object", "properties": {"mode": {"type": "string", "default": "strict"}, "limits": limits}});
    let seen = "[input.parameters, input.review.object.metadata.name, input.review.oldObject != null, input.review.namespaceObject.metadata.labels.a]";
    let gateway = serve(
        &[
            with_schema(saying("Say", seen), schema),
            constraint("Say", "a", Value::Null),
            constraint("Say", "b", json!({"parameters": {"mode": null}})),
            constraint("Say", "c", json!({"parameters": {"mode": "lax", "limits": {}}})),
            namespace("shop", json!({"a": "b"})),
        ],
        &[],
    )
    .await;
    let answer = gateway
        .ask("/validate", &review("DELETE", "pods", Value::Null, pod("gone", json!({}))))
        .await;
    let expected =
        [("a", "{}"), ("b", r#"{"mode":"strict"}"#), ("c", r#"{"limits":{"max":3},"mode":"lax"}"#)]
            .map(|(name, parameters)| format!(r#"[{name}] [{parameters},"gone",true,"b"]"#));
    assert_eq!(answer["status"]["message"], expected.join("\n"));
}

#[tokio::test]
async fn violations_collapse_errors_refuse_and_an_endless_rule_fails_as_the_flag_says() {
    let many = r#"
        violation[{"msg": "a", "other": n}] { n := [1, 2][_] }
        violation[{"msg": "a", "details": {}}] { true }
        violation[{"msg": "b", "details": n}] { n := [1, 2][_] }
        violation[{"details": "no message"}] { true }
        violation[{"msg": msg}] { msg := upper(input.review.object) }"#;
    let conflict = "f(_) = 1\nf(_) = 2\nviolation[{\"msg\": \"x\"}] { f(1) }";
    let policies = [
        template("Many", many),
        template("Odd", conflict),
        constraint("Many", "c", json!({})),
        constraint("Odd", "c", json!({})),
    ];
    let found = violations(&policies, &[good_pod()]).await.concat();
    assert_eq!(found[..3], ["Many/c Deny: a", "Many/c Deny: b", "Many/c Deny: b"]);
    assert_contains(&found[3], "multiple outputs");
    assert_eq!(found.len(), 4);

    let endless =
        r#"violation[{"msg": "x"}] { r := numbers.range(1, 9999); r[_] + r[_] + r[_] < 0 }"#;
    let policies = [template("Slow", endless), constraint("Slow", "c", json!({}))];
    for (failure_policy, allowed) in [("Ignore", true), ("Fail", false)] {
        let gateway = serve(&policies, &["--gatekeeper-failure-policy", failure_policy]).await;
        let answer = gateway.ask("/validate?timeout=30s", &creation(good_pod())).await;
        assert_eq!(answer["allowed"], allowed);
        assert_contains(&answer.to_string(), "ran out of its cost budget");
    }
}

#[tokio::test]
async fn cel_wins_over_rego_and_has_its_own_variables_conditions_and_failure_policy() {
    let named = "variables.anyObject.metadata.name + ' ' + string(variables.params == null) + ' ' + string(object == null)";
    let always = json!([{"expression": "false", "messageExpression": named}]);
    let failing = json!([{"expression": "variables.anyObject.absent"}]);
    let never = json!([{"name": "never", "expression": "variables.no"}]);
    let variables = json!([{"name": "no", "expression": "false"}]);
    let sources = [
        ("Plain", json!({"validations": always})),
        (
            "Singular",
            json!({"validations": always, "variables": variables, "matchCondition": never}),
        ),
        (
            "Plural",
            json!({"validations": always, "variables": variables, "matchConditions": never}),
        ),
        ("Fails", json!({"validations": failing})),
        ("Ignores", json!({"validations": failing, "failurePolicy": "Ignore"})),
    ];
    let both = |(kind, source): (&str, Value)| {
        [cel_template(kind, source), constraint(kind, &kind.to_lowercase(), json!({}))]
    };
    let gateway = serve(&sources.map(both).concat(), &[]).await;
    let answer =
        gateway.ask("/validate", &review("DELETE", "pods", Value::Null, pod("a", json!({})))).await;
    let lines = Vec::from_iter(answer["status"]["message"].as_str().unwrap().lines());
    assert_contains(
        lines[0],
        "[fails] expression 'variables.anyObject.absent' resulted in error: no such key",
    );
    assert_eq!(lines[1..], ["[plain] a true true", "[plural] a true true"]);
    assert_contains(answer["warnings"][0].as_str().unwrap(), "not checked by Ignores/ignores");
}

#[tokio::test]
async fn a_template_and_the_installation_both_narrow_the_operations() {
    let mut on_updates = refusing("Updates");
    on_updates["spec"]["targets"][0]["operations"] = json!(["UPDATE", "DELETE"]);
    let policies = [on_updates, constraint("Updates", "c", json!({}))];
    let gateway = serve(&policies, &["--gatekeeper-operations=CREATE,UPDATE"]).await;
    for (operation, allowed) in [("CREATE", true), ("UPDATE", false), ("DELETE", true)] {
        let answer =
            gateway.ask("/validate", &review(operation, "pods", good_pod(), good_pod())).await;
        assert_eq!(answer["allowed"], allowed, "{operation}");
    }
}

#[tokio::test]
async fn the_config_and_the_ignore_label_exempt_and_only_listed_namespaces_take_the_label() {
    let exclusions = json!({"match": [
        {"excludedNamespaces": ["free-*"], "processes": ["*"]},
        {"excludedNamespaces": ["unmutated"], "processes": ["mutation-webhook", "audit"]},
    ]});
    let policies = [
        refusing("No"),
        constraint("No", "c", on(&["Pod"])),
        assign("label", "metadata.labels.seen", json!("yes")),
        config(exclusions),
        namespace("ignored", json!({IGNORED: "yes"})),
    ];
    let gateway = serve(&policies, &["--gatekeeper-exempt-namespaces=infra-*"]).await;
    for (name, is_judged, is_mutated) in [
        ("shop", true, true),
        ("free-1", false, false),
        ("unmutated", true, false),
        ("ignored", false, false),
    ] {
        let review = review_in(name, creation(good_pod()));
        assert_eq!(gateway.ask("/validate", &review).await["allowed"], !is_judged, "{name}");
        assert_eq!(
            gateway.ask("/mutate", &review).await["patch"].is_string(),
            is_mutated,
            "{name}"
        );
    }
    for (name, had_it, allowed) in [
        ("shop", false, false),
        ("shop", true, true),
        ("infra-1", false, true),
        ("gatekeeper-system", false, true),
    ] {
        let old = namespace(name, if had_it { json!({IGNORED: "a"}) } else { json!({}) });
        let review = review_in(
            name,
            review("UPDATE", "namespaces", namespace(name, json!({IGNORED: "b"})), old),
        );
        assert_eq!(gateway.ask("/validate", &review).await["allowed"], allowed, "{name}");
    }
}

#[tokio::test]
async fn an_exception_lifts_a_constraint_by_its_kind_and_name() {
    let in_lab =
        json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "lab"}}});
    let exception = merged(exception_to("No/c", in_lab), json!({"metadata": {"name": "lab"}}));
    let policies = [refusing("No"), constraint("No", "c", json!({})), exception];
    let found = outcomes(&policies, &[within("lab", good_pod()), good_pod()]).await;
    assert_eq!([&found[0]["allowed"], &found[1]["allowed"]], [true, false]);
    assert_eq!(found[0]["excepted"][0]["policy"], "No/c");
}

#[tokio::test]
async fn a_workload_is_judged_only_through_an_expansion_and_after_the_mutators() {
    let seen = "[input.review.object.metadata.name, input.review.namespace, input.review.operation, input.review.object.spec.priority]";
    let mut policies = vec![
        saying("Say", seen),
        constraint("Say", "c", on(&["Pod"])),
        assign("p", "spec.priority", json!(7)),
    ];
    let workloads = [within("shop", deployment("web")), cron_job("nightly")];
    assert_eq!(violations(&policies, &workloads).await.concat(), [""; 0]);

    let to_jobs = json!({"spec": {"templateSource": "spec.jobTemplate", "generatedGVK": {"group": "batch", "kind": "Job"}}});
    policies.extend([
        expansion("deployments", "apps", "Deployment"),
        merged(expansion("jobs", "batch", "Job"), json!({"spec": {"enforcementAction": "warn"}})),
        merged(expansion("cron", "batch", "CronJob"), to_jobs),
        constraint("Say", "real", merged(on(&["Pod"]), json!({"match": {"source": "Original"}}))),
    ]);
    assert_eq!(
        violations(&policies, &workloads).await,
        [
            [r#"Say/c Deny: [Implied by deployments] ["web-pod","shop","",7]"#],
            [r#"Say/c Warn: [Implied by jobs] ["nightly-job-pod","default","",7]"#],
        ]
    );
    policies[3]["spec"]["templateSource"] = "spec.absent".into();
    assert_contains(
        &violations(&policies, &workloads).await[0][0],
        "deployments finds no map at spec.absent",
    );
}
