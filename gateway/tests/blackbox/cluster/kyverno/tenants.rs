//! Namespaced policies, whose authors are not trusted.

use serde_json::json;

use super::*;
use crate::{
    harness::{MUTATING, VALIDATING, assert_contains, fixtures::*},
    kyverno::*,
};

fn on_maps(name: &str) -> Value {
    with_spec(
        saying(name, "'no maps'"),
        json!({"matchConstraints": rules(&["CREATE"], &["configmaps"])}),
    )
}

#[tokio::test]
async fn a_namespaced_policy_reaches_nothing_outside_its_namespace() {
    let mut usher = need!(enforcing(1, &[]).await);
    let api = &usher.api;
    let namespaces = Vec::from_iter((0..8).map(|number| format!("team-{number}")));
    for namespace in &namespaces {
        api.create_namespace(namespace, json!({})).await;
    }
    let without_autogen = json!({"autogen": {"podControllers": {"controllers": []}}});
    let hostname = |namespace: &String| {
        let policy = mutating(
            &format!("{namespace}/host"),
            &[&format!("Object{{spec: Object.spec{{hostname: '{namespace}'}}}}")],
        );
        with_spec(
            policy,
            merged(
                without_autogen.clone(),
                conditions(&[&format!("object.metadata.name != '{namespace}'")]),
            ),
        )
    };
    let mut policies = Vec::from_iter(namespaces[1..].iter().map(hostname));
    policies.extend([
        on_maps("team-0/maps"),
        with_spec(team_policy("team-1/team"), without_autogen.clone()),
    ]);
    enforce(api, &policies).await;
    let maps = |namespace: &str| format!("/api/v1/namespaces/{namespace}/configmaps?dryRun=All");
    let map = config_map("a", json!({}));
    assert_contains(&api.create(&maps("team-0"), &map).await.text, "Policy maps failed: no maps");
    api.create(&maps("team-1"), &map).await.ok();
    assert_eq!(api.try_pod("team-1", &bad_pod()).await.status, 400);
    assert_eq!(api.try_pod("team-2", &bad_pod()).await.ok()["spec"]["hostname"], "team-2");
    assert_eq!(api.try_pod("team-0", &bad_pod()).await.ok()["spec"]["hostname"], Value::Null);
    for (configuration, expected) in [(MUTATING, 1), (VALIDATING, 2)] {
        let webhooks = api.webhooks(configuration).await;
        let shared = Vec::from_iter(
            webhooks.iter().filter(|it| it["name"].to_string().contains("namespaced-")),
        );
        assert_eq!(shared.len(), expected, "{webhooks:?}");
        assert!(shared.iter().all(|it| it["matchConditions"].is_null()));
    }

    let refusal = async |policy: Value| api.put(&collection_for(&policy), &policy).await.text;
    assert_contains(
        &refusal(saying("team-0/spy", "resource.Get('v1', 'secrets', 'a').type")).await,
        "may not read secrets",
    );
    enforce(api, &Vec::from_iter((1..32).map(|number| on_maps(&format!("team-0/maps-{number}")))))
        .await;
    assert_contains(&refusal(on_maps("team-0/more")).await, "more than 32 namespaced policies");
    enforce(
        api,
        &[
            with_spec(on_maps("team-0/maps"), json!({"failurePolicy": "Fail"})),
            on_maps("team-3/maps"),
        ],
    )
    .await;
    api.usher(&["suspend", "team-3/maps", "--for=1h", "--reason=test"]).await.ok();
    api.until_gets(201, "/api/v1/namespaces/team-3/configmaps", &map).await;

    usher.take_replica(0);
    let api = &usher.api;
    assert_eq!(api.create(&maps("team-0"), &map).await.status, 500);
    api.create(&maps("team-1"), &map).await.ok();
    api.try_pod("team-0", &bad_pod()).await.ok();
    api.try_pod("default", &bad_pod()).await.ok();

    // What is stored while Usher is down meets the same limits when it loads.
    let spy = with_spec(
        saying("team-4/spy", "object.type"),
        json!({"matchConstraints": rules(&["CREATE"], &["secrets"])}),
    );
    store(api, &spy).await;
    store(api, &on_maps("team-0/more")).await;
    usher.add_replicas(1).await;
    let api = &usher.api;
    until_status(api, &spy, |status| status.to_string().contains("may not match secrets")).await;
    api.until_problem("more than 32 namespaced policies").await;
    api.create("/api/v1/namespaces/team-4/secrets", &json!({"metadata": {"name": "a"}})).await.ok();
}
