//! A replica's view of the cluster is current, or the replica says that it is not.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{Request, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::harness::{
    Folder, Greeting, Installation, POLICIES, Relay, Stub, Usher, assert_contains, command, expect,
    fixtures::*, say, until,
};

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

fn denying(name: &str, pod: &str) -> Value {
    policy(name, json!({"validations": requiring(&format!("request.name != '{pod}'"))}))
}

#[tokio::test]
async fn after_a_restore_of_etcd_a_replica_sees_the_restored_cluster() {
    let mut usher = need!(Installation::start(1, &["--reservation-expiry=2s"]).await);
    let api = &usher.api;
    api.let_usher_read("", "configmaps").await;
    api.create(OWN_MAPS, &config_map("switch", json!({"open": "yes"}))).await.ok();
    api.enforce(&policy("switched", switched_by("switch"))).await;
    api.enforce(&pool("pool")).await;
    api.back_up_etcd().await;
    for number in 0..1000 {
        api.create(OWN_MAPS, &config_map(&format!("filler-{number}"), json!({}))).await.ok();
    }
    api.patch(&format!("{OWN_MAPS}/switch"), &json!({"data": {"note": "later"}})).await.ok();
    api.enforce(&denying("mistake", "good")).await;
    let everything = config_map("all", json!({"size": "10"}));
    api.create(CONFIG_MAPS, &everything).await.ok();
    api.until_ledger("pool", 10).await;

    // As behind a balancer, where no replica meets a refusal from the starting API server.
    usher.replicas[0].process.signal("STOP");
    usher.api.restore_etcd().await;
    usher.replicas[0].process.signal("CONT");
    let api = &usher.api;
    let start = Instant::now();
    api.until_pod_gets(201, "default", &good_pod()).await;
    api.enforce(&denying("later", "bad")).await;
    assert_eq!(api.try_pod("default", &bad_pod()).await.status, 422);
    api.patch(&format!("{OWN_MAPS}/switch"), &json!({"data": {"open": "no"}})).await.ok();
    api.until_pod_gets(422, "default", &good_pod()).await;
    api.until_gets(201, CONFIG_MAPS, &everything).await;
    say(&format!(
        "policies, a parameter and a pool were right {:.1?} after a restore",
        start.elapsed()
    ));
    api.create(CONFIG_MAPS, &everything).await.ok();
    api.until_ledger("pool", 10).await;
    usher.until_healthy().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn silent_connections_are_replaced_and_a_replica_that_is_cut_off_stops_serving() {
    let mut usher = need!(Installation::start(1, &[]).await);
    let relay = Relay::start(usher.api.client.address, Greeting::None).await;
    let server = json!({"server": format!("https://{}", relay.address)});
    let token = usher.api.token_of("usher", "usher").await;
    let kubeconfig = usher.api.kubeconfig_for(server, json!({"token": token}));
    let flags = ["--kubeconfig", &kubeconfig, "--lease-duration=15s"];
    usher.replicas.push(usher.launch(command(), &flags).await);
    usher.until_healthy().await;
    let api = &usher.api;
    let remote = &usher.replicas[1];
    let client = remote.client().await;
    // The code of its answer, or else its HTTP status.
    let code_for = async |name: &str| {
        let review = review_in("default", creation(pod(name, json!({}))));
        let reply = client.post("/validate", &review).await.unwrap();
        let answer: Value = serde_json::from_str(&reply.text).unwrap_or_default();
        answer["response"]["status"]["code"].as_u64().unwrap_or(reply.status.into())
    };
    let until_denied = async |name: &str| {
        until("a denial", async || {
            let code = code_for(name).await;
            assert_ne!(code, 200, "admitted against a policy that is Ready");
            expect(code == 422, code)
        })
        .await
    };

    relay.forget_connections();
    let start = Instant::now();
    api.enforce(&denying("first", "first")).await;
    until_denied("first").await;
    say(&format!("a replica had a new policy {:.1?} after its connections died", start.elapsed()));

    usher.until_healthy().await;
    relay.cut();
    api.enforce(&denying("second", "second")).await;
    assert_ne!(code_for("second").await, 200);
    assert_eq!(remote.admin.get("/readyz").await.unwrap().status, 503);
    assert_eq!(remote.admin.get("/livez").await.unwrap().status, 200);
    assert_eq!(remote.metric("usher_replica_behind").await, 1.0);
    let age = r#"usher_view_age_seconds{resource="admissionpolicies.usher.dev"}"#;
    assert!(remote.metric(age).await > 5.0);

    relay.forget_connections();
    until_denied("second").await;
    remote.until_metric("usher_replica_behind", |behind| behind == 0.0).await;
}

#[tokio::test]
async fn a_refused_watch_is_tried_again_when_the_server_says_and_without_another_list() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = seen.clone();
    let starting = Stub::start(move |request: Request<Bytes>| {
        let is_watch = request.uri().query().is_some_and(|query| query.contains("watch="));
        if request.uri().path() == "/api/v1/namespaces" {
            record.lock().push((is_watch, Instant::now()));
        }
        let (status, body) = match is_watch {
            true => (429, json!({"kind": "Status", "status": "Failure", "code": 429})),
            false => {
                (200, json!({"kind": "List", "metadata": {"resourceVersion": "7"}, "items": []}))
            }
        };
        let response = Response::builder().status(status).header("retry-after", "2");
        std::future::ready(response.body(body.to_string().into()).unwrap())
    })
    .await;
    let config = json!({
        "current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": starting.url("")}}], "users": [{"name": "a", "user": {}}],
    });
    let files = Folder::new();
    let kubeconfig = files.write("kubeconfig", config.to_string());
    let _usher =
        Usher::serve(&["--cluster", "--namespace=usher", "--kubeconfig", &kubeconfig]).await;
    until("three watches", async || {
        let requests = seen.lock();
        expect(requests.len() >= 4, &requests)
    })
    .await;
    let (are_watches, times): (Vec<bool>, Vec<Instant>) = seen.lock()[..4].iter().copied().unzip();
    assert_eq!(are_watches, [false, true, true, true]);
    assert!(times[3] - times[1] >= Duration::from_secs(4));
}

