use std::{collections::BTreeMap, time::Instant};

use serde_json::{Value, json};

use crate::{
    harness::{
        ApiServer, Installation, Stub, Usher, VALIDATING, command, expect, fixtures::*, say, until,
    },
    lifecycle::violations,
};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/usher/leases";

fn assert_one_holder_a_term<'a>(replicas: impl Iterator<Item = &'a Usher>) {
    let mut holders = BTreeMap::new();
    for entry in replicas.flat_map(|replica| replica.logged("leading")) {
        assert_eq!(
            holders.entry(entry["term"].as_i64().unwrap()).or_insert(entry["replica"].clone()),
            &entry["replica"],
            "{entry}"
        );
    }
    assert!(holders.len() > 1, "{holders:?}");
}

async fn lease(api: &ApiServer) -> Value {
    api.get(&format!("{LEASES}/usher-leader")).await.ok()["spec"].clone()
}

#[tokio::test]
async fn candidates_race_whatever_the_holders_clock_says() {
    let mut usher = need!(
        Installation::prepare(need!(ApiServer::start().await), &["--lease-duration=2s"]).await
    );
    let foreign = async |api: &ApiServer, renewed: String| {
        let spec = json!({"holderIdentity": "elsewhere", "leaseDurationSeconds": 600, "renewTime": renewed});
        api.put(LEASES, &json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "usher-leader"}, "spec": spec})).await.ok();
    };
    // By any wall clock here this lease ran out long ago, yet its term has not been waited out.
    foreign(&usher.api, "2001-01-01T00:00:00.000000Z".into()).await;
    usher.add_replicas(5).await;
    let mut renewals = std::collections::BTreeSet::new();
    until("the candidates to have looked often", async || {
        renewals.extend(
            usher.api.get(LEASES).await.ok()["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(|lease| lease["spec"].to_string()),
        );
        expect(renewals.len() > 25, renewals.len())
    })
    .await;
    assert_eq!(lease(&usher.api).await["holderIdentity"], "elsewhere");

    // And this one would never run out. All five see it go stale at the same moment.
    for _ in 0..4 {
        let stale = json!({"holderIdentity": "elsewhere", "leaseDurationSeconds": 1, "renewTime": "2999-01-01T00:00:00.000000Z"});
        usher.api.patch(&format!("{LEASES}/usher-leader"), &json!({"spec": stale})).await.ok();
        until("a takeover", async || {
            let lease = lease(&usher.api).await;
            let won = |entry: Value| {
                entry["term"] == lease["leaseTransitions"]
                    && entry["replica"] == lease["holderIdentity"]
            };
            expect(
                usher.replicas.iter().flat_map(|replica| replica.logged("leading")).any(won),
                lease,
            )
        })
        .await;
    }
    assert_one_holder_a_term(usher.replicas.iter());
}

#[tokio::test]
async fn a_paused_leader_wakes_deposed_and_undoes_nothing() {
    let mut usher = need!(Installation::start(2, &["--max-connection-age=0"]).await);
    let sleeper = usher.take_replica(usher.leader().await);
    sleeper.process.signal("STOP");
    usher.leader().await;
    usher.api.enforce(&team_label()).await;
    let written = usher.api.get(VALIDATING).await.text;
    let writes = sleeper.logged("wrote a webhook configuration").len();

    sleeper.process.signal("CONT");
    sleeper.until_metric("usher_leader", |leads| leads == 0.0).await;
    sleeper.until_metric("usher_policies_loaded", |policies| policies == 1.0).await;
    // It may first find itself behind its peer, and answer nothing until it has caught up.
    let answer = until("an answer", async || {
        let reply = sleeper.client().await.post("/validate", &creation(bad_pod())).await.unwrap();
        expect(reply.is_success(), &reply).map(|()| reply.json())
    });
    assert_eq!(answer.await["response"]["allowed"], false);
    assert_eq!(
        (
            usher.api.get(VALIDATING).await.text,
            sleeper.logged("wrote a webhook configuration").len()
        ),
        (written, writes)
    );
    assert_one_holder_a_term(usher.replicas.iter().chain([&sleeper]));
}

#[tokio::test]
async fn a_killed_leader_is_replaced_and_a_stopped_one_hands_over() {
    let mut usher = need!(Installation::start(1, &[]).await);
    usher.api.enforce(&team_label()).await;
    // Their Leases outlast the test's patience, so only a handover can end their terms.
    for _ in 0..2 {
        usher.replicas.push(usher.launch(command(), &["--lease-duration=5m"]).await);
    }
    usher.until_healthy().await;
    assert_eq!(usher.leader().await, 0);
    let killed = usher.take_replica(0);
    let client = usher.replicas[0].client().await;
    let start = Instant::now();
    let load = violations(&client);
    drop(killed);
    let next = usher.leader().await;
    say(&format!("a new leader {:.1?} after SIGKILL", start.elapsed()));
    assert!(load.finish().await > 0);

    let mut stopped = usher.take_replica(next);
    let start = Instant::now();
    stopped.process.signal("TERM");
    usher.leader().await;
    say(&format!("a new leader {:.1?} after SIGTERM", start.elapsed()));
    assert_eq!(stopped.process.exit().await.code(), Some(0));
    assert_eq!(stopped.logged("handed the lease over").len(), 1);
    until("the dead replicas' Leases to go", async || {
        let leases = usher.api.get(LEASES).await.ok()["items"].as_array().unwrap().len();
        expect(leases == 2, leases)
    })
    .await;
}

#[tokio::test]
async fn an_api_server_that_takes_two_seconds_a_request_still_has_a_leader() {
    let api = need!(ApiServer::start().await);
    let mut usher = need!(Installation::prepare(api, &["--lease-duration=15s"]).await);
    let client = usher.api.client.clone();
    let slow = Stub::streaming(move |request: http::Request<bytes::Bytes>| {
        let client = client.clone();
        async move {
            if request.uri().path().starts_with(LEASES) {
                tokio::time::sleep(std::time::Duration::from_secs(2)).await;
            }
            client.stream(request).await
        }
    })
    .await;
    let token = json!({"token": usher.api.token_of("usher", "usher").await});
    usher.kubeconfig = usher.api.kubeconfig_for(json!({"server": slow.url("")}), token);
    usher.add_replicas(1).await;
    usher.leader().await;
    let mut renewals = std::collections::BTreeSet::new();
    until("two renewals", async || {
        renewals.insert(lease(&usher.api).await["renewTime"].to_string());
        expect(renewals.len() > 2, &renewals)
    })
    .await;
    usher.leader().await;
}
