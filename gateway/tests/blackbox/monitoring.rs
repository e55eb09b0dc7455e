//! Metrics, the decision log, and what deploy/monitoring makes of them.

use serde_json::{Value, json};

use crate::harness::{
    Client, Installation, Load, Process, Ran, Stub, TOKEN, Usher, expect, fixtures::*, free_port,
    program, project, until,
};

#[tokio::test]
async fn each_alert_fires_and_clears() {
    let tests = project("deploy/monitoring/alerts.test.yaml");
    Ran::of(need!(program("promtool")), &["test", "rules", tests.to_str().unwrap()], "").await.ok();
}

fn queries(part: &Value) -> Vec<String> {
    match part {
        Value::Object(fields) => fields
            .values()
            .flat_map(queries)
            .chain(fields.get("expr").map(|query| query.as_str().unwrap().to_owned()))
            .collect(),
        Value::Array(items) => items.iter().flat_map(queries).collect(),
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn every_dashboard_query_returns_data_from_a_real_prometheus() {
    let mut prometheus = need!(program("prometheus"));
    let usher = need!(Installation::start(1, &[]).await);
    let api = &usher.api;
    let replica = &usher.replicas[0];
    let port = free_port();
    let broken = Stub::start(|_| async { http::Response::default() }).await;
    let key = rcgen::KeyPair::generate().unwrap().public_key_pem();
    api.enforce(&team_label()).await;
    api.enforce(&policy("pool", json!({"capacity": {"demand": "1", "limit": 100}}))).await;
    let budgets = json!({"demand": "1", "groupBy": "'team'", "limit": 100});
    api.enforce(&policy("budgets", json!({"capacity": budgets}))).await;
    api.create("/api/v1/namespaces/default/pods", &pod("counted", json!({"team": "a"}))).await.ok();
    api.enforce(&policy("remote", json!({"failurePolicy": "Ignore", "remote": {"urls": [broken.url("/")], "sideEffects": "None"}}))).await;
    api.enforce(&policy("signed", json!({"images": {"patterns": ["registry.example.com/**"], "unmatched": "Allow", "trust": [{"cosign": {"key": key}}]}}))).await;
    let load = api.continuous_writes();
    let job = |name: &str, target: &Client| json!({"job_name": name, "static_configs": [{"targets": [target.address.to_string()], "labels": {"namespace": name}}]});
    let mut server = job("apiserver", &api.client);
    json_patch::merge(
        &mut server,
        &json!({"scheme": "https", "bearer_token": TOKEN, "tls_config": {"insecure_skip_verify": true}}),
    );
    let config = json!({"global": {"scrape_interval": "2s"}, "scrape_configs": [job("usher", &replica.admin), server],
                        "rule_files": [project("deploy/monitoring/alerts.yaml")]});
    prometheus.args([
        "--config.file",
        &api.files.write("prometheus.yml", config.to_string()),
        "--storage.tsdb.path",
        &api.files.path("tsdb"),
    ]);
    let _prometheus =
        Process::start(prometheus.arg(format!("--web.listen-address=127.0.0.1:{port}")));
    let client = Client::plain(([127, 0, 0, 1], port).into());

    let dashboard = queries(
        &serde_json::from_slice(
            &std::fs::read(project("deploy/monitoring/dashboard.json")).unwrap(),
        )
        .unwrap(),
    );
    assert!(dashboard.len() > 10);
    for query in dashboard.iter().map(|query| query.replace("$__rate_interval", "1m")) {
        let path = format!(
            "/api/v1/query?query={}",
            percent_encoding::utf8_percent_encode(&query, percent_encoding::NON_ALPHANUMERIC)
        );
        until(&query, async || {
            let reply = client.get(&path).await;
            expect(
                reply.as_ref().is_ok_and(|reply| {
                    reply.is_success() && reply.json()["data"]["result"][0].is_object()
                }),
                reply,
            )
        })
        .await;
    }
    load.finish().await;
    let lint = Ran::of(
        need!(program("promtool")),
        &["check", "metrics"],
        replica.admin.get("/metrics").await.unwrap().text,
    )
    .await
    .ok();
    assert_eq!(lint.out + &lint.err, "");
}

#[tokio::test(flavor = "multi_thread")]
async fn distinct_names_namespaces_and_users_add_no_series_and_the_log_keeps_its_rate() {
    const REQUESTS: usize = 20_000;
    let usher = Usher::with_policies(&shipped("team-label"), &["--decision-log-rate=5"]).await;
    let client = usher.client().await;
    let template = creation(bad_pod()).to_string();
    let send = move |serial: usize| {
        let client = client.clone();
        let review = ["\"shop", "\"bad", "\"ada"]
            .iter()
            .fold(template.clone(), |text, name| text.replace(name, &format!("{name}-{serial}")));
        async move {
            Ok::<_, String>(
                serial < REQUESTS
                    && client
                        .send("POST", "/validate?timeout=30s", "application/json", review)
                        .await
                        .unwrap()
                        .text
                        .contains(TEAM_MESSAGE),
            )
        }
    };
    let series = async || usher.admin.get("/metrics").await.unwrap().text.lines().count();
    send(0).await.unwrap();
    let before = series().await;
    let start = std::time::Instant::now();
    assert_eq!(Load::start(4, send).run_out().await, REQUESTS);
    assert_eq!(series().await, before);
    assert_eq!(
        usher.metric(r#"usher_policy_results_total{policy="team-label",result="deny"}"#).await,
        REQUESTS as f64 + 1.0
    );

    let mut lines = usher.logged("decision");
    assert!(lines.len() as u64 <= 5 * (start.elapsed().as_secs() + 3));
    assert_eq!(
        lines.len() + usher.metric("usher_decisions_dropped_total").await as usize,
        REQUESTS + 1
    );
    lines[0].as_object_mut().unwrap().remove("timestamp");
    let expected = json!({"level": "INFO", "message": "decision", "result": "deny", "policy": "team-label", "why": "Team label not set on pod",
                          "user": "ada-0", "operation": "CREATE", "resource": "pods", "namespace": "shop-0", "name": "bad-0", "dry_run": false});
    assert_eq!(lines[0], expected);
}
