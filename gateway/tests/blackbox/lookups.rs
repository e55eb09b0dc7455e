//! `lookups`, `authorizer`, `image()` and `unique`, on files.

use serde_json::{Value, json};

use crate::{
    harness::{Folder, Ran, assert_contains, fixtures::*, usher},
    policy_tests::{run, test_of},
};

fn secret(name: &str) -> Value {
    let applied =
        json!({"kubectl.kubernetes.io/last-applied-configuration": "aHVudGVyMg==", "note": "kept"});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "annotations": applied}, "data": {"password": "aHVudGVyMg==", "ca.crt": "Y2E="}})
}

fn lookup(name: &str, of: &Value, mut more: Value) -> Value {
    more["name"] = name.into();
    more["apiVersion"] = of["apiVersion"].clone();
    more["kind"] = of["kind"].clone();
    more
}

pub async fn check(policies: &[Value], objects: &[Value], flags: &[&str]) -> Ran {
    let files = Folder::new();
    let path = files.write("policies.yaml", documents(policies.to_vec()));
    usher(
        &[&["check", "--policies", &path, "-ojson", "-"], flags].concat(),
        documents(objects.to_vec()),
    )
    .await
}

/// Each object's violations.
pub fn messages(ran: &Ran) -> Vec<String> {
    let of = |line: &Value| {
        let violations = line["violations"].as_array().unwrap().iter();
        Vec::from_iter(violations.map(|it| it["message"].as_str().unwrap())).join("; ")
    };
    ran.json_lines().iter().map(of).collect()
}

/// The messages of those `expressions` that are not true for a Pod in the namespace `a`.
async fn untrue(lookups: Value, existing: &[Value], expressions: &[&str]) -> String {
    let validations = Value::from_iter(expressions.iter().map(|it| json!({"expression": it})));
    let spec = json!({"lookups": lookups, "validations": validations});
    let ran =
        check(&[&[policy("p", spec)], existing].concat(), &[within("a", good_pod())], &[]).await;
    assert!(ran.code < 2, "{}", ran.err);
    messages(&ran).concat()
}

#[tokio::test]
async fn a_lookup_finds_objects_by_namespace_name_and_key() {
    let mut labelled = within("a", ingress("two", &["x", "y", "y"]));
    labelled["metadata"]["labels"] = json!({"public": "yes"});
    labelled["metadata"]["annotations"] = json!({"a.b/c": "1", "other": "2"});
    let class = json!({"apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": {"name": "fast"}});
    let existing = [
        within("ab", ingress("one", &["x"])),
        labelled,
        within("a", ingress("one", &[])),
        ingress("bare", &[]),
        class.clone(),
    ];
    let any = &existing[0];
    let lookups = json!([
        lookup("all", any, json!({"keys": "object.spec.?rules.orValue([]).map(r, r.host)"})),
        lookup(
            "public",
            any,
            json!({"selector": {"matchLabels": {"public": "yes"}}, "keys": "size(object.spec.rules)"})
        ),
        lookup(
            "thin",
            any,
            json!({"fields": ["spec.rules[*].host", "metadata.annotations['a.b/c']"]})
        ),
        lookup("classes", &class, json!({"fields": []})),
    ]);
    let expressions = [
        "lookups.all.list().map(i, i.metadata.namespace + '/' + i.metadata.name) == ['a/one', 'a/two', 'ab/one', 'default/bare']",
        "lookups.all.list('a').map(i, i.metadata.name) == ['one', 'two']",
        "lookups.all.list('') == [] && lookups.all.list('absent') == []",
        "lookups.all.byKey('x').map(i, i.metadata.namespace) == ['a', 'ab']",
        "size(lookups.all.byKey('y')) == 1 && lookups.all.byKey('z') == []",
        "lookups.all.get('ab', 'one').value().spec.rules[0].host == 'x'",
        "lookups.all.get('two').hasValue() && !lookups.all.get('bare').hasValue()",
        "lookups.all.get('ab', 'two').?spec.orValue('none') == 'none'",
        "size(lookups.public.list()) == 1 && lookups.public.byKey(3) == lookups.public.byKey('3') && lookups.public.byKey(3) != []",
        "lookups.thin.get('two').value() == {'metadata': dyn({'name': dyn('two'), 'namespace': dyn('a'), 'uid': dyn(null), 'labels': dyn({'public': 'yes'}), 'annotations': dyn({'a.b/c': '1'})}.transformMap(k, v, v != null, v)), 'spec': dyn({'rules': [{'host': 'x'}, {'host': 'y'}, {'host': 'y'}]})}",
        "lookups.classes.list() == [{'metadata': {'name': 'fast'}}] && lookups.classes.get('fast').hasValue()",
    ];
    assert_eq!(untrue(lookups.clone(), &existing, &expressions).await, "");
    let wrong = "lookups.all.byKey('x') == []";
    assert_eq!(untrue(lookups, &existing, &[wrong]).await, format!("failed expression: {wrong}"));
}

