//! Puts `tests/cases/kyverno/cases.txt` to Usher, and to Kyverno's CLI if that is installed.

use std::{fs, process::Command, time::SystemTime};

use serde_json::{Value, json};
use usher_cel::{Expect, Inputs, Reach, json::Document};

use super::scope;
use crate::support::{Outcome, document, report_skip, run, with_object};

const CASES: &str = include_str!("../../cases/kyverno/cases.txt");
const OBJECT: &str = include_str!("../../cases/kyverno/object.json");

struct Case {
    /// Whether Kyverno 1.17.1 gives the same answer.
    is_shared: bool,
    verdict: &'static str,
    source: &'static str,
    /// The end of the error's message. It may be empty.
    message: &'static str,
}

impl Case {
    fn all() -> impl Iterator<Item = Case> {
        CASES.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
            let unmarked = line.strip_prefix("newer ").or(line.strip_prefix("usher "));
            let (verdict, rest) = unmarked.unwrap_or(line).split_once(' ').unwrap();
            let (source, message) = rest.split_once(" ==> ").unwrap_or((rest, ""));
            Case { is_shared: unmarked.is_none(), verdict, source, message }
        })
    }

    /// What is wrong with an answer, if anything is.
    fn complaint(&self, verdict: &str, message: &str) -> Option<String> {
        let is_right = verdict == self.verdict && message.ends_with(self.message);
        (!is_right).then(|| format!("{} {}\n    {verdict}: {message}", self.verdict, self.source))
    }
}

#[test]
fn every_case_gets_its_verdict() {
    let object = Document::parse(OBJECT.as_bytes()).unwrap();
    let request =
        document(&json!({"operation": "CREATE", "name": "sample", "object": object.root()}));
    let exceptions = document(&json!({"allowedImages": [], "allowedValues": []}));
    let inputs = Inputs {
        request: request.root(),
        exceptions: exceptions.root(),
        now: SystemTime::now(),
        ..with_object(&object)
    };
    let wrong = Vec::from_iter(Case::all().filter_map(|case| {
        match run(&scope(Reach::Cluster), case.source, Expect::Bool, &inputs) {
            Outcome::Value(value) => case.complaint(&value.to_string(), ""),
            Outcome::Error(error) => case.complaint("error", &error.to_string()),
            Outcome::Invalid(error) => case.complaint("invalid", &error.to_string()),
        }
    }));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(Case::all().count() > 90);
}

#[test]
fn kyverno_gives_the_same_verdicts() {
    if Command::new("kyverno").arg("version").output().is_err() {
        return report_skip("kyverno_gives_the_same_verdicts", "kyverno is not on PATH");
    }
    let shared = Case::all().filter(|case| case.is_shared);
    let (invalid, valid): (Vec<_>, Vec<_>) = shared.partition(|case| case.verdict == "invalid");
    let results = kyverno_results(&valid);
    assert_eq!(results.len(), valid.len(), "Kyverno has refused to compile a case");
    let mut wrong = Vec::from_iter(results.iter().filter_map(|result| {
        let position: usize = result["policy"].as_str().unwrap().parse().unwrap();
        let verdict = match result["result"].as_str().unwrap() {
            "pass" => "true",
            "fail" => "false",
            other => other,
        };
        valid[position].complaint(verdict, result["message"].as_str().unwrap_or_default())
    }));
    // One policy that does not compile ends the whole run, so each needs a run of its own.
    for case in invalid.chunks(1).filter(|case| !kyverno_results(case).is_empty()) {
        wrong.extend(case[0].complaint("valid", ""));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// The results of a policy for each case, which is named by its position. There are none if one of
/// the policies does not compile.
fn kyverno_results(cases: &[Case]) -> Vec<Value> {
    let rule = json!({
        "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"],
    });
    let policies = cases.iter().enumerate().map(|(position, case)| {
        let policy = json!({
            "apiVersion": "policies.kyverno.io/v1",
            "kind": "ValidatingPolicy",
            "metadata": {"name": position.to_string()},
            "spec": {
                "matchConstraints": {"resourceRules": [rule]},
                "validations": [{"expression": case.source}],
            },
        });
        format!("---\n{policy}\n")
    });
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("policies.yaml"), String::from_iter(policies)).unwrap();
    fs::write(directory.path().join("object.yaml"), OBJECT).unwrap();
    let output = Command::new("kyverno")
        .args(["apply", "policies.yaml", "--resource", "object.yaml"])
        .args(["--policy-report", "--output-format", "json"])
        .env("KUBECONFIG", "/dev/null")
        .current_dir(&directory)
        .output()
        .unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    let reports = printed.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    reports.flat_map(|report| report["results"].as_array().cloned().unwrap_or_default()).collect()
}
