//! Budgets by group, under bursts and faults.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::capacity::{FAULTS, service_account, strike_during, with_short_writes};
use crate::harness::{
    ApiServer, Client, Installation, LEDGERS, VALIDATING, assert_contains, expect, fixtures::*,
    until,
};

const TEAMS: usize = 40;
const MARKS: &str =
    "/apis/coordination.k8s.io/v1/namespaces/usher/leases?labelSelector=usher.dev/group-mark-of";

fn limit_of(team: usize) -> usize {
    if team == 0 { 4 } else { 2 }
}

fn pods(team: usize) -> String {
    format!("/api/v1/namespaces/team-{team}/pods")
}

async fn want_gpu(caller: &Client, team: usize) {
    let mut pod = pod(&format!("p{}", fastrand::u32(..)), json!({}));
    pod["spec"]["containers"][0]["resources"] = json!({"limits": {"nvidia.com/gpu": 1}});
    _ = caller.post(&pods(team), &pod).await;
}

async fn items(api: &ApiServer, path: &str) -> Vec<Value> {
    api.get(path).await.ok()["items"].as_array().unwrap().clone()
}

/// How many Pods each team may still create. It fails if one has too many.
async fn room(api: &ApiServer) -> Vec<usize> {
    let stored = items(api, "/api/v1/pods").await;
    let room_of = |team: usize| {
        let own =
            stored.iter().filter(|pod| pod["metadata"]["namespace"] == format!("team-{team}"));
        limit_of(team)
            .checked_sub(own.count())
            .unwrap_or_else(|| panic!("team-{team} has overshot"))
    };
    (0..TEAMS).map(room_of).collect()
}

async fn until_nothing_is_left(api: &ApiServer) {
    until("the groups' ledgers and marks to go", async || {
        let left = (items(api, LEDGERS).await.len(), items(api, MARKS).await.len());
        expect(left == (1, 0), left)
    })
    .await;
}

#[tokio::test]
async fn forty_groups_each_fill_exactly_through_every_fault() {
    let mut usher = need!(with_short_writes().await);
    usher.add_replicas(3).await;
    for name in (0..TEAMS).map(|team| format!("team-{team}")) {
        usher.api.create_namespace(&name, json!({"team": name})).await;
    }
    let mut budgets = shipped_object("gpu-budgets");
    budgets["spec"]["capacity"]["limit"] = limit_of(1).into();
    budgets["spec"]["capacity"]["limits"]["team-0"] = limit_of(0).into();
    usher.api.enforce(&budgets).await;
    let caller = service_account(&usher.api).await;
    for fault in [None].into_iter().chain(FAULTS.map(Some)) {
        let burst = join_all((0..200).map(|number| want_gpu(&caller, number % TEAMS)));
        match fault {
            Some(fault) => strike_during(&mut usher, fault, burst).await,
            None => _ = burst.await,
        }
        let api = &usher.api;
        until("every group to fill", async || {
            let room = room(api).await;
            join_all((0..TEAMS).filter(|team| room[*team] > 0).map(|team| want_gpu(&caller, team)))
                .await;
            expect(room == [0; TEAMS], room)
        })
        .await;
        let leader = &usher.replicas[usher.leader().await];
        for team in [0, TEAMS - 1] {
            let series = format!(
                r#"usher_group_capacity{{group="team-{team}",policy="gpu-budgets",state="used"}}"#
            );
            leader.until_metric(&series, |used| used == limit_of(team) as f64).await;
        }
        if fault.is_none() {
            // The probe and the check of Usher's own kinds are the other two.
            assert_eq!(api.webhooks(VALIDATING).await.len(), 3);
            for replica in &usher.replicas {
                assert!(replica.metric("usher_ledger_writes_total").await > 0.0);
            }
            let status = api
                .until_status(|status| status["capacity"].as_array().unwrap().len() == TEAMS)
                .await;
            assert_eq!(
                (&status["capacity"][0]["group"], &status["capacity"][0]["capacity"]),
                (&json!("team-0"), &json!(4))
            );
        }
        assert_eq!(room(api).await, [0; TEAMS]);
        join_all((0..TEAMS).map(async |team| api.delete(&pods(team)).await.ok())).await;
    }
    until_nothing_is_left(&usher.api).await;
    assert_eq!(usher.replicas[usher.leader().await].exported("usher_group_capacity").await, None);
}

/// Waits until `usher status` shows just these groups, with these GiB in use and none reserved.
async fn until_used(api: &ApiServer, expected: &[(&str, u64)]) {
    let row = |(group, gibibytes): &(&str, u64)| json!([group, gibibytes << 30, 0]);
    api.until_status(|status| {
        let rows = status["capacity"].as_array().unwrap().iter();
        rows.map(|it| json!([it["group"], it["used"], it["reserved"]])).eq(expected.iter().map(row))
    })
    .await;
}