#[tokio::test]
async fn a_secrets_data_is_left_out_unless_fields_names_it() {
    let existing = [within("a", secret("s"))];
    let lookups = json!([
        lookup("whole", &existing[0], json!({"keys": "[string(has(object.data))]"})),
        lookup("annotated", &existing[0], json!({"fields": ["metadata.annotations"]})),
        lookup("authorities", &existing[0], json!({"fields": ["data['ca.crt']"]})),
    ]);
    let expressions = [
        "!has(lookups.whole.get('s').value().data) && size(lookups.whole.byKey('false')) == 1",
        "lookups.whole.get('s').value().metadata.annotations == {'note': 'kept'}",
        "lookups.annotated.get('s').value().metadata.annotations == {'note': 'kept'}",
        "lookups.authorities.get('s').value().data == {'ca.crt': 'Y2E='}",
    ];
    assert_eq!(untrue(lookups, &existing, &expressions).await, "");
}

#[tokio::test]
async fn reading_objects_costs_budget() {
    let existing = Vec::from_iter((0..500).map(|n| config_map(&format!("m{n}"), json!({}))));
    let lookups = json!([lookup("maps", &existing[0], json!({}))]);
    assert_eq!(untrue(lookups.clone(), &existing, &["size(lookups.maps.list()) == 500"]).await, "");
    let nested = ["lookups.maps.list().all(m, size(lookups.maps.list()) == 500)"];
    assert_contains(&untrue(lookups, &existing, &nested).await, "cost");
}

#[tokio::test]
async fn an_images_parts_are_normalised() {
    let digest = format!("sha256:{}", "a".repeat(64));
    let parts = |image: &str| {
        format!("[image('{image}')].map(i, [i.registry(), i.repository(), i.tag(), i.digest()])[0]")
    };
    let expressions = [
        format!("{} == ['docker.io', 'library/nginx', 'latest', '']", parts("nginx")),
        format!("{} == ['localhost:5000', 'a/b', 'v1', '']", parts("LocalHost:5000/a/b:v1")),
        format!("{} == ['r.io', 'web', '', '{digest}']", parts(&format!("r.io:443/web:1@{digest}"))),
        "image('index.docker.io/nginx') == image('nginx:latest') && image('a') != image('b')".into(),
        "object.spec.containers.map(c, c.image).all(image, isImage(image) && image(image).tag() == '1')".into(),
        "!isImage('') && !isImage('Web')".into(),
    ];
    assert_eq!(untrue(json!([]), &[], &expressions.each_ref().map(String::as_str)).await, "");
    assert_contains(
        &untrue(json!([]), &[], &["image('a b').tag() == ''"]).await,
        r#""a b" is not an image's name"#,
    );
}

#[tokio::test]
async fn check_looks_among_all_of_its_input() {
    let policies = [shipped_object("required-pdb")];
    let objects = [
        deployment("web"),
        deployment("api"),
        disruption_budget("web"),
        within("other", disruption_budget("api")),
    ];
    let ran = check(&policies, &objects, &["-n", "shop"]).await;
    let refused =
        Vec::from_iter(messages(&ran).iter().map(|it| it.contains("no PodDisruptionBudget")));
    assert_eq!((ran.code, refused, ran.err.as_str()), (1, vec![false, true, false, false], ""));
    let alone = check(&policies, &objects[..1], &[]).await;
    assert_contains(&alone.err, "lookups found no PodDisruptionBudget objects in policy/v1");
}