#[tokio::test]
async fn what_cannot_be_watched_is_never_taken_for_current() {
    let usher = need!(Installation::start(1, &["--reservation-expiry=2s"]).await);
    in_turn!(
        usher,
        a_retired_version_closes_a_pool_or_moves_it_and_takes_its_parameters_away,
        the_right_to_list_without_the_right_to_watch_closes_a_pool,
        a_ledger_from_another_etcd_is_counted_afresh,
    );
}

async fn a_retired_version_closes_a_pool_or_moves_it_and_takes_its_parameters_away(
    usher: &Installation,
) {
    let api = &usher.api;
    let disks = "/apis/example.com/v1/namespaces/default/disks";
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let versions = |is_old_served: bool| {
        json!([{"name": "v1beta1", "served": is_old_served, "storage": false, "schema": schema},
               {"name": "v1", "served": true, "storage": true, "schema": schema}])
    };
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"kind": "Disk", "plural": "disks"}, "versions": versions(true)});
    api.create(DEFINITIONS, &json!({"metadata": {"name": "disks.example.com"}, "spec": spec}))
        .await
        .ok();
    api.let_usher_read("example.com", "disks").await;
    let disk = |name: &str, size: u32| json!({"apiVersion": "example.com/v1", "kind": "Disk", "metadata": {"name": name}, "size": size});
    api.until_gets(201, disks, &disk("a", 4)).await;
    api.create(disks, &disk("a", 4)).await.ok();
    for (name, versions) in [("old", &["v1beta1"][..]), ("both", &["v1beta1", "v1"])] {
        let rule = json!({"apiGroups": ["example.com"], "apiVersions": versions, "operations": ["CREATE", "UPDATE"], "resources": ["disks"]});
        let capacity = json!({"demand": "object.size", "limit": 10});
        api.enforce(&policy(
            name,
            json!({"matchConstraints": {"resourceRules": [rule]}, "capacity": capacity}),
        ))
        .await;
    }
    let sized = json!({
        "paramKind": {"apiVersion": "example.com/v1beta1", "kind": "Disk"}, "paramRef": {"namespace": "default", "name": "a"},
        "validations": requiring("params.size == 4"),
    });
    api.enforce(&policy("sized", sized)).await;

    let retirement = json!({"spec": {"versions": versions(false)}});
    api.patch(&format!("{DEFINITIONS}/disks.example.com"), &retirement).await.ok();
    assert_contains(
        &usher.until_unready("old", "LedgerClosed").await,
        "does not serve disks.example.com in v1beta1; name a version that it serves (v1)",
    );
    assert_eq!(api.create(disks, &disk("b", 6)).await.status, 429);
    assert_contains(&usher.until_unready("sized", "MissingObjects").await, "example.com/v1beta1");
    assert!(!api.try_pod("default", &good_pod()).await.is_success());
    api.delete(&format!("{disks}/a")).await.ok();
    api.until_ledger("both", 0).await;
}

async fn the_right_to_list_without_the_right_to_watch_closes_a_pool(usher: &Installation) {
    let api = &usher.api;
    let rule = json!({"apiGroups": ["batch"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["jobs"]});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "capacity": {"demand": "1", "limit": 10}});
    api.put(POLICIES, &policy("jobs", spec)).await.ok();
    let message = usher.until_unready("jobs", "LedgerClosed").await;
    assert_contains(&message, r#"cannot watch resource "jobs""#);
    assert_contains(&message, "usher.dev/aggregate-to");
    let warnings = usher.replicas[0].logged("cannot watch");
    assert_eq!(warnings.iter().filter(|line| line["resource"] == "jobs").count(), 1);

    api.let_usher_read("batch", "jobs").await;
    api.until_reason("jobs", "Enforced").await;
}

async fn a_ledger_from_another_etcd_is_counted_afresh(usher: &Installation) {
    let api = &usher.api;
    api.let_usher_read("", "configmaps").await;
    api.enforce(&pool("moved")).await;
    api.create(CONFIG_MAPS, &config_map("a", json!({"size": "4"}))).await.ok();
    api.until_ledger("moved", 4).await;
    let future = json!({"status": {"observedResourceVersions": {"configmaps": "900000000"}}});
    api.patch("/apis/usher.dev/v1/capacityledgers/moved/status", &future).await.ok();
    api.delete(&format!("{CONFIG_MAPS}/a")).await.ok();
    api.until_ledger("moved", 0).await;
    api.until_gets(201, CONFIG_MAPS, &config_map("all", json!({"size": "10"}))).await;
}
