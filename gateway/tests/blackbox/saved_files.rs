//! Files as people save them.

use serde_json::{Value, json};

use crate::{
    check::{check, outcomes},
    harness::{Folder, Ran, assert_contains, fixtures::*, program, usher},
};

type Save<'a> = dyn Fn(&str) -> Vec<u8> + 'a;

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: é\n  annotations:\n    note: |\n      two\n      lines\n";

#[tokio::test]
async fn every_way_of_saving_gives_the_same_result() {
    let echo = policy(
        "echo",
        json!({"validations": [{"expression": "false", "messageExpression": "'%s'.format([object.metadata])"}]}),
    );
    let policies = shipped("team-label") + &documents([echo]);
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect::<Vec<u8>>()
    };
    let ways: [&Save<'_>; 7] = [
        &|text| text.replace('\n', "\r").into(),
        &|text| text.replace('\n', "\r\n").into(),
        &|text| format!("\u{feff}{text}").into(),
        &|text| utf16(&text.replace('\n', "\r\n"), u16::to_le_bytes),
        &|text| utf16(text, u16::to_be_bytes),
        &|text| format!("---\n# Source: chart/empty.yaml\n---\n{text}---\n# the end").into(),
        &|text| format!("%YAML 1.1\n---\n{text}...\n").into(),
    ];
    let clean = outcomes(&policies, POD).await.remove(0);
    assert_eq!(clean["violations"].as_array().unwrap().len(), 2);
    for (number, save) in ways.iter().enumerate() {
        let saved = outcomes(save(&policies), save(POD)).await;
        assert_eq!(
            (saved.len(), &saved[0]["violations"]),
            (1, &clean["violations"]),
            "way {number}"
        );
    }
}

const QUIRKS: &str = r#"
apiVersion: example.com/v1
kind: Widget
metadata: {name: quirks, labels: {a: b}}
spec:
  numbers: [0644, 0o17, 0x1F, 0b11, 1_000, +1, -0, 089, 1e3, 1.50, .5, 2.0, 1:30, 0.1.2, 1e, 9223372036854775807]
  truths: [yes, No, ON, off, y, N, True, tRUE, yEs, "yes", !!str no]
  dates: [2026-12-25, 2026-12-25T10:00:00Z]
  nothing: [~, Null, nULL, ""]
  twice: first
  twice: second
  keys: {1: a, on: b, 1.5: c}
  base: &base {a: 1, b: 2}
  merged: {<<: *base, b: 3}
  merged-late: {b: 3, <<: *base}
  merged-many: {<<: [{a: 0}, *base]}
  folded: >-
    one
    two

    three
  binary: !!binary aGk=
  escaped: "\u00e9\t\x41"
"#;

#[tokio::test]
async fn yaml_is_read_as_kubectl_reads_it() {
    let kubectl = Ran::of(
        need!(program("kubectl")),
        &["label", "--local", "-ojson", "-f", "-", "c=d"],
        QUIRKS,
    )
    .await
    .ok();
    let expected: Value = serde_json::from_str(&kubectl.out).unwrap();
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["widgets"]});
    let copy = json!({"patchType": "JSONPatch", "jsonPatch": {"expression": "[JSONPatch{op: 'copy', from: '/spec', path: '/copy'}]"}});
    let echo =
        policy("echo", json!({"matchConstraints": {"resourceRules": [rule]}, "mutations": [copy]}));
    assert_eq!(outcomes(echo.to_string(), QUIRKS).await[0]["patch"][0]["value"], expected["spec"]);
}

#[tokio::test]
async fn utf16_without_a_byte_order_mark_is_refused_by_name() {
    let files = Folder::new();
    let policies = files.write("team.yaml", shipped("team-label"));
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        for text in [POD, &good_pod().to_string()] {
            let saved: Vec<u8> = text.encode_utf16().flat_map(bytes).collect();
            let ran = usher(&["check", "--policies", &policies, "-"], saved).await;
            assert_eq!(ran.code, 2);
            assert_contains(&ran.err, "UTF-16");
        }
    }
}

#[tokio::test]
async fn joined_files_keep_their_byte_order_marks_where_kubectl_does_not_mind() {
    let other = shipped("team-label").replace("name: team-label", "name: other");
    let policies = format!("\u{feff}{}\u{feff}---\n{other}", shipped("team-label"));
    let outcomes = outcomes(&policies, format!("\u{feff}{POD}---\n\u{feff}{POD}")).await;
    assert_eq!((outcomes.len(), outcomes[1]["violations"].as_array().unwrap().len()), (2, 2));
    let misread = check(policies, format!("{POD}\u{feff}---\n{POD}"), &[]).await;
    assert_contains(&misread.err, "-:9: kubectl takes the byte order mark here for text");
}

#[tokio::test]
async fn a_no_break_space_and_an_empty_file_are_named() {
    let files = Folder::new();
    files.write("policies/team.yaml", shipped("team-label"));
    files.write("policies/cut-off.yaml", "");
    let pasted = "apiVersion: v1\nkind:\u{a0}Pod\nmetadata: {name: a}\n";
    let ran = usher(&["check", "--policies", &files.path("policies"), "-"], pasted).await;
    assert_contains(&ran.err, "cut-off.yaml:1: the file is empty");
    assert_contains(&ran.err, "line 2 has a no-break space");
}
