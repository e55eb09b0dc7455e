use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::harness::{
    ApiServer, Authority, BASE_ROLE, Folder, Installation, VALIDATING, command, expect,
    fixtures::*, until,
};

const SECRET: &str = "/api/v1/namespaces/usher/secrets/usher-certificates";
/// So that each write needs a handshake, and a wrong certificate shows at once.
pub const FRESH_CONNECTIONS: &str = "--max-connection-age=0";

pub async fn published(api: &ApiServer) -> String {
    let bundle = api.webhooks(VALIDATING).await[0]["clientConfig"]["caBundle"].clone();
    String::from_utf8(BASE64_STANDARD.decode(bundle.as_str().unwrap()).unwrap()).unwrap()
}

pub async fn until_replaced(api: &ApiServer, old: &str) {
    until("the old CA to be dropped", async || {
        let now = published(api).await;
        expect(now.matches("BEGIN").count() == 1 && !old.contains(&now), now)
    })
    .await;
}

#[tokio::test]
async fn a_full_rotation_under_load_fails_no_request() {
    let usher = need!(
        Installation::start(
            3,
            &[
                "--ca-lifetime=60s",
                "--certificate-lifetime=45s",
                "--ca-settle-time=2s",
                FRESH_CONNECTIONS
            ]
        )
        .await
    );
    usher.api.enforce(&team_label()).await;
    let load = usher.api.continuous_writes();
    until_replaced(&usher.api, &published(&usher.api).await).await;
    load.let_run(50).await;
    load.finish().await;
}

#[tokio::test]
async fn a_lost_secret_heals_and_an_api_server_restart_is_ridden_out() {
    let mut usher =
        need!(Installation::start(2, &["--ca-settle-time=2s", FRESH_CONNECTIONS]).await);
    usher.api.enforce(&team_label()).await;
    let load = usher.api.continuous_writes();
    let data = usher.api.get(SECRET).await.ok()["data"].clone();
    for emptied in [false, true] {
        if emptied {
            usher.api.patch(SECRET, &json!({"data": null})).await
        } else {
            usher.api.delete(SECRET).await
        }
        .ok();
        until("the Secret to heal", async || {
            expect(usher.api.get(SECRET).await.json()["data"] == data, Value::Null)
        })
        .await;
    }
    // As from a cert-manager Certificate that is aimed at this Secret.
    let (certificate, key) = Authority::new().issue(&["0.0.0.0", "usher.usher.svc"]);
    let foreign = json!({"tls.crt": BASE64_STANDARD.encode(certificate), "tls.key": BASE64_STANDARD.encode(key)});
    usher.api.patch(SECRET, &json!({"data": foreign})).await.ok();
    until("a certificate of its own CA", async || {
        let stored = usher.api.get(SECRET).await.ok()["data"]["tls.crt"].clone();
        expect(stored.is_string() && stored != foreign["tls.crt"], stored)
    })
    .await;
    load.let_run(20).await;
    load.finish().await;

    usher.api.stop();
    let lost =
        || usher.replicas.iter().any(|replica| !replica.logged("no longer leading").is_empty());
    until("the lease to lapse", async || expect(lost(), "still leading")).await;
    for replica in &usher.replicas {
        assert_eq!(replica.admin.get("/readyz").await.unwrap().status, 200);
    }
    usher.api.resume().await;
    assert_eq!(usher.api.try_pod("default", &bad_pod()).await.status, 422);
    usher.api.enforce(&policy("later", json!({"validations": requiring("true")}))).await;

    // With no copy left in any memory, a new CA takes over.
    let old = published(&usher.api).await;
    usher.replicas.clear();
    usher.api.delete(SECRET).await.ok();
    usher.add_replicas(1).await;
    until_replaced(&usher.api, &old).await;
    usher.api.until_pod_gets(422, "default", &bad_pod()).await;
}

#[tokio::test]
async fn your_own_certificate_and_its_successor_are_registered() {
    let mut usher =
        need!(Installation::prepare(need!(ApiServer::start().await), &[FRESH_CONNECTIONS]).await);
    let files = Folder::new();
    let install = |authority: &Authority| {
        let (certificate, key) = authority.issue(&["0.0.0.0"]);
        [("ca", authority.pem()), ("cert", certificate), ("key", key)]
            .map(|(name, pem)| format!("--tls-{name}={}", files.write(name, pem)))
    };
    let first = Authority::new();
    let second = Authority::new();
    usher
        .replicas
        .push(usher.launch(command(), &install(&first).each_ref().map(String::as_str)).await);
    usher.balancer.send_to(&usher.replicas);
    usher.api.enforce(&team_label()).await;
    assert_eq!(published(&usher.api).await, first.pem());

    let load = usher.api.continuous_writes();
    let rights = usher.api.forbid_registration().await;
    install(&second);
    usher.api.until_problem("cannot write the webhook configuration").await;
    load.let_run(100).await;
    usher.api.patch(BASE_ROLE, &rights).await.ok();
    until_replaced(&usher.api, &first.pem()).await;
    assert_eq!(published(&usher.api).await, second.pem());
    load.let_run(20).await;
    load.finish().await;

    files.write("ca", first.pem() + &second.pem());
    until("both to be registered", async || {
        let bundle = published(&usher.api).await;
        expect(bundle == first.pem() + &second.pem(), bundle)
    })
    .await;
    files.write("ca", second.pem());
    until_replaced(&usher.api, &first.pem()).await;
}
