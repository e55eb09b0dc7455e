//! gator's suites in `usher test`.

use std::path::Path;

use serde_json::{Value, json};

use super::*;
use crate::harness::{Folder, assert_contains, shared, usher};

/// Copies a folder, with `change` made to each file's text.
fn copy(from: &Path, to: &Folder, within: &str, change: &dyn Fn(&str, String) -> String) {
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        let name = format!("{within}{}", entry.file_name().to_str().unwrap());
        if entry.path().is_dir() {
            copy(&entry.path(), to, &format!("{name}/"), change);
        } else {
            to.write(&name, change(&name, std::fs::read_to_string(entry.path()).unwrap()));
        }
    }
}

/// How many cases of the library pass and fail, with `change` made to its files.
async fn results(library: &Path, change: &dyn Fn(&str, String) -> String) -> [usize; 2] {
    let folder = Folder::new();
    copy(library, &folder, "", change);
    let lines = usher(&["test", "-ojson", &folder.path("")], "").await.json_lines();
    ["pass", "fail"].map(|result| lines.iter().filter(|line| line["result"] == result).count())
}

#[tokio::test]
async fn the_librarys_cases_pass_and_fail_once_their_assertions_are_reversed() {
    let library = need!(shared("corpora/gatekeeper-library/library"));
    assert_eq!(results(&library, &|_, text| text).await, [162, 0]);
    let reversed = |name: &str, text: String| {
        if !name.ends_with("suite.yaml") {
            return text;
        }
        let mut suite = manifest(&text);
        for test in suite["tests"].as_array_mut().unwrap() {
            for case in test["cases"].as_array_mut().unwrap() {
                let count = &mut case["assertions"][0]["violations"];
                *count = [json!("no"), json!(false), json!(0)].contains(count).into();
            }
        }
        suite.to_string()
    };
    assert_eq!(results(&library, &reversed).await, [0, 162]);
}

async fn run(files: &[(&str, Value)], tests: Value) -> Ran {
    let folder = Folder::new();
    for (name, object) in files {
        folder.write(&format!(".samples/{name}"), object.to_string());
    }
    let suite =
        json!({"apiVersion": "test.gatekeeper.sh/v1alpha1", "kind": "Suite", "tests": tests});
    folder.write(".samples/suite.yaml", suite.to_string());
    usher(&["test", "-ojson", &folder.path("")], "").await
}

fn summary(ran: &Ran) -> Vec<String> {
    let line =
        |it: &Value| ["case", "result", "reason"].map(|key| it[key].as_str().unwrap()).join(" ");
    ran.json_lines().iter().map(|it| line(it).trim().to_owned()).collect()
}

