//! Starting, stopping, and what must not stop a replica.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::harness::{
    Client, Failure, Folder, Load, Process, Ran, Usher, assert_contains, command, expect,
    fixtures::*, free_port, program, until, usher,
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
    let usher = Usher::with_policies(&shipped("team-label"), &[]).await;
    let folder = Folder::new();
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

#[tokio::test]
async fn a_log_that_nobody_reads_loses_lines_and_holds_nothing_up() {
    let files = Folder::new();
    let (_unread, pipe) = std::io::pipe().unwrap();
    let [listen, admin] = [free_port(), free_port()].map(|port| format!("127.0.0.1:{port}"));
    let mut serve = command();
    serve.args(["serve", "--policies", &files.write("p.yaml", shipped("team-label"))]);
    serve.args([
        "--listen",
        &listen,
        "--admin-listen",
        &admin,
        "--shutdown-delay=0",
        "--decision-log-rate=1000000",
    ]);
    let mut process = Process::with_stderr(&mut serve, Some(pipe.into()));
    let admin = Client::plain(admin.parse().unwrap());
    let authority = until("usher to be ready", async || {
        expect(admin.get("/readyz").await.is_ok_and(|reply| reply.is_success()), "unready")?;
        Ok(admin.get("/ca.crt").await.unwrap().text)
    })
    .await;
    let load = violations(&Client::tls(listen.parse().unwrap(), &authority, None));
    load.let_run(5000).await;
    load.finish().await;
    let metrics = admin.get("/metrics").await.unwrap().text;
    assert_contains(&metrics, "\nusher_log_lines_dropped_total ");
    assert!(!metrics.contains("\nusher_log_lines_dropped_total 0\n"));
    process.signal("TERM");
    assert_eq!(process.exit().await.code(), Some(0));
}

/// A replica under a shell's `ulimit` with these flags.
async fn limited(flags: &str, files: &Folder) -> Usher {
    let mut shell = program("sh").unwrap();
    shell.args([
        "-c",
        &format!(r#"ulimit {flags} && exec "$0" "$@""#),
        env!("CARGO_BIN_EXE_usher"),
    ]);
    let policies = files.write("p.yaml", shipped("team-label"));
    Usher::start(shell, &["--policies", &policies, "--read-timeout=10m"]).await
}

async fn idle_connections(address: std::net::SocketAddr, count: usize) -> Vec<TcpStream> {
    let connecting = (0..count).map(async |_| TcpStream::connect(address).await.unwrap());
    futures_util::future::join_all(connecting).await
}

/// Fails where a caller would wait for ever.
async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(std::time::Duration::from_secs(60), work).await.unwrap()
}

#[tokio::test]
async fn a_low_limit_on_open_files_is_raised_or_else_leaves_room_for_probes() {
    let files = Folder::new();
    let raised = limited("-S -n 200", &files).await;
    let idle = idle_connections(raised.address, 300).await;
    assert_eq!(soon(raised.ask("/validate", &creation(good_pod()))).await["allowed"], true);
    drop(idle);

    let held = limited("-n 200", &files).await;
    let _idle = idle_connections(held.address, 300).await;
    held.until_logged("the limit on open files has no room for --max-connections").await;
    assert_eq!(soon(held.admin.get("/livez")).await.unwrap().status, 200);
}

#[tokio::test]
async fn idle_admin_connections_make_way_for_a_probe() {
    let usher = Usher::with_policies(&shipped("team-label"), &[]).await;
    let mut first = idle_connections(usher.admin.address, 1).await.remove(0);
    first.write_all(b"GET /livez HTTP/1.1\r\n\r\n").await.unwrap();
    first.read_u8().await.unwrap();
    let _idle = idle_connections(usher.admin.address, 300).await;
    // The first is never idle for long, so only the others' coming can end it.
    until("the oldest connection to be ended", async || {
        _ = first.write_all(b"GET /livez HTTP/1.1\r\n\r\n").await;
        let read = first.read(&mut [0; 4096]).await;
        expect(!matches!(read, Ok(1..)), read)
    })
    .await;
    assert_eq!(usher.admin.get("/livez").await.unwrap().status, 200);
}
