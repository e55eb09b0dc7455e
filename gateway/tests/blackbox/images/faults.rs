//! What public registries are known to do, each played by a mock.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use rcgen::KeyPair;

use super::{mock::*, *};
use crate::harness::assert_contains;

fn ignoring(policy: Value) -> Value {
    merged(policy, json!({"spec": {"failurePolicy": "Ignore"}}))
}

#[tokio::test]
async fn a_token_that_is_refused_without_a_challenge_is_replaced() {
    for code in [400, 403] {
        let registry = Mock::start().await;
        let (generation, bearer) = (Arc::new(AtomicUsize::new(0)), registry.bearer());
        let current = generation.clone();
        registry.hook(move |request| {
            let token = current.load(SeqCst).to_string();
            match (request.uri().path(), authorization(request)) {
                ("/token", _) => json_reply(json!({"token": token, "expires_in": 3600})),
                (_, None) => challenge(&bearer),
                (_, Some(given)) => status(code).filter(|_| given[7..] != token),
            }
        });
        let usher = serving([ignoring(registry.policy())]).await;
        admits(&usher, &registry.signed("app:1")).await;
        generation.fetch_add(1, SeqCst);
        refuses(&usher, &registry.unsigned("app:2"), "no signature").await;
        generation.fetch_add(1, SeqCst);
        let signed = registry.signed("app:3");
        let (patch, _) = pinning(&usher, &format!("{}/app:3", registry.host()), "30s").await;
        assert_contains(&patch, signed.split_once('@').unwrap().1);
        admits(&usher, &signed).await;
        assert_eq!(registry.calls(&["/token"]), 3);
    }
}

#[tokio::test]
async fn a_referrers_route_that_leads_to_a_limited_site_hides_nothing_and_pauses_nothing() {
    for headers in [&[("retry-after", "60")][..], &[]] {
        let (registry, site) = (Mock::start().await, Mock::start().await);
        site.on("/", || reply(429, headers, ""));
        let location = site.stub.url("/packages");
        registry.on("/referrers/", move || reply(303, &[("location", &location)], ""));
        let usher = serving([ignoring(registry.policy())]).await;
        admits(&usher, &registry.signed_in_legacy_form("app:1")).await;
        admits(&usher, &registry.signed_in_legacy_form("other:1")).await;
        assert_eq!(site.calls(&[]), 1, "it is neither waited for, nor asked first again");
        admits(&usher, &registry.signed("third:1")).await;
        refuses(&usher, &registry.unsigned("app:2"), "no signature").await;
    }
}

#[tokio::test]
async fn a_referrers_route_that_is_always_refused_or_is_no_index_is_taken_as_absent() {
    let registry = Mock::start().await;
    for (code, body) in
        [(401, ""), (403, ""), (501, ""), (400, ""), (200, "<html></html>"), (200, "{}")]
    {
        registry.on("/referrers/", move || reply(code, &[], body));
        let usher = serving([ignoring(registry.policy())]).await;
        refuses(&usher, &registry.unsigned("app:1"), "no signature").await;
        admits(&usher, &registry.signed("app:2")).await;
    }
}

#[tokio::test]
async fn one_repositorys_pause_stops_no_other() {
    let registry = Mock::start().await;
    registry.on("/v2/busy/", || reply(429, &[("retry-after", "600")], ""));
    let usher = serving([registry.policy()]).await;
    assert_contains(&verdict(&usher, &registry.signed("busy:1")).await, "has asked Usher to wait");
    admits(&usher, &registry.signed("fine:1")).await;
}

#[tokio::test]
async fn an_sbom_is_not_fetched_to_word_a_refusal() {
    let registry = Mock::start().await;
    let image = registry.unsigned("app:1");
    registry.attest(
        &image,
        "https://spdx.dev/Document",
        json!({"packages": "x".repeat(3_300_000)}),
    );
    let unlabelled = registry.unsigned("app:2");
    registry.refer(&unlabelled, Layer(BUNDLE, vec![b' '; 5 << 20], Value::Null), json!({}));
    let usher = serving([ignoring(registry.policy())]).await;
    refuses(&usher, &image, "has an attestation, which is not a signature").await;
    refuses(&usher, &unlabelled, "larger than 4 MiB").await;
    assert_eq!(registry.calls(&["/blobs/"]), 0);
}

