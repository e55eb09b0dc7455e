//! Runs `tests/cases/*.txt`: one `<true|false|error|invalid> <expression>` a line.

use std::{fs, path::Path};

use serde_json::json;
use usher_cel::{Expect, Inputs, json::Document};

use crate::support::{Outcome, document, run, scope, with_object};

#[test]
fn every_case_gets_its_verdict() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    let object = Document::parse(&fs::read(directory.join("object.json")).unwrap()).unwrap();
    let kind = json!({"group": "", "version": "v1", "kind": "ConfigMap"});
    let request = document(&json!({
        "operation": "CREATE", "namespace": "default", "name": "sample",
        "kind": kind, "requestKind": kind,
        "resource": {"group": "", "version": "v1", "resource": "configmaps"},
    }));
    let namespace = document(&json!({"kind": "Namespace", "metadata": {"name": "default"}}));
    let inputs = Inputs {
        request: request.root(),
        namespace_object: namespace.root(),
        ..with_object(&object)
    };

    let mut count = 0;
    let mut wrong = Vec::new();
    for file in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        if file.extension().is_none_or(|extension| extension != "txt") {
            continue;
        }
        let text = fs::read_to_string(&file).unwrap();
        for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (expected, source) = line.split_once(' ').unwrap();
            let outcome = run(&scope(), source, Expect::Bool, &inputs);
            let verdict = match &outcome {
                Outcome::Value(value) => value.to_string(),
                Outcome::Error(_) => "error".to_owned(),
                Outcome::Invalid(_) => "invalid".to_owned(),
            };
            count += 1;
            if verdict != expected {
                wrong.push(format!("{line}\n    {outcome:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(count > 600, "only {count} cases were found");
}
