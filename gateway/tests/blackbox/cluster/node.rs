//! The chart on a real node.

use serde_json::{Value, json};

use crate::harness::{
    ApiServer, Authority, MUTATING, POLICIES, Ran, Registry, Usher, VALIDATING, expect,
    fixtures::*,
    node::{install, on_a_node},
    program, project, say, until,
};

const PODS: &str = "/api/v1/namespaces/usher/pods";

/// The names of Usher's pods, once there are just so many, all ready and all of this release.
pub async fn until_pods(api: &ApiServer, count: usize, release: &str) -> Vec<String> {
    until("the pods", async || {
        let pods = api.get(PODS).await.ok()["items"].as_array().unwrap().clone();
        let settled = |pod: &Value| {
            let metadata = &pod["metadata"];
            pod["status"]["containerStatuses"][0]["ready"] == true
                && metadata["deletionTimestamp"].is_null()
                && metadata["labels"]["release"] == release
        };
        expect(
            pods.len() == count && pods.iter().all(settled),
            pods.iter().map(|pod| &pod["status"]).collect::<Vec<_>>(),
        )?;
        Ok(pods.iter().map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned()).collect())
    })
    .await
}

async fn evict(api: &ApiServer, pod: &str) -> u16 {
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    api.create(&format!("{PODS}/{pod}/eviction"), &eviction).await.status
}

/// Cordoned, the node takes no replacement pod.
async fn cordon(api: &ApiServer, cordoned: bool) {
    api.patch("/api/v1/nodes/node", &json!({"spec": {"unschedulable": cordoned}})).await.ok();
}

#[tokio::test]
async fn the_chart_lives_through_upgrades_evictions_and_a_total_outage() {
    let Some(api) = on_a_node().await else { return };
    install("podLabels.release=one").await;
    until_pods(&api, 3, "one").await;
    api.enforce(&team_label()).await;

    let load = api.continuous_writes();
    install("podLabels.release=two,autoscaling.enabled=false,replicas=3").await;
    until_pods(&api, 3, "two").await;
    install("podLabels.release=two,autoscaling.enabled=false,replicas=2").await;
    let pods = until_pods(&api, 2, "two").await;
    cordon(&api, true).await;
    until("an eviction", async || expect(evict(&api, &pods[0]).await == 201, "refused")).await;
    assert_eq!(evict(&api, &pods[1]).await, 429);
    cordon(&api, false).await;
    until_pods(&api, 2, "two").await;
    say(&format!(
        "{} writes through an upgrade, a scale down and an eviction, all answered rightly",
        load.finish().await
    ));

    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]});
    api.enforce(&policy(
        "wildcard",
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": requiring("true")}),
    ))
    .await;
    api.apply(&shipped("container-defaults")).await;
    api.until_reason("container-defaults", "Enforced").await;
    let outage = async || {
        cordon(&api, true).await;
        api.delete(&format!("{PODS}?gracePeriodSeconds=1")).await.ok();
        api.until_pod_gets(500, "default", &good_pod()).await;
    };
    outage().await;
    api.try_pod("kube-system", &json!({"metadata": {"name": "p"}, "spec": {"serviceAccountName": "default", "containers": good_pod()["spec"]["containers"]}})).await.ok();
    api.create(
        "/apis/coordination.k8s.io/v1/namespaces/default/leases",
        &json!({"metadata": {"name": "lease"}}),
    )
    .await
    .ok();
    api.kubectl(&["auth", "can-i", "get", "pods"], "").await.ok();
    let more = "rbac.extraRules[0].apiGroups={a},rbac.extraRules[0].resources={b},rbac.extraRules[0].verbs={list}";
    install(&format!("podLabels.release=three,autoscaling.enabled=false,replicas=2,{more}")).await;
    cordon(&api, false).await;
    until_pods(&api, 2, "three").await;
    api.until_pod_gets(422, "default", &bad_pod()).await;

    outage().await;
    api.run(program("helm").unwrap(), &["uninstall", "usher", "-n", "usher"], "").await.ok();
    for path in [VALIDATING, MUTATING] {
        until("the webhooks to go", async || expect(api.get(path).await.status == 404, path)).await;
    }
    api.get(&format!("{POLICIES}/team-label")).await.ok();
}