#[tokio::test]
async fn a_case_is_shown_as_it_is_written_and_nothing_is_exempt() {
    let seen = r#"[r.operation, r.userInfo, r.kind.kind, object.get(r, "namespace", "-"), r.oldObject != null, r.object.spec, count(data.inventory)]"#;
    let old_kind = json!({"apiVersion": "extensions/v1beta1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": {}});
    let bare = within(
        "kube-system",
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {}}),
    );
    let sparse = |request: Value| json!({"apiVersion": "admission.k8s.io/v1beta1", "kind": "AdmissionReview", "request": request});
    let files = [
        (
            "template.json",
            template(
                "Say",
                &format!("violation[{{\"msg\": json.marshal({seen})}}] {{ r := input.review }}"),
            ),
        ),
        ("constraint.json", constraint("Say", "c", json!({"enforcementAction": "dryrun"}))),
        ("bare.json", bare.clone()),
        ("old.json", old_kind),
        ("update.json", sparse(json!({"operation": "UPDATE", "object": bare}))),
        (
            "delete.json",
            sparse(
                json!({"operation": "DELETE", "oldObject": bare, "userInfo": {"username": "u"}}),
            ),
        ),
        (
            "ignored.json",
            namespace("kube-system", json!({"admission.gatekeeper.sh/ignore": "yes"})),
        ),
    ];
    let cases = [
        ("bare.json", json!([]), r#"["",{},"Pod","kube-system",false,{},0]"#),
        ("old.json", json!([]), r#"["",{},"Deployment","-",false,{},0]"#),
        ("update.json", json!(["ignored.json"]), r#"["UPDATE",{},"","-",false,{},1]"#),
        (
            "delete.json",
            json!(["old.json", "bare.json"]),
            r#"["DELETE",{"username":"u"},"","-",true,{},2]"#,
        ),
    ];
    let cases = cases.map(|(object, inventory, message)| {
        let assertion = json!({"violations": 1, "message": format!(r"^\Q{message}\E$")});
        json!({"name": object, "object": object, "inventory": inventory, "assertions": [assertion]})
    });
    let ran = run(&files, json!([{"name": "t", "template": "template.json", "constraint": "constraint.json", "cases": cases}])).await;
    assert_eq!(
        summary(&ran),
        ["t/bare.json pass", "t/old.json pass", "t/update.json pass", "t/delete.json pass"]
    );
}

#[tokio::test]
async fn each_outcome_of_a_case_has_its_result_and_its_reason() {
    let typed = with_schema(
        refusing("No"),
        json!({"type": "object", "properties": {"n": {"type": "integer"}}}),
    );
    let files = [
        ("template.json", typed),
        ("external.json", saying("No", "external_data({})")),
        ("good.json", constraint("No", "c", on(&["Pod"]))),
        ("bad.json", constraint("No", "c", json!({"parameters": {"n": "1"}}))),
        ("expansion.json", expansion("e", "apps", "Deployment")),
        ("deployment.json", deployment("web")),
    ];
    let case = |name: &str, assertion: Value| json!({"name": name, "object": "deployment.json", "assertions": [assertion]});
    let test = |name: &str, more: Value| {
        merged(json!({"name": name, "template": "template.json", "constraint": "good.json"}), more)
    };
    let tests = json!([
        test(
            "plain",
            json!({"cases": [case("none", json!({"violations": "no"})), case("some", json!({}))]})
        ),
        test(
            "expanded",
            json!({"expansion": "expansion.json", "cases": [case("two", json!({"violations": 2, "message": "Implied"}))]})
        ),
        test("invalid", json!({"constraint": "bad.json", "invalid": true})),
        test("valid", json!({"invalid": true})),
        test(
            "skipped",
            json!({"skip": true, "template": "absent.json", "cases": [case("a", json!({}))]})
        ),
        test("external", json!({"template": "external.json", "cases": [case("a", json!({}))]})),
    ]);
    let ran = run(&files, tests).await;
    let lines = summary(&ran);
    assert_eq!(
        lines[..6],
        [
            "plain/none pass",
            "plain/some fail expected at least one violation, and found 0",
            r#"expanded/two fail expected 2 violations matching "Implied", and found 1; violation: [Implied by e] Pod web-pod"#,
            "invalid pass",
            "valid fail the constraint is valid",
            "skipped/a skip it has skip: true",
        ]
    );
    assert!(
        lines[6].starts_with("external/a skip") && lines[6].contains("external_data"),
        "{}",
        lines[6]
    );
    assert_eq!(ran.code, 1);

    for (change, code, cause) in [
        (
            json!({"cases": [{"name": "a", "object": "deployment.json"}]}),
            2,
            "needs at least one assertion",
        ),
        (
            json!({"cases": [case("a", json!({"violations": "maybe"}))]}),
            2,
            "must be yes, no or a number",
        ),
        (json!({"constraint": "absent.json", "cases": [case("a", json!({}))]}), 2, "cannot read"),
        (
            json!({"template": "good.json", "cases": [case("a", json!({}))]}),
            2,
            "holds no ConstraintTemplate",
        ),
        (
            json!({"cases": [case("a", json!({"violation": "no"}))]}),
            1,
            r#"did you mean "violations"?"#,
        ),
    ] {
        let ran = run(&files, json!([test("t", change)])).await;
        assert_eq!(ran.code, code, "{cause}");
        assert_contains(&ran.err, cause);
    }
}
