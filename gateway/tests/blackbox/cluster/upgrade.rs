//! An upgrade from the last release, and its rollback. `make upgrade` builds that release.

use std::path::PathBuf;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{capacity::with_short_writes, node::until_pods};
use crate::harness::{
    ApiServer, EXCEPTIONS, Installation, LEDGERS, Load, POLICIES, expect,
    fixtures::*,
    isolated,
    node::{install, install_from, on_a_node},
    program, say, until,
};

const READS_MAPS: &str = "rbac.extraRules[0].apiGroups[0]=,rbac.extraRules[0].resources={configmaps},rbac.extraRules[0].verbs={list,watch}";

/// What users have stored, and what Usher keeps for them.
async fn stored(api: &ApiServer) -> Value {
    let mut kept = Vec::new();
    for collection in [POLICIES, EXCEPTIONS, LEDGERS] {
        for object in api.get(collection).await.ok()["items"].as_array().unwrap() {
            let status = &object["status"];
            kept.push(json!([
                object["metadata"]["uid"],
                object["spec"],
                status["acceptedSpec"],
                status["policyHash"],
                status["capacity"]
            ]));
        }
    }
    let secret = api.get("/api/v1/namespaces/usher/secrets/usher-certificates").await.ok();
    json!([kept, secret["data"]])
}

/// Each write stores a ConfigMap that takes 1 from the pool and must come back mutated.
fn growth(api: &ApiServer) -> Load {
    let client = api.client.clone();
    Load::start(2, move |serial| {
        let client = client.clone();
        async move {
            let map = config_map(&format!("m{serial}"), json!({"size": "1"}));
            let reply = client.post(CONFIG_MAPS, &map).await.map_err(|lost| format!("{lost:?}"))?;
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            expect(reply.status == 201 && reply.json()["data"]["seen"] == "yes", reply)
                .map(|()| true)
        }
    })
}

/// Deployments whose Pods would be refused, each of which must still be admitted.
fn bad_workloads(api: &ApiServer) -> Load {
    let client = api.client.clone();
    Load::start(1, move |_| {
        let client = client.clone();
        async move {
            let path = format!("{}?dryRun=All", deployments("default"));
            let reply =
                client.post(&path, &deployment("web")).await.map_err(|lost| format!("{lost:?}"))?;
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            expect(reply.status == 201, reply).map(|()| true)
        }
    })
}

/// The exit codes of `check` on a workload, on its review and on what is stored, by either release.
#[tokio::test]
#[ignore = "needs the last release; `make upgrade` runs it"]
async fn check_exits_as_it_did_on_workloads() {
    let api = need!(ApiServer::start().await);
    let released =
        PathBuf::from(std::env::var("USHER_RELEASED").expect("run `make upgrade`")).join("usher");
    api.apply(&documents([deployment("web"), cron_job("weekly")])).await;
    let of_apps = json!({"request": {"resource": {"group": "apps"}}});
    let review = merged(review("CREATE", "deployments", deployment("web"), Value::Null), of_apps);
    let inputs = [deployment("web"), review].map(|it| {
        api.files.write(&format!("{}.json", it["kind"].as_str().unwrap()), it.to_string())
    });
    let counting = policy("counting", json!({"capacity": {"demand": "1", "limit": 0}}));
    let mut codes = Vec::new();
    for policy in [team_label(), counting] {
        let policies = api.files.write("policy.json", policy.to_string());
        for subject in [&inputs[0], &inputs[1], "--cluster"] {
            let args = ["check", "--policies", &policies, subject];
            codes.push(api.run(isolated(released.clone()), &args, "").await.code);
            assert_eq!(Some(&api.usher(&args).await.code), codes.last(), "{subject} {policy}");
        }
    }
    assert_eq!(codes, [1, 0, 0, 3, 0, 3]);
}

async fn upgrade_and_roll_back(shape: &str, pods: usize) {
    let Some(api) = on_a_node().await else { return };
    let released = PathBuf::from(std::env::var("USHER_RELEASED").expect("run `make upgrade`"));
    let settings = |release: &str| {
        format!(
            "{shape},replicas=3,autoscaling.enabled=false,{READS_MAPS},podLabels.release={release}"
        )
    };
    install_from(&released, released.join("usher").to_str().unwrap(), &settings("old")).await;
    until_pods(&api, pods, "old").await;
    let mut maps = pool("maps");
    maps["spec"]["capacity"]["limit"] = 100_000.into();
    let stamp = json!({
        "matchConstraints": rules(&["CREATE"], &["configmaps"]), "matchConditions": [{"name": "sized", "expression": "object.data.size != '0'"}],
        "mutations": patching("[JSONPatch{op: 'add', path: '/data/seen', value: 'yes'}]"),
    });
    api.create(OWN_MAPS, &config_map("switch", json!({"open": "yes"}))).await.ok();
    for policy in
        [team_label(), maps, policy("stamp", stamp), policy("switched", switched_by("switch"))]
    {
        api.enforce(&policy).await;
    }
    let spared = json!({"objectSelector": {"matchLabels": {"spared": "yes"}}});
    api.put(EXCEPTIONS, &exception_to("team-label", spared)).await.ok();
    let spared = pod("spared", json!({"spared": "yes"}));
    api.until_pod_gets(201, "default", &spared).await;
    let before = stored(&api).await;

    let writes = api.continuous_writes();
    let growth = growth(&api);
    let workloads = bad_workloads(&api);
    let assert_whole = async |release: &str| {
        until_pods(&api, pods, release).await;
        api.until_status(|status| status["healthy"] == true).await;
        growth.let_run(20).await;
        api.try_pod("default", &spared).await.ok();
        let dry_run = format!("{}?dryRun=All", deployments("default"));
        let bad_workload = api.create(&dry_run, &deployment("web")).await;
        assert_eq!(
            (bad_workload.status, bad_workload.header("warning").is_some()),
            (201, release == "new")
        );
        assert_eq!(stored(&api).await, before);
    };
    install(&settings("new")).await;
    assert_whole("new").await;
    api.run(program("helm").unwrap(), &["rollback", "usher", "-n", "usher"], "").await.ok();
    assert_whole("old").await;
    let writes = writes.finish().await;
    let workloads = workloads.finish().await;
    let grown = growth.finish().await;
    api.until_ledger("maps", grown as u32).await;
    say(&format!(
        "{writes} dry runs, {workloads} workloads and {grown} counted writes through an upgrade and back, all answered rightly"
    ));
}

