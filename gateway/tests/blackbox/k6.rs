//! The k6 scenarios, run briefly: their verdicts count here, and their timings do not.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::harness::{
    ApiServer, Folder, Installation, Ran, TOKEN, Usher, assert_contains, fixtures::*, program,
    project,
};

const SCENARIOS: [&str; 5] = ["steady", "ramp", "spike", "noisy-tenant", "soak"];
/// k6's exit code for a crossed threshold.
const CROSSED: i32 = 99;

type Target = Vec<(&'static str, String)>;

async fn directly(usher: &Usher, files: &Folder) -> Target {
    vec![
        ("LOAD_TARGET", "usher".into()),
        ("LOAD_URL", format!("https://{}", usher.address)),
        ("LOAD_CA", files.write("usher-ca.crt", usher.authority().await)),
    ]
}

fn through(api: &ApiServer) -> Target {
    let config: Value = serde_json::from_slice(&std::fs::read(&api.kubeconfig).unwrap()).unwrap();
    let field = |name: &str| config["clusters"][0]["cluster"][name].as_str().unwrap().to_owned();
    let authority = BASE64_STANDARD.decode(field("certificate-authority-data")).unwrap();
    vec![
        ("LOAD_TARGET", "apiserver".into()),
        ("LOAD_URL", field("server")),
        ("LOAD_CA", api.files.write("api-ca.crt", authority)),
        ("LOAD_TOKEN", TOKEN.into()),
        ("LOAD_NOISY_NAMESPACE", "noisy".into()),
    ]
}

async fn run(scenario: &str, target: &[(&str, String)]) -> Ran {
    let mut bash = program("bash").unwrap();
    bash.arg(project("loadtest/k6/run")).env("LOAD_BRIEF", "true").envs(target.iter().cloned());
    Ran::of(bash, &[scenario, "--quiet"], "").await
}

async fn assert_crosses(threshold: &str, target: &[(&str, String)]) {
    let ran = run("steady", target).await;
    assert_eq!(ran.code, CROSSED, "{ran:?}");
    assert_contains(&ran.err, &format!("thresholds on metrics '{threshold}' have been crossed"));
}

#[tokio::test]
async fn every_scenario_passes_directly() {
    need!(program("k6"));
    let usher = Usher::with_policies(&shipped("team-label"), &[]).await;
    let files = Folder::new();
    let target = directly(&usher, &files).await;
    for scenario in SCENARIOS {
        run(scenario, &target).await.ok();
    }
}

#[tokio::test]
async fn every_scenario_passes_through_an_api_server_once_the_policy_is_enforced() {
    need!(program("k6"));
    let usher = need!(Installation::start(1, &[]).await);
    let api = &usher.api;
    let target = through(&usher.api);
    assert_crosses("wrongly_admitted", &target).await;

    api.create_namespace("noisy", json!({})).await;
    api.enforce(&team_label()).await;
    for namespace in ["default", "noisy"] {
        api.until_pod_gets(422, namespace, &bad_pod()).await;
    }
    for scenario in SCENARIOS {
        run(scenario, &target).await.ok();
    }
}

#[tokio::test]
async fn a_wrong_verdict_fails_the_run() {
    need!(program("k6"));
    for (expression, threshold) in [("true", "wrongly_admitted"), ("false", "wrong_answer")] {
        let validation = json!({"expression": expression, "message": "Team label not set on pod"});
        let wrong = policy("team-label", json!({"validations": [validation]}));
        let usher = Usher::with_policies(&wrong.to_string(), &[]).await;
        let files = Folder::new();
        assert_crosses(threshold, &directly(&usher, &files).await).await;
    }
}

#[tokio::test]
async fn there_is_no_default_target() {
    need!(program("k6"));
    let ran = run("steady", &[]).await;
    assert_ne!(ran.code, 0);
    assert_contains(&ran.err, "Set LOAD_URL");
}
