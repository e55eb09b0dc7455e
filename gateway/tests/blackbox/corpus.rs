//! A public policy library, against what a real API server answered.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::harness::{shared, usher};

#[tokio::test]
async fn every_recorded_verdict_code_and_message_is_given() {
    let corpus = need!(shared("corpora/vap-verdicts"));
    let path = |name: &str| corpus.join(name).to_str().unwrap().to_owned();
    let lines = |name: &str| -> Vec<Value> {
        std::fs::read_to_string(path(name))
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    };
    let entry = |uid: &Value, denial: &Value| {
        (format!("{} {uid}", denial["policy"]), format!("{} {}", denial["code"], denial["message"]))
    };
    let recorded: BTreeMap<_, _> =
        lines("denials.jsonl").iter().map(|denial| entry(&denial["uid"], denial)).collect();

    let args = [
        "check",
        "--no-default-exemptions",
        "-o",
        "json",
        "--policies",
        &path("policies"),
        &path("reviews.jsonl"),
    ];
    let ran = usher(&args, "").await;
    let reviews = lines("reviews.jsonl");
    assert_eq!(ran.code, 1, "{}", ran.err);
    let outcomes = ran.json_lines();
    assert_eq!(outcomes.len() * corpus.join("policies").read_dir().unwrap().count(), 25_080);
    let mut given = BTreeMap::new();
    for (review, outcome) in reviews.iter().zip(outcomes) {
        assert_eq!(outcome["skipped"], serde_json::json!([]));
        // The API server reports only a policy's first violation.
        let violations = outcome["violations"].as_array().unwrap().iter().rev();
        given.extend(violations.map(|violation| entry(&review["request"]["uid"], violation)));
    }
    let pairs: BTreeSet<_> = recorded.keys().chain(given.keys()).collect();
    let wrong = pairs
        .into_iter()
        .map(|pair| (pair, recorded.get(pair), given.get(pair)))
        .filter(|(_, a, b)| a != b);
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{} differ, first: {:#?}", wrong.len(), &wrong[..wrong.len().min(3)]);
}
