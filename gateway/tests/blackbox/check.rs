//! `usher check`.

use serde_json::{Value, json};

use crate::harness::{Folder, Ran, assert_contains, fixtures::*, usher};

pub async fn check(policies: impl AsRef<[u8]>, input: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
    let files = Folder::new();
    usher(
        &[&["check", "--policies", &files.write("policies.yaml", policies), "-"], flags].concat(),
        input,
    )
    .await
}

pub async fn outcomes(policies: impl AsRef<[u8]>, input: impl AsRef<[u8]>) -> Vec<Value> {
    let ran = check(policies, input, &["-o", "json"]).await;
    assert_ne!(ran.code, 2, "{}", ran.err);
    ran.json_lines()
}

fn messages(outcome: &Value) -> Vec<&str> {
    outcome["violations"]
        .as_array()
        .unwrap()
        .iter()
        .map(|violation| violation["message"].as_str().unwrap())
        .collect()
}

#[tokio::test]
async fn json_output_is_the_contracts() {
    let ran = check(
        shipped("team-label"),
        pod("web", json!({})).to_string(),
        &["-o", "json", "-n", "shop"],
    )
    .await;
    let expected = r#"{"file":"-","line":1,"kind":"Pod","namespace":"shop","name":"web","allowed":false,"violations":[{"policy":"team-label","action":"Deny","code":422,"message":"Team label not set on pod"}],"skipped":[],"patch":[]}"#;
    assert_eq!((ran.code, ran.out.trim_end()), (1, expected));
}

#[tokio::test]
async fn text_output_gives_file_and_line() {
    let ran = check(shipped("team-label"), documents([good_pod(), bad_pod()]), &[]).await;
    let expected = "-:2: Pod default/good: admitted\n-:4: Pod default/bad: refused\n  deny  team-label: Team label not set on pod\n\n2 objects: 1 admitted, 1 refused\n";
    assert_eq!(ran.out, expected);
    assert_contains(
        &ran.err,
        "a namespace that no file describes has only kubernetes.io/metadata.name",
    );
}

#[tokio::test]
async fn a_namespace_is_not_shown_as_lying_in_itself() {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}});
    let ran = check(shipped("team-label"), namespace.to_string(), &[]).await;
    assert_contains(&ran.out, "Namespace shop: admitted");
}

#[tokio::test]
async fn a_files_name_cannot_forge_a_line_or_drive_the_terminal() {
    let files = Folder::new();
    let broken = files.write("a\nerror: b\u{202e}.yaml", "{");
    let ran = check(shipped("team-label"), "", &[&broken]).await;
    assert_contains(&ran.err, "a error: b .yaml");
}

#[tokio::test]
async fn only_what_an_ephemeral_container_can_have_draws_the_warning_about_them() {
    for (field, is_warned_of) in [("securityContext", true), ("readinessProbe", false)] {
        let expression = format!("object.spec.containers.all(c, has(c.{field}))");
        let policy = policy("p", json!({"validations": requiring(&expression)}));
        let ran = check(policy.to_string(), good_pod().to_string(), &[]).await;
        assert_eq!(ran.err.contains("kubectl debug"), is_warned_of, "{}", ran.err);
    }
}

#[tokio::test]
async fn a_demand_cannot_depend_on_the_time() {
    let mut timed = pool("p");
    timed["spec"]["capacity"]["demand"] = "now().getHours()".into();
    let ran = check(timed.to_string(), good_pod().to_string(), &[]).await;
    assert_contains(&ran.err, "may not call now()");
}

#[tokio::test]
async fn folders_lists_and_reviews_are_read_in_order() {
    let files = Folder::new();
    files.write(
        "in/a.json",
        format!(
            "{:#}",
            json!({"apiVersion": "v1", "kind": "List", "items": [good_pod(), bad_pod()]})
        ),
    );
    files.write(
        "in/b/c.jsonl",
        format!(
            "{}\n{}\n",
            creation(pod("c1", json!({}))),
            creation(pod("c2", json!({"team": "x"})))
        ),
    );
    files.write("in/README.md", "not a manifest");
    let ran = usher(
        &[
            "check",
            "-ojson",
            "--policies",
            &files.write("p.yaml", shipped("team-label")),
            &files.path("in"),
        ],
        "",
    )
    .await;
    let seen: Vec<_> = ran
        .json_lines()
        .iter()
        .map(|line| format!("{} {} {}", line["name"], line["line"], line["allowed"]))
        .collect();
    assert_eq!(
        seen,
        [r#""good" 4 true"#, r#""bad" 22 false"#, r#""c1" 1 false"#, r#""c2" 2 true"#]
    );
}

#[tokio::test]
async fn a_workloads_pod_is_evaluated_too_but_not_a_reviews() {
    let job = json!({"spec": {"template": bad_pod()}});
    let cron = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": {"jobTemplate": job}});
    let outcomes = outcomes(
        shipped("team-label"),
        documents([cron.clone(), review("CREATE", "cronjobs", cron, Value::Null)]),
    )
    .await;
    assert_eq!(
        (&outcomes[0]["allowed"], &outcomes[0]["violations"][0]["via"]),
        (&json!(false), &json!("spec.jobTemplate.spec.template"))
    );
    assert_eq!(outcomes[1]["allowed"], true);
}

#[tokio::test]
async fn a_policy_that_cannot_be_evaluated_offline_is_named() {
    let rule = json!({"apiGroups": ["autoscaling"], "apiVersions": ["v2"], "operations": ["CREATE"], "resources": ["horizontalpodautoscalers"]});
    let policy = policy(
        "v2-only",
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": requiring("has(object.spec.metrics)")}),
    );
    let older = json!({"apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"}});
    let ran = check(policy.to_string(), older.to_string(), &[]).await;
    assert_eq!(ran.code, 3);
    assert_contains(&ran.out, "skip  v2-only: it is written for another API version than v1");
    check(policy.to_string(), older.to_string(), &["--allow-skipped"]).await.ok();

    let mut selective = labelling("v2-only", "a", "'b'", "Never");
    selective["spec"]["matchConstraints"] =
        json!({"resourceRules": [rule], "objectSelector": {"matchLabels": {"opted": "in"}}});
    check(selective.to_string(), older.to_string(), &[]).await.ok();
}

