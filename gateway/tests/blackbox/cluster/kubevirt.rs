//! The shipped capacity policies.

use serde_json::{Value, json};

use crate::harness::{
    ApiServer, Installation, assert_contains, expect, fixtures::*, shared, until,
};

pub const INSTANCES: &str = "/apis/kubevirt.io/v1/namespaces/default/virtualmachineinstances";
pub const LEDGER: &str = "/apis/usher.dev/v1/capacityledgers/windows-licence";

pub async fn define(api: &ApiServer, api_version: &str, kind: &str, scope: &str) {
    let (group, version) = api_version.split_once('/').unwrap();
    let plural = kind.to_lowercase() + "s";
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({"group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
                      "versions": [{"name": version, "served": true, "storage": true, "schema": schema}]});
    api.create(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        &json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec}),
    )
    .await
    .ok();
    until(kind, async || {
        expect(api.get(&format!("/apis/{api_version}/{plural}")).await.is_success(), "absent")
    })
    .await;
}

pub fn instance(name: &str, sockets: u32) -> Value {
    json!({"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachineInstance", "spec": {"domain": {"cpu": {"sockets": sockets}}},
           "metadata": {"name": name, "annotations": {"vm.kubevirt.io/os": "windows2k22"}}})
}

pub async fn add_node(api: &ApiServer, name: &str, capacity: Value) {
    api.create("/api/v1/nodes", &json!({"metadata": {"name": name, "labels": {"image_type": "windows"}}, "status": {"capacity": capacity}})).await.ok();
}

/// Returns the seconds until the ledger showed this capacity, use and number of reservations.
pub async fn until_totals(api: &ApiServer, capacity: u32, used: u32, reservations: usize) -> f64 {
    let start = std::time::Instant::now();
    until("the ledger", async || {
        let status = api.get(LEDGER).await.json()["status"].clone();
        let holds = status["capacity"] == capacity
            && status["used"] == used
            && status["recovering"] == false;
        expect(holds && status["reservations"].as_array().unwrap().len() == reservations, status)
    })
    .await;
    start.elapsed().as_secs_f64()
}

pub async fn license(replicas: usize, flags: &[&str]) -> Result<Installation, String> {
    let usher = Installation::start(replicas, flags).await?;
    define(&usher.api, "kubevirt.io/v1", "VirtualMachineInstance", "Namespaced").await;
    usher.api.enforce(&shipped_object("windows-licence")).await;
    Ok(usher)
}

#[tokio::test]
async fn growth_counts_however_it_comes_and_status_writes_never_reach_usher() {
    let mut usher = need!(license(1, &[]).await);
    let api = &usher.api;
    let refused = api.create(INSTANCES, &instance("a", 2)).await;
    assert_eq!(refused.status, 403);
    assert_contains(
        &refused.text,
        r#"windows-licence: asked for 2 vCPU; 0 in use, 0 reserved, capacity 0 (no Node matches \"image_type in (windows)\")"#,
    );
    add_node(api, "licensed", json!({"cpu": "8"})).await;
    until_totals(api, 8, 0, 0).await;

    api.create(&format!("{INSTANCES}?dryRun=All"), &instance("dry", 8)).await.ok();
    api.create(INSTANCES, &instance("a", 6)).await.ok();
    let mut linux = instance("linux", 4);
    linux["metadata"]["annotations"] = Value::Null;
    api.create(INSTANCES, &linux).await.ok();
    until_totals(api, 8, 6, 0).await;
    let a = format!("{INSTANCES}/a");
    let sockets = |sockets: u32| json!({"spec": {"domain": {"cpu": {"sockets": sockets}}}});
    assert_contains(
        &api.patch(&a, &sockets(9)).await.text,
        "asked for 3 vCPU; 6 in use, 0 reserved, capacity 8",
    );
    let becoming_windows =
        json!({"metadata": {"annotations": {"kubevirt.io/preference-name": "windows.11"}}});
    assert_eq!(api.patch(&format!("{INSTANCES}/linux"), &becoming_windows).await.status, 403);
    api.patch(&a, &sockets(8)).await.ok();
    until_totals(api, 8, 8, 0).await;
    assert_contains(
        &api.kubectl(&["get", "capacityledgers"], "").await.ok().out,
        "windows-licence   8          8      0          vCPU",
    );
    assert_contains(
        &api.usher(&["status"]).await.out,
        "windows-licence: 8 of 8 vCPU in use, 0 reserved",
    );
    usher.replicas[0]
        .until_metric(r#"usher_capacity{policy="windows-licence",state="used"}"#, |used| {
            used == 8.0
        })
        .await;

    api.delete("/api/v1/nodes/licensed").await.ok();
    until_totals(api, 0, 8, 0).await;
    let writes = usher.replicas[0].metric("usher_ledger_writes_total").await;
    api.patch(&a, &sockets(4)).await.ok();
    assert_eq!(usher.replicas[0].metric("usher_ledger_writes_total").await, writes);
    api.patch(&a, &json!({"status": {"phase": "Succeeded"}})).await.ok();
    until_totals(api, 0, 0, 0).await;

    add_node(api, "licensed", json!({"cpu": "8"})).await;
    until_totals(api, 8, 0, 0).await;
    api.create(INSTANCES, &instance("running", 2)).await.ok();
    usher.replicas.clear();
    let running = format!("{INSTANCES}/running");
    usher.api.patch(&running, &json!({"status": {"phase": "Running", "conditions": [{"type": "Ready"}]}, "metadata": {"labels": {"kubevirt.io/nodeName": "n"}}})).await.ok();
    assert_eq!(usher.api.patch(&running, &sockets(4)).await.status, 500);
}

