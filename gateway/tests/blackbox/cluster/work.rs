//! What Usher asks of the API server, and of its own memory, grows only with the job.

use serde_json::json;

use crate::harness::{ApiServer, Installation, POLICIES, expect, fixtures::*, say, until};

#[tokio::test]
async fn work_grows_with_the_job() {
    let usher = need!(Installation::start(1, &["--scan-interval=1s", "--scan-rate=100000"]).await);
    in_turn!(
        usher,
        a_scan_holds_few_large_objects_at_once,
        parameters_in_one_namespace_share_a_watch_within_the_charts_rights,
        a_role_that_grants_single_objects_is_still_enough,
        pools_of_one_resource_share_a_watch,
        a_status_is_written_only_when_it_changes,
        a_scan_lists_only_what_a_narrowed_policy_matches,
    );
}

/// The API server's own watches are among them, so only a difference tells.
async fn watches(api: &ApiServer, resource: &str) -> f64 {
    let labels = [&format!(r#"resource="{resource}""#), r#"verb="WATCH""#];
    api.metric("apiserver_longrunning_requests", &labels).await
}

async fn a_scan_holds_few_large_objects_at_once(usher: &Installation) {
    let api = &usher.api;
    let templates = "/api/v1/namespaces/default/podtemplates";
    api.let_usher_read("", "podtemplates").await;
    let spec = json!({"containers": [{"name": "a", "image": "a", "args": ["x".repeat(900_000)]}]});
    for number in 0..120 {
        let template =
            json!({"metadata": {"name": format!("t{number}")}, "template": {"spec": spec}});
        assert!(api.create(templates, &template).await.is_success());
    }
    let before = usher.replicas[0].process.peak_mebibytes();
    let spec = json!({"matchConstraints": rules(&["CREATE"], &["podtemplates"]), "validations": requiring("true")});
    api.enforce(&policy("large", spec)).await;
    assert_eq!(api.until_scanned("large").await["status"]["scan"]["objects"], 120);
    let grown = usher.replicas[0].process.peak_mebibytes() - before;
    say(&format!("a scan of 103 MiB of objects took {grown} MiB"));
    assert!(grown < 103);
}

async fn parameters_in_one_namespace_share_a_watch_within_the_charts_rights(usher: &Installation) {
    let api = &usher.api;
    let before = watches(&usher.api, "configmaps").await;
    for number in 0..30 {
        let name = format!("switch-{number}");
        api.create(OWN_MAPS, &config_map(&name, json!({"open": "yes"}))).await.ok();
        api.put(POLICIES, &policy(&name, switched_by(&name))).await.ok();
    }
    usher.until_healthy().await;
    until("one watch", async || {
        let more = watches(api, "configmaps").await - before;
        expect(more <= 1.0, more)
    })
    .await;
    api.try_pod("default", &good_pod()).await.ok();
    api.patch(&format!("{OWN_MAPS}/switch-17"), &json!({"data": {"open": "no"}})).await.ok();
    api.until_pod_gets(422, "default", &good_pod()).await;
}

async fn a_role_that_grants_single_objects_is_still_enough(usher: &Installation) {
    let api = &usher.api;
    let role = [
        "create",
        "role",
        "two",
        "--verb=get,list,watch",
        "--resource=configmaps",
        "--resource-name=a",
        "--resource-name=b",
    ];
    api.kubectl(&role, "").await.ok();
    api.kubectl(
        &["create", "rolebinding", "two", "--role=two", "--serviceaccount=usher:usher"],
        "",
    )
    .await
    .ok();
    for name in ["a", "b"] {
        api.create(CONFIG_MAPS, &config_map(name, json!({"open": "yes"}))).await.ok();
        let mut spec = switched_by(name);
        spec["paramRef"]["namespace"] = "default".into();
        api.enforce(&policy(name, spec)).await;
    }
    api.try_pod("default", &good_pod()).await.ok();
    api.patch(&format!("{CONFIG_MAPS}/a"), &json!({"data": {"open": "no"}})).await.ok();
    api.until_pod_gets(422, "default", &good_pod()).await;
}

async fn pools_of_one_resource_share_a_watch(usher: &Installation) {
    let api = &usher.api;
    let before = watches(&usher.api, "pods").await;
    for limit in 1..10 {
        let constraints = rules(&["CREATE", "UPDATE"], &["pods"]);
        let spec =
            json!({"matchConstraints": constraints, "capacity": {"demand": "1", "limit": limit}});
        api.put(POLICIES, &policy(&format!("pods-{limit}"), spec)).await.ok();
    }
    usher.until_healthy().await;
    until("one watch", async || {
        let more = watches(api, "pods").await - before;
        expect(more <= 1.0, more)
    })
    .await;
    api.create("/api/v1/namespaces/default/pods", &good_pod()).await.ok();
    api.until_pod_gets(403, "default", &bad_pod()).await;
}

async fn a_status_is_written_only_when_it_changes(usher: &Installation) {
    let api = &usher.api;
    api.enforce(&team_label()).await;
    let before = api.until_scanned("team-label").await;
    api.enforce(&policy("other", json!({"validations": requiring("true")}))).await;
    let completed = "usher_scan_completed_timestamp_seconds";
    let first = usher.replicas[0].metric(completed).await;
    usher.replicas[0].until_metric(completed, |latest| latest >= first + 3.0).await;
    assert_eq!(api.until_scanned("team-label").await, before);
}

async fn a_scan_lists_only_what_a_narrowed_policy_matches(usher: &Installation) {
    let spec = json!({
        "matchConstraints": rules(&["CREATE"], &["*"]), "matchResources": rules(&["CREATE"], &["pods"]),
        "validations": requiring("true"),
    });
    usher.api.enforce(&policy("narrowed", spec)).await;
    let scan = usher.api.until_scanned("narrowed").await["status"]["scan"].to_string();
    assert!(!scan.contains("secrets"), "{scan}");
}
