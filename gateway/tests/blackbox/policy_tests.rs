//! `usher test`.

use serde_json::{Value, json};

use crate::harness::{Folder, Ran, assert_contains, fixtures::*, usher};

pub fn test_of(cases: Value) -> Value {
    json!({"apiVersion": "usher.dev/v1", "kind": "PolicyTest", "metadata": {"name": "t"}, "spec": {"policies": ["../policy.yaml"], "cases": cases}})
}

/// Runs a test that lies in a hidden folder, among files that are no tests.
pub async fn run(policies: impl IntoIterator<Item = Value>, test: &Value, format: &str) -> Ran {
    let files = Folder::new();
    files.write("policy.yaml", String::from_iter(policies.into_iter().map(|it| format!("{it}\n"))));
    files.write("chart/template.yaml", "{{- if .Values.a }}\nb: [\n");
    files.write(".tests/pod.yaml", bad_pod().to_string());
    files.write(".tests/test.yaml", test.to_string());
    usher(&["test", "-o", format, &files.path("")], "").await
}

fn results(ran: &Ran) -> Vec<String> {
    ran.json_lines()
        .iter()
        .map(|it| format!("{} {}", it["result"].as_str().unwrap(), it["reason"].as_str().unwrap()))
        .collect()
}

#[tokio::test]
async fn a_case_passes_only_if_all_that_it_expects_holds() {
    let expectations = [
        (
            json!({"allowed": false, "violations": [{"policy": "team-label", "message": "not\\s+set"}]}),
            "pass ",
        ),
        (
            json!({"allowed": true}),
            "fail expected it to be admitted, but it is refused; unexpected violation of team-label: Team label not set on pod",
        ),
        (
            json!({"violations": []}),
            "fail unexpected violation of team-label: Team label not set on pod",
        ),
        (
            json!({"violations": [{"policy": "team-label"}, {"policy": "other"}]}),
            "fail no violation of other",
        ),
        (
            json!({"violations": [{"policy": "team-label", "message": "^x"}]}),
            "fail no violation of team-label matches \"^x\"; unexpected violation of team-label: Team label not set on pod",
        ),
        (json!({"matched": false}), "fail expected no policy to match, but team-label does"),
    ];
    let cases = expectations.iter().enumerate().map(
        |(n, (expect, _))| json!({"name": format!("c{n}"), "object": "pod.yaml", "expect": expect}),
    );
    let ran = run([team_label()], &test_of(cases.collect()), "json").await;
    assert_eq!(
        (ran.code, results(&ran)),
        (1, expectations.map(|(_, result)| result.to_owned()).to_vec())
    );
    assert!(
        ran.out.starts_with("{\"file\":\"")
            && ran.out.contains(r#".tests/test.yaml","case":"c0","result":"pass","reason":""}"#)
    );
}

#[tokio::test]
async fn a_case_that_no_policy_matches_fails_unless_it_says_so() {
    let case = |name: &str, expect: Value| json!({"name": name, "object": config_map("a", json!({})), "expect": expect});
    let ran = run(
        [team_label()],
        &test_of(json!([
            case("a", json!({"allowed": true})),
            case("b", json!({"matched": false}))
        ])),
        "json",
    )
    .await;
    assert_contains(
        &results(&ran)[0],
        "fail no policy matches; expect `matched: false` if that is meant; team-label: none of its resource rules",
    );
    assert_eq!(results(&ran)[1], "pass ");
    assert_contains(&ran.err, "no case makes validations[0] of team-label fail");
}

#[tokio::test]
async fn every_operation_and_user_can_be_written_without_a_review() {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]});
    let message = "'%s %s/%s %s %s>%s %s %s %s'.format([request.operation, request.resource.resource, request.?subResource.orValue(''), request.name,
        oldObject == null ? '' : oldObject.kind, object == null ? '' : object.kind, request.userInfo.groups[0], namespaceObject.metadata.labels.tier,
        object == null ? '' : string(dyn(object).?command[0].or(dyn(object).?spec.replicas).orValue(oldObject != null && object.spec == oldObject.spec))])";
    let echo = policy(
        "echo",
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false", "messageExpression": message}]}),
    );
    let deployment = |replicas: u8| json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"replicas": replicas}});
    let options = json!({"apiVersion": "v1", "kind": "PodExecOptions", "command": ["sh"]});
    let cases = [
        (
            json!({"object": "pod.yaml", "oldObject": "pod.yaml"}),
            "UPDATE pods/ bad Pod>Pod devs gold true",
        ),
        (json!({"object": "pod.yaml", "operation": "DELETE"}), "DELETE pods/ bad Pod> devs gold"),
        (json!({"oldObject": "pod.yaml"}), "DELETE pods/ bad Pod> devs gold"),
        (
            json!({"object": "pod.yaml", "subResource": "exec", "options": {"command": ["ls"]}}),
            "CONNECT pods/exec bad >PodExecOptions devs gold ls",
        ),
        (
            json!({"object": options, "oldObject": "pod.yaml", "operation": "CONNECT"}),
            "CONNECT pods/exec bad >PodExecOptions devs gold sh",
        ),
        (
            json!({"object": "pod.yaml", "subResource": "eviction"}),
            "CREATE pods/eviction bad >Eviction devs gold false",
        ),
        (
            json!({"object": deployment(3), "oldObject": deployment(1), "subResource": "scale"}),
            "UPDATE deployments/scale web Scale>Scale devs gold 3",
        ),
    ];
    let mut test = test_of(Value::from_iter(cases.iter().enumerate().map(|(n, (case, said))| {
        let mut whole = json!({"name": format!("c{n}"), "user": {"username": "ada", "groups": ["devs"]}, "expect": {"violations": [{"policy": "echo", "message": format!("^{said}$")}]}});
        json_patch::merge(&mut whole, case);
        whole
    })));
    test["spec"]["cluster"] = json!([{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "labels": {"tier": "gold"}}}]);
    assert_eq!(results(&run([echo], &test, "json").await), ["pass "; 7]);
}