#[tokio::test]
#[ignore = "needs the last release; `make upgrade` runs it"]
async fn three_replicas_lose_nothing() {
    upgrade_and_roll_back("workers.enabled=false", 3).await;
}

#[tokio::test]
#[ignore = "needs the last release; `make upgrade` runs it"]
async fn three_gateways_and_two_workers_lose_nothing() {
    let split = "workers.enabled=true,workers.replicas=2,workers.autoscaling.enabled=false,workers.resources.requests.cpu=10m";
    upgrade_and_roll_back(split, 5).await;
}

async fn add_released_replica(usher: &mut Installation) {
    let released = PathBuf::from(std::env::var("USHER_RELEASED").expect("run `make upgrade`"));
    let replica = usher.launch(isolated(released.join("usher")), &[]).await;
    usher.replicas.push(replica);
    usher.balancer.send_to(&usher.replicas);
}

/// Fills the pool with a burst, during which `meanwhile` runs, and empties it again.
async fn fill_exactly(usher: &mut Installation, meanwhile: impl AsyncFnOnce(&mut Installation)) {
    let client = usher.api.client.clone();
    let create = async |_| {
        let map = config_map(&format!("m{}", fastrand::u32(..)), json!({"size": "1"}));
        client.post(CONFIG_MAPS, &map).await.is_ok()
    };
    tokio::join!(join_all((0..200).map(create)), meanwhile(usher));
    until("the pool to fill", async || {
        join_all((0..10).map(create)).await;
        let stored = usher.api.get(CONFIG_MAPS).await.ok()["items"].as_array().unwrap().len();
        assert!(stored <= 50, "{stored}");
        expect(stored == 50, stored)
    })
    .await;
    usher.api.until_ledger("maps", 50).await;
    usher.api.delete(CONFIG_MAPS).await.ok();
    usher.api.until_ledger("maps", 0).await;
}

#[tokio::test]
#[ignore = "needs the last release; `make upgrade` runs it"]
async fn a_pool_fills_exactly_while_its_replicas_are_replaced_and_put_back() {
    let mut usher = need!(with_short_writes().await);
    usher.api.let_usher_read("", "configmaps").await;
    for _ in 0..3 {
        add_released_replica(&mut usher).await;
    }
    let mut maps = pool("maps");
    maps["spec"]["capacity"]["limit"] = 50.into();
    usher.api.enforce(&maps).await;
    let new_kinds = ["gpu-budgets", "unique-ingress-hosts", "no-latest"].map(shipped_object);
    for _ in 0..3 {
        usher.add_replicas(1).await;
        usher.until_healthy().await;
        for policy in new_kinds.iter().cycle().take(20) {
            assert_eq!(usher.api.put(POLICIES, policy).await.status, 422);
        }
        fill_exactly(&mut usher, async |usher| drop(usher.take_replica(0))).await;
    }
    usher.api.create_namespace("models", json!({"team": "research"})).await;
    for policy in &new_kinds {
        until("the last old Lease to run out", async || {
            expect(usher.api.put(POLICIES, policy).await.is_success(), "refused")
        })
        .await;
        usher.api.enforce(policy).await;
    }
    let mut training = good_pod();
    training["spec"]["containers"][0]["resources"] = json!({"limits": {"nvidia.com/gpu": 1}});
    usher.api.create("/api/v1/namespaces/models/pods", &training).await.ok();
    // As the manual asks before a rollback. Their ledgers are left for the old leader to find.
    for name in ["gpu-budgets", "unique-ingress-hosts", "no-latest"] {
        usher.api.delete(&format!("{POLICIES}/{name}")).await.ok();
    }
    usher.replicas.clear();
    for _ in 0..2 {
        add_released_replica(&mut usher).await;
    }
    usher.until_healthy().await;
    fill_exactly(&mut usher, async |_| ()).await;
    until("the old leader to remove the new kinds of ledger", async || {
        let left = usher.api.get(LEDGERS).await.ok();
        expect(left["items"].as_array().unwrap().len() == 1, left)
    })
    .await;
}
