//! A gateway, and workers in processes of their own.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    harness::{
        ApiServer, Authority, Client, Folder, Installation, Load, Stub, Usher, command, expect,
        fixtures::*, until,
    },
    lifecycle::violations,
};

async fn gateway(flags: &[&str]) -> Result<Installation, String> {
    let mut usher = Installation::prepare(ApiServer::start().await?, &[]).await?;
    usher.replicas.push(usher.launch(command(), &[&["--role=gateway"], flags].concat()).await);
    usher.balancer.send_to(&usher.replicas);
    Ok(usher)
}

#[tokio::test]
async fn losing_a_worker_fails_no_request() {
    let usher = need!(gateway(&[]).await);
    let mut workers: Vec<Usher> =
        futures_util::future::join_all((0..3).map(|_| usher.launch(command(), &["--role=worker"])))
            .await;
    let gateway = &usher.replicas[0];
    gateway.until_metric("usher_workers", |workers| workers == 3.0).await;
    usher.api.enforce(&team_label()).await;
    let direct = violations(&gateway.client().await);
    let writes = usher.api.continuous_writes();
    for worker in &workers {
        worker.until_metric("usher_queue_wait_seconds_count", |calls| calls > 20.0).await;
    }

    workers.pop();
    direct.let_run(200).await;
    workers[1].process.signal("STOP");
    gateway.until_metric("usher_workers", |workers| workers == 1.0).await;
    direct.let_run(200).await;
    direct.finish().await;
    writes.finish().await;
    assert!(gateway.metric("usher_shard_failovers_total").await >= 2.0);

    workers.clear();
    let status = gateway.ask("/validate", &creation(good_pod())).await["status"].clone();
    assert_eq!(status["message"], "not now, try again: team-label: no worker can be reached");
}

#[tokio::test]
async fn when_its_last_worker_is_stopped_a_gateway_evaluates_by_itself() {
    let usher = need!(gateway(&[]).await);
    let mut worker = usher.launch(command(), &["--role=worker"]).await;
    usher.replicas[0].until_metric("usher_workers", |workers| workers == 1.0).await;
    usher.api.enforce(&team_label()).await;
    let writes = usher.api.continuous_writes();
    worker.process.signal("TERM");
    worker.process.exit().await;
    writes.let_run(50).await;
    writes.finish().await;
}

#[tokio::test]
async fn a_worker_that_is_full_is_passed_over() {
    let usher = need!(gateway(&[]).await);
    let gateway = &usher.replicas[0];
    let stub = Stub::start(|_| std::future::pending()).await;
    let full =
        usher.launch(command(), &["--role=worker", "--max-concurrency=1", "--max-queue=1"]).await;
    gateway.until_metric("usher_workers", |workers| workers == 1.0).await;
    let stuck = json!({"matchConstraints": rules(&["CREATE"], &["secrets"]), "remote": {"urls": [stub.url("/")], "sideEffects": "None"}});
    usher.api.enforce(&policy("stuck", stuck)).await;
    usher.api.enforce(&team_label()).await;
    let client = gateway.client().await;
    let hold = |count| {
        let client = client.clone();
        Load::start(count, move |_| {
            let client = client.clone();
            let secret = review("CREATE", "secrets", good_pod(), Value::Null);
            async move { Ok(client.post("/validate?timeout=30s", &secret).await.is_err()) }
        })
    };
    let _first = hold(2);
    full.until_metric("usher_queue_length", |waiting| waiting == 1.0).await;
    let _other = usher.launch(command(), &["--role=worker"]).await;
    gateway.until_metric("usher_workers", |workers| workers == 2.0).await;
    // These make the other worker the busier one.
    let _more = hold(8);
    gateway.until_metric("usher_reviews_in_flight", |reviews| reviews == 10.0).await;
    let status = gateway.ask("/validate?timeout=30s", &creation(bad_pod())).await["status"].clone();
    assert_eq!(status["message"], TEAM_MESSAGE);
}

#[tokio::test]
async fn a_worker_answers_only_peers_and_only_for_the_version_that_is_meant() {
    let files = Folder::new();
    let usher =
        need!(gateway(&["--policies", &files.write("strict.yaml", shipped("team-label"))]).await);
    let lenient = policy("team-label", json!({"validations": requiring("true")}));
    let worker = usher
        .launch(
            command(),
            &["--role=worker", "--policies", &files.write("lenient.yaml", lenient.to_string())],
        )
        .await;
    let gateway = &usher.replicas[0];
    until("the worker to be asked", async || {
        let refusal = usher.api.try_pod("default", &bad_pod()).await;
        expect(gateway.metric(r#"usher_shard_calls_total{worker="peer"}"#).await > 0.0, refusal)
    })
    .await;
    assert_eq!(
        gateway.ask("/validate", &creation(bad_pod())).await["status"]["message"],
        TEAM_MESSAGE
    );

    let secret = usher.api.get("/api/v1/namespaces/usher/secrets/usher-certificates").await.ok();
    let pem = |key: &str| {
        String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap())
            .unwrap()
    };
    for (identity, served) in [
        (None, false),
        (Some(Authority::new().issue(&[])), false),
        (Some((pem("tls.crt"), pem("tls.key"))), true),
    ] {
        let reply = Client::tls(worker.address, &pem("ca.crt"), identity)
            .post_http2("/usher.worker.v1.Worker/Ping", &Value::Null)
            .await;
        assert_eq!(reply.is_ok(), served, "{reply:?}");
    }
}
