//! `kyverno-test.yaml` in `usher test`.

use serde_json::{Value, json};

use super::*;
use crate::harness::{Folder, assert_contains, shared, usher};

pub(super) fn test_with(fields: Value) -> Value {
    let common = json!({"policies": ["policies.yaml"], "resources": ["resources.yaml"]});
    merged(
        merged(
            json!({"apiVersion": "cli.kyverno.io/v1alpha1", "kind": "Test", "metadata": {"name": "t"}}),
            common,
        ),
        fields,
    )
}

fn expecting(policy: &str, resource: &str, result: &str) -> Value {
    json!({"policy": policy, "kind": "Ignored", "isMUtatingPolicy": true, "resources": [resource], "result": result})
}

/// Runs a test in a hidden folder, beside these files.
async fn run(fields: Value, files: &[(&str, &[Value])]) -> Ran {
    let folder = Folder::new();
    std::fs::create_dir(folder.path(".kyverno-test")).unwrap();
    folder.write(".kyverno-test/kyverno-test.yaml", test_with(fields).to_string());
    for (name, objects) in files {
        folder.write(&format!(".kyverno-test/{name}.yaml"), documents(objects.to_vec()));
    }
    usher(&["test", "-ojson", &folder.path("")], "").await
}

fn lines(ran: &Ran) -> Vec<String> {
    let line = |it: &Value| {
        ["case", "result", "reason"]
            .map(|key| it[key].as_str().unwrap())
            .join(" ")
            .trim()
            .to_owned()
    };
    ran.json_lines().iter().map(line).collect()
}

#[tokio::test]
async fn the_corpus_passes_and_fails_when_its_expectations_are_reversed() {
    let corpus = need!(shared("corpora/kyverno-policies"));
    let cases = usher(&["test", "-ojson", corpus.to_str().unwrap()], "").await.ok().json_lines();
    let others =
        Vec::from_iter(cases.iter().filter(|it| it["result"] != "pass").map(|it| &it["case"]));
    assert_eq!((cases.len(), others), (846, vec![&json!("add-psa-labels/test-fail")]));

    let reversed = Folder::new();
    for (number, folder) in
        policy_folders(&corpus).iter().map(|it| it.join(".kyverno-test")).enumerate()
    {
        let Some(path) = Some(folder.join("kyverno-test.yaml")).filter(|it| it.exists()) else {
            continue;
        };
        let mut test = objects_in(&path).remove(0);
        let locate = |path: &mut Value| *path = json!(folder.join(path.as_str().unwrap()));
        for (field, value) in test.as_object_mut().unwrap() {
            match (field.as_str(), value) {
                ("policies" | "resources", Value::Array(paths)) => {
                    paths.iter_mut().for_each(locate)
                }
                ("variables" | "userinfo" | "context", path) => locate(path),
                _ => {}
            }
        }
        for result in test["results"].as_array_mut().unwrap() {
            result["result"] = json!(if result["result"] == "pass" { "fail" } else { "pass" });
            result.get_mut("patchedResources").into_iter().for_each(locate);
        }
        reversed.write(&format!("{number}.yaml"), test.to_string());
    }
    let cases = usher(&["test", "-ojson", &reversed.path("")], "").await.json_lines();
    let others = Vec::from_iter(
        cases.iter().filter(|it| it["result"] != "fail").map(|it| it["case"].as_str().unwrap()),
    );
    // Their patchedResources lack them, so Kyverno passes over these three.
    let passed_over = [
        "prepend-registry/myfailedpod",
        "prepend-registry/withoutinitcontainer",
        "add-psa-labels/test-fail",
    ];
    assert_eq!(cases.len(), 846);
    assert!(others.iter().all(|case| passed_over.contains(case)), "{others:?}");
}

#[tokio::test]
async fn each_result_is_told_from_the_others() {
    let policies = [
        with_spec(team_policy("team"), json!({"validationActions": ["Audit"]})),
        validating("broken", json!({"validations": requiring("object.absent == 1")})),
        with_spec(saying("choosy", "''"), conditions(&["object.metadata.name == 'other'"])),
        saying("spared", "''"),
        saying("passed", "''"),
        saying("shop/own", "'no'"),
    ];
    let exceptions = [
        lifting("a/a", "spared", json!({})),
        lifting("a/b", "passed", json!({"reportResult": "pass"})),
    ];
    let resources =
        [good_pod(), within("shop", bad_pod()), config_map("map", json!({})), deployment("good")];
    let results = [
        expecting("team", "shop/bad", "fail"),
        expecting("team", "map", "fail"),
        expecting("broken", "bad", "error"),
        expecting("choosy", "bad", "skip"),
        expecting("spared", "bad", "skip"),
        expecting("passed", "bad", "pass"),
        expecting("own", "bad", "fail"),
        expecting("team", "good", "pass"),
        expecting("default/team", "elsewhere/bad", "fail"),
        expecting("team", "stale", "fail"),
        expecting("teem", "bad", "fail"),
    ];
    let fields = json!({"exceptions": ["exceptions.yaml"], "results": results});
    let ran = run(
        fields,
        &[("policies", &policies), ("exceptions", &exceptions), ("resources", &resources)],
    )
    .await;
    let expected = [
        "team/shop/bad pass",
        "team/map pass",
        "broken/bad pass",
        "choosy/bad pass",
        "spared/bad pass",
        "passed/bad pass",
        "own/bad pass",
        "team/good fail expected pass, and got fail: no",
        "default/team/elsewhere/bad pass",
        r#"team/stale fail the test has no resource "stale""#,
        r#"teem/bad fail the test has no policy "teem""#,
    ];
    assert_eq!((ran.code, lines(&ran)), (1, Vec::from(expected.map(String::from))));
    assert_contains(&ran.err, "the policy does not match this ConfigMap, so any result would pass");
}