#[tokio::test]
async fn check_finds_duplicate_keys_in_the_order_of_its_input() {
    let generated = || {
        let mut object = ingress("", &["generated"]);
        object["metadata"] = json!({"generateName": "web-"});
        object
    };
    let objects = [
        ingress("first", &["a", "b"]),
        ingress("first", &["a", "b"]),
        ingress("second", &["b", "a", "c"]),
        within("other", ingress("first", &["c"])),
        generated(),
        generated(),
    ];
    let mut policy = shipped_object("unique-ingress-hosts");
    let ran = check(&[policy.clone()], &objects, &[]).await;
    let elsewhere = r#""c" is already used in another namespace"#;
    let expected = [
        "",
        "",
        r#""a" is already used by ingresses/first; "b" is already used by ingresses/first"#,
        elsewhere,
        "",
        r#""generated" is already used by ingresses/web-xxxxx-1"#,
    ];
    assert_eq!((ran.code, messages(&ran)), (1, expected.map(String::from).into()));
    policy["spec"]["unique"]["sharedWithin"] = "Namespace".into();
    assert_eq!(messages(&check(&[policy], &objects, &[]).await), ["", "", "", elsewhere, "", ""]);
}

#[tokio::test]
async fn offline_the_authorizer_has_only_the_answers_that_a_test_gives() {
    let expression = "authorizer.requestResource.subresource('host').check('use').allowed() \
        || authorizer.serviceAccount('shop', 'web').path('/metrics').check('get').allowed()";
    let policy = policy("p", json!({"validations": requiring(expression)}));
    let ran = check(std::slice::from_ref(&policy), &[good_pod()], &[]).await;
    let asked = r#"{verb: "use", resource: "pods", subresource: "host", namespace: "default", name: "good"}"#;
    assert_eq!(ran.code, 3);
    assert_contains(ran.json_lines()[0]["skipped"][0]["reason"].as_str().unwrap(), asked);

    let account =
        |allowed| json!({"serviceAccount": "shop/web", "path": "/metrics", "allowed": allowed});
    let cases = [
        (json!([{"verb": "use", "resource": "pods", "allowed": true}]), true, "pass"),
        (
            json!([{"verb": "get", "allowed": true}, {"allowed": false}, account(false)]),
            false,
            "pass",
        ),
        (json!([{"allowed": false}, account(true)]), true, "pass"),
        (json!([{"allowed": false}]), false, "skip"),
        (Value::Null, false, "skip"),
    ];
    let case = |(n, (answers, allowed, _)): (usize, &(Value, bool, &str))| json!({"name": format!("c{n}"), "object": good_pod(), "authorizer": answers, "expect": {"allowed": allowed}});
    let ran = run([policy], &test_of(cases.iter().enumerate().map(case).collect()), "json").await;
    let results = Vec::from_iter(ran.json_lines().iter().map(|it| it["result"].clone()));
    assert_eq!((ran.code, results), (1, cases.map(|it| json!(it.2)).into()));
}

