//! The ledger under bursts and faults.

use bytes::Bytes;
use futures_util::future::join_all;
use http::{Request, Response};
use serde_json::{Value, json};

use super::kubevirt::{INSTANCES, LEDGER, add_node, instance, license, until_totals};
use crate::harness::{
    ApiServer, Client, Installation, POLICIES, Stub, assert_contains, expect, fixtures::*, say,
    until,
};

pub async fn service_account(api: &ApiServer) -> Client {
    api.kubectl(&["create", "serviceaccount", "caller"], "").await.ok();
    api.kubectl(
        &[
            "create",
            "clusterrolebinding",
            "caller",
            "--clusterrole=cluster-admin",
            "--serviceaccount=default:caller",
        ],
        "",
    )
    .await
    .ok();
    let caller = api.client.with_token(&api.token_of("default", "caller").await);
    until("its permissions", async || {
        expect(caller.get(POLICIES).await.unwrap().is_success(), "forbidden")
    })
    .await;
    caller
}

/// The statuses, with 0 for a write that the API server cut off at its own timeout.
async fn burst(caller: &Client, round: &str) -> Vec<u16> {
    join_all((0..200).map(async |number| {
        caller
            .post(INSTANCES, &instance(&format!("{round}-{number}"), 1))
            .await
            .map_or(0, |reply| reply.status)
    }))
    .await
}

async fn stored(api: &ApiServer) -> usize {
    api.get(INSTANCES).await.ok()["items"].as_array().unwrap().len()
}

async fn ledger_writes(usher: &Installation) -> Vec<f64> {
    join_all(usher.replicas.iter().map(|replica| replica.metric("usher_ledger_writes_total"))).await
}

/// An installation with no replica yet. Its writes are cut off after 10 s, so reservations need not
/// be kept for 45.
pub async fn with_short_writes() -> Result<Installation, String> {
    let api = ApiServer::with_flags(&["--request-timeout=10s"]).await?;
    Installation::prepare(api, &["--reservation-expiry=12s", "--lease-duration=4s"]).await
}

