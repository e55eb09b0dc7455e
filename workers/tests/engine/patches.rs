use std::io::Write;

use fastrand::Rng;
use json_patch::PatchOperation;
use serde_json::{Value, json};
use usher_workers::{
    admission::Phase, engine::Decision, kubernetes::mutation::Patch, policy::Effect,
};

use crate::{admit, compile, engine, review, rule, select};

fn operations(decision: &Decision) -> Vec<PatchOperation> {
    decision.patch().map(Patch::operations).unwrap_or_default()
}

fn patching(expression: &str) -> Value {
    let mutation = json!({"patchType": "JSONPatch", "jsonPatch": {"expression": expression}});
    json!({"matchConstraints": {"resourceRules": rule(json!({}))}, "mutations": [mutation]})
}

/// What the answer's patch makes of `spec`, or `None` if the mutation failed.
async fn mutated(spec: &Value, expression: &str, options: &Value) -> Option<Value> {
    let policy = patching(expression);
    let mut object = json!({"spec": spec});
    let decision =
        admit(&policy, Phase::Mutate, review(json!({"object": object, "options": options}))).await;
    json_patch::patch(&mut object, &operations(&decision)).unwrap();
    decision.allowed().then(|| object["spec"].take())
}

fn value(random: &mut Rng, depth: usize) -> Value {
    const KEYS: [&str; 10] = ["a", "b", "/", "~", "~0", "~1", "a/b~c", "", "-", "0"];
    let size = random.usize(0..5);
    match random.usize(if depth == 0 { 0..4 } else { 2..9 }) {
        0 => Value::Null,
        1 => json!(random.bool()),
        2 => json!(random.i64(-2..2)),
        3 => json!(random.choice(KEYS)),
        4 | 5 => (0..size).map(|_| value(random, depth - 1)).collect(),
        _ => (0..size).map(|_| (random.choice(KEYS).unwrap(), value(random, depth - 1))).collect(),
    }
}

#[tokio::test]
async fn applying_the_patch_gives_the_mutated_object() {
    for seed in 0..500 {
        let mut random = Rng::with_seed(seed);
        let before = value(&mut random, 4);
        let after = value(&mut random, 4);
        let replace = "[JSONPatch{op: 'replace', path: '/spec', value: request.options}]";
        assert_eq!(mutated(&before, replace, &after).await, Some(after), "seed {seed}");
    }
}

#[tokio::test]
async fn copying_an_object_into_itself_stops_at_a_limit() {
    let doubling =
        "lists.range(100).map(i, JSONPatch{op: 'copy', from: '/spec', path: '/spec/' + string(i)})";
    assert_eq!(mutated(&json!({"a": "b"}), doubling, &Value::Null).await, None);
}

#[tokio::test]
async fn every_valid_patch_of_the_public_suite_applies() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/corpora/json-patch-tests");
    let Ok(files) = ["tests", "spec_tests"]
        .iter()
        .map(|name| std::fs::read(format!("{folder}/{name}.json")))
        .collect::<Result<Vec<_>, _>>()
    else {
        return std::io::stderr().write_all(b"SKIPPED patches::every_valid_patch_of_the_public_suite_applies: ../shared is absent\n").unwrap();
    };
    let cases = files.iter().flat_map(|file| serde_json::from_slice::<Vec<Value>>(file).unwrap());
    let cases: Vec<Value> =
        cases.filter(|case| case.get("expected").is_some() && case["disabled"] != true).collect();
    let patch = "request.options.map(o, JSONPatch{op: o.op, path: '/spec' + o.path, from: '/spec' + o.?from.orValue(''), value: o.?value.orValue(null)})";
    assert_eq!(cases.len(), 74);
    for case in cases {
        assert_eq!(
            mutated(&case["doc"], patch, &case["patch"]).await.as_ref(),
            Some(&case["expected"]),
            "{case}"
        );
    }
}

