//! Every policy of the corpus on the other policies' objects, in Usher and in Kyverno's CLI.
//!
//! `USHER_KYVERNO_OBJECTS` sets how many objects are drawn. With 1000, all of them are.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};
use usher_workers::objects::Objects;

use super::{tests::test_with, *};
use crate::harness::{Folder, program, say, shared, usher};

/// A policy's result and message, by the policy's name and the object's.
type Results = HashMap<(String, String), (String, String)>;

#[derive(Default)]
struct Corpus {
    policies: Vec<Value>,
    objects: Vec<Value>,
    /// What the policies' own tests put in their contexts.
    resources: Vec<Value>,
    images: Vec<Value>,
}

fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn read(corpus: &Path) -> Corpus {
    let mut all = Corpus::default();
    for folder in policy_folders(corpus) {
        let own =
            children(&folder).into_iter().filter(|it| it.is_file()).flat_map(|it| objects_in(&it));
        all.policies
            .extend(own.filter(|it| it["spec"]["evaluation"]["mutateExisting"]["enabled"] != true));
        let folder = folder.join(".kyverno-test");
        let Some(test) =
            folder.exists().then(|| objects_in(&folder.join("kyverno-test.yaml")).remove(0))
        else {
            continue;
        };
        let load = |path: &Value| objects_in(&folder.join(path.as_str().unwrap()));
        all.objects.extend(test["resources"].as_array().unwrap().iter().flat_map(load));
        for context in test.get("context").into_iter().flat_map(load) {
            all.resources
                .extend(context["spec"]["resources"].as_array().into_iter().flatten().cloned());
            all.images.extend(context["spec"]["images"].as_array().into_iter().flatten().cloned());
        }
    }
    // The CLI stops at an API version that it does not know.
    all.objects.retain(|it| {
        Objects::default().schema(text(it, "/apiVersion"), text(it, "/kind")).is_some()
    });
    fastrand::Rng::with_seed(1).shuffle(&mut all.objects);
    all.objects.truncate(
        std::env::var("USHER_KYVERNO_OBJECTS").map_or(40, |count| count.parse().unwrap()),
    );
    for (number, object) in all.objects.iter_mut().enumerate() {
        object["metadata"]["name"] = format!("{}-{number}", text(object, "/metadata/name")).into();
    }
    all
}

/// Kyverno's results for some policies, and the objects as it has left them.
async fn of_kyverno(files: &Folder) -> (Results, Vec<Value>) {
    let output = Folder::new();
    let [policies, resources, context] =
        ["policies.yaml", "resources.yaml", "context.yaml"].map(|it| files.path(it));
    // With a context, it asks no registry and no cluster.
    let args = [
        "apply",
        &policies,
        "-r",
        &resources,
        "--context-file",
        &context,
        "-p",
        "--output-format=json",
        "-o",
        &output.path(""),
    ];
    let ran = Ran::of(program("kyverno").unwrap(), &args, "").await;
    assert!(ran.code <= 1 && !ran.err.contains("failed to"), "{}", ran.err);
    let report =
        ran.out.find(r#"{"kind":""#).map_or("{}", |start| ran.out[start..].lines().next().unwrap());
    let report: Value = serde_json::from_str(report).unwrap();
    let results = report["results"].as_array().into_iter().flatten().map(|it| {
        let [policy, object, result, message] =
            ["/policy", "/resources/0/name", "/result", "/message"]
                .map(|at| text(it, at).to_owned());
        ((policy, object), (result, message))
    });
    let mutated =
        children(output.path("").as_ref()).into_iter().filter_map(|file| objects_in(&file).pop());
    (results.collect(), mutated.collect())
}

/// Usher's results. No policy gives `warn`, so each case fails, and says what was found instead.
async fn of_usher(files: &Folder, policies: &[Value], mutated: Option<Vec<Value>>) -> Results {
    let patched = mutated.map(|objects| files.write("patched.yaml", documents(objects)));
    let expected = |it: &Value| json!({"policy": it["metadata"]["name"], "result": "warn", "patchedResources": patched});
    let test = test_with(
        json!({"context": "context.yaml", "results": Value::from_iter(policies.iter().map(expected))}),
    );
    let ran =
        usher(&["test", "-ojson", &files.write("kyverno-test.yaml", test.to_string())], "").await;
    assert!(ran.code <= 1, "{}", ran.err);
    let found = ran.json_lines().into_iter().filter(|it| it["result"] != "pass").map(|case| {
        let (policy, object) = text(&case, "/case").split_once('/').unwrap();
        let found = text(&case, "/reason")
            .strip_prefix("expected warn, and got ")
            .unwrap_or_else(|| panic!("{case}"));
        let (result, message) = found.split_at(found.find([':', ';']).unwrap_or(found.len()));
        (
            (policy.to_owned(), object.to_owned()),
            (result.to_owned(), message.strip_prefix(": ").unwrap_or(message).to_owned()),
        )
    });
    found.collect()
}

/// How two results compare: the same, or in one of the ways that the manual lists.
fn compare(
    policy: &Value,
    theirs: Option<&(String, String)>,
    ours: Option<&(String, String)>,
) -> Option<&'static str> {
    let [theirs, ours] =
        [theirs, ours].map(|it| it.map(|(result, message)| (result.as_str(), message.as_str())));
    let has_selector = !policy["spec"]["matchConstraints"]["namespaceSelector"].is_null();
    Some(match (theirs, ours) {
        (None, None) => "unmatched",
        (None, Some(_)) if has_selector => "1.17: no autogen with a namespaceSelector",
        (Some(("pass", _)), Some(("pass", ""))) => "pass",
        (Some(("skip", _)), Some(("skip", message))) if !message.contains("patchedResources") => {
            "skip"
        }
        (Some(("fail", a)), Some(("fail", b)))
            if a == b || b.strip_suffix("...").is_some_and(|it| a.starts_with(it)) =>
        {
            "fail"
        }
        (Some(("error", _)), Some(("error", _))) => "error",
        (Some(("error", why)), _) if why.contains("unexpected type name") => {
            "1.17: type names after autogen"
        }
        (Some(("error", why)), _) if why.contains("may not mutate atomic") => "1.17: atomic values",
        (Some((_, why)), _) if why.contains("no such key: namespace") => {
            "1.17: autogen moves the namespace"
        }
        (Some(("error", why)), _) if why.contains("field not declared in schema") => {
            "a field that no API server keeps"
        }
        (Some(("error", why)), _) if why.ends_with("resource not found") => {
            "a resource that the context lacks"
        }
        _ => return None,
    })
}