#[tokio::test]
async fn a_registry_that_redirects_to_another_is_followed_without_its_login() {
    let (vanity, real) = (Mock::start().await, Mock::start().await);
    let bearer = real.bearer() + r#",scope="repository:app:pull""#;
    real.hook(move |request| match (request.uri().path(), authorization(request)) {
        (_, Some(LOGIN)) => status(500),
        ("/token", _) => json_reply(json!({"token": "t"})),
        (_, given) => challenge(&bearer).filter(|_| given != Some("Bearer t")),
    });
    let host = real.host();
    vanity.hook(move |request| match authorization(request) {
        Some(LOGIN) => reply(307, &[("location", &format!("//{host}{}", request.uri()))], ""),
        _ => challenge(r#"Basic realm="x""#),
    });
    let plain = |mock: &Mock| json!({"host": mock.host(), "plainHTTP": true});
    let policy = with_images(
        signed_by(vanity.stub.address, &real.key.public_key_pem()),
        json!({"imagePullSecrets": [{"name": "pull"}], "registries": [plain(&vanity), plain(&real)]}),
    );
    let usher = serving([policy, pull_secret("pull", json!({vanity.host(): ada()}))]).await;
    admits(&usher, &real.signed("app:1").replace(&real.host(), &vanity.host())).await;
    assert_eq!((real.calls(&["/token"]), real.calls(&[" 500"])), (1, 0));
}

#[tokio::test]
async fn every_legal_challenge_is_answered() {
    let registry = Mock::start().await;
    let bearer = registry.bearer();
    let usher = serving([registry.policy()]).await;
    let cases = [
        (vec!["Negotiate".to_owned(), bearer.clone()], "/token?"),
        (vec![format!(r#"Basic realm="x", {bearer}"#)], "/token?"),
        (vec![format!(r#"{bearer},scope="repository:team/app:pull""#)], "team"),
        (vec![bearer.clone()], "/token/moved"),
    ];
    for (number, (headers, wanted)) in cases.into_iter().enumerate() {
        registry.hook(move |request| match (request.uri().to_string(), authorization(request)) {
            (uri, _) if uri.starts_with("/token") && uri.contains(wanted) => {
                json_reply(json!({"access_token": "t"}))
            }
            (uri, _) if uri.starts_with("/token?") => {
                reply(307, &[("location", "token/moved")], "")
            }
            (_, Some("Bearer t")) => None,
            _ => reply(
                401,
                &Vec::from_iter(headers.iter().map(|it| ("www-authenticate", it.as_str()))),
                "",
            ),
        });
        admits(&usher, &registry.signed(&format!("app{number}:1"))).await;
    }
    registry.hook(|request| status(405).filter(|_| request.method() == "HEAD"));
    let signed = registry.signed("app:1");
    let (patch, _) = pinning(&usher, &format!("{}/app:1", registry.host()), "30s").await;
    assert_contains(&patch, signed.split_once('@').unwrap().1);
}

#[tokio::test]
async fn other_signers_layers_hide_no_signature() {
    let registry = Mock::start().await;
    let usher = serving([registry.policy()]).await;
    let stranger = |payload| legacy_layer(&KeyPair::generate().unwrap(), payload);
    for (before, after) in [(0, 31), (0, 32), (0, 300), (40, 40)] {
        let image = registry.unsigned("app:1");
        let mut layers = Vec::from_iter((0..before + after).map(|_| stranger(payload_for(&image))));
        layers.insert(before, legacy_layer(&registry.key, payload_for(&image)));
        registry.put_legacy(&image, layers);
        let blobs = registry.calls(&["/blobs/"]);
        admits(&usher, &image).await;
        assert_eq!(registry.calls(&["/blobs/"]), blobs + 1);
    }
    let image = registry.unsigned("app:2");
    let newer = payload_for(&image) + " ";
    registry.on(&digest_of(newer.as_bytes()), || status(500));
    registry.put_legacy(
        &image,
        vec![legacy_layer(&registry.key, payload_for(&image)), stranger(newer)],
    );
    admits(&usher, &image).await;
    assert_eq!(registry.calls(&[" 500"]), 1);
}

#[tokio::test]
async fn daily_attestations_hide_no_signature() {
    let registry = Mock::start().await;
    let usher = serving([registry.policy()]).await;
    for (before, after) in [(0, 99), (0, 100), (0, 500), (60, 60)] {
        let image = registry.unsigned("app:1");
        for day in 0..=before + after {
            let kind = if day == before {
                SIGNATURE
            } else {
                "https://cosign.sigstore.dev/attestation/vuln/v1"
            };
            registry.attest(&image, kind, json!({"day": day}));
        }
        let calls = registry.calls(&[]);
        admits(&usher, &image).await;
        assert!(registry.calls(&[]) - calls <= 2 * before + 8);
    }
}

#[tokio::test]
async fn a_sha512_digests_tag_is_cut() {
    let registry = Mock::start().await;
    let image = format!("{}/app@sha512:{}", registry.host(), "ab".repeat(64));
    registry.attest(&image, SIGNATURE, json!({}));
    admits(&serving([registry.policy()]).await, &image).await;
}

#[tokio::test]
async fn only_what_may_pass_is_not_now() {
    let registry = Mock::start().await;
    let usher = serving([ignoring(registry.policy())]).await;
    for (code, cause) in [
        (401, "refuses Usher's credentials"),
        (403, "refuses"),
        (410, "HTTP 410"),
        (307, "keeps redirecting"),
    ] {
        registry.on("/", move || status(code));
        refuses(&usher, &registry.unsigned("app:1"), cause).await;
    }
    for code in [408, 500, 502] {
        registry.on("/", move || status(code));
        let answer = usher.ask("/validate", &creation(pod_of(&registry.unsigned("app:1")))).await;
        assert_eq!(answer["allowed"], true);
        assert_contains(&answer["warnings"].to_string(), &format!("HTTP {code}"));
    }
}
