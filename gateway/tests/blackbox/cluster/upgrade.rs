//! An upgrade from the last release, and its rollback. `make upgrade` builds that release.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::node::until_pods;
use crate::harness::{
    ApiServer, EXCEPTIONS, Load, POLICIES, expect,
    fixtures::*,
    node::{install, install_from, on_a_node},
    program, say,
};

const READS_MAPS: &str = "rbac.extraRules[0].apiGroups[0]=,rbac.extraRules[0].resources={configmaps},rbac.extraRules[0].verbs={list,watch}";

/// What users have stored, and what Usher keeps for them.
async fn stored(api: &ApiServer) -> Value {
    let mut kept = Vec::new();
    for collection in [POLICIES, EXCEPTIONS, "/apis/usher.dev/v1/capacityledgers"] {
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
    let assert_whole = async |release: &str| {
        until_pods(&api, pods, release).await;
        api.until_status(|status| status["healthy"] == true).await;
        growth.let_run(20).await;
        api.try_pod("default", &spared).await.ok();
        assert_eq!(stored(&api).await, before);
    };
    install(&settings("new")).await;
    assert_whole("new").await;
    api.run(program("helm").unwrap(), &["rollback", "usher", "-n", "usher"], "").await.ok();
    assert_whole("old").await;
    let writes = writes.finish().await;
    let grown = growth.finish().await;
    api.until_ledger("maps", grown as u32).await;
    say(&format!(
        "{writes} dry runs and {grown} counted writes through an upgrade and back, all answered rightly"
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