#[tokio::test]
async fn verdicts_messages_and_mutated_objects_agree_with_kyvernos() {
    let Corpus { policies, objects, resources, images } =
        read(&need!(shared("corpora/kyverno-policies")));
    need!(program("kyverno"));
    let files = Folder::new();
    // The CLI takes a document that starts with a brace for JSON only if nothing follows it.
    let as_yaml = |objects: &[Value]| {
        String::from_iter(
            objects.iter().map(|it| format!("---\n{}", serde_saphyr::to_string(it).unwrap())),
        )
    };
    files.write("resources.yaml", as_yaml(&objects));
    let context = json!({"apiVersion": "cli.kyverno.io/v1alpha1", "kind": "Context", "metadata": {"name": "c"}, "spec": {"resources": resources, "images": images}});
    files.write("context.yaml", as_yaml(&[context]));
    let (mutating, validating): (Vec<_>, Vec<_>) =
        policies.into_iter().partition(|it| it["kind"] == "MutatingPolicy");
    let mut counts = BTreeMap::<&str, usize>::new();
    let mut wrong = Vec::new();
    // A mutation changes what the next policy sees, so each runs by itself.
    for policies in mutating.chunks(1).chain([&validating[..]]) {
        files.write("policies.yaml", as_yaml(policies));
        let (theirs, mutated) = of_kyverno(&files).await;
        let ours = of_usher(&files, policies, (policies.len() == 1).then_some(mutated)).await;
        for (policy, object) in
            policies.iter().flat_map(|policy| objects.iter().map(move |it| (policy, it)))
        {
            let key = (
                text(policy, "/metadata/name").to_owned(),
                text(object, "/metadata/name").to_owned(),
            );
            match compare(policy, theirs.get(&key), ours.get(&key)) {
                Some(sort) => *counts.entry(sort).or_default() += 1,
                None => wrong.push(format!(
                    "{key:?} {}: {:?}, and Usher: {:?}",
                    object["kind"],
                    theirs.get(&key),
                    ours.get(&key)
                )),
            }
        }
    }
    say(&format!(
        "{} policies on {} objects: {counts:?}",
        mutating.len() + validating.len(),
        objects.len()
    ));
    assert!(wrong.is_empty(), "{} differ:\n{}", wrong.len(), wrong.join("\n"));
    assert!(
        ["pass", "fail", "skip", "error"].iter().all(|sort| counts[sort] > objects.len()),
        "{counts:?}"
    );
}
