//! Each form of signature, as a registry holds it.

use super::{mock::*, *};
use crate::harness::{Registry, shared};

pub const GITHUB: &str = "https://token.actions.githubusercontent.com";
pub const RELEASE: &str = "https://github.com/kubewarden/kubewarden-controller/.github/workflows/release.yml@refs/tags/v1.34.0";

/// Gives the mock a real keyless signature, and returns the image that it is for.
pub fn with_keyless_sample(registry: &Mock) -> Result<String, String> {
    let bundle = std::fs::read(shared("corpora/cosign-keyless")?.join("bundle_v03.json")).unwrap();
    let digest = "sha256:c811d58de79c92f03214e63aa339484e488d694ae8a6283b5f3f17a9faf50172";
    let image = format!("{}/app@{digest}", registry.host());
    registry.refer(&image, Layer(BUNDLE, bundle, Value::Null), json!({}));
    Ok(image)
}

pub fn keyless(registry: &Mock, keyless: Value) -> Value {
    with_images(registry.policy(), json!({"trust": [{"cosign": {"keyless": keyless}}]}))
}

#[tokio::test]
async fn sigstores_public_root_is_the_default_in_both_forms() {
    let registry = Mock::start().await;
    let image = need!(with_keyless_sample(&registry));
    admits(
        &serving([keyless(&registry, json!({"issuer": GITHUB, "subject": RELEASE}))]).await,
        &image,
    )
    .await;
    let by_prefix = json!({"issuer": GITHUB, "subjectRegex": r"^https://github\.com/kubewarden/"});
    refuses(&serving([keyless(&registry, by_prefix)]).await, &image, "must match all of it").await;

    let sample = need!(shared("corpora/cosign-legacy")).join("dir-img-cosign-fulcio-rekor-valid");
    let read = |name| std::fs::read(sample.join(name)).unwrap();
    let stored = read("signature-1");
    let layer: Value =
        serde_json::from_slice(stored.splitn(2, |byte| *byte == b'\n').nth(1).unwrap()).unwrap();
    let payload = BASE64_STANDARD.decode(layer["payload"].as_str().unwrap()).unwrap();
    let image = format!("{}/app@{}", registry.host(), digest_of(&read("manifest.json")));
    registry.put_legacy(&image, vec![Layer(LEGACY, payload, layer["annotations"].clone())]);
    let identity = json!({"issuer": "https://github.com/login/oauth", "subjectRegex": ".+@.+"});
    admits(&serving([keyless(&registry, identity)]).await, &image).await;
    let usher =
        serving([keyless(&registry, json!({"issuer": GITHUB, "subjectRegex": ".*"}))]).await;
    refuses(&usher, &image, "another issuer").await;
}

#[tokio::test]
async fn notations_stores_each_serve_their_own_scheme() {
    let corpus = need!(shared("corpora/notation-go"));
    let read = |name| std::fs::read(corpus.join(name)).unwrap();
    let text = |name| String::from_utf8(read(name)).unwrap();
    let as_pem = |name| {
        format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            BASE64_STANDARD.encode(read(name))
        )
    };
    let monitor = "sha256:60043cf45eaebc4c0867fea485a039b598f52fd09fd5b07b0b2d2f88fad9d74e";
    let alpine = "sha256:c0669ef34cdc14332c0f1ab0c2c01acb91d96014b172f1a76f3a39e63d1f0bda";
    let stamped = json!({"certificates": text("TestTimestamp.crt"), "timestampAuthorities": as_pem("globalsignRoot.cer"), "verifyTimestamp": "Always"});
    for (sample, digest, stores, is_admitted) in [
        (
            "sa_valid_sig_env.json",
            monitor,
            json!({"signingAuthorities": text("NotationTestRoot.pem")}),
            true,
        ),
        (
            "sa_valid_sig_env.json",
            monitor,
            json!({"certificates": text("NotationTestRoot.pem")}),
            false,
        ),
        ("coseWithTimestamp.sig", alpine, stamped.clone(), true),
        ("withoutTimestamp.sig", alpine, stamped, false),
    ] {
        let registry = Mock::start().await;
        let image = format!("{}/app@{digest}", registry.host());
        let kind =
            if sample.starts_with("cose") { "application/cose" } else { "application/jose+json" };
        let about = json!({"artifactType": "application/vnd.cncf.notary.signature"});
        registry.refer(&image, Layer(kind, read(sample), Value::Null), about);
        let trust = json!({"trust": [{"notation": merged(stores, json!({"identities": ["*"]}))}]});
        let said = verdict(&serving([with_images(registry.policy(), trust)]).await, &image).await;
        assert_eq!(said == "admitted", is_admitted, "{sample}: {said}");
    }
}

#[tokio::test]
async fn cosigns_signatures_are_found_as_referrers_and_in_another_repository() {
    let registry = need!(Registry::start().await);
    let key = registry.key("ours").await;
    let push = async |name: &str| {
        registry.name(&format!("{name}@{}", registry.push(&format!("{name}:1")).await))
    };
    let referred = push("referred").await;
    let as_referrer =
        ["sign", "--new-bundle-format=false", "--registry-referrers-mode=oci-1-1", &referred];
    registry.cosign(&[("COSIGN_EXPERIMENTAL", "1")], "ours", &as_referrer).await;
    let policy = signed_by(registry.client.address, &key);
    let beside = serving([policy.clone()]).await;
    admits(&beside, &referred).await;

    let elsewhere = registry.name("signatures");
    let rule = json!({"patterns": [registry.name("**")], "trust": [{"cosign": {"key": key}}], "signatureRepository": elsewhere});
    let usher = serving([with_rules(policy, json!([rule]))]).await;
    for form in ["--new-bundle-format=false", "--new-bundle-format=true"] {
        let image = push("mirrored").await;
        registry
            .cosign(&[("COSIGN_REPOSITORY", &elsewhere)], "ours", &["sign", form, &image])
            .await;
        admits(&usher, &image).await;
        refuses(&beside, &image, "no signature").await;
    }
    refuses(&usher, &referred, "no signature").await;
}