#[tokio::test]
async fn mistakes_are_named_with_their_fields() {
    let budgets = |more: Value| json!([lookup("budgets", &disruption_budget(""), more)]);
    let reading = |more: Value, expression: &str| json!({"lookups": budgets(more), "validations": requiring(expression)});
    let counting = |more: Value| {
        let mut capacity = json!({"demand": "1"});
        json_patch::merge(&mut capacity, &more);
        json!({"capacity": capacity})
    };
    let selector = json!({"fields": ["spec.selector"]});
    for (spec, code, said) in [
        (
            reading(json!({}), "lookups.budget.list() == []"),
            2,
            "has no lookup 'budget'; did you mean 'budgets'?",
        ),
        (
            reading(json!({}), "lookups.budgets.all(b, true)"),
            2,
            "a lookup is read as lookups.<name>.list()",
        ),
        (
            reading(json!({}), "lookups.budgets.byKey('a') == []"),
            2,
            "byKey needs the lookup 'budgets' to have keys",
        ),
        (
            reading(json!({}), "lookups.budgets.list(1) == []"),
            2,
            "expected type 'string' but found 'int'",
        ),
        (
            reading(json!({"fields": ["spec.a[0]"]}), "true"),
            2,
            "spec.lookups[0].fields[0]: is not a path",
        ),
        (
            reading(json!({"keys": "[request.name]"}), "true"),
            2,
            "'request': it is not available here",
        ),
        (
            reading(json!({"keys": "true"}), "true"),
            2,
            "spec.lookups[0].keys: 1:1: must evaluate to list(string)",
        ),
        (
            reading(json!({"fields": ["spec.selecter"]}), "true"),
            1,
            r#"no field "selecter"; did you mean "selector"?"#,
        ),
        (
            reading(json!({"keys": "[object.spec.nmae]"}), "true"),
            1,
            "spec.lookups[0].keys: 1:13: undefined field 'nmae'",
        ),
        (
            reading(selector, "lookups.budgets.list().all(b, has(b.spec.minAvailable))"),
            1,
            "as far as the lookup's fields keep it",
        ),
        (json!({"unique": {"keys": "[string(now())]"}}), 2, "spec.unique.keys: may not call now()"),
        (json!({"unique": {"keys": "[object.spec.hostnam]"}}), 1, "did you mean 'hostname'?"),
        (
            json!({"unique": {"keys": "[]", "sharedWithin": "namespace"}}),
            2,
            r#"did you mean "Namespace"?"#,
        ),
        (
            counting(json!({"limit": 1, "limits": {"a": 1}})),
            2,
            "spec.capacity.limits: needs groupBy",
        ),
        (
            counting(json!({"groupBy": "'a'", "limits": {"a": 1}})),
            2,
            "spec.capacity.groupBy: needs limit",
        ),
        (
            counting(json!({"groupBy": "'a'", "limit": 1, "limits": {"a": "1TB"}})),
            2,
            "limits.a: is not a number or a quantity",
        ),
        (
            counting(json!({"groupBy": "request.namespace", "limit": 1})),
            2,
            "'request': it is not available here",
        ),
        (
            counting(json!({"groupBy": "'a'", "nodes": {"supply": "1"}})),
            2,
            "does not go with nodes",
        ),
    ] {
        let ran = usher(&["lint", "-"], policy("p", spec).to_string()).await;
        assert_contains(&(ran.out + &ran.err), said);
        assert_eq!(ran.code, code, "{said}");
    }
}

#[tokio::test]
async fn a_mistake_in_a_lookup_does_not_pass_for_finding_nothing() {
    let maps = [config_map("one", json!({"k": "x"}))];
    let finding_none = |lookup: Value| {
        let validations = requiring("size(lookups.maps.byKey('x')) == 0");
        policy("p", json!({"lookups": [lookup], "validations": validations}))
    };
    let mut wrong = lookup("maps", &maps[0], json!({"keys": "object.data.kk"}));
    let policies = [finding_none(wrong.clone()), maps[0].clone()];
    let ran = check(&policies, &[good_pod()], &["--strict"]).await;
    assert_eq!(ran.code, 3);
    assert_contains(&ran.err, "such as default/one: expression 'object.data.kk'");

    wrong["kind"] = "ConfigMaps".into();
    let ran = check(&[finding_none(wrong)], &[good_pod()], &[]).await;
    assert_contains(&messages(&ran)[0], "the cluster has no ConfigMaps objects");
}

#[tokio::test]
async fn a_secrets_key_is_not_quoted() {
    let spec = json!({"matchConstraints": rules(&["CREATE"], &["secrets"]), "unique": {"keys": "object.data.password"}});
    let ran = check(&[policy("p", spec)], &[secret("a"), secret("b")], &[]).await;
    assert_eq!(messages(&ran), ["", "one of its keys is already used by secrets/a"]);
}
