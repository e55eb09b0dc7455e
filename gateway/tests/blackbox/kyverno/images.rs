//! `image.GetMetadata`, with a real registry.

use serde_json::{Value, json};

use super::*;
use crate::harness::{ApiServer, Proxy, Registry, Usher, assert_contains, program};

const FIELDS: &str = "cel.bind(it, image.GetMetadata(object.spec.containers[0].image), [it.registry, it.repository, \
    it.?tag.orValue('untagged'), it.identifier, it.digest, it.resolvedImage, it.manifest.config.digest, it.config.os, \
    it.config.config.User, dyn(has(it.imageIndex))].map(field, string(field)).join(' '))";

fn running(image: &str) -> Value {
    with_spec(good_pod(), json!({"containers": [{"name": "app", "image": image}]}))
}

/// What Kyverno's CLI makes of the policy. It asks a registry only about a cluster's objects.
async fn of_kyverno(api: &ApiServer, policy: &Value, pod: &Value) -> String {
    let pods = "/api/v1/namespaces/default/pods";
    api.delete(pods).await.ok();
    api.create(pods, pod).await.ok();
    let policy = api.files.write("policy.yaml", serde_saphyr::to_string(policy).unwrap());
    let args = ["apply", &policy, "--cluster", "--registry", "-p", "--output-format=json"];
    let ran = api.run(program("kyverno").unwrap(), &args, "").await;
    let report: Value =
        serde_json::from_str(&ran.out[ran.out.find(r#"{"kind":""#).expect(&ran.err)..]).unwrap();
    report["results"][0]["message"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn the_metadata_is_kyvernos_and_is_fetched_once() {
    let registry = need!(Registry::start().await);
    let api = need!(ApiServer::start().await);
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
        let expected = of_kyverno(&api, &policy, &running(&proxy.name(image))).await;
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
