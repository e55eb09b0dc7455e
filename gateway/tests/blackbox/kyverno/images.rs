//! `image.GetMetadata`, with a real registry.

use serde_json::{Value, json};

use super::*;
use crate::harness::{Folder, Proxy, Registry, Usher, assert_contains, program};

const FIELDS: &str = "cel.bind(it, image.GetMetadata(object.spec.containers[0].image), [it.registry, it.repository, \
    it.?tag.orValue('untagged'), it.identifier, it.digest, it.resolvedImage, it.manifest.config.digest, it.config.os, \
    it.config.config.User, string(has(it.imageIndex))].join(' '))";

fn running(image: &str) -> Value {
    with_spec(good_pod(), json!({"containers": [{"name": "app", "image": image}]}))
}

/// What Kyverno's CLI makes of the policy, when it may ask the registry on loopback.
async fn of_kyverno(policy: &Value, pod: &Value) -> String {
    let files = Folder::new();
    let [policy, pod] = [("policy.yaml", policy), ("pod.yaml", pod)]
        .map(|(name, it)| files.write(name, serde_saphyr::to_string(it).unwrap()));
    let args = ["apply", &policy, "-r", &pod, "--registry", "-p", "--output-format=json"];
    let ran = Ran::of(program("kyverno").unwrap(), &args, "").await;
    let report: Value =
        serde_json::from_str(&ran.out[ran.out.find(r#"{"kind":""#).expect(&ran.err)..]).unwrap();
    report["results"][0]["message"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn the_metadata_is_kyvernos_and_is_fetched_once() {
    let registry = need!(Registry::start().await);
    need!(program("kyverno"));
    registry.push("shop/app:base").await;
    for (tag, user, platform) in [("arm", "arm", "linux/arm64"), ("one", "amd", "linux/amd64")] {
        let [base, new] = ["shop/app:base", &format!("shop/app:{tag}")].map(|it| registry.name(it));
        registry
            .tool(
                "crane",
                &["mutate", &base, "--user", user, "--set-platform", platform, "-t", &new],
            )
            .await;
    }
    let [arm, one, both] =
        ["arm", "one", "both"].map(|tag| registry.name(&format!("shop/app:{tag}")));
    registry.tool("crane", &["index", "append", "-m", &arm, "-m", &one, "-t", &both]).await;
    let digest = registry.tool("crane", &["digest", &one]).await;

    let proxy = Proxy::start(&registry).await;
    let policy = saying("p", FIELDS);
    let usher = Usher::with_policies(&policy.to_string(), &[]).await;
    let ask = async |image: &str| {
        usher.ask("/validate", &creation(running(&proxy.name(image)))).await["status"].take()
    };
    for image in ["shop/app:one", "shop/app:both", &format!("shop/app@{digest}")] {
        let expected = of_kyverno(&policy, &running(&proxy.name(image))).await;
        assert_contains(&expected, " linux amd ");
        assert_eq!(ask(image).await["message"], format!("Policy p failed: {expected}"));
    }
    let blobs = proxy.calls("/blobs/");
    ask("shop/app:both").await;
    assert_eq!(proxy.calls("/blobs/"), blobs);

    assert_contains(
        &ask("shop/app:absent").await["message"].to_string(),
        "shop/app:absent not found",
    );
    proxy.intercept(|_| {
        Some(http::Response::builder().status(500).body(Default::default()).unwrap())
    });
    let refusal = ask("shop/app:arm").await;
    assert_eq!(refusal["code"], 429);
    assert_contains(
        &refusal["message"].to_string(),
        "shop/app:arm: the registry answered HTTP 500",
    );

    let offline = check(&[policy], &[running(&one)], &[]).await;
    assert_contains(&offline.json_lines()[0]["skipped"].to_string(), "is in its registry");
}
