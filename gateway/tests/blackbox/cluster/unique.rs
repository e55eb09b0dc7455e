//! Unique keys under bursts and faults.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use serde_json::json;

use super::capacity::{FAULTS, service_account, strike_during, with_short_writes};
use crate::harness::{
    ApiServer, Client, Installation, LEDGERS, assert_contains, expect, fixtures::*, say, until,
};

const ALL_INGRESSES: &str = "/apis/networking.k8s.io/v1/ingresses";
const POLICY: &str = "unique-ingress-hosts";
const NAMESPACES: [&str; 3] = ["default", "shop", "blog"];

/// How many stored Ingresses have each host.
async fn holders(api: &ApiServer) -> BTreeMap<String, usize> {
    let mut holders = BTreeMap::new();
    for ingress in api.get(ALL_INGRESSES).await.ok()["items"].as_array().unwrap() {
        for rule in ingress["spec"]["rules"].as_array().unwrap() {
            *holders.entry(rule["host"].as_str().unwrap().to_owned()).or_default() += 1;
        }
    }
    holders
}

/// The status of a create that wants one of ten hosts, or 0 if the API server cut it off.
async fn want(caller: &Client, round: usize, number: usize) -> u16 {
    let wanting =
        ingress(&format!("i{}", fastrand::u32(..)), &[&format!("r{round}.h{}", number % 10)]);
    caller.post(&ingresses(NAMESPACES[number % 3]), &wanting).await.map_or(0, |reply| reply.status)
}

async fn prepare(usher: &Installation) -> Client {
    for namespace in &NAMESPACES[1..] {
        usher.api.create_namespace(namespace, json!({})).await;
    }
    usher.api.enforce(&shipped_object(POLICY)).await;
    service_account(&usher.api).await
}

#[tokio::test]
async fn two_hundred_creates_that_want_ten_hosts_store_ten_through_every_fault() {
    let mut usher = need!(with_short_writes().await);
    usher.add_replicas(3).await;
    let caller = prepare(&usher).await;
    let statuses = join_all((0..200).map(|number| want(&caller, 0, number))).await;
    let count = |status| statuses.iter().filter(|it| **it == status).count();
    say(&format!(
        "of 200 creates for 10 hosts, {} were refused and {} told to wait",
        count(403),
        count(429)
    ));
    assert_eq!(count(201), holders(&usher.api).await.len());
    for (round, fault) in [None].into_iter().chain(FAULTS.map(Some)).enumerate() {
        if let Some(fault) = fault {
            let burst = join_all((0..200).map(|number| want(&caller, round, number)));
            strike_during(&mut usher, fault, burst).await;
        }
        until("every host to be taken", async || {
            let holders = holders(&usher.api).await;
            assert!(holders.values().all(|count| *count == 1), "{holders:?}");
            let is_whole = holders.len() == 10 * (round + 1);
            join_all((0..10).filter(|_| !is_whole).map(|number| want(&caller, round, number)))
                .await;
            expect(is_whole, holders)
        })
        .await;
    }
    usher.api.until_ledger(POLICY, 0).await;
    assert_eq!(Vec::from_iter(holders(&usher.api).await.into_values()), [1; 50]);
}

#[tokio::test]
async fn keys_are_taken_kept_and_given_up() {
    let usher = need!(Installation::start(3, &["--reservation-expiry=6s"]).await);
    let api = &usher.api;
    let [default, shop] = ["default", "shop"].map(ingresses);
    for name in ["older", "newer"] {
        api.create(&default, &ingress(name, &["twice"])).await.ok();
    }
    prepare(&usher).await;
    assert_eq!(api.until_scanned(POLICY).await["status"]["scan"]["violations"], 2);
    let scanned = api.usher(&["check", "--cluster"]).await;
    assert_contains(&scanned.out, r#""twice" is already used by ingresses/older"#);
    let set_hosts = async |name: &str, hosts: &[&str]| {
        api.patch(&format!("{default}/{name}"), &json!({"spec": ingress("", hosts)["spec"]})).await
    };
    set_hosts("newer", &["twice", "own"]).await.ok();
    let near = set_hosts("older", &["twice", "own"]).await;
    assert_eq!(near.status, 403);
    assert_contains(&near.text, r#"\"own\" is already used by ingresses/newer"#);
    let far = api.create(&shop, &ingress("rival", &["free", "own"])).await;
    assert_contains(&far.text, r#"\"own\" is already used in another namespace"#);
    assert!(!far.text.contains("newer") && !far.text.contains("default"), "{}", far.text);

    // Neither that refusal nor a dry run has reserved the free key, and a key is free once it is left.
    api.create(&format!("{shop}?dryRun=All"), &ingress("dry", &["free"])).await.ok();
    for turn in 0..10 {
        api.create(&shop, &ingress(&format!("turn-{turn}"), &["free"])).await.ok();
        api.delete(&format!("{shop}/turn-{turn}")).await.ok();
    }
    set_hosts("newer", &["twice"]).await.ok();
    api.create(&shop, &ingress("rival", &["own"])).await.ok();

    // The API server finds the name taken only after admission, so this reservation must expire.
    assert_eq!(api.create(&shop, &ingress("rival", &["unwritten"])).await.status, 409);
    let held = api.create(&shop, &ingress("next", &["unwritten"])).await;
    assert_eq!(held.status, 429);
    assert_contains(&held.text, r#"a write in flight may take \"unwritten\""#);
    api.until_ledger(POLICY, 0).await;

    api.delete(&format!("{LEDGERS}/{POLICY}")).await.ok();
    assert_eq!(api.create(&shop, &ingress("next", &["unwritten"])).await.status, 429);
    assert_eq!(api.create(&shop, &ingress("next", &["own"])).await.status, 403);
    api.until_reason(POLICY, "LedgerClosed").await;
    api.until_reason(POLICY, "Enforced").await;
    until("the ledger to grant", async || {
        let reply = api.create(&shop, &ingress("next", &["unwritten"])).await;
        expect(reply.is_success(), reply)
    })
    .await;
    assert_eq!(usher.until_healthy().await["capacity"], json!([]));
}
