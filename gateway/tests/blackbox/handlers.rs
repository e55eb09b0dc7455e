//! Programs that have Rust handlers compiled in.

use serde_json::{Value, json};

use crate::harness::{
    ApiServer, Folder, Installation, POLICIES, Ran, Usher, VALIDATING, assert_contains, command,
    example, expect, fixtures::*, free_port, until,
};

pub const WIDGETS: &str = include_str!("cases/widgets.yaml");

fn widget(name: &str, items: &[&str]) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}, "spec": {"items": items, "tags": ["kept"]}})
}

fn widgets(namespace: &str) -> String {
    format!("/apis/example.com/v1/namespaces/{namespace}/widgets")
}

pub async fn until_empty_widget_gets(api: &ApiServer, namespace: &str, status: u16) -> String {
    until("a verdict", async || {
        let reply =
            api.create(&format!("{}?dryRun=All", widgets(namespace)), &widget("empty", &[])).await;
        expect(reply.status == status, &reply).map(|()| reply.text)
    })
    .await
}

#[tokio::test]
async fn the_example_registers_and_enforces_itself() {
    let mut usher = need!(Installation::prepare(need!(ApiServer::start().await), &[]).await);
    usher.api.apply(WIDGETS).await;
    until_empty_widget_gets(&usher.api, "default", 201).await;
    usher.api.create(&widgets("default"), &widget("old", &[])).await.ok();
    usher.replicas.push(usher.launch(need!(example("widgets")), &[]).await);
    usher.balancer.send_to(&usher.replicas);
    let api = &usher.api;
    assert_contains(
        &until_empty_widget_gets(api, "default", 422).await,
        "check-items: a widget needs at least one item",
    );

    let created = until("the mutator", async || {
        let reply =
            api.create(&format!("{}?dryRun=All", widgets("default")), &widget("new", &["a"])).await;
        if reply.ok()["spec"] == json!({"items": ["a"], "size": 1, "tags": ["kept"]}) {
            Ok(reply)
        } else {
            Err(reply.text)
        }
    });
    assert_contains(
        created.await.header("warning").unwrap(),
        "check-items: one item is rather few",
    );
    let old = format!("{}/old", widgets("default"));
    api.patch(&old, &json!({"spec": {"size": 5}})).await.ok();
    assert_eq!(api.patch(&old, &json!({"spec": {"items": null}})).await.status, 422);

    api.enforce(&json!({"apiVersion": "usher.dev/v1", "kind": "AdmissionPolicy", "metadata": {"name": "gently"},
                        "spec": {"handler": {"name": "check-items"}, "validationActions": ["Warn"]}})).await;
    until_empty_widget_gets(api, "default", 201).await;

    let _without_handlers = usher.launch(command(), &[]).await;
    assert_contains(&api.until_reason("gently", "Pending").await.to_string(), "cannot compile it");

    api.delete(POLICIES).await.ok();
    until_empty_widget_gets(api, "default", 422).await;
    let denials = r#"usher_policy_results_total{policy="check-items",result="deny"}"#;
    assert_ne!(usher.replicas[0].metric(denials).await, 0.0);
}

#[tokio::test]
async fn a_dev_instance_keeps_to_itself_fails_open_and_cleans_up() {
    let installed = need!(Installation::start(1, &[]).await);
    let api = &installed.api;
    api.enforce(&team_label()).await;
    api.apply(WIDGETS).await;
    api.create_namespace("mine", json!({})).await;
    let before = api.get(VALIDATING).await.text;
    let port = free_port();
    let url = format!("--url=https://localhost:{port}");
    let listen = format!("--listen=127.0.0.1:{port}");
    let flags = [
        "--cluster",
        "--dev",
        "--namespace=mine",
        "--kubeconfig",
        &api.kubeconfig,
        &url,
        &listen,
        "--webhook-timeout=30s",
    ];
    let configurations = async || {
        api.kubectl(
            &["get", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "-oname"],
            "",
        )
        .await
        .ok()
        .out
        .lines()
        .count()
    };

    let crashing = Usher::start(need!(example("widgets")), &flags).await;
    until_empty_widget_gets(api, "mine", 422).await;
    until_empty_widget_gets(api, "default", 201).await;
    assert_eq!(
        crashing.ask("/validate", &review_in("mine", creation(bad_pod()))).await["allowed"],
        true
    );
    drop(crashing);
    api.create(&widgets("mine"), &widget("unchecked", &[])).await.ok();

    let mut again = Usher::start(need!(example("widgets")), &flags).await;
    until_empty_widget_gets(api, "mine", 422).await;
    until("both of its configurations", async || expect(configurations().await == 3, "others"))
        .await;
    installed.until_healthy().await;
    again.process.signal("INT");
    assert_eq!((again.process.exit().await.code(), configurations().await), (Some(0), 1));
    assert_eq!(api.get(VALIDATING).await.text, before);
}

#[tokio::test]
async fn check_runs_handlers_too_and_knows_their_names() {
    let ran =
        Ran::of(need!(example("widgets")), &["check", "-"], widget("w", &[]).to_string()).await;
    assert_contains(
        &ran.out,
        "deny  check-items: a widget needs at least one item\n  patch add /spec/size = 1\n",
    );
    let files = Folder::new();
    let misnamed =
        files.write("p.yaml", policy("p", json!({"handler": {"name": "check-item"}})).to_string());
    assert_contains(
        &Ran::of(need!(example("widgets")), &["check", "--policies", &misnamed, "-"], "").await.err,
        r#"did you mean "check-items"?"#,
    );
}

#[tokio::test]
async fn a_handler_that_hangs_blocks_or_panics_gets_its_own_failure_policy() {
    let files = Folder::new();
    for on_failure in ["Fail", "Ignore"] {
        let faulty = policy(
            "faulty",
            json!({"handler": {"name": "faulty"}, "failurePolicy": on_failure, "timeout": "1s"}),
        );
        let policies = files
            .write(&format!("{on_failure}.yaml"), shipped("team-label") + &documents([faulty]));
        let usher =
            Usher::start(need!(example("faulty-handlers")), &["--policies", &policies]).await;
        for (name, cause) in [
            ("hang", "the deadline passed"),
            ("block", "the deadline passed"),
            ("panic", "the validator crashed"),
            ("x", "invalid digit"),
        ] {
            let [good, bad] =
                [json!({"team": "a"}), json!({})].map(|labels| creation(pod(name, labels)));
            let (good, bad) = tokio::join!(
                usher.ask("/validate?timeout=30s", &good),
                usher.ask("/validate?timeout=30s", &bad)
            );
            assert_eq!(
                (&good["allowed"], good["status"]["code"] == 429),
                (&json!(on_failure == "Ignore"), on_failure == "Fail")
            );
            assert_contains(&good.to_string(), &format!("faulty: {cause}"));
            assert_eq!(bad["status"]["message"], TEAM_MESSAGE);
        }
        let sound =
            usher.ask("/validate?timeout=30s", &creation(pod("7", json!({"team": "a"})))).await;
        assert_eq!((&sound["allowed"], &sound["warnings"]), (&json!(true), &Value::Null));
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_program_that_embeds_usher_allocates_with_mimalloc() {
    let mut program = need!(example("widgets"));
    program.env("MIMALLOC_VERBOSE", "1");
    // It reserves memory at its first allocation, and not when it is only linked.
    assert_contains(&Ran::of(program, &["--version"], "").await.err, "mimalloc: reserved");
}