/// A signal, and whether it is for the leader or else for a ledger's owner.
pub type Fault = (&'static str, bool);

pub const FAULTS: [Fault; 4] = [("KILL", true), ("STOP", false), ("STOP", true), ("KILL", false)];

/// Sends the signal once the burst has begun to reserve, and undoes the harm when it has ended.
pub async fn strike_during(
    usher: &mut Installation,
    (signal, strikes_leader): Fault,
    burst: impl Future,
) {
    let before = ledger_writes(usher).await;
    let leader = usher.leader().await;
    let strike = async {
        let owner = until("the burst to begin", async || {
            let now = ledger_writes(usher).await;
            now.iter().zip(&before).position(|(now, before)| now > before).ok_or_else(String::new)
        })
        .await;
        let victim = if strikes_leader { leader } else { owner };
        usher.replicas[victim].process.signal(signal);
        let others = usher.replicas.iter().enumerate().filter(|(at, _)| *at != victim);
        usher.balancer.send_to(others.map(|(_, replica)| replica));
        victim
    };
    let (_, victim) = tokio::join!(burst, strike);
    if signal == "STOP" {
        usher.replicas[victim].process.signal("CONT");
        usher.balancer.send_to(&usher.replicas);
    } else {
        usher.take_replica(victim);
        usher.add_replicas(1).await;
    }
}

#[tokio::test]
async fn two_hundred_parallel_creates_against_room_for_fifty_store_fifty() {
    let usher = need!(license(3, &[]).await);
    let api = &usher.api;
    let caller = service_account(&usher.api).await;
    add_node(api, "licensed", json!({"cpu": "50"})).await;
    until_totals(api, 50, 0, 0).await;
    let statuses = burst(&caller, "vm").await;
    assert_eq!(
        (statuses.iter().filter(|status| **status == 201).count(), stored(api).await),
        (50, 50)
    );
    assert!(statuses.iter().all(|status| [201, 403, 429].contains(status)), "{statuses:?}");
    say(&format!(
        "200 creates took these ledger writes, by replica: {:?}",
        ledger_writes(&usher).await
    ));
    until_totals(api, 50, 50, 0).await;

    let name = api.get(INSTANCES).await.ok()["items"][0]["metadata"]["name"].clone();
    api.delete(&format!("{INSTANCES}/{}", name.as_str().unwrap())).await.ok();
    let freed = until_totals(api, 50, 49, 0).await;
    add_node(api, "more", json!({"cpu": "10"})).await;
    let added = until_totals(api, 60, 49, 0).await;
    api.patch("/api/v1/nodes/licensed", &json!({"metadata": {"labels": {"image_type": "linux"}}}))
        .await
        .ok();
    let relabelled = until_totals(api, 10, 49, 0).await;
    api.delete("/api/v1/nodes/more").await.ok();
    let removed = until_totals(api, 0, 49, 0).await;
    say(&format!(
        "the ledger followed a deletion in {freed:.2} s, and Nodes in {added:.2}, {relabelled:.2} and {removed:.2} s"
    ));
}

#[tokio::test]
async fn killing_or_pausing_the_leader_or_the_owner_never_overshoots() {
    let mut usher = need!(with_short_writes().await);
    super::kubevirt::define(&usher.api, "kubevirt.io/v1", "VirtualMachineInstance", "Namespaced")
        .await;
    usher.add_replicas(3).await;
    usher.api.enforce(&shipped_object("windows-licence")).await;
    let caller = service_account(&usher.api).await;
    add_node(&usher.api, "licensed", json!({"cpu": "50"})).await;
    for (round, fault) in FAULTS.into_iter().enumerate() {
        until_totals(&usher.api, 50, 0, 0).await;
        strike_during(&mut usher, fault, burst(&caller, &format!("round-{round}"))).await;
        until("the room to be filled", async || {
            for _ in 0..50 {
                if !caller
                    .post(INSTANCES, &instance(&format!("fill-{}", fastrand::u32(..)), 1))
                    .await
                    .is_ok_and(|reply| reply.is_success())
                {
                    break;
                }
            }
            let stored = stored(&usher.api).await;
            assert!(stored <= 50, "{stored} in round {round}");
            expect(stored == 50, stored)
        })
        .await;
        until_totals(&usher.api, 50, 50, 0).await;
        assert_eq!(stored(&usher.api).await, 50);
        usher.api.delete(INSTANCES).await.ok();
    }
}

#[tokio::test]
async fn room_comes_back_from_refused_writes_and_a_deleted_ledger_is_rebuilt() {
    let usher = need!(license(1, &["--reservation-expiry=8s"]).await);
    let api = &usher.api;
    add_node(api, "licensed", json!({"cpu": "8"})).await;
    // Its entry is another webhook to the API server, called beside the licence's.
    let rule = json!({"apiGroups": ["kubevirt.io"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["virtualmachineinstances"]});
    api.enforce(&policy("names", json!({"matchConstraints": {"resourceRules": [rule]}, "validations": requiring("request.name != 'refused'")}))).await;
    let mut lenient = shipped_object("windows-licence");
    lenient["spec"]["failurePolicy"] = "Ignore".into();
    api.enforce(&lenient).await;
    until_totals(api, 8, 0, 0).await;

    assert_eq!(api.create(INSTANCES, &instance("refused", 8)).await.status, 422);
    let held = api.create(INSTANCES, &instance("next", 8)).await;
    assert_eq!((held.status, &held.json()["details"]["retryAfterSeconds"]), (429, &json!(1)));
    assert_contains(&held.text, "asked for 8 vCPU; 0 in use, 8 reserved, capacity 8");
    until_totals(api, 8, 0, 0).await;
    api.create(INSTANCES, &instance("next", 6)).await.ok();

    // Within one call, nothing is reserved for a write that another policy refuses.
    until_totals(api, 8, 6, 0).await;
    let mut review = review_in(
        "default",
        review("CREATE", "virtualmachineinstances", instance("refused", 2), Value::Null),
    );
    review["request"]["resource"]["group"] = "kubevirt.io".into();
    assert_eq!(usher.replicas[0].ask("/validate", &review).await["status"]["message"], "names: no");
    assert_eq!(api.get(LEDGER).await.ok()["status"]["reservations"], json!([]));

    api.enforce(&shipped_object("windows-licence")).await;
    api.delete(LEDGER).await.ok();
    assert_eq!(api.create(INSTANCES, &instance("during", 2)).await.status, 429);
    api.patch(&format!("{INSTANCES}/next"), &json!({"spec": {"domain": {"cpu": {"sockets": 5}}}}))
        .await
        .ok();
    until_totals(api, 8, 5, 0).await;
    until("the replica to see it", async || {
        expect(api.create(INSTANCES, &instance("after", 4)).await.status == 403, "not now")
    })
    .await;
    api.create(INSTANCES, &instance("after", 3)).await.ok();
}

#[tokio::test]
async fn a_ledger_deleted_under_a_write_in_flight_does_not_give_its_room_away() {
    let usher = need!(license(1, &["--reservation-expiry=12s"]).await);
    let api = &usher.api;
    let (release, released) = tokio::sync::watch::channel(false);
    let slow = Stub::start(move |request: Request<Bytes>| {
        let mut released = released.clone();
        async move {
            let review: Value = serde_json::from_slice(request.body()).unwrap();
            if review["request"]["name"] == "held" {
                _ = released.wait_for(|released| *released).await;
            }
            Response::new(admitting(&review).to_string().into())
        }
    })
    .await;
    let rule = json!({"apiGroups": ["kubevirt.io"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["virtualmachineinstances"]});
    let remote = json!({"urls": [slow.url("/")], "sideEffects": "NoneOnDryRun"});
    api.enforce(&policy(
        "slow",
        json!({"matchConstraints": {"resourceRules": [rule]}, "remote": remote}),
    ))
    .await;
    add_node(api, "licensed", json!({"cpu": "8"})).await;
    until_totals(api, 8, 0, 0).await;

    let meanwhile = async {
        until_totals(api, 8, 0, 1).await;
        api.delete(LEDGER).await.ok();
        until("a new ledger", async || {
            let ledger = api.get(LEDGER).await.json();
            expect(ledger["status"]["capacity"] == 8, ledger)
        })
        .await;
        assert_eq!(api.create(INSTANCES, &instance("rival", 8)).await.status, 429);
        release.send_replace(true);
    };
    let held = instance("held", 8);
    tokio::join!(api.create(INSTANCES, &held), meanwhile).0.ok();
    until_totals(api, 8, 8, 0).await;
}

#[tokio::test]
async fn a_policy_that_comes_back_grants_nothing_against_its_old_figures() {
    let usher = need!(license(1, &[]).await);
    let api = &usher.api;
    let before = usher.api.get(LEDGER).await.ok();
    add_node(api, "licensed", json!({"cpu": "8"})).await;
    until_totals(api, 8, 0, 0).await;
    api.delete(&format!("{POLICIES}/windows-licence")).await.ok();
    until("the ledger to close", async || {
        let now = api.get(LEDGER).await.ok();
        expect(now["status"]["policyHash"] != before["status"]["policyHash"], now)
    })
    .await;
    api.create(INSTANCES, &instance("unchecked", 8)).await.ok();
    api.enforce(&shipped_object("windows-licence")).await;
    let after = api.get(LEDGER).await.ok();
    assert_eq!(after["status"]["used"], 8);
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
}
