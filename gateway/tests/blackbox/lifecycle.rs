//! Starting and stopping.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::harness::{
    Client, Failure, Folder, Load, Ran, Usher, assert_contains, expect, fixtures::*, program,
    until, usher,
};

/// Sends violating Pods, each of which must be refused, until nothing is listening.
pub fn violations(client: &Client) -> Load {
    let client = client.clone();
    Load::start(8, move |_| {
        let client = client.clone();
        async move {
            match client.post("/validate?timeout=30s", &creation(bad_pod())).await {
                Ok(reply) => expect(
                    reply.status == 200 && reply.json()["response"]["status"]["code"] == 422,
                    reply,
                )
                .map(|()| true),
                Err(Failure::Refused) => Ok(false),
                Err(Failure::Lost(error)) => Err(error),
            }
        }
    })
}

#[tokio::test]
async fn sigterm_under_load_loses_no_request() {
    let mut usher = Usher::with_policies(
        &shipped("team-label"),
        &["--shutdown-delay", "10m", "--read-timeout", "1m"],
    )
    .await;
    let client = usher.client().await;
    let load = violations(&client);
    load.let_run(200).await;

    usher.process.signal("TERM");
    until("unreadiness", async || {
        expect(usher.admin.get("/readyz").await.unwrap().status == 503, "ready")
    })
    .await;
    assert_eq!(usher.admin.get("/livez").await.unwrap().status, 200);
    assert_eq!(
        client.post("/validate", &creation(good_pod())).await.unwrap().header("connection"),
        Some("close")
    );
    load.let_run(200).await;
    // By the end of the delay, the Service sends no new connections.
    load.finish().await;

    let body = creation(bad_pod()).to_string();
    let mut in_flight = client.connect("http/1.1").await.unwrap();
    let head = format!(
        "POST /validate?timeout=30s HTTP/1.1\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    in_flight.write_all(head.as_bytes()).await.unwrap();
    usher.until_metric("usher_reviews_in_flight", |reviews| reviews == 1.0).await;
    usher.process.signal("TERM");
    until("the port to close", async || {
        expect(matches!(client.connect("http/1.1").await, Err(Failure::Refused)), "open")
    })
    .await;
    in_flight.write_all(body.as_bytes()).await.unwrap();
    let mut reply = String::new();
    in_flight.read_to_string(&mut reply).await.unwrap();
    assert_contains(&reply, TEAM_MESSAGE);
    assert_eq!(usher.process.exit().await.code(), Some(0));
}

#[tokio::test]
async fn the_delay_ends_by_itself_even_with_an_idle_connection_open() {
    let mut usher =
        Usher::with_policies(&shipped("team-label"), &["--shutdown-delay", "100ms"]).await;
    let client = usher.client().await;
    client.post("/validate", &creation(good_pod())).await.unwrap().ok();
    let _silent = client.connect("h2").await.unwrap();
    usher.process.signal("TERM");
    assert_eq!(usher.process.exit().await.code(), Some(0));
}

#[tokio::test]
async fn old_connections_are_ended_without_losing_a_request() {
    let usher =
        Usher::with_policies(&shipped("team-label"), &["--max-connection-age", "100ms"]).await;
    let client = usher.client().await;
    let load = violations(&client);
    until("new connections", async || {
        expect(client.connections_made() > 40, client.connections_made())
    })
    .await;
    assert!(load.finish().await > 0);
}

#[tokio::test]
async fn the_printed_curl_commands_work() {
    need!(program("curl"));
    let (usher, folder) = (Usher::with_policies(&shipped("team-label"), &[]).await, Folder::new());
    let hint = usher.until_logged("made a certificate").await;
    let mut shell = need!(program("sh"));
    shell.current_dir(folder.path(""));
    assert_contains(
        &Ran::of(shell, &["-c", hint["try_it"].as_str().unwrap()], "").await.ok().out,
        TEAM_MESSAGE,
    );
}

#[tokio::test]
async fn a_bad_start_names_its_cause() {
    let files = Folder::new();
    let good = files.write("good.yaml", shipped("team-label"));
    let broken =
        files.write("broken.yaml", shipped("team-label").replace("has(object", "has(objet"));
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (args, cause) in [
        (
            vec!["--policies", &broken],
            r#"broken.yaml:15: AdmissionPolicy "team-label": spec.validations[0].expression: "#,
        ),
        (vec!["--policies", &files.path("absent")], "absent: No such file or directory"),
        (
            vec!["--policies", &files.write("empty.yaml", "")],
            "empty.yaml holds no policy to enforce",
        ),
        (vec!["--policies", &good, "--tls-cert", &good, "--tls-key", &good], "good.yaml: found no"),
        (
            vec!["--policies", &good, "--listen", &taken.local_addr().unwrap().to_string()],
            "(--listen): Address already in use",
        ),
    ] {
        let ran = usher(&[&["serve"], &args[..]].concat(), "").await;
        assert_eq!(ran.code, 2);
        assert_contains(&ran.err, cause);
    }
}