#[tokio::test]
async fn a_mutation_that_differs_is_shown_place_by_place() {
    let labeller = policy(
        "labeller",
        json!({"mutations": configuring("Object{metadata: Object.metadata{labels: {'a': 'b', 'c': 'd'}}}")}),
    );
    let case = |name: &str, labels: Value| json!({"name": name, "object": "pod.yaml", "expect": {"object": pod("bad", labels)}});
    let test = test_of(json!([
        case("right", json!({"a": "b", "c": "d"})),
        case("wrong", json!({"a": "x", "e": "f"}))
    ]));
    let ran = run([labeller], &test, "text").await;
    assert_contains(
        &ran.out,
        r#": wrong
        /metadata/labels/a: expected "x", got "b"
        /metadata/labels/c: expected nothing, got "d"
        /metadata/labels/e: expected "f", got nothing

2 cases: 1 passed, 1 failed
"#,
    );
}

#[tokio::test]
async fn what_may_make_a_case_pass_by_accident_is_shown() {
    let small = policy(
        "small",
        json!({"matchConstraints": rules(&["CREATE", "UPDATE"], &["configmaps"]), "validations": requiring("int(object.data.size) < 2")}),
    );
    let sized = |size: &str| config_map("a", json!({"size": size}));
    let changed = |change: Value| {
        let mut object = sized("1");
        json_patch::merge(&mut object, &change);
        object
    };
    let mut test = test_of(json!([
        {"name": "a", "object": changed(json!({"imutable": true})), "oldObject": changed(json!({"dta": {}})), "expect": {"allowed": true}},
        {"name": "b", "object": sized("x"), "expect": {"allowed": false}},
        {"name": "c", "object": sized("3"), "expect": {"object": sized("3")}},
        {"name": "d", "object": sized("1"), "expect": {"object": changed(json!({"metadata": {"namespace": "other"}}))}},
    ]));
    test["spec"]["cluster"] = json!([{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "lables": {"a": "b"}}}]);
    let ran = run([small], &test, "json").await;
    let wrong_namespace = r#"fail /metadata/namespace: expected "other", got "default""#;
    assert_eq!(results(&ran), ["pass ", "pass ", "pass ", wrong_namespace]);
    for note in ["imutable", "in oldObject, ", "small has failed", "small refuses it: no", "lables"]
    {
        assert_contains(&ran.err, note);
    }
}

#[tokio::test]
async fn a_case_that_cannot_run_fails_the_run_and_one_that_asks_to_be_skipped_does_not() {
    let mut case = json!({"name": "a", "object": config_map("a", json!({"size": "1"})), "expect": {"allowed": true}});
    let ran = run([pool("pool")], &test_of(json!([case])), "json").await;
    assert!(ran.code == 1 && results(&ran)[0].starts_with("skip pool: "), "{ran:?}");
    let junit = run([pool("pool")], &test_of(json!([case])), "junit").await.out;
    assert!(junit.contains("errors=\"1\"") && junit.contains("<error "), "{junit}");
    case["skip"] = "needs a cluster".into();
    assert_eq!(
        results(&run([pool("pool")], &test_of(json!([case])), "json").await.ok()),
        ["skip needs a cluster"]
    );
}

#[tokio::test]
async fn a_mistake_in_a_test_is_bad_input_with_its_cause() {
    let right = test_of(json!([{"name": "a", "object": "pod.yaml", "expect": {"allowed": false}}]))
        .to_string();
    for (part, wrong, cause) in [
        ("\"allowed\"", "\"alowed\"", r#"did you mean "allowed"?"#),
        ("{\"allowed\":false}", "{}", "needs at least one of allowed"),
        (
            "{\"allowed\":false}",
            r#"{"violations":[{"policy":"p","message":"("}]}"#,
            "is not a regular expression",
        ),
        ("pod.yaml", "pods.yaml", "cannot read"),
        ("\"object\"", "\"skip\":\"\",\"object\"", "skip: needs a reason"),
        ("\"allowed\"", "\"violations\":null,\"allowed\"", "write [] for none"),
        (
            "\"object\"",
            "\"operation\":\"DELETE\",\"oldObject\":\"pod.yaml\",\"object\"",
            "a DELETE has only an oldObject",
        ),
        ("policy.yaml", ".tests/pod.yaml", "hold no policy to enforce"),
        ("PolicyTest", "PolicyTests", "kind PolicyTest"),
        ("PolicyTest", "Other", "kind PolicyTest"),
        ("\"kind\":\"PolicyTest\",", "", "kind PolicyTest"),
        ("usher.dev/v1", "example.com/v1", "found no PolicyTest"),
        ("\"object\"", "\"operation\":\"UPDATE\",\"object\"", "needs an object and an oldObject"),
        ("\"object\"", "\"subResource\":\"exce\",\"object\"", "pods has no subresource \"exce\""),
        (
            "\"object\"",
            "\"subResource\":\"exec\",\"operation\":\"CREATE\",\"object\"",
            "it has CONNECT",
        ),
    ] {
        let ran = run(
            [team_label()],
            &serde_json::from_str(&right.replace(part, wrong)).unwrap(),
            "json",
        )
        .await;
        assert_eq!((ran.code, ran.out.as_str()), (2, ""), "{wrong}");
        assert_contains(&ran.err, cause);
    }
}
