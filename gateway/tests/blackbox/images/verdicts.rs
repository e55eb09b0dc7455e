use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{pod_of, signed_by, verdict};
use crate::{
    check::check,
    harness::{
        Installation, MUTATING, Registry, Usher, assert_contains, fixtures::creation, shared,
    },
};

#[tokio::test]
async fn signed_images_are_pinned_and_the_rest_refused_with_their_cause() {
    let registry = need!(Registry::start().await);
    let usher = need!(Installation::start(1, &[]).await);
    let api = &usher.api;
    let key = registry.key("ours").await;
    let _ = registry.key("theirs").await;
    let bundle = registry.push_signed("ours", "app:bundle").await;
    let legacy = registry.push("app:legacy").await;
    let unsigned = registry.push("app:unsigned").await;
    registry.sign("ours", "app", &legacy, false).await;
    let parts = ["-m", &registry.name("app:bundle"), "-m", &registry.name("app:unsigned")];
    let index = registry
        .tool(
            "crane",
            &[&["index", "append", "-t", &registry.name("app:index")], &parts[..]].concat(),
        )
        .await;
    let index = index.split_once('@').unwrap().1;
    registry.sign("ours", "app", index, true).await;
    registry.push_signed("theirs", "app:foreign").await;
    let tag_of = |digest: &str, suffix: &str| digest.replace(':', "-") + suffix;
    for (name, source, suffix) in
        [("copied-bundle", &bundle, ""), ("copied-legacy", &legacy, ".sig")]
    {
        let victim = registry.push(&format!("app:{name}")).await;
        registry
            .tool(
                "crane",
                &[
                    "tag",
                    &registry.name(&format!("app:{}", tag_of(source, suffix))),
                    &tag_of(&victim, suffix),
                ],
            )
            .await;
    }
    let attested = registry.name(&format!("app@{}", registry.push("app:attested").await));
    let predicate = registry.files.write("predicate.json", "{}");
    registry.cosign(&[], "ours", &["attest", "--predicate", &predicate, &attested]).await;
    let policy = signed_by(registry.client.address, &key);
    api.enforce(&policy).await;
    assert!(!json!(api.webhooks(MUTATING).await).to_string().contains("deployments"));

    for (tag, digest) in [("bundle", bundle.as_str()), ("legacy", &legacy), ("index", index)] {
        let image = registry.name(&format!("app:{tag}"));
        assert_eq!(
            api.try_pod("default", &pod_of(&image)).await.ok()["spec"]["containers"][0]["image"],
            format!("{image}@{digest}")
        );
    }
    for (tag, cause) in [
        ("unsigned", "it has no signature"),
        ("foreign", "key"),
        ("copied-bundle", "another image"),
        ("copied-legacy", "another image"),
        ("attested", "attestation"),
        ("absent", "no such tag"),
    ] {
        let refused = api.try_pod("default", &pod_of(&registry.name(&format!("app:{tag}")))).await;
        assert_eq!(refused.status, 403, "{tag}: {}", refused.text);
        assert_contains(&refused.text, cause);
    }
    assert_contains(
        &api.try_pod("default", &pod_of("nginx")).await.text,
        "nginx: is not from an allowed repository",
    );

    for (list, field, item) in [
        ("initContainers", "/image", json!({"name": "first", "image": ""})),
        ("volumes", "/image/reference", json!({"name": "data", "image": {"reference": ""}})),
    ] {
        let signed = registry.name("app:bundle");
        let place = format!("/spec/{list}/0{field}");
        let with = |image: &str| {
            let mut pod = pod_of(&format!("{signed}@{bundle}"));
            pod["spec"][list] = json!([item]);
            *pod.pointer_mut(&place).unwrap() = image.into();
            creation(pod)
        };
        let replica = &usher.replicas[0];
        let refused = with(&registry.name(&format!("app@{unsigned}")));
        let answer = replica.ask("/validate?timeout=30s", &refused).await;
        assert_contains(&answer["status"].to_string(), "it has no signature");
        let answer = replica.ask("/mutate?timeout=30s", &with(&signed)).await;
        let patch = BASE64_STANDARD.decode(answer["patch"].as_str().unwrap()).unwrap();
        assert_eq!(
            serde_json::from_slice::<Value>(&patch).unwrap(),
            json!([{"op": "replace", "path": place, "value": format!("{signed}@{bundle}")}])
        );
    }

    let good = registry.name("app:bundle");
    let bad = registry.name("app:unsigned");
    let pod = "/api/v1/namespaces/default/pods";
    api.create(pod, &pod_of(&good)).await.ok();
    let debugging =
        |image: &str| json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": image}]}});
    assert_eq!(
        api.patch(&format!("{pod}/good/ephemeralcontainers"), &debugging(&bad)).await.status,
        403
    );
    assert_contains(&api.patch(&format!("{pod}/good/ephemeralcontainers"), &debugging(&good)).await.ok()["spec"]["ephemeralContainers"].to_string(), &bundle);
    assert_contains(
        &api.kubectl(&["create", "cronjob", "c", "--schedule=@daily", "--image", &bad], "")
            .await
            .err,
        "it has no signature",
    );
    assert_eq!(
        api.kubectl(&["create", "deployment", "d", "--image", &good, "-ojsonpath={..image}"], "")
            .await
            .ok()
            .out,
        good
    );
    assert_contains(&verdict(&usher.replicas[0], &good).await, "has no digest");

    // Until the tag's entry runs out, Pods get the digest that it had, which is signed.
    registry.tool("crane", &["tag", &bad, "bundle"]).await;
    assert_contains(&api.until_pod_gets(403, "default", &pod_of(&good)).await.text, &unsigned);

    api.enforce(&signed_by(registry.client.address, &registry.key("new").await)).await;
    assert_eq!(
        api.try_pod("default", &pod_of(&registry.name(&format!("app@{legacy}")))).await.status,
        403
    );
    api.patch(&format!("{pod}/good"), &json!({"metadata": {"labels": {"no-image": "changed"}}}))
        .await
        .ok();
}