#[tokio::test]
async fn parents_are_prechecked_through_their_instancetypes() {
    let examples = need!(shared("corpora/kubevirt/examples"));
    let usher = need!(license(1, &[]).await);
    let api = &usher.api;
    define(api, "kubevirt.io/v1", "VirtualMachine", "Namespaced").await;
    define(api, "instancetype.kubevirt.io/v1beta1", "VirtualMachineInstancetype", "Namespaced")
        .await;
    add_node(api, "small", json!({"cpu": "3"})).await;
    until_totals(api, 3, 0, 0).await;
    let example = |name: &str| std::fs::read_to_string(examples.join(name)).unwrap();
    let halted = manifest(&example("vm-windows-clarge-windows.yaml"));
    let machines = "/apis/kubevirt.io/v1/namespaces/default/virtualmachines?dryRun=All";
    let mut running = halted.clone();
    running["spec"]["runStrategy"] = "Always".into();

    assert_contains(
        api.create(machines, &running).await.header("warning").unwrap(),
        "could not be prechecked",
    );
    api.apply(&example("clarge.yaml")).await;
    until("the instancetype", async || {
        let reply = api.create(machines, &running).await;
        expect(reply.text.contains("asked for 4 vCPU; 0 in use, 0 reserved, capacity 3"), reply)
    })
    .await;
    api.create(machines, &halted).await.ok();

    // From an instancetype that is gone, any change may be a shrink.
    let mut orphan = running.clone();
    orphan["spec"]["instancetype"]["name"] = "deleted".into();
    let stored = machines.trim_end_matches("?dryRun=All");
    api.create(stored, &orphan).await.ok();
    let path = format!("{stored}/{}", orphan["metadata"]["name"].as_str().unwrap());
    let changed = api.patch(&path, &json!({"spec": running["spec"]})).await;
    changed.ok();
    assert_contains(changed.header("warning").unwrap(), "could not be prechecked");

    api.create(INSTANCES, &manifest(&example("vmi-windows.yaml"))).await.ok();
    until_totals(api, 3, 2, 0).await;
}

#[tokio::test]
async fn gpus_are_counted_across_namespaces_and_warn_refuses_nothing() {
    let usher = need!(Installation::start(1, &[]).await);
    let api = &usher.api;
    let mut policy = shipped_object("gpu-pool");
    policy["spec"]["capacity"] =
        json!({"unit": "GPU", "demand": policy["spec"]["capacity"]["demand"], "limit": 3});
    api.enforce(&policy).await;
    let mut pod = good_pod();
    pod["spec"]["containers"][0]["resources"] = json!({"limits": {"nvidia.com/gpu": "2"}});
    // Exempt from the policy, and counted all the same.
    api.create("/api/v1/namespaces/kube-system/pods", &pod).await.ok();
    assert_contains(
        &api.until_pod_gets(403, "default", &pod).await.text,
        "asked for 2 GPU; 2 in use, 0 reserved, capacity 3",
    );
    policy["spec"]["validationActions"] = json!(["Warn"]);
    api.enforce(&policy).await;
    assert_contains(
        api.create("/api/v1/namespaces/default/pods", &pod).await.header("warning").unwrap(),
        "asked for 2 GPU",
    );
}

#[tokio::test]
async fn a_version_that_is_not_served_is_passed_over_and_a_resize_counts() {
    let usher = need!(Installation::start(1, &[]).await);
    let api = &usher.api;
    let pods = "/api/v1/namespaces/default/pods";
    let cpus = |cpus: &str| json!({"spec": {"containers": [{"name": "app", "image": "app:1", "resources": {"requests": {"cpu": cpus}}}]}});
    let mut stored = good_pod();
    json_patch::merge(&mut stored, &cpus("1500m"));
    api.create(pods, &stored).await.ok();
    let mut counted = rules(&["CREATE"], &["pods"]);
    counted["resourceRules"][0]["apiVersions"] = json!(["v0", "v1"]);
    let capacity = json!({"unit": "CPU", "limit": "2", "demand": "quantity(object.spec.containers[0].resources.requests.cpu)"});
    api.enforce(&policy("cpus", json!({"matchConstraints": counted, "capacity": capacity}))).await;
    let refusal = "asked for 1.5 CPU; 1.5 in use, 0 reserved, capacity 2";
    let path = format!("{pods}/good/resize");
    until("the refusal", async || {
        let reply = api
            .client
            .send("PATCH", &path, "application/strategic-merge-patch+json", cpus("3").to_string())
            .await
            .unwrap();
        assert!(!reply.is_success());
        expect(reply.text.contains(refusal), reply)
    })
    .await;
}
