//! Webhooks that one configuration cannot hold.

use std::collections::BTreeSet;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::{Either, Full};
use serde_json::{Value, json};

use super::certificates::{FRESH_CONNECTIONS, published, until_replaced};
use crate::harness::{
    ApiServer, Installation, POLICIES, Ran, Stub, assert_contains, command, expect, fixtures::*,
    program, project, say, until,
};

const CONFIGURATIONS: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

async fn configurations(api: &ApiServer) -> Vec<Value> {
    api.get(CONFIGURATIONS).await.ok()["items"].as_array().unwrap().clone()
}

async fn until_configurations(api: &ApiServer, holds: impl Fn(usize) -> bool) {
    until("the configurations", async || {
        let count = configurations(api).await.len();
        expect(holds(count), count)
    })
    .await;
}

/// Each of `count` policies denies the Pods of its own tenants, and so has a webhook of its own.
async fn register_and_rotate(count: usize, tenants_each: usize) -> Result<Installation, String> {
    let flags =
        ["--owner=usher-base", "--ca-settle-time=2s", "--scan-interval=0", FRESH_CONNECTIONS];
    let mut usher = Installation::prepare(ApiServer::start().await?, &flags).await?;
    let api = &usher.api;
    api.put(POLICIES, &team_label()).await.ok();
    let store = async |number: usize| {
        let tenants =
            Vec::from_iter((0..tenants_each).map(|tenant| format!("{number}-{tenant:050}")));
        let mut constraints = rules(&["CREATE"], &["pods"]);
        constraints["objectSelector"] =
            json!({"matchExpressions": [{"key": "tenant", "operator": "In", "values": tenants}]});
        let spec = json!({"matchConstraints": constraints, "validations": requiring("false")});
        assert!(api.create(POLICIES, &policy(&format!("p{number}"), spec)).await.is_success());
    };
    stream::iter(0..count).for_each_concurrent(8, store).await;
    let start = std::time::Instant::now();
    let brief = ["--ca-lifetime=2h", "--certificate-lifetime=1h"];
    usher.replicas.push(usher.launch(command(), &brief).await);
    usher.balancer.send_to(&usher.replicas);
    // On a busy machine, thousands of statuses take longer to write than one wait lasts.
    let in_order = BTreeSet::from_iter((0..count).map(|number| format!("p{number}")));
    for name in in_order.iter().step_by(500) {
        usher.api.until_reason(name, "Enforced").await;
    }
    usher.until_healthy().await;
    let parts = configurations(&usher.api).await;
    say(&format!(
        "{count} policies were Ready in {} configurations after {:.0?}",
        parts.len(),
        start.elapsed()
    ));
    assert!(parts.len() > 1 && parts[0]["metadata"]["name"] == "usher");
    assert!(
        parts.iter().all(|part| part["metadata"]["ownerReferences"][0]["name"] == "usher-base")
    );

    // To a leader with the usual lifetimes, the CA is about to end.
    let old = published(&usher.api).await;
    usher.add_replicas(1).await;
    usher.until_healthy().await;
    let load = usher.api.continuous_writes();
    let start = std::time::Instant::now();
    let mut first = usher.take_replica(0);
    first.process.signal("TERM");
    first.process.exit().await;
    until_replaced(&usher.api, &old).await;
    usher.until_healthy().await;
    load.let_run(20).await;
    say(&format!(
        "{} writes through their CA's rotation of {:.0?}, all answered rightly",
        load.finish().await,
        start.elapsed()
    ));
    for number in [0, count / 2, count - 1] {
        let labels = json!({"team": "a", "tenant": format!("{number}-{:050}", 0)});
        let refusal = usher.api.try_pod("default", &pod("p", labels)).await;
        assert_contains(&refusal.text, &format!("p{number}: no"));
    }
    Ok(usher)
}

#[tokio::test(flavor = "multi_thread")]
async fn webhooks_spread_over_configurations_survive_a_rotation_and_are_all_removed() {
    let usher = need!(register_and_rotate(50, 600).await);
    let api = &usher.api;
    api.usher(&["unregister"]).await.ok();
    until_configurations(api, |count| count == 0).await;
    api.usher(&["unregister", "--undo"]).await.ok();
    until_configurations(api, |count| count > 1).await;

    let runbook = std::fs::read_to_string(project("docs/runbook.md")).unwrap();
    let by_kubectl = |first_line: &str| {
        let block = &runbook[runbook.find(first_line).unwrap()..];
        let mut shell = program("sh").unwrap();
        let path =
            format!("{}:{}", project(".tools/bin").display(), std::env::var("PATH").unwrap());
        shell.env("PATH", path).env("KUBECONFIG", &api.kubeconfig);
        Ran::of(shell, &["-e"], block[..block.find("```").unwrap()].to_owned())
    };
    by_kubectl("# usher unregister\n").await.ok();
    api.until_problem("the webhooks were removed by `usher unregister`").await;
    until_configurations(api, |count| count == 0).await;
    by_kubectl("# usher unregister --undo\n").await.ok();
    until_configurations(api, |count| count > 1).await;
    by_kubectl("# usher suspend team-label").await.ok();
    api.until_reason("team-label", "Suspended").await;

    api.delete(POLICIES).await.ok();
    until_configurations(api, |count| count == 1).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes minutes; `make scale` runs it"]
async fn five_thousand_policies_register_and_survive_a_rotation() {
    need!(register_and_rotate(5000, 1).await);
}

#[tokio::test]
async fn a_policy_whose_rules_the_platform_forbids_fails_alone() {
    let mut usher = need!(Installation::prepare(need!(ApiServer::start().await), &[]).await);
    let client = usher.api.client.clone();
    // GKE Autopilot refuses such a configuration. No admission of an API server's own can be made to.
    let platform = Stub::streaming(move |request: Request<Bytes>| {
        let client = client.clone();
        async move {
            let body = String::from_utf8_lossy(request.body());
            if request.uri().path().starts_with(CONFIGURATIONS) && body.contains(r#""resources":["*"]"#) {
                let status = json!({"kind": "Status", "status": "Failure", "code": 400, "message": "no wildcards here"});
                let body = Either::Left(Full::from(status.to_string()));
                return Response::builder().status(400).body(body).unwrap();
            }
            client.stream(request).await.map(Either::Right)
        }
    })
    .await;
    let token = json!({"token": usher.api.token_of("usher", "usher").await});
    usher.kubeconfig = usher.api.kubeconfig_for(json!({"server": platform.url("")}), token);
    let wildcard =
        json!({"matchConstraints": rules(&["CREATE"], &["*"]), "validations": requiring("true")});
    usher.api.put(POLICIES, &policy("wildcard", wildcard)).await.ok();
    usher.add_replicas(1).await;

    usher.api.enforce(&team_label()).await;
    assert_eq!(usher.api.try_pod("default", &bad_pod()).await.status, 422);
    assert_contains(&usher.until_unready("wildcard", "NotRegistered").await, "no wildcards here");
    usher.api.enforce(&policy("wildcard", json!({"validations": requiring("true")}))).await;
}