#[tokio::test]
async fn the_split_chart_upgrades_under_load_and_reaches_a_services_endpoints() {
    let Some(api) = on_a_node().await else { return };
    let split = "workers.enabled=true,replicas=2,workers.replicas=2,autoscaling.enabled=false,workers.autoscaling.enabled=false";
    let unpullable = "image.tag=nope,image.pullPolicy=Never";
    let cannot_pull = "cannot pull the image localhost/usher:nope";
    install(&format!("{split},{unpullable}")).await;
    api.until_problem(cannot_pull).await;
    install(&format!("{split},podLabels.release=one")).await;
    until_pods(&api, 4, "one").await;

    // The policy is enforced by a webhook outside the cluster, behind a Service.
    let authority = Authority::new();
    let (certificate, key) = authority.issue(&["webhook.default.svc"]);
    let certificate = api.files.write("tls.crt", certificate);
    let key = api.files.write("tls.key", key);
    let webhook = Usher::with_policies(
        &shipped("team-label"),
        &["--listen=10.77.0.1:0", "--tls-cert", &certificate, "--tls-key", &key],
    )
    .await;
    let endpoints = json!([{"addresses": ["10.77.0.1"]}, {"addresses": ["10.77.0.2"], "conditions": {"ready": false}}]);
    api.apply(&documents([
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "webhook", "namespace": "usher"}, "data": {"ca.crt": authority.pem()}}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "webhook"}, "spec": {"ports": [{"name": "https", "port": 443}]}}),
        json!({"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4", "endpoints": endpoints,
               "metadata": {"name": "webhook", "labels": {"kubernetes.io/service-name": "webhook"}}, "ports": [{"name": "https", "port": webhook.address.port()}]}),
    ]))
    .await;
    let service = json!({"namespace": "default", "name": "webhook", "path": "/validate"});
    api.enforce(&policy("outside", json!({"remote": {"service": service, "sideEffects": "None", "caBundleRef": {"kind": "ConfigMap", "name": "webhook"}}}))).await;

    let load = api.continuous_writes();
    install(&format!("{split},{unpullable}")).await;
    api.until_problem(cannot_pull).await;
    install(&format!("{split},podLabels.release=two")).await;
    until_pods(&api, 4, "two").await;
    say(&format!(
        "{} writes through an upgrade of gateways and workers, all answered rightly",
        load.finish().await
    ));
}

#[tokio::test]
async fn the_image_that_make_pushes_is_pulled_by_digest_and_enforces_mounted_files() {
    let Some(api) = on_a_node().await else { return };
    let registry = need!(Registry::start().await);
    let make = async |repository: &str| {
        let mut make = program("make").unwrap();
        make.current_dir(project("")).env("HOME", registry.files.path(""));
        let built = concat!("PROGRAM=", env!("CARGO_BIN_EXE_usher"));
        Ran::of(make, &["image", built, &format!("REPOSITORY={repository}")], "").await
    };
    assert!(make("").await.err.contains("say where to push it"));
    assert!(make(&registry.name("usher:1")).await.err.contains("use TAG="));
    let pushed = make(&registry.name("team/usher")).await.ok().out;
    let (_, digest) = pushed.trim().rsplit_once('@').unwrap();
    let tagged = registry.name(concat!("team/usher:", env!("CARGO_PKG_VERSION")));
    assert_eq!(registry.tool("crane", &["digest", &tagged]).await, digest);

    api.create_namespace("usher", json!({"pod-security.kubernetes.io/enforce": "restricted"}))
        .await;
    let values = json!({
        "global": {"imageRegistry": registry.client.address.to_string()},
        "image": {"repository": "team/usher", "digest": digest},
        "replicas": 1,
        "resources": {"requests": {"cpu": "10m"}},
        "commonLabels": {"release": "one"},
        "serviceAccount": {"name": "gate"},
        "policyFiles": {"team.yaml": shipped("team-label")},
    });
    let chart = project("deploy/chart");
    let install = ["install", "usher", chart.to_str().unwrap(), "-n=usher", "--values=-"];
    api.run(program("helm").unwrap(), &install, &values.to_string()).await.ok();
    until_pods(&api, 1, "one").await;
    api.until_pod_gets(422, "default", &bad_pod()).await;
    api.try_pod("default", &good_pod()).await.ok();
}