#[tokio::test]
async fn the_notation_samples_give_their_recorded_results() {
    let corpus = need!(shared("corpora/notation"));
    let registry = need!(Registry::start().await);
    let read = |path: &str| std::fs::read(corpus.join(path)).unwrap();
    let roots = String::from_utf8(
        [read("config/localkeys/e2e.crt"), b"\n".into(), read("config/localkeys/expired_e2e.crt")]
            .concat(),
    )
    .unwrap();
    let mut policy = signed_by(registry.client.address, "");
    policy["spec"]["images"]["trust"] =
        json!([{"notation": {"certificates": roots, "identities": ["*"]}}]);
    let usher = Usher::with_policies(&policy.to_string(), &[]).await;
    for (sample, admitted) in [
        ("e2e-valid-signature", true),
        ("e2e-valid-multiple-signatures", true),
        ("e2e-expired-signature", false),
        ("e2e-with-expired-cert", false),
        ("e2e-invalid-signature", false),
        ("e2e", false),
    ] {
        let layout = corpus.join("registry/oci_layout").join(sample);
        let index: Value =
            serde_json::from_slice(&std::fs::read(layout.join("index.json")).unwrap()).unwrap();
        let is_image =
            |entry: &&Value| entry["annotations"]["org.opencontainers.image.ref.name"] == "v1";
        let digest =
            index["manifests"].as_array().unwrap().iter().find(is_image).unwrap()["digest"]
                .as_str()
                .unwrap();
        let fallback = registry.name(&format!("{sample}:{}", digest.replace(':', "-")));
        registry.tool("crane", &["push", "--index", layout.to_str().unwrap(), &fallback]).await;
        let verdict = verdict(&usher, &registry.name(&format!("{sample}@{digest}"))).await;
        assert!(
            (verdict == "admitted") == admitted && !verdict.contains("not now"),
            "{sample}: {verdict}"
        );
    }
}

#[tokio::test]
async fn offline_only_the_repository_can_be_evaluated() {
    let mut policy = signed_by(
        ([127, 0, 0, 1], 1).into(),
        &rcgen::KeyPair::generate().unwrap().public_key_pem(),
    );
    assert_eq!(check(policy.to_string(), pod_of("127.0.0.1:1/app").to_string(), &[]).await.code, 3);
    assert_eq!(check(policy.to_string(), pod_of("nginx").to_string(), &[]).await.code, 1);
    for pattern in ["nginx", "shop/*", "registry.example.com/app:*", "Registry.example.com/**"] {
        policy["spec"]["images"]["patterns"] = json!([pattern]);
        assert_contains(&check(policy.to_string(), "", &[]).await.err, "could match nothing");
    }
}
