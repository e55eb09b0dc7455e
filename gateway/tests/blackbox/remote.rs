//! Existing webhooks behind the `remote` body.

use std::convert::Infallible;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::StreamBody;
use hyper::body::Frame;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::harness::{
    Client, Folder, Installation, Load, Process, Stub, Usher, assert_contains, expect, fixtures::*,
    free_port, program, project, until,
};

/// One certificate that is its own CA, as many webhooks have.
struct SelfSigned {
    pem: String,
    certificate: String,
    key: String,
    _files: Folder,
}

impl SelfSigned {
    fn new() -> Self {
        let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        let key = KeyPair::generate().unwrap();
        let files = Folder::new();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let pem = params.self_signed(&key).unwrap().pem();
        Self {
            certificate: files.write("crt", &pem),
            key: files.write("key", key.serialize_pem()),
            pem,
            _files: files,
        }
    }

    fn remote(&self, urls: &[String]) -> Value {
        json!({"urls": urls, "caBundle": BASE64_STANDARD.encode(&self.pem), "sideEffects": "None"})
    }
}

async fn until_listening(port: u16) {
    until("the webhook", async || {
        expect(tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok(), port)
    })
    .await;
}

fn case(name: &str) -> String {
    project("gateway/tests/blackbox/cases").join(name).to_str().unwrap().to_owned()
}

#[tokio::test]
async fn real_webhooks_serve_as_validators() {
    let usher = need!(Installation::start(1, &[]).await);
    in_turn!(usher, of_two_opa_servers_one_may_hang_or_die, a_kopf_operator_validates_and_mutates,);
}

async fn a_kopf_operator_validates_and_mutates(usher: &Installation) {
    let mut kopf = need!(program("kopf"));
    let api = &usher.api;
    let tls = SelfSigned::new();
    let port = free_port();
    kopf.args(["run", "--standalone", "--all-namespaces", &case("kopf_handlers.py")])
        .env("PYTHONDONTWRITEBYTECODE", "1");
    let _kopf = Process::start(kopf.envs([
        ("KUBECONFIG", &api.kubeconfig),
        ("PORT", &port.to_string()),
        ("CERTIFICATE", &tls.certificate),
        ("KEY", &tls.key),
    ]));
    until_listening(port).await;
    let mut mutating = tls.remote(&[format!("https://127.0.0.1:{port}/mutate")]);
    mutating["phase"] = "Mutate".into();
    let earlier = json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": "Object{metadata: Object.metadata{labels: {'team': 'set-first'}}}"}});
    api.enforce(&policy("a-cel", json!({"mutations": [earlier]}))).await;
    api.enforce(&policy("b-kopf", json!({"remote": mutating}))).await;
    api.enforce(&policy(
        "tags",
        json!({"remote": tls.remote(&[format!("https://127.0.0.1:{port}/validate")])}),
    ))
    .await;

    let created = api.until_pod_gets(201, "default", &good_pod()).await;
    assert_eq!(created.json()["metadata"]["annotations"]["example.com/team"], "set-first");
    assert_contains(created.header("warning").unwrap(), "tags: seen by Kopf");
    let mut latest = good_pod();
    latest["spec"]["containers"][0]["image"] = "app:latest".into();
    let refused = api.try_pod("default", &latest).await;
    assert_eq!(refused.status, 403);
    assert_contains(&refused.text, "tags: the latest tag is not allowed");
}

async fn of_two_opa_servers_one_may_hang_or_die(usher: &Installation) {
    need!(program("opa"));
    let tls = SelfSigned::new();
    let ports = [free_port(), free_port()];
    let [first, second] = ports.map(|port| {
        let tls = ["--tls-cert-file", &tls.certificate, "--tls-private-key-file", &tls.key];
        Process::start(
            program("opa")
                .unwrap()
                .args([
                    "run",
                    "--server",
                    "--skip-version-check",
                    "-l=error",
                    &format!("--addr=127.0.0.1:{port}"),
                    &case("team.rego"),
                ])
                .args(tls),
        )
    });
    futures_util::future::join_all(ports.map(until_listening)).await;
    let api = &usher.api;
    let mut remote = tls.remote(&ports.map(|port| format!("https://127.0.0.1:{port}")));
    remote["hedgeAfter"] = "200ms".into();
    api.enforce(&policy("opa", json!({"remote": remote}))).await;
    assert_contains(&api.try_pod("default", &bad_pod()).await.text, "opa: OPA wants a team");

    let load = api.continuous_writes();
    first.signal("STOP");
    load.let_run(200).await;
    drop(first);
    load.let_run(200).await;
    load.finish().await;

    second.signal("STOP");
    api.enforce(&policy("opa", json!({"remote": remote, "timeout": "500ms"}))).await;
    assert_eq!(api.try_pod("default", &good_pod()).await.status, 429);
    api.enforce(&policy(
        "opa",
        json!({"remote": remote, "timeout": "500ms", "failurePolicy": "Ignore"}),
    ))
    .await;
    let admitted = api.try_pod("default", &bad_pod()).await;
    assert_contains(admitted.header("warning").unwrap(), "not checked by opa");
}