/// Each pointer into `value`, and for a list the places to add at.
fn pointers(value: &Value, at: String, found: &mut Vec<String>) {
    for (key, child) in value.as_object().into_iter().flatten() {
        pointers(child, format!("{at}/{}", key.replace('~', "~0").replace('/', "~1")), found);
    }
    for (index, child) in value.as_array().into_iter().flatten().enumerate() {
        pointers(child, format!("{at}/{index}"), found);
    }
    found.push(at);
}

#[tokio::test]
async fn many_small_mutations_give_what_the_reference_library_gives() {
    let as_patch = "request.options[#].map(o, JSONPatch{op: o.op, path: o.path, from: o.from, value: o.value})";
    let policies = Vec::from_iter(
        (0..6)
            .map(|n| compile(&format!("p{n}"), &patching(&as_patch.replace('#', &n.to_string())))),
    );
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let mut object = json!({"spec": {"a": value(&mut random, 3), "b": value(&mut random, 3)}});
        let mut expected = object.clone();
        let mut patches = vec![Vec::new(); policies.len()];
        for step in 0..patches.len() * 4 {
            let mut places = Vec::new();
            pointers(&expected["spec"], "/spec".into(), &mut places);
            places.last_mut().unwrap().push_str("/new");
            let operation = json!({
                "op": random.choice(["add", "add", "remove", "replace", "move", "copy"]),
                "path": random.choice(&places), "from": random.choice(&places), "value": value(&mut random, 2),
            });
            let reference = [serde_json::from_value(operation.clone()).unwrap()];
            // The library does not put back what a `move` has taken before it fails.
            let mut patched = expected.clone();
            if json_patch::patch(&mut patched, &reference).is_ok() {
                expected = patched;
                patches[step / 4].push(operation);
            }
        }
        let request = review(json!({"object": object, "options": patches}));
        let decision = select(engine(policies.clone()), Phase::Mutate, request).await.admit().await;
        json_patch::patch(&mut object, &operations(&decision)).unwrap();
        assert_eq!((decision.allowed(), object), (true, expected), "seed {seed}");
    }
}

#[tokio::test]
async fn the_patch_holds_only_what_has_changed() {
    let front = patching("[JSONPatch{op: 'add', path: '/spec/0', value: {'name': 'sidecar'}}]");
    let object = json!({"spec": [{"name": "a", "env": [1, 2]}, {"name": "b"}]});
    let decision = admit(&front, Phase::Mutate, review(json!({"object": object}))).await;
    let expected = json!([{"op": "add", "path": "/spec/0", "value": {"name": "sidecar"}}]);
    assert_eq!(json!(operations(&decision)), expected);
}

#[tokio::test]
async fn a_long_line_of_mutators_keeps_every_change() {
    let policies = Vec::from_iter((0..600).map(|number| {
        let add =
            format!("[JSONPatch{{op: 'add', path: '/spec/k{number}', value: size(object.spec)}}]");
        compile(&format!("p{number:03}"), &patching(&add))
    }));
    let mut object = json!({"spec": {}});
    let admission =
        select(engine(policies), Phase::Mutate, review(json!({"object": object}))).await;
    json_patch::patch(&mut object, &operations(&admission.admit().await)).unwrap();
    assert_eq!(
        object["spec"],
        Value::from_iter((0..600).map(|number| (format!("k{number}"), number)))
    );
}

#[tokio::test]
async fn a_patch_that_takes_too_much_work_fails_by_itself() {
    let shuffle = "lists.range(2000).map(i, JSONPatch{op: 'add', path: '/spec/0', value: 1})";
    let request = review(json!({"object": {"spec": vec![0; 200_000]}}));
    let decision = admit(&patching(shuffle), Phase::Mutate, request).await;
    let messages = Vec::from_iter(decision.with_effect(Effect::Violation).map(|it| it.message()));
    assert_eq!(messages, ["the mutation takes too much work"]);
}