#[tokio::test]
async fn use_follows_objects_and_namespaces_from_group_to_group() {
    let mut usher = need!(Installation::start(1, &["--reservation-expiry=6s"]).await);
    let api = &usher.api;
    api.let_usher_read("", "configmaps").await;
    api.create_namespace("shop", json!({"team": "red"})).await;
    let maps = "/api/v1/namespaces/shop/configmaps";
    let sized = |name: &str, size: &str| config_map(name, json!({"size": size}));
    api.create(maps, &sized("earlier", "3Gi")).await.ok();
    api.create(CONFIG_MAPS, &sized("teamless", "1Gi")).await.ok();
    let mut storage = pool("storage");
    storage["spec"]["capacity"] = json!({
        "unit": "bytes", "demand": "quantity(object.?data.?size.orValue('0'))", "limit": "4Gi", "limits": {"blue": "5Gi"},
        "groupBy": "object.metadata.?labels.?team.orValue(namespaceObject.metadata.labels.team)",
    });
    api.enforce(&storage).await;
    let full = api.create(maps, &sized("new", "2Gi")).await;
    assert_contains(
        &full.text,
        r#"asked for 2Gi bytes; 3Gi in use, 0 reserved, capacity 4Gi for the group \"red\""#,
    );
    api.until_problem("fails on objects in the namespace default, which count in no group").await;
    assert_contains(&api.create(CONFIG_MAPS, &sized("new", "1Gi")).await.text, "no such key: team");
    let teamless = format!("{CONFIG_MAPS}/teamless");
    api.patch(&teamless, &json!({"data": {"other": "edit"}})).await.ok();
    api.delete(&teamless).await.ok();

    let move_to = async |name: &str, team: Value| {
        api.patch(&format!("{maps}/{name}"), &json!({"metadata": {"labels": {"team": team}}}))
            .await
            .status
    };
    assert_eq!(move_to("earlier", json!("blue")).await, 200);
    until_used(api, &[("blue", 3)]).await;
    api.create(maps, &sized("new", "4Gi")).await.ok();
    until_used(api, &[("blue", 3), ("red", 4)]).await;
    assert_eq!(
        [move_to("new", json!("blue")).await, move_to("earlier", Value::Null).await],
        [403, 403]
    );
    assert_contains(&api.usher(&["status"]).await.out, r#"storage, group "red": 4294967296 of"#);

    // Relabelling a Namespace can overdraw a group, which then may only shrink.
    api.patch("/api/v1/namespaces/shop", &json!({"metadata": {"labels": {"team": "blue"}}}))
        .await
        .ok();
    until_used(api, &[("blue", 7)]).await;
    assert_eq!(api.create(maps, &sized("more", "1")).await.status, 403);
    api.patch(&format!("{maps}/new"), &json!({"data": {"size": "1Gi"}})).await.ok();
    until_used(api, &[("blue", 4)]).await;

    // With no leader a worker still makes a new group's ledger, and knows a lost one from that.
    let leases = "/apis/coordination.k8s.io/v1/namespaces/usher/leases";
    let mut worker = usher.launch(crate::harness::command(), &["--lease-duration=1h"]).await;
    worker.until_metric("usher_policies_loaded", |loaded| loaded == 1.0).await;
    worker.until_metric("usher_workers", |workers| workers == 2.0).await;
    std::mem::swap(&mut usher.replicas[0], &mut worker);
    usher.balancer.send_to(&usher.replicas);
    drop(worker);
    let api = &usher.api;
    api.patch(
        &format!("{leases}/usher-leader"),
        &json!({"spec": {"holderIdentity": "nobody", "leaseDurationSeconds": 3600}}),
    )
    .await
    .ok();
    let green = |name: &str| {
        let mut map = sized(name, "3Gi");
        map["metadata"]["labels"] = json!({"team": "green"});
        map
    };
    api.until_gets(201, maps, &green("first")).await;
    api.create(maps, &green("first")).await.ok();
    let ledgers = items(api, LEDGERS).await;
    let ledger = ledgers.iter().find(|it| it["spec"]["policyName"] == "storage/green").unwrap();
    api.delete(&format!("{LEDGERS}/{}", ledger["metadata"]["name"].as_str().unwrap())).await.ok();
    until("the loss to be noticed", async || {
        let reply = api.create(maps, &green("second")).await;
        assert_eq!(reply.status, 429);
        expect(reply.text.contains("its ledger is being rebuilt"), reply)
    })
    .await;
    assert_eq!(usher.replicas[0].metric("usher_leader").await, 0.0);
    api.delete(&format!("{leases}/usher-leader")).await.ok();
    usher.add_replicas(1).await;
    let api = &usher.api;
    until("the status to tell of the loss", async || {
        let ready = api.until_reason("storage", "LedgerClosed").await;
        expect(ready["message"].to_string().contains(r#"its group \"green\" was lost"#), ready)
    })
    .await;
    api.until_gets(403, maps, &green("second")).await;
    api.delete(maps).await.ok();
    until_nothing_is_left(api).await;
}
