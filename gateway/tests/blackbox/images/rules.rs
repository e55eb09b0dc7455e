//! `rules`, stored keys, and the mistakes that a policy can have.

use rcgen::KeyPair;

use super::{mock::*, *};
use crate::harness::{Folder, Installation, POLICIES, Ran, assert_contains, expect, until, usher};

fn trusting(registry: &Mock, pattern: &str) -> Value {
    json!({"patterns": [format!("{}/{pattern}", registry.host())], "trust": registry.policy()["spec"]["images"]["trust"]})
}

async fn lint(policies: impl IntoIterator<Item = Value>) -> Ran {
    let files = Folder::new();
    usher(&["lint", &files.write("policies.yaml", documents(policies))], "").await
}

#[tokio::test]
async fn the_first_rule_that_matches_decides() {
    let (one, two) = (Mock::start().await, Mock::start().await);
    let open = json!({"patterns": [format!("{}/open/**", one.host()), "docker.io/library/busybox"], "signature": "NotRequired"});
    let policy =
        with_rules(one.policy(), json!([open, trusting(&one, "**"), trusting(&two, "**")]));
    let hosts = [&one, &two].map(|it| json!({"host": it.host(), "plainHTTP": true}));
    let usher = serving([with_images(policy, json!({"registries": hosts}))]).await;
    for image in
        [&format!("{}/open/app:1", one.host()), "busybox", "registry.hub.docker.com/busybox"]
    {
        assert_eq!(pinning(&usher, image, "30s").await.0, "");
        admits(&usher, image).await;
    }
    assert_eq!(one.calls(&[]), 0);
    admits(&usher, &one.signed("app:1")).await;
    admits(&usher, &two.signed("app:1")).await;
    let crossed = two.unsigned("app:2");
    two.put_legacy(&crossed, vec![legacy_layer(&one.key, payload_for(&crossed))]);
    refuses(&usher, &crossed, "another key").await;
    refuses(&usher, "nginx", "is not from an allowed repository").await;
    let update =
        review("UPDATE", "pods", pod_of(&one.unsigned("app:5")), pod_of(&one.signed("app:6")));
    assert_eq!(usher.ask("/validate", &update).await["status"]["code"], 403);
    let elsewhere = one.signed("app:3").replace("/app@", "/web@");
    refuses(&usher, &elsewhere, "no signature").await;
    refuses(&usher, &one.unsigned("app:4").replace('@', ":3@"), "no signature").await;
}

#[tokio::test]
async fn a_mistake_is_refused_with_its_field() {
    let registry = Mock::start().await;
    let rule =
        |more| with_rules(registry.policy(), json!([merged(trusting(&registry, "**"), more)]));
    let attesting = |attestation| rule(json!({"attestations": [attestation]}));
    let keyless =
        |tuf| json!([{"cosign": {"keyless": {"issuer": "i", "subject": "s", "tuf": tuf}}}]);
    for (policy, cause) in [
        (
            with_images(registry.policy(), json!({"rules": [trusting(&registry, "**")]})),
            "takes either rules, or patterns",
        ),
        (with_rules(registry.policy(), json!([])), "patterns: needs at least one pattern"),
        (rule(json!({"trust": null})), "rules[0].trust: needs at least one entry"),
        (rule(json!({"signature": "NotRequired"})), "rules[0].trust: has no effect"),
        (rule(json!({"signature": "Optional"})), "NotRequired"),
        (
            rule(json!({"signatureRepository": "example.com/a:b"})),
            "signatureRepository: must be a whole repository",
        ),
        (
            rule(json!({"trust": keyless(json!({"root": "{}"}))})),
            "tuf.root: is not a repository's root.json",
        ),
        (
            attesting(json!({"predicateType": "spdxjson"})),
            "is cosign's name for https://spdx.dev/Document",
        ),
        (
            attesting(json!({"predicateType": "a:b", "validations": requiring("object.a")})),
            "validations[0].expression",
        ),
        (
            with_images(
                registry.policy(),
                json!({"registries": [{"host": "a.b", "cloud": "aws"}]}),
            ),
            "AWS",
        ),
    ] {
        let ran = lint([policy]).await;
        assert!(ran.code == 2 && ran.err.contains(cause), "{cause}: {ran:?}");
    }
}

