//! SARIF, JUnit and GitHub's annotations, from each command that has them.

use quick_xml::events::Event;
use serde_json::{Value, json};

use crate::{
    harness::{Folder, Ran, assert_contains, fixtures::*, usher},
    policy_tests::{run, test_of},
};

const HOSTILE: &str = "a <b> & \"c\" 100%\n::error::x ]]> [d](e) \u{1b}[0m\u{ffff}";

/// The outputs of `check`, `lint` and `test`, each with one failure that quotes hostile text.
async fn outputs(format: &str) -> [Ran; 3] {
    let files = Folder::new();
    let refusing = policy(
        "p",
        json!({"validations": [{"expression": "has(object.metadata.labels)", "message": HOSTILE}]}),
    );
    let policies = files.write("policy.yaml", refusing.to_string());
    let pods = files.write("a, b:c.yaml", documents([good_pod(), bad_pod()]));
    let misspelt = policy(
        "p",
        json!({"validations": requiring(&format!("object.spec[{}] != null", json!(HOSTILE)))}),
    );
    let case = |name: &str, allowed: bool| json!({"name": name, "object": "pod.yaml", "expect": {"allowed": allowed}});
    [
        usher(&["check", "-o", format, "--policies", &policies, &pods], "").await,
        usher(
            &[
                "lint",
                "-o",
                format,
                &files.write("lint.json", format!("{}\n{misspelt}", team_label())),
            ],
            "",
        )
        .await,
        run([refusing], &test_of(json!([case("right", false), case(HOSTILE, true)])), format).await,
    ]
    .map(|ran| if ran.code == 1 { ran } else { panic!("{ran:?}") })
}

#[tokio::test]
async fn sarif_has_a_located_result_for_each_finding() {
    let outputs = outputs("sarif").await;
    for (ran, rule, level) in [
        (&outputs[0], "p", "error"),
        (&outputs[1], "unknown-field", "warning"),
        (&outputs[2], "failed-case", "error"),
    ] {
        let log: Value = serde_json::from_str(&ran.out).unwrap();
        let run = &log["runs"][0];
        let [result] = &run["results"].as_array().unwrap()[..] else { panic!("{log}") };
        assert_eq!(
            [
                &log["version"],
                &result["ruleId"],
                &run["tool"]["driver"]["rules"][0]["id"],
                &result["level"]
            ],
            ["2.1.0", rule, rule, level]
        );
        assert!(
            result["locations"][0]["physicalLocation"]["region"]["startLine"].as_u64() > Some(0)
        );
        assert_contains(result["message"]["text"].as_str().unwrap(), "[d] (e)");
    }
    assert_contains(&outputs[0].out, "/a%2C%20b%3Ac.yaml\"");
    let clean = usher(&["lint", "-osarif", "-"], shipped("team-label")).await.ok();
    assert_eq!(serde_json::from_str::<Value>(&clean.out).unwrap()["runs"][0]["results"], json!([]));
}

#[tokio::test]
async fn junit_is_well_formed_and_counts_its_cases() {
    for ran in outputs("junit").await {
        let mut reader = quick_xml::Reader::from_str(&ran.out);
        let mut elements = Vec::new();
        loop {
            match reader.read_event().unwrap() {
                Event::Start(element) => {
                    assert!(element.attributes().all(|attribute| attribute.is_ok()));
                    elements.push(element.name().as_ref().to_owned());
                }
                Event::Eof => break,
                _ => {}
            }
        }
        assert_eq!(elements.len(), 5, "{}", ran.out);
        assert_contains(&ran.out, r#"tests="2" failures="1""#);
        assert_contains(&ran.out, "a &lt;b&gt; &amp; &quot;c&quot;");
        assert!(!ran.out.contains(['\u{1b}', '\u{ffff}']));
    }
}

#[tokio::test]
async fn text_cannot_forge_a_github_command() {
    let outputs = outputs("github").await;
    for ran in &outputs {
        assert_eq!(ran.out.lines().count(), 1, "{}", ran.out);
        assert_contains(&ran.out, "100%25");
    }
    assert!(
        outputs[0].out.starts_with("::error file=")
            && outputs[1].out.starts_with("::warning file=")
    );
    assert_contains(&outputs[0].out, "/a%2C b%3Ac.yaml,line=4,title=p::Pod default/bad: a <b>");
}
