//! `usher check --explain`.

use serde_json::{Value, json};

use crate::{check::check, harness::fixtures::*};

#[tokio::test]
async fn every_policy_says_why() {
    let with = |name: &str, field: &str, value: Value| {
        let mut policy = policy(name, json!({"validations": requiring("false")}));
        json_patch::merge(&mut policy["spec"], &json!({field: value}));
        policy
    };
    let policies = documents([
        policy(
            "labeller",
            json!({"mutations": configuring("Object{metadata: Object.metadata{labels: {'a': 'b'}}}")}),
        ),
        with("other-kind", "matchConstraints", rules(&["CREATE"], &["secrets"])),
        with(
            "other-labels",
            "matchConstraints",
            json!({"objectSelector": {"matchLabels": {"c": "d"}}}),
        ),
        with(
            "other-users",
            "matchConditions",
            json!([{"name": "ada", "expression": "request.userInfo.username == 'ada'"}]),
        ),
        with("content", "validations", requiring("true")),
        with("lifted", "validations", requiring("false")),
        exception_to("lifted", Value::Null),
        with("strict", "validations", requiring("object.metadata.labels.a == 'c'")),
    ]);
    let ran = check(policies, good_pod().to_string(), &["--explain"]).await;
    let explained =
        Vec::from_iter(ran.out.lines().skip_while(|line| !line.contains("why")).take(11))
            .join("\n");
    let expected = r#"  why   labeller applies, and changes the object
          add /metadata/labels/a = "b"
  why   content applies, and passes
  why   lifted would apply: the exception spared lifts it
  why   other-kind does not apply: none of its resource rules matches CREATE of pods in v1
  why   other-labels does not apply: its objectSelector does not match: c in (d)
  why   other-users does not apply: its matchConditions[0] is false: request.userInfo.username == 'ada'
  why   strict applies, and is violated
          validations[0] is false: object.metadata.labels.a == 'c'
            object.metadata.labels.a = "b"
"#;
    assert_eq!(explained, expected);
}

#[tokio::test]
async fn only_the_values_that_decide_are_shown() {
    let mut pod = pod("web", json!({"example.com/team": "shop"}));
    pod["spec"]["containers"] =
        json!([{"name": "a", "image": "own/a:1"}, {"name": "b", "image": "other/b:1"}]);
    let variables = json!([
        {"name": "all", "expression": "object.spec.containers + object.spec.?initContainers.orValue([])"},
        {"name": "named", "expression": "object.metadata.name == 'api'"},
    ]);
    let cases = [
        (
            "object.spec.containers.all(c, c.image.startsWith('own/'))",
            json!({"object.spec.containers[1].image": "\"other/b:1\""}),
        ),
        ("variables.all.all(i, c, c.name != 'b')", json!({"variables.all[1].name": "\"b\""})),
        (
            "has(object.metadata.name) && has(object.metadata.labels.owner)",
            json!({"object.metadata.labels.owner": null}),
        ),
        (
            "object.spec.?hostPID.orValue(false) || variables.named",
            json!({"object.spec.hostPID": null, "variables.named": "false", "object.metadata.name": "\"web\""}),
        ),
        (
            "object.metadata.labels['example.com/team'] in ['a', 'b']",
            json!({"object.metadata.labels[\"example.com/team\"]": "\"shop\""}),
        ),
        (
            "size(object.spec.containers.filter(c, c.name == 'b')) == 0",
            json!({"object.spec.containers[1].name": "\"b\""}),
        ),
    ];
    let validations =
        Value::from_iter(cases.iter().map(|(expression, _)| json!({"expression": expression})));
    let policy = policy("p", json!({"variables": variables, "validations": validations}));
    let outcome = check(policy.to_string(), pod.to_string(), &["--explain", "-ojson"])
        .await
        .json_lines()
        .remove(0);
    let shown = outcome["explain"][0]["validations"].as_array().unwrap().iter().map(|validation| {
        let values = validation["values"].as_array().unwrap().iter();
        Value::from_iter(values.map(|read| (read["path"].as_str().unwrap(), read["value"].clone())))
    });
    assert_eq!(Vec::from_iter(shown), cases.map(|(_, values)| values));
}
