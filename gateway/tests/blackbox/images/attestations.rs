//! Attestations, and CEL over their predicates.

use super::{mock::*, *};
use crate::harness::{Installation, Registry, assert_contains, expect, say, until};

const PROVENANCE: &str = "https://example.com/provenance/v1";
const SBOM: &str = "https://spdx.dev/Document";

fn requiring_of(policy: Value, kind: &str, validation: Value) -> Value {
    let images = &policy["spec"]["images"];
    let rule = json!({"patterns": images["patterns"], "trust": images["trust"], "signature": "NotRequired",
                      "attestations": [{"predicateType": kind, "validations": [validation]}]});
    with_rules(policy, json!([rule]))
}

#[tokio::test]
async fn cosigns_attestations_are_admitted_and_refused_by_their_predicates() {
    let registry = need!(Registry::start().await);
    let usher = need!(Installation::start(2, &[]).await);
    let api = &usher.api;
    let key = registry.key("ours").await;
    registry.key("theirs").await;
    let built_here = json!({"name": "builder", "expression": "predicate.builder == 'ci'", "messageExpression": "'built by ' + predicate.builder"});
    let mut policy = requiring_of(signed_by(registry.client.address, &key), PROVENANCE, built_here);
    api.enforce(&policy).await;
    let mut good = String::new();
    for (form, suffix) in [("--new-bundle-format=true", ""), ("--new-bundle-format=false", ".att")]
    {
        let attested = async |key, kind, predicates: &[Value]| {
            let image = registry.name(&format!("app@{}", registry.push("app:1").await));
            for predicate in predicates {
                let file = registry.files.write("predicate.json", predicate.to_string());
                registry
                    .cosign(
                        &[],
                        key,
                        &["attest", form, "--type", kind, "--predicate", &file, &image],
                    )
                    .await;
            }
            image
        };
        let [by_ci, by_hand] = ["ci", "hand"].map(|builder| [json!({"builder": builder})]);
        good = attested("ours", PROVENANCE, &[by_ci.clone(), by_hand.clone()].concat()).await;
        api.try_pod("default", &pod_of(&good)).await.ok();
        let copied = attested("ours", PROVENANCE, &[]).await;
        let tag_of = |image: &str| image.split_once('@').unwrap().1.replace(':', "-") + suffix;
        registry
            .tool(
                "crane",
                &["tag", &registry.name(&format!("app:{}", tag_of(&good))), &tag_of(&copied)],
            )
            .await;
        for (image, cause) in [
            (
                attested("ours", PROVENANCE, &by_hand).await,
                "does not pass: built by hand [builder]",
            ),
            (attested("ours", PROVENANCE, &[json!({"other": 1})]).await, "no such key: builder"),
            (
                attested("theirs", PROVENANCE, &by_ci).await,
                "does not count: signed with another key",
            ),
            (
                attested("ours", "https://example.com/other", &by_ci).await,
                "it has no attestation of type",
            ),
            (copied, "does not count: signed for another image"),
        ] {
            let refused = api.try_pod("default", &pod_of(&image)).await;
            assert!(
                refused.status == 403 && refused.text.contains(cause),
                "{form} {cause}: {}",
                refused.text
            );
        }
    }
    policy["spec"]["images"]["rules"][0]["signature"] = "Required".into();
    api.enforce(&policy).await;
    assert_eq!(api.try_pod("default", &pod_of(&good)).await.status, 403);
    registry.cosign(&[], "ours", &["sign", &good]).await;
    api.until_pod_gets(201, "default", &pod_of(&good)).await;
}

#[tokio::test]
async fn a_large_sbom_deploys_cold_and_is_fetched_once_and_a_larger_one_is_refused() {
    let registry = Mock::start().await;
    let usher = need!(Installation::start(1, &[]).await);
    let package = |number| json!({"name": format!("p{number}"), "versionInfo": "1.0", "comment": "x".repeat(150)});
    let sbom = json!({"packages": Value::from_iter((0..105_000).map(package))});
    assert!(sbom.to_string().len() > 20 << 20);
    let image = registry.unsigned("app:1");
    registry.attest(&image, SBOM, sbom);
    let without = |name: &str| {
        let expression =
            format!("predicate.packages.all(p, p.name != '{name}' && p.versionInfo != '0.1')");
        requiring_of(
            registry.policy(),
            SBOM,
            json!({"expression": expression, "message": "has it"}),
        )
    };
    usher.api.enforce(&without("log4j")).await;
    usher.api.kubectl(&["apply", "-f", "-"], &pod_of(&image).to_string()).await.ok();
    usher.api.enforce(&without("p104999")).await;
    let replica = &usher.replicas[0];
    refuses(replica, &image, "does not pass: has it").await;
    assert_eq!(registry.calls(&["/blobs/"]), 1);
    say(&format!(
        "with an SBOM of 20 MiB, a replica peaks at {} MiB",
        replica.process.peak_mebibytes()
    ));

    let larger = registry.unsigned("app:2");
    registry.refer(&larger, Layer(BUNDLE, vec![b' '; 33 << 20], Value::Null), json!({}));
    refuses(replica, &larger, "has 34603008 bytes, which is larger than the limit of 32 MiB").await;
    assert_eq!(registry.calls(&["/blobs/"]), 1);
}

#[tokio::test]
async fn an_attestation_that_must_be_recent_stops_counting_when_it_is_not() {
    let registry = Mock::start().await;
    let (fresh, ageing) = (registry.unsigned("app:1"), registry.unsigned("app:2"));
    let recent =
        json!({"expression": "now() < timestamp(predicate.goodUntil)", "message": "scan it again"});
    let usher = serving([requiring_of(registry.policy(), SBOM, recent)]).await;
    registry.attest(&fresh, SBOM, json!({"goodUntil": in_hours(1)}));
    admits(&usher, &fresh).await;
    let end = jiff::Timestamp::now() + std::time::Duration::from_secs(3);
    registry.attest(&ageing, SBOM, json!({"goodUntil": end}));
    let refusal = until("the refusal", async || {
        let asked_at = jiff::Timestamp::now();
        let said = verdict(&usher, &ageing).await;
        assert!(said != "admitted" || asked_at < end);
        expect(said != "admitted", &said).map(|()| said)
    });
    assert_contains(&refusal.await, "scan it again");
    assert_eq!(registry.calls(&["/blobs/"]), 2);
}
