//! What is refused when it loads, and what draws a warning.

use serde_json::{Value, json};

use super::*;
use crate::harness::{assert_contains, usher};

fn with_libs(mut template: Value, libs: &[&str]) -> Value {
    template["spec"]["targets"][0]["libs"] = json!(libs);
    template
}

fn in_v1(rego: &str) -> Value {
    let mut template = template("T", "");
    let source = json!({"version": "v1", "rego": format!("package t\n{rego}")});
    template["spec"]["targets"] = json!([{"target": "admission.k8s.gatekeeper.sh", "code": [{"engine": "Rego", "source": source}]}]);
    template
}

#[tokio::test]
async fn a_mistake_is_refused_with_its_field_and_its_cause() {
    let schema = json!({"type": "object", "required": ["max"], "properties": {
        "max": {"type": "integer", "minimum": 1}, "mode": {"type": "string", "enum": ["a"]},
        "names": {"type": "array", "maxItems": 1, "items": {"type": "string", "pattern": "^[a-z]+$"}},
    }});
    let limited = |parameters: Value| {
        vec![
            with_schema(refusing("T"), schema.clone()),
            constraint("T", "c", json!({"parameters": parameters})),
        ]
    };
    let constrained = |spec: Value| vec![refusing("T"), constraint("T", "c", spec)];
    let typed = |schema: Value| vec![with_schema(refusing("T"), schema)];
    let provider = json!({"apiVersion": "externaldata.gatekeeper.sh/v1beta1", "kind": "Provider", "metadata": {"name": "p"}});
    let external = json!({"assign": {"externalData": {"provider": "p"}}});
    let cases = [
        (vec![saying("T", "http.send({})")], "line 2, column 47: the built-in function http.send"),
        (vec![saying("T", "external_data({})")], "write an AdmissionPolicy with remote"),
        (vec![saying("T", "io.jwt.decode(\"\")")], "io.jwt.decode"),
        (vec![saying("T", "data.secrets")], "under data, only lib and inventory may be read"),
        (vec![template("T", "deny[x] { x := 1 }")], "spec.targets[0].rego: has no rule violation"),
        (
            vec![with_libs(refusing("T"), &["package helpers"])],
            "libs[0]: needs a package under lib",
        ),
        (vec![with_libs(refusing("T"), &["package lib.a\nf(x) {"])], "libs[0]: line 2"),
        (vec![in_v1("violation[x] { x := 1 }")], "code[0].source.rego: line 2"),
        (
            vec![merged(refusing("T"), json!({"metadata": {"name": "ts"}}))],
            r#"must be "t", the lower case of the kind"#,
        ),
        (
            vec![merged(refusing("T"), json!({"apiVersion": "templates.gatekeeper.sh/v2"}))],
            "must be templates.gatekeeper.sh/v1",
        ),
        (
            vec![merged(refusing("T"), json!({"kind": "ConstraintTemplates"}))],
            r#"did you mean "ConstraintTemplate"?"#,
        ),
        (
            vec![with_schema(refusing("T"), json!({"properties": {}}))],
            "openAPIV3Schema: needs a type",
        ),
        (typed(json!({"type": "string", "required": true})), "required: must be a list of names"),
        (typed(json!({"type": "array", "uniqueItems": true})), "uniqueItems: cannot be true"),
        (
            typed(
                json!({"type": "object", "additionalProperties": false, "properties": {"a": {}}}),
            ),
            "additionalProperties: cannot stand beside properties",
        ),
        (vec![refusing("T"), constraint("T", &"c".repeat(64), json!({}))], "at most 63 characters"),
        (vec![cel_template("T", json!({"validation": []}))], r#"did you mean "validations"?"#),
        (
            vec![cel_template("T", json!({"validations": [{"expression": "authorizer"}]}))],
            "validations[0].expression",
        ),
        (
            vec![cel_template("T", json!({"variables": [{"name": "params", "expression": "1"}]}))],
            "is reserved",
        ),
        (
            vec![refusing("Labels"), constraint("Label", "c", json!({}))],
            r#"defines it; did you mean "Labels"?"#,
        ),
        (constrained(json!({"match": {"namespace": ["a"]}})), r#"did you mean "namespaces"?"#),
        (
            constrained(json!({"match": {"namespaces": ["a*b"]}})),
            "with * only at its start or its end",
        ),
        (constrained(json!({"enforcementAction": "Deny"})), r#"did you mean "deny"?"#),
        (
            constrained(json!({"enforcementAction": "scoped"})),
            "scopedEnforcementActions: needs at least one",
        ),
        (limited(json!({})), "spec.parameters.max: is missing"),
        (limited(json!({"max": "1"})), "spec.parameters.max: must be an integer"),
        (limited(json!({"max": 0})), "must be at least 1"),
        (limited(json!({"max": 1, "mode": "b"})), r#""b" is none of "a""#),
        (limited(json!({"max": 1, "names": ["A"]})), "names[0]: does not match the pattern"),
        (limited(json!({"max": 1, "names": ["a", "b"]})), "may have at most 1 items"),
        (vec![provider], "Usher does not run external data"),
        (vec![mutator("Assign", "m", "spec.a", external)], "write an AdmissionPolicy with remote"),
        (
            vec![mutator("Assign", "m", "metadata.labels.a", json!({"assign": {"value": "b"}}))],
            "use an AssignMetadata",
        ),
        (vec![assign("m", "metadata.name", json!("a"))], "must be metadata.labels.X"),
        (vec![assign("m", "metadata.labels.a", json!(1))], "must be a string"),
        (
            vec![assign("m", "spec.containers[name: *].name", json!("a"))],
            "may not be the key of a list",
        ),
        (
            vec![assign("m", "spec.containers[name: a]", json!({"name": "b"}))],
            "whose name is the location's",
        ),
        (vec![assign("m", "spec.containers[0]", json!({}))], "spec.location: expected a colon"),
        (
            vec![mutator("AssignImage", "m", "spec.image", json!({"assignTag": "1"}))],
            "is not a tag such as :1.2",
        ),
        (
            vec![mutator("AssignImage", "m", "spec.image", json!({"assignPath": "a.io/b"}))],
            "starts like a domain",
        ),
        (
            vec![merged(config(json!({})), json!({"metadata": {"name": "mine"}}))],
            r#"must be "config""#,
        ),
    ];
    for (objects, cause) in cases {
        let ran = lint(&objects).await;
        assert_eq!(ran.code, 2, "{cause}: {}", ran.out);
        assert_contains(&ran.err, cause);
    }
}

#[tokio::test]
async fn an_error_in_rego_is_at_its_line_of_the_file() {
    let file = "apiVersion: templates.gatekeeper.sh/v1\nkind: ConstraintTemplate\nmetadata: {name: t}\nspec:\n  crd: {spec: {names: {kind: T}}}\n  \
                targets:\n  - target: admission.k8s.gatekeeper.sh\n    rego: |\n      package t\n\n      violation[x] {\n        x := rand.intn(\"a\", 2)\n      }\n";
    let ran = usher(&["lint", "-"], file).await;
    assert_contains(&ran.err, r#"-:12: ConstraintTemplate "t": spec.targets[0].rego: line 4, "#);
    assert_contains(&ran.err, "rand.intn");
}

#[tokio::test]
async fn older_and_newer_templates_load() {
    let loose = json!({"properties": {"labels": {"type": "array", "items": "string"}}});
    let older = json!({"apiVersion": "templates.gatekeeper.sh/v1beta1", "spec": {"crd": {"spec": {"names": {"plural": "olds"}}}}});
    let old = template(
        "Old",
        r#"violation[{"msg": "old"}] { any([re_match("a", input.parameters.more)]) }"#,
    );
    let policies = [
        merged(with_schema(old, loose), older),
        constraint("Old", "c", json!({"parameters": {"labels": [1], "more": "a"}})),
        with_libs(saying("Lib", "data.lib.numbers.one"), &["package lib.numbers\none = 1"]),
        constraint("Lib", "c", json!({})),
        in_v1(r#"violation contains {"msg": "new"} if { 1 in [1] }"#),
        constraint("T", "c", json!({})),
    ];
    lint(&policies).await.ok();
    assert_eq!(
        violations(&policies, &[good_pod()]).await[0],
        ["Lib/c Deny: 1", "Old/c Deny: old", "T/c Deny: new"]
    );
}

#[tokio::test]
async fn what_loads_and_is_probably_a_mistake_draws_a_warning() {
    let schema = json!({"type": "object", "properties": {"labels": {"type": "string"}}});
    let constrained =
        |spec: Value| vec![with_schema(refusing("T"), schema.clone()), constraint("T", "c", spec)];
    let cycle = json!({"spec": {"generatedGVK": {"group": "apps", "kind": "Deployment"}}});
    let plural = json!({"validations": [{"expression": "true"}], "matchConditions": []});
    let cases = [
        (
            constrained(on(&["Deployment"])),
            r#"Deployment is not in the group ""; did you mean "apps"?"#,
        ),
        (constrained(on(&["pods"])), r#"there is no kind "pods"; did you mean "Pod"?"#),
        (
            constrained(json!({"parameters": {"label": "a"}})),
            r#"is not in the template's schema; did you mean "labels"?"#,
        ),
        (constrained(json!({"match": {"scope": "Namespace"}})), "matches every scope"),
        (constrained(json!({"match": {"source": "Generated"}})), "judges nothing"),
        (vec![cel_template("T", plural)], r#"did you mean "matchCondition"?"#),
        (
            vec![merged(expansion("e", "apps", "Deployment"), cycle)],
            "leads back to a kind that it applies to",
        ),
    ];
    for (objects, warning) in cases {
        let ran = lint(&objects).await;
        assert_eq!(ran.code, 1, "{warning}: {}", ran.err);
        assert_contains(&ran.out, warning);
    }
    let custom = json!({"match": {"kinds": [{"apiGroups": ["extensions", "networking.k8s.io", "example.com"], "kinds": ["Ingress", "Widget"]}]}});
    lint(&constrained(custom)).await.ok();
}