#[tokio::test]
async fn what_covers_less_or_refuses_more_than_it_seems_to_draws_a_warning() {
    let base =
        signed_by(([127, 0, 0, 1], 1).into(), &KeyPair::generate().unwrap().public_key_pem());
    let of = |unmatched, patterns: &[&str]| {
        with_images(base.clone(), json!({"unmatched": unmatched, "patterns": patterns}))
    };
    let named = |name, policy| merged(policy, json!({"metadata": {"name": name}}));
    let rule = |pattern| json!({"patterns": [pattern], "trust": base["spec"]["images"]["trust"]});
    let tasks = json!({"spec": {"matchConstraints": creating("tekton.dev", &["tasks"])}});
    for (policies, expected) in [
        (
            vec![of("Allow", &["r.io/*"])],
            "does not match r.io/x/x, which is admitted unverified; * stays within one segment",
        ),
        (vec![of("Allow", &["r.io/**/web"])], "so list r.io/web too [image-pattern]"),
        (
            vec![with_rules(base.clone(), json!([rule("r.io/**"), rule("r.io/a/*")]))],
            "rules[1].patterns[0]: is never reached",
        ),
        (vec![merged(base.clone(), tasks)], "any other image in tasks is admitted unverified"),
        (
            vec![of("Deny", &["a.io/**"]), named("b", of("Deny", &["b.io/**"]))],
            "the policy b also has unmatched: Deny",
        ),
        (
            vec![
                of("Allow", &["r.io/**", "s.io/**/web", "s.io/web"]),
                named("b", of("Deny", &["r.io/*"])),
            ],
            "",
        ),
        (vec![with_rules(base.clone(), json!([rule("r.io/a/*"), rule("r.io/**")]))], ""),
    ] {
        let ran = lint(policies).await;
        assert!(
            ran.code == i32::from(!expected.is_empty()) && ran.out.contains(expected),
            "{expected}: {ran:?}"
        );
    }
}

#[tokio::test]
async fn a_stored_key_is_followed_by_every_replica() {
    let registry = Mock::start().await;
    let usher = need!(Installation::start(2, &[]).await);
    let api = &usher.api;
    let stored = |kind, name| json!({"cosign": {"keyRef": {"kind": kind, "name": name}}});
    let trust = json!({"trust": [stored("ConfigMap", "old"), stored("Secret", "new")]});
    let policy =
        merged(with_images(registry.policy(), trust), json!({"spec": {"failurePolicy": "Ignore"}}));
    api.put(POLICIES, &policy).await.ok();
    assert_contains(
        &usher.until_unready("signed", "MissingObjects").await,
        "there is no ConfigMap usher/old",
    );
    let pod = pod_of(&registry.signed("app:1"));
    assert_contains(
        &api.until_pod_gets(403, "default", &pod).await.text,
        "there is no ConfigMap usher/old",
    );

    let put = async |plural: &str, object: Value| {
        api.put(&format!("/api/v1/namespaces/usher/{plural}"), &object).await.ok()
    };
    let old = |pem: &str| config_map("old", json!({"cosign.pub": pem}));
    let new = |pem: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "new"}, "stringData": {"cosign.pub": pem}});
    let (ours, other) =
        (registry.key.public_key_pem(), KeyPair::generate().unwrap().public_key_pem());
    put("configmaps", old(&ours)).await;
    put("secrets", new("not a key")).await;
    api.until_pod_gets(201, "default", &pod).await;
    api.until_problem(r#"of the Secret usher/new cannot be used"#).await;
    put("secrets", new(&other)).await;
    api.until_reason("signed", "Enforced").await;
    for (key, is_allowed) in [(&other, false), (&ours, true)] {
        put("configmaps", old(key)).await;
        for replica in &usher.replicas {
            until("the key to count", async || {
                let answer = replica.ask("/validate", &creation(pod.clone())).await;
                expect(answer["allowed"] == is_allowed && answer["warnings"].is_null(), answer)
            })
            .await;
        }
    }
}