async fn misbehave(request: Request<Bytes>) -> Response<Bytes> {
    let review: Value = serde_json::from_slice(request.body()).unwrap();
    let patch = |patch: Value| json!({"patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())});
    let mut answer = admitting(&review);
    let change = match review["request"]["name"].as_str().unwrap() {
        "hang" => std::future::pending().await,
        "error" => return Response::builder().status(500).body(Bytes::new()).unwrap(),
        "garbage" => return Response::new("<html>".into()),
        "huge" => json!({"warnings": ["x".repeat(6 << 20)]}),
        "uid" => json!({"uid": "another"}),
        "nothing" => patch(Value::Null),
        "busy" => {
            let details = json!({"retryAfterSeconds": 2_000_000_000});
            json!({"allowed": false, "status": {"code": 429, "message": "a\nb\u{1b}", "details": details}})
        }
        "protected" => json!({"allowed": false}),
        "half-patch" => json!({"patchType": "JSONPatch"}),
        "bad-patch" => patch(json!([{"op": "remove", "path": "/absent"}])),
        "sprawling-patch" => {
            let maps = vec![json!({"a": 1}); 400_000];
            patch(json!([{"op": "add", "path": "/spec/containers/0/env", "value": maps}]))
        }
        "slow-patch" => {
            let list = json!({"op": "add", "path": "/spec/containers/0/args", "value": []});
            let insert = json!({"op": "add", "path": "/spec/containers/0/args/0", "value": ""});
            patch([vec![list], vec![insert; 60_000]].concat().into())
        }
        "mistyped-patch" => patch(json!([{"op": "replace", "path": "/spec", "value": 1}])),
        _ => patch(json!([{"op": "add", "path": "/metadata/labels/remote", "value": "yes"}])),
    };
    json_patch::merge(&mut answer["response"], &change);
    Response::new(answer.to_string().into())
}

#[tokio::test]
async fn a_patch_is_applied_within_the_deadline_and_bounded_memory() {
    let stub = Stub::start(misbehave).await;
    let remote = json!({"urls": [stub.url("/")], "sideEffects": "None", "phase": "Mutate"});
    let spec = json!({"failurePolicy": "Ignore", "remote": remote});
    let usher = Usher::with_policies(&documents([policy("remote", spec)]), &[]).await;
    usher.ask("/mutate?timeout=30s", &creation(good_pod())).await;
    let before = usher.process.peak_mebibytes();

    let response =
        usher.ask("/mutate?timeout=30s", &creation(pod("sprawling-patch", json!({})))).await;
    assert_eq!(response["allowed"], true);
    let grown = usher.process.peak_mebibytes() - before;
    assert!(grown < 150, "a patch of 3 MiB took {grown} MiB");

    let response = usher.ask("/mutate?timeout=1s", &creation(pod("slow-patch", json!({})))).await;
    assert_eq!(response["patch"], Value::Null);
    assert_contains(&response["warnings"].to_string(), "not checked by remote");
}

#[tokio::test]
async fn answers_that_stall_share_a_bounded_buffer() {
    let stub = Stub::streaming(async |_| {
        let most = Frame::data(Bytes::from(vec![b' '; 4 << 20]));
        let frames = stream::once(async { Ok::<_, Infallible>(most) }).chain(stream::pending());
        Response::new(StreamBody::new(frames))
    })
    .await;
    let spec = json!({"remote": {"urls": [stub.url("/")], "sideEffects": "NoneOnDryRun"}});
    let usher = Usher::with_policies(&documents([policy("remote", spec)]), &[]).await;
    let before = usher.process.peak_mebibytes();
    let review = creation(good_pod());
    let asked = (0..48).map(|_| usher.ask("/validate?timeout=3s", &review));
    for response in futures_util::future::join_all(asked).await {
        assert_eq!(response["status"]["code"], 429);
    }
    let grown = usher.process.peak_mebibytes() - before;
    assert!(grown < 120, "48 answers of 4 MiB took {grown} MiB");
}

#[tokio::test]
async fn a_bad_answer_is_a_fault_of_that_policy_alone() {
    let stub = Stub::start(misbehave).await;
    let remote = |name, phase, on_failure| {
        policy(
            name,
            json!({"matchConstraints": rules(&["*"], &["pods"]), "failurePolicy": on_failure, "remote": {"urls": [stub.url("/")], "sideEffects": "NoneOnDryRun", "phase": phase}}),
        )
    };
    let label = json!({"patchType": "JSONPatch", "jsonPatch": {"expression": "[JSONPatch{op: 'add', path: '/metadata/labels/cel', value: 'yes'}]"}});
    let policies = [
        remote("a-remote", "Mutate", "Ignore"),
        policy("b-cel", json!({"mutations": [label]})),
        remote("strict", "Validate", "Fail"),
    ];
    let usher = Usher::with_policies(&documents(policies), &[]).await;
    let added = |response: &Value| {
        serde_json::from_slice::<Vec<Value>>(
            &BASE64_STANDARD.decode(response["patch"].as_str().unwrap()).unwrap(),
        )
        .unwrap()
        .len()
    };
    let faults = [
        ("error", "it answered HTTP 500"),
        ("garbage", "its answer is not an AdmissionReview"),
        ("huge", "the answer is larger than"),
        ("uid", "it answered with the wrong uid"),
        ("half-patch", "it sent only one of patch and patchType"),
        ("bad-patch", "its patch does not apply"),
        ("mistyped-patch", "its patch does not apply"),
    ];
    for (name, cause) in faults {
        let response = usher.ask("/mutate?timeout=30s", &creation(pod(name, json!({})))).await;
        assert_contains(
            response["warnings"][0].as_str().unwrap(),
            &format!("not checked by a-remote: the remote webhook failed: {cause}"),
        );
        assert_eq!(added(&response), 1);
    }
    assert_eq!(stub.requests(), faults.len(), "a webhook with side effects was called twice");
    assert_eq!(added(&usher.ask("/mutate", &creation(good_pod())).await), 2);
    assert_eq!(
        usher.ask("/mutate", &creation(pod("nothing", json!({})))).await["warnings"],
        Value::Null
    );
    let deletion = review("DELETE", "pods", Value::Null, pod("protected", json!({})));
    assert_eq!(
        usher.ask("/mutate", &deletion).await["status"]["message"],
        "a-remote: denied without explanation"
    );
    let busy = usher.ask("/validate", &creation(pod("busy", json!({})))).await["status"].take();
    assert_eq!(busy["details"]["retryAfterSeconds"], 60);
    assert!(busy["message"].as_str().unwrap().ends_with("strict: a b"), "{busy}");
    let status = usher.ask("/validate", &creation(good_pod())).await["status"].clone();
    assert_eq!(
        status["message"],
        "not now, try again: strict: the remote webhook failed: it answered a validation with a patch"
    );
}

#[tokio::test]
async fn a_stuck_remote_holds_only_its_own_places() {
    let stub = Stub::start(misbehave).await;
    let stuck = json!({"matchConstraints": rules(&["CREATE"], &["secrets"]), "maxConcurrency": 4, "remote": {"urls": [stub.url("/")], "sideEffects": "None"}});
    let usher = Usher::with_policies(
        &(shipped("team-label") + &documents([policy("stuck", stuck)])),
        &["--max-concurrency=150"],
    )
    .await;
    let client: Client = usher.client().await;
    let _callers = Load::start(200, move |_| {
        let client = client.clone();
        async move {
            Ok(client
                .post(
                    "/validate?timeout=30s",
                    &review("CREATE", "secrets", pod("hang", json!({})), Value::Null),
                )
                .await
                .is_err())
        }
    });
    usher.until_metric(r#"usher_reviews_total{outcome="not_now""#, |shed| shed >= 68.0).await;
    assert_eq!(
        usher.ask("/validate", &creation(bad_pod())).await["status"]["message"],
        TEAM_MESSAGE
    );
    until("its four places to be taken", async || expect(stub.requests() == 4, stub.requests()))
        .await;
}