#[tokio::test]
async fn bad_or_empty_input_is_an_error_with_its_place() {
    for (input, cause) in [
        ("", "standard input holds no object"),
        ("# only a comment\n---\n", "standard input holds no object"),
        ("apiVersion: v1\nkind: Pod\nmetadata:\n  name: [a\n", "not valid YAML"),
        ("---\n\nreplicas: 3\n", "-:3: not a Kubernetes object: kind is missing"),
        ("{apiVersion: v1, kind: Pod, metadata: {}}", "-:1: metadata.name is missing"),
        (
            "{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {team: yes}}}",
            "metadata.labels must hold text only",
        ),
        (
            "{apiVersion: app/v1, kind: Deployment}",
            r#"Kubernetes has no kind "Deployment" in "app/v1""#,
        ),
        ("{apiVersion: v1, kind: Namespace, metadata: 3}", "metadata.name is missing"),
        ("{apiVersion: admission.k8s.io/v1, kind: AdmissionReview}", "request is missing"),
    ] {
        let ran = check(shipped("team-label"), input, &[]).await;
        assert_eq!((ran.code, ran.out.as_str()), (2, ""), "{input}");
        assert_contains(&ran.err, cause);
    }
}

#[tokio::test]
async fn a_misspelling_in_a_policy_is_an_error_with_a_suggestion() {
    for (right, wrong, said) in [
        (
            "namespaceSelector",
            "namespaceSelecter",
            r#":11: AdmissionPolicy "team-label": spec.matchConstraints.namespaceSelecter: unknown field "namespaceSelecter"; did you mean "namespaceSelector"?"#,
        ),
        ("[Deny]", "[deny]", r#"unknown value "deny"; did you mean "Deny"?"#),
        ("kind: AdmissionPolicy", "kind: AdmisionPolicy", r#"did you mean "AdmissionPolicy"?"#),
        ("[pods]", "[Pod]", r#""Pod" is not a lower-case plural"#),
        ("has(object", "lookups.pods.list() == [] && has(object", "has no lookup 'pods'"),
        (
            "      message:",
            "      expression: 'true'\n      message:",
            r#""expression" is given twice"#,
        ),
    ] {
        let ran =
            check(shipped("team-label").replace(right, wrong), good_pod().to_string(), &[]).await;
        assert_eq!(ran.code, 2, "{wrong}");
        assert_contains(&ran.err, said);
    }
}

/// A Pod with labels, but none for its team.
fn labelled_pod() -> String {
    pod("web", json!({"app": "web"})).to_string()
}

fn labelling(name: &str, key: &str, value: &str, reinvocation: &str) -> Value {
    let expression =
        format!("Object{{metadata: Object.metadata{{labels: {{'{key}': string({value})}}}}}}");
    policy(
        name,
        json!({"reinvocationPolicy": reinvocation, "mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}}]}),
    )
}

#[tokio::test]
async fn mutators_run_in_name_order_and_before_validators() {
    let policies = documents([
        labelling("c", "team", "object.metadata.labels['x/b'] + 'c'", "Never"),
        labelling("b", "x/b", "'b'", "Never"),
        labelling("a", "late", "object.metadata.labels.?team.orValue('none')", "IfNeeded"),
    ]);
    let outcome = outcomes(shipped("team-label") + &policies, labelled_pod()).await.remove(0);
    let add = |key: &str, value: &str| json!({"op": "add", "path": format!("/metadata/labels/{key}"), "value": value});
    assert_eq!(outcome["patch"], json!([add("late", "bc"), add("team", "bc"), add("x~1b", "b")]));
    assert_eq!((&outcome["allowed"], &outcome["warnings"]), (&json!(true), &Value::Null));
}

#[tokio::test]
async fn reinvocation_does_not_undo_a_refusal() {
    let policies = documents([
        labelling("a", "copy", "object.metadata.labels.team", "IfNeeded"),
        labelling("b", "team", "'shop'", "Never"),
    ]);
    let outcome = outcomes(policies, labelled_pod()).await.remove(0);
    assert_eq!(outcome["allowed"], false);
    assert_contains(messages(&outcome)[0], "no such key: team");
}

#[tokio::test]
async fn a_mutation_that_changes_its_own_output_is_warned_of() {
    let growing = labelling("prefix", "team", "'x' + object.metadata.labels.team", "Never");
    let outcome = outcomes(growing.to_string(), good_pod().to_string()).await.remove(0);
    assert_eq!(
        outcome["warnings"],
        json!(["prefix: changes its own output when it runs again, at /metadata/labels/team"])
    );
}

#[tokio::test]
async fn a_mutator_without_deny_changes_nothing() {
    let mut trial = labelling("trial", "team", "'new'", "Never");
    trial["spec"]["validationActions"] = json!(["Warn"]);
    let outcome = outcomes(trial.to_string(), good_pod().to_string()).await.remove(0);
    assert_eq!(
        (messages(&outcome), &outcome["patch"]),
        (vec!["would change /metadata/labels/team"], &json!([]))
    );
}

#[tokio::test]
async fn parameters_variables_and_the_namespace_reach_expressions() {
    let limit = |name: &str, max: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "default", "labels": {"limit": "yes"}}, "data": {"max": max}});
    let spec = json!({
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}, "paramRef": {"selector": {"matchLabels": {"limit": "yes"}}},
        "variables": [{"name": "unused", "expression": "object.missing"}, {"name": "length", "expression": "size(object.metadata.name)"}],
        "validations": [
            {"expression": "variables.length <= int(params.data.max)", "messageExpression": "params.metadata.name + ' in ' + namespaceObject.metadata.name"},
            {"expression": "params.data.max != '9'", "messageExpression": "'two\\nlines'"},
        ],
    });
    let policies =
        documents([policy("limits", spec), limit("a", "1"), limit("b", "2"), limit("c", "9")]);
    let mut elsewhere = good_pod();
    elsewhere["metadata"]["namespace"] = "other".into();
    let outcomes = outcomes(policies, documents([good_pod(), elsewhere])).await;
    assert_eq!(
        messages(&outcomes[0]),
        ["a in default", "b in default", "failed expression: params.data.max != '9'"]
    );
    assert_eq!(
        messages(&outcomes[1]),
        [
            "failed to configure binding: no params found for policy binding with `Deny` parameterNotFoundAction: there is no ConfigMap with the labels limit in (yes)"
        ]
    );
}

#[tokio::test]
async fn a_quantity_is_text_as_the_api_server_sends_it() {
    let mut pod = good_pod();
    pod["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": 1}});
    let small = policy(
        "small",
        json!({"validations": requiring("quantity(object.spec.containers[0].resources.limits.cpu).isLessThan(quantity('2'))")}),
    );
    check(small.to_string(), pod.to_string(), &[]).await.ok();
}

