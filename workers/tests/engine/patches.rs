use std::io::Write;

use fastrand::Rng;
use serde_json::{Value, json};
use usher_workers::admission::Phase;

use crate::{judge, review, rule};

/// What the answer's patch makes of `spec`, or `None` if the mutation failed.
async fn mutated(spec: &Value, expression: &str, options: &Value) -> Option<Value> {
    let mutation = json!({"patchType": "JSONPatch", "jsonPatch": {"expression": expression}});
    let policy =
        json!({"matchConstraints": {"resourceRules": rule(json!({}))}, "mutations": [mutation]});
    let mut object = json!({"spec": spec});
    let decision =
        judge(&policy, Phase::Mutate, review(json!({"object": object, "options": options}))).await;
    json_patch::patch(&mut object, &decision.patch).unwrap();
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
        assert_ne!(std::env::var("CI").as_deref(), Ok("true"), "../shared is absent");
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
