//! Each is refused with its cause, and the next request is served.

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::harness::{
    Authority, Client, Folder, Usher, assert_contains, expect, fixtures::*, until,
};

const JSON: &str = "application/json";

async fn still_serves(usher: &Usher) {
    assert_eq!(
        usher.ask("/validate", &creation(bad_pod())).await["status"]["message"],
        TEAM_MESSAGE
    );
}

fn without(pointer: &str) -> String {
    let mut review = creation(bad_pod());
    *review.pointer_mut(pointer).unwrap() = Value::Null;
    review.to_string()
}

#[tokio::test]
async fn what_is_no_review_is_refused() {
    let usher = Usher::with_policies(&shipped("team-label"), &[]).await;
    let client = usher.client().await;
    let good = creation(good_pod()).to_string();
    let bodies = [
        (String::new(), 400, "the body is empty"),
        (good[..good.len() / 2].to_owned(), 400, "not an AdmissionReview"),
        ("kind: Pod".to_owned(), 400, "not an AdmissionReview"),
        ("[".repeat(100_000) + &"]".repeat(100_000), 400, "deep"),
        (good_pod().to_string(), 400, "kind is not AdmissionReview"),
        (without("/request"), 400, "request is missing"),
        (without("/request/uid"), 400, "request.uid is missing"),
        (without("/request/resource"), 400, "request.resource.resource is missing"),
        (without("/request/operation"), 400, "request.operation is not"),
        (" ".repeat((16 << 20) + 1), 413, "larger than the limit of 16777216 bytes"),
    ];
    for (body, status, cause) in bodies {
        let reply = client.send("POST", "/validate", JSON, body).await.unwrap();
        assert_eq!(reply.status, status, "{cause}");
        assert_contains(&reply.text, cause);
        still_serves(&usher).await;
    }
    for (method, path, content_type, status) in [
        ("POST", "/validate", "text/yaml", 415),
        ("POST", "/validate?timeout=soon", JSON, 400),
        ("PUT", "/validate", JSON, 405),
        ("POST", "/validated", JSON, 404),
        ("POST", "/validate", "Application/JSON; charset=utf-8", 200),
    ] {
        assert_eq!(
            client.send(method, path, content_type, good.clone()).await.unwrap().status,
            status,
            "{method} {path}"
        );
    }
}

const HEAD: &str =
    "POST /validate?timeout=30s HTTP/1.1\r\nhost: usher\r\ncontent-type: application/json\r\n";

async fn raw(usher: &Usher, request: &str) -> String {
    let mut stream = usher.client().await.connect("http/1.1").await.unwrap();
    let mut reply = String::new();
    stream.write_all(request.as_bytes()).await.unwrap();
    stream.flush().await.unwrap();
    stream.read_to_string(&mut reply).await.unwrap();
    reply
}

#[tokio::test]
async fn a_client_that_stops_sending_is_told_so() {
    let usher = Usher::with_policies(&shipped("team-label"), &[]).await;
    let mid_body = format!("{HEAD}content-length: 100\r\n\r\n{{");
    let before_handshake = async {
        tokio::net::TcpStream::connect(usher.address).await.unwrap().read(&mut [0]).await.unwrap()
    };
    let (in_body, in_head, silent) =
        tokio::join!(raw(&usher, &mid_body), raw(&usher, HEAD), before_handshake);
    assert!(
        in_body.starts_with("HTTP/1.1 400")
            && in_body.ends_with("the body stopped coming: nothing for 3s\n"),
        "{in_body}"
    );
    assert!(
        in_head.starts_with("HTTP/1.1 400") && in_head.ends_with("the headers stopped coming\n"),
        "{in_head}"
    );
    assert_eq!(silent, 0);
    still_serves(&usher).await;
}

#[tokio::test]
async fn a_client_that_only_trickles_is_cut_off() {
    let usher = Usher::with_policies(&shipped("team-label"), &[]).await;
    let (mut reader, mut writer) =
        tokio::io::split(usher.client().await.connect("http/1.1").await.unwrap());
    writer.write_all(format!("{HEAD}content-length: 100000\r\n\r\n").as_bytes()).await.unwrap();
    tokio::spawn(async move {
        while writer.write_all(b" ").await.is_ok() {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    });
    let mut reply = String::new();
    reader.read_to_string(&mut reply).await.unwrap();
    assert!(reply.ends_with("the body is coming too slowly\n"), "{reply}");
}

#[tokio::test]
async fn a_chunked_body_is_held_to_the_same_limit() {
    let usher =
        Usher::with_policies(&shipped("team-label"), &["--max-review-bytes", "256Ki"]).await;
    for (padding, expected) in [(200 << 10, TEAM_MESSAGE), (300 << 10, "larger than the limit")] {
        let body = creation(bad_pod()).to_string() + &" ".repeat(padding);
        let request = format!(
            "{HEAD}connection: close\r\ntransfer-encoding: chunked\r\n\r\n{:x}\r\n{body}\r\n0\r\n\r\n",
            body.len()
        );
        assert_contains(&raw(&usher, &request).await, expected);
    }
}

#[tokio::test]
async fn large_reviews_that_fill_the_buffer_leave_room_for_ordinary_ones() {
    let limits =
        ["--max-review-bytes", "1Mi", "--max-buffered-bytes", "1Mi", "--read-timeout", "1m"];
    let usher = Usher::with_policies(&shipped("team-label"), &limits).await;
    let client = usher.client().await;
    let mut holder = client.connect("http/1.1").await.unwrap();
    let head = format!("{HEAD}expect: 100-continue\r\ncontent-length: 1000000\r\n\r\n");
    holder.write_all(head.as_bytes()).await.unwrap();
    assert_eq!(holder.read_u8().await.unwrap(), b'H');

    let mut large = creation(bad_pod());
    large["padding"] = json!(" ".repeat(500_000));
    // A body that is only announced holds no room.
    assert_eq!(usher.ask("/validate?timeout=4s", &large).await["allowed"], false);
    holder.write_all(&[b' '; 8192]).await.unwrap();
    until("the buffer to be full", async || {
        let reply = client.post("/validate?timeout=1s", &large).await.unwrap();
        let is_full = reply.text == "too many bytes of other reviews are being held; try again\n";
        expect(reply.status == 413 && is_full, reply)
    })
    .await;
    still_serves(&usher).await;
    drop(holder);
    assert_eq!(usher.ask("/validate?timeout=30s", &large).await["allowed"], false);
}

#[tokio::test]
async fn client_ca_admits_only_its_own_callers() {
    let callers = Authority::new();
    let files = Folder::new();
    let usher = Usher::with_policies(
        &shipped("team-label"),
        &["--client-ca", &files.write("ca.crt", callers.pem())],
    )
    .await;
    for (identity, served) in [
        (None, false),
        (Some(Authority::new().issue(&[])), false),
        (Some(callers.issue(&[])), true),
    ] {
        let client = Client::tls(usher.address, &usher.authority().await, identity);
        assert_eq!(client.post("/validate", &creation(good_pod())).await.is_ok(), served);
    }
}