#[tokio::test]
async fn a_patch_of_the_wrong_type_is_the_policys_error() {
    for (path, value, place) in [
        ("/spec/containers/0/args", "'text'", ""),
        ("/spec/priority", "1.5", ""),
        ("/spec/overhead", "{'cpu': true}", "/cpu"),
    ] {
        let expression = format!("[JSONPatch{{op: 'add', path: '{path}', value: {value}}}]");
        let patch = json!({"patchType": "JSONPatch", "jsonPatch": {"expression": expression}});
        let typed = policy("typed", json!({"mutations": [patch]}));
        let outcome = outcomes(typed.to_string(), good_pod().to_string()).await.remove(0);
        assert_eq!(messages(&outcome), [format!("a mutation gave {path}{place} the wrong type")]);
    }
}

#[tokio::test]
async fn a_parameter_without_a_namespace_serves_beside_a_namespaces_own() {
    let rule = |name: &str, namespace: Value| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}});
    let with = |reference: Value| {
        let spec = json!({
            "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}, "paramRef": reference,
            "validations": [{"expression": "false", "messageExpression": "params.metadata.name + ''"}],
        });
        let own = rule("a", "default".into());
        documents([policy("p", spec), own, rule("a", Value::Null), rule("b", Value::Null)])
    };
    let outcome = outcomes(with(json!({"selector": {}})), good_pod().to_string()).await.remove(0);
    assert_eq!(messages(&outcome), ["a", "b"]);

    let absent = with(json!({"name": "c", "parameterNotFoundAction": "Allow"}));
    assert_contains(&check(absent, good_pod().to_string(), &[]).await.ok().err, "no file holds");
}

#[tokio::test]
async fn an_exception_for_a_namespace_lifts_nothing_outside_it() {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["*"]});
    let nothing =
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": requiring("false")});
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": "default"}});
    let policies = documents([
        policy("nothing", nothing),
        exception_to("nothing", json!({"namespaceSelector": selector})),
    ]);
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "all"}});
    let outcomes = outcomes(policies, documents([good_pod(), role])).await;
    assert_eq!([&outcomes[0]["allowed"], &outcomes[1]["allowed"]], [true, false]);
}
