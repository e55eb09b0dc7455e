//! Authentication, private CAs, and what only some registries do.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::Response;

use super::{mock::authorization, *};
use crate::harness::{Authority, Proxy, Registry, assert_contains};

fn with_login(mut policy: Value, host: &str) -> String {
    policy["spec"]["images"]["imagePullSecrets"] = json!([{"name": "pull"}]);
    let auths = json!({format!("https://{host}/v1/"): ada(), "elsewhere.example.com": {"auth": "b3RoZXI="}});
    documents([policy, pull_secret("pull", auths)])
}

fn answer(status: u16, header: (&str, &str), body: String) -> Option<Response<Bytes>> {
    Some(Response::builder().status(status).header(header.0, header.1).body(body.into()).unwrap())
}

#[tokio::test]
async fn tokens_go_to_their_own_registry_and_not_to_its_blob_store() {
    let registry = need!(Registry::start().await);
    let key = registry.key("ours").await;
    let front = Proxy::start(&registry).await;
    let store = Proxy::start(&registry).await;
    let digest = registry.push_signed("ours", "app:1").await;
    let realm = front.stub.url("/token");
    let blobs = store.stub.url("");
    let tag = digest.replace(':', "-");
    let index = registry.tool("crane", &["manifest", &registry.name(&format!("app:{tag}"))]).await;
    front.intercept(move |request| match (request.uri().path(), authorization(request)) {
        ("/token", Some(LOGIN))
            if request.uri().query() == Some("service=test&scope=repository%3Aapp%3Apull") =>
        {
            answer(200, ("a", "b"), r#"{"token": "granted"}"#.into())
        }
        (path, Some("Bearer granted")) if path.contains("/blobs/") => {
            answer(307, ("location", &format!("{blobs}{path}")), String::new())
        }
        // It has the referrers API, which pages.
        (path, Some("Bearer granted")) if path.contains("/referrers/") => {
            answer(200, ("link", "</v2/app/more>; rel=\"next\""), "{}".into())
        }
        ("/v2/app/more", Some("Bearer granted")) => answer(200, ("a", "b"), index.clone()),
        (path, Some("Bearer granted")) if !path.ends_with(&tag) => None,
        _ => answer(
            401,
            ("www-authenticate", &format!(r#"Bearer realm="{realm}",service="test""#)),
            String::new(),
        ),
    });
    store.intercept(|request| authorization(request).and(answer(500, ("a", "b"), String::new())));
    let policy = signed_by(front.stub.address, &key);
    let image = front.name(&format!("app@{digest}"));

    let anonymous = Usher::with_policies(&policy.to_string(), &[]).await;
    assert_contains(
        &verdict(&anonymous, &image).await,
        "the registry refuses Usher's credentials, or needs some",
    );
    let usher = Usher::with_policies(
        &with_login(policy, &front.stub.address.to_string()),
        &["--log-level=trace"],
    )
    .await;
    assert_eq!((verdict(&usher, &image).await.as_str(), store.calls("/blobs/")), ("admitted", 1));
    assert!(
        ["hunter2", &LOGIN[6..], "granted"]
            .iter()
            .all(|secret| !usher.process.log().contains(secret))
    );
}

#[tokio::test]
async fn basic_authentication_works_and_an_oversize_answer_is_a_verdict() {
    let registry = need!(Registry::start().await);
    let key = registry.key("ours").await;
    let front = Proxy::start(&registry).await;
    let digest = registry.push_signed("ours", "app:1").await;
    front.intercept(|request| match authorization(request) {
        Some(LOGIN) if request.uri().path().starts_with("/v2/huge/") => {
            answer(200, ("a", "b"), " ".repeat(5 << 20))
        }
        Some(LOGIN) => None,
        _ => answer(401, ("www-authenticate", r#"Basic realm="test""#), String::new()),
    });
    let usher = Usher::with_policies(
        &with_login(signed_by(front.stub.address, &key), &front.stub.address.to_string()),
        &[],
    )
    .await;
    assert_eq!(verdict(&usher, &front.name(&format!("app@{digest}"))).await, "admitted");
    refuses(&usher, &front.name(&format!("huge@{digest}")), "larger than 4194304 bytes").await;
}

#[tokio::test]
async fn a_private_ca_is_trusted_only_when_it_is_given() {
    let registry = need!(Registry::start().await);
    let key = registry.key("ours").await;
    let authority = Authority::new();
    let digest = registry.push_signed("ours", "app:1").await;
    let (_secure, address) = registry.with_tls(&authority).await;
    for (given, expected) in
        [(Authority::new(), "invalid peer certificate"), (authority, "admitted")]
    {
        let mut policy = signed_by(address, &key);
        policy["spec"]["images"]["registries"] =
            json!([{"host": address.to_string(), "caBundle": BASE64_STANDARD.encode(given.pem())}]);
        let said = verdict(&serving([policy]).await, &format!("{address}/app@{digest}")).await;
        assert!(said.contains(expected) && !said.contains("not now"), "{said}");
    }
}

#[tokio::test]
async fn a_broken_referrers_api_or_many_attestations_hide_no_signature() {
    let registry = need!(Registry::start().await);
    let key = registry.key("ours").await;
    let front = Proxy::start(&registry).await;
    let legacy = registry.push("app:1").await;
    let attested = registry.push_signed("ours", "app:2").await;
    registry.sign("ours", "app", &legacy, false).await;
    let tag = registry.name(&format!("app:{}", attested.replace(':', "-")));
    let mut index: Value =
        serde_json::from_str(&registry.tool("crane", &["manifest", &tag]).await).unwrap();
    let attestation = json!({
        "artifactType": "application/vnd.dev.sigstore.bundle.v0.3+json", "digest": legacy,
        "annotations": {"dev.sigstore.bundle.predicateType": "https://spdx.dev/Document"},
    });
    index["manifests"].as_array_mut().unwrap().extend(vec![attestation; 200]);
    let listing = format!("/v2/app/referrers/{attested}");
    front.intercept(move |request| match request.uri().path() {
        path if path == listing => answer(200, ("a", "b"), index.to_string()),
        path if path.contains("/referrers/") => answer(500, ("a", "b"), String::new()),
        _ => None,
    });
    let usher = Usher::with_policies(&signed_by(front.stub.address, &key).to_string(), &[]).await;
    for digest in [legacy, attested] {
        assert_eq!(verdict(&usher, &front.name(&format!("app@{digest}"))).await, "admitted");
    }
    let unsigned = front.name(&format!("app@{}", registry.push("app:3").await));
    assert!(verdict(&usher, &unsigned).await.starts_with("not now"));
}

#[tokio::test]
async fn a_token_service_may_ask_usher_to_wait() {
    let registry = need!(Registry::start().await);
    let key = registry.key("ours").await;
    let front = Proxy::start(&registry).await;
    let challenge = format!(r#"Bearer realm="{}""#, front.stub.url("/token"));
    front.intercept(move |request| match request.uri().path() {
        "/token" => answer(429, ("retry-after", "300"), String::new()),
        _ => answer(401, ("www-authenticate", &challenge), String::new()),
    });
    let usher = Usher::with_policies(&signed_by(front.stub.address, &key).to_string(), &[]).await;
    for _ in 0..2 {
        let image = front.name(&format!("app@sha256:{}", "0".repeat(64)));
        assert_contains(&verdict(&usher, &image).await, "has asked Usher to wait");
    }
    assert_eq!(front.calls("/token"), 1);
}