#[tokio::test]
async fn values_the_user_and_the_context_stand_in_for_a_cluster() {
    let holds = [
        "request.operation == 'UPDATE' && oldObject == object",
        "namespaceObject.metadata.labels.env == 'prod'",
        "request.userInfo.username == 'ada'",
        "resource.Get('v1', 'configmaps', 'default', 'limits').data.a == 'b'",
        "image.GetMetadata('app:1').config.size / 2.0 == 1.5 && request.options == null",
        "!has(object.spec.restartPolicy)",
    ];
    let spec = json!({"matchConstraints": rules(&["*"], &["pods"]), "validations": requiring(&holds.join(" && "))});
    let values = json!({"globalValues": {"request.operation": "UPDATE"}, "namespaceSelector": [{"name": "default", "labels": {"env": "prod"}}]});
    let context = json!({"apiVersion": "cli.kyverno.io/v1alpha1", "kind": "Context", "spec": {
        "resources": [config_map("limits", json!({"a": "b"}))], "images": [{"image": "app:1", "config": {"size": 3}}],
    }});
    let results = [
        expecting("p", "good", "pass"),
        merged(expecting("p", "good", "fail"), json!({"operation": "CREATE"})),
    ];
    let fields = json!({"values": values, "userinfo": "user.yaml", "context": "context.yaml", "results": results});
    let files: [(_, &[_]); 4] = [
        ("policies", &[validating("p", spec)]),
        ("resources", &[good_pod()]),
        ("user", &[json!({"userInfo": {"username": "ada"}})]),
        ("context", &[context]),
    ];
    assert_eq!(lines(&run(fields, &files).await), ["p/good pass", "p/good pass"]);
}

#[tokio::test]
async fn a_mutated_object_is_compared_and_what_cannot_run_fails_the_run() {
    let policy = [mutating("p", &["Object{spec: Object.spec{hostname: 'h', hostNetwork: false}}"])];
    let patched = |pod, spec: Value| {
        with_spec(pod, merged(json!({"hostNetwork": false, "volumes": []}), spec))
    };
    let expected = [
        patched(good_pod(), json!({"hostname": "h"})),
        patched(bad_pod(), json!({"hostname": "x"})),
    ];
    let result = json!({"policy": "p", "result": "pass", "patchedResources": "patched.yaml"});
    let fields = json!({"results": [result]});
    let pods = [good_pod(), bad_pod()];
    let ran =
        run(fields.clone(), &[("policies", &policy), ("resources", &pods), ("patched", &expected)])
            .await;
    assert_eq!(
        lines(&ran),
        ["p/good pass", r#"p/bad fail /spec/hostname is "h", and patchedResources has "x""#]
    );

    let unsupported = [saying("p", "http.Get('').a")];
    let ran = run(
        fields.clone(),
        &[("policies", &unsupported), ("resources", &pods), ("patched", &expected)],
    )
    .await;
    assert_eq!((ran.code, &ran.json_lines()[0]["result"]), (1, &json!("skip")));
    assert_contains(&ran.out, "http.Get is not supported");

    let ran = run(fields, &[("policies", &policy), ("resources", &pods)]).await;
    assert_eq!(ran.code, 2);
    assert_contains(&ran.err, "patched.yaml");
}

#[tokio::test]
async fn mutators_run_in_the_files_order_and_a_misspelt_comparison_is_refused() {
    let setting = |name: &str| {
        mutating(name, &[&format!("Object{{spec: Object.spec{{hostname: '{name}'}}}}")])
    };
    let files: [(_, &[_]); 3] = [
        ("policies", &[setting("p"), setting("a")]),
        ("resources", &[good_pod()]),
        ("patched", &[with_spec(good_pod(), json!({"hostname": "a"}))]),
    ];
    let with = |field: &str| json!({"results": [{"policy": "p", "result": "pass", field: "patched.yaml"}]});
    assert_eq!(lines(&run(with("patchedResources"), &files).await), ["p/good pass"]);
    let ran = run(with("patchedResouces"), &files).await;
    assert_eq!(ran.code, 2);
    assert_contains(
        &ran.err,
        r#"patchedResouces: is not a field; did you mean "patchedResources"?"#,
    );
}

#[tokio::test]
async fn another_version_or_a_guessed_plural_is_no_match() {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["v2"], "operations": ["*"], "resources": ["horizontalpodautoscalers", "foo-bars"]});
    let policy = validating(
        "p",
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": requiring("false")}),
    );
    let object =
        |version, kind| json!({"apiVersion": version, "kind": kind, "metadata": {"name": kind}});
    let resources =
        [object("autoscaling/v1", "HorizontalPodAutoscaler"), object("x.io/v2", "FooBar")];
    let fields = json!({"results": [{"policy": "p", "result": "pass"}]});
    let ran = run(fields, &[("policies", &[policy]), ("resources", &resources)]).await;
    assert_eq!(lines(&ran), ["p/HorizontalPodAutoscaler pass", "p/FooBar pass"]);
    assert_contains(&ran.err, r#"its resource is taken to be "foobars""#);
}
