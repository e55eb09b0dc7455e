//! Each command works for a user who has only the rights that `docs/security.md` asks for.

use serde_json::{Value, json};

use crate::{
    handlers::{WIDGETS, until_empty_widget_gets},
    harness::{
        ApiServer, Installation, POLICIES, Ran, Usher, VALIDATING, assert_contains, command,
        example, expect, fixtures::*, free_port, until,
    },
};

const REGISTRATION: &str = "admissionregistration.k8s.io";
const CONFIGURATIONS: &str = "validatingwebhookconfigurations mutatingwebhookconfigurations";

#[tokio::test]
async fn the_documented_rights_are_enough() {
    let usher = need!(Installation::start(1, &[]).await);
    in_turn!(
        usher,
        status,
        suspend,
        warm,
        check_cluster,
        serve_dev,
        unregister_and_undo,
        replicas_have_a_priority_level_of_their_own,
    );
}

fn rule(verbs: &str, group: &str, resources: &str) -> Value {
    let words = |text: &str| Value::from_iter(text.split(' '));
    json!({"verbs": words(verbs), "apiGroups": [group], "resources": words(resources)})
}

fn leases(verbs: &str) -> Value {
    rule(verbs, "coordination.k8s.io", "leases")
}

fn find_the_installation() -> Value {
    rule("list", REGISTRATION, "validatingwebhookconfigurations")
}

/// The kubeconfig of a new user with these rights everywhere, and those in one namespace.
async fn user_with(
    api: &ApiServer,
    everywhere: &[Value],
    namespace: &str,
    there: &[Value],
) -> String {
    let name = format!("user-{}", fastrand::u32(..));
    let metadata = json!({"name": name, "namespace": namespace});
    let mut objects =
        vec![json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})];
    for (kind, rules) in [("ClusterRole", everywhere), ("Role", there)] {
        // Shows when the API server has taken the role up.
        let rules = [rules, &[rule("get", "example.com", &kind.to_lowercase())]].concat();
        let version = "rbac.authorization.k8s.io/v1";
        objects.push(
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}),
        );
        objects.push(json!({
            "apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        }));
    }
    api.apply(&documents(objects)).await;
    for marker in ["clusterrole", "role"] {
        let wanted = json!({"verb": "get", "group": "example.com", "resource": marker, "namespace": namespace});
        let user = format!("system:serviceaccount:{namespace}:{name}");
        let question = json!({"spec": {"user": user, "resourceAttributes": wanted}});
        until("the user's rights", async || {
            let answer =
                api.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &question).await;
            expect(answer.ok()["status"]["allowed"] == true, answer)
        })
        .await;
    }
    api.kubeconfig_with(&api.token_of(namespace, &name).await)
}

async fn run_as(kubeconfig: &str, args: &[&str]) -> Ran {
    let mut usher = command();
    usher.env("KUBECONFIG", kubeconfig);
    Ran::of(usher, args, "").await
}

async fn status(usher: &Installation) {
    let api = &usher.api;
    api.enforce(&team_label()).await;
    let everywhere = [
        find_the_installation(),
        rule("get", REGISTRATION, CONFIGURATIONS),
        rule("list", "usher.dev", "admissionpolicies"),
    ];
    let user = user_with(api, &everywhere, "usher", &[leases("get list")]).await;
    usher.until_healthy().await;
    let shown = run_as(&user, &["status"]).await.ok().out;
    assert_contains(&shown, "1 of 1 ready");
    assert_contains(&shown, "All is well.");

    let nobody = user_with(api, &[], "usher", &[]).await;
    let refused = run_as(&nobody, &["status"]).await;
    assert_eq!(refused.code, 2);
    assert_contains(&refused.err, "forbidden");
}

async fn suspend(usher: &Installation) {
    let api = &usher.api;
    api.enforce(&team_label()).await;
    let everywhere = [
        rule("create patch", "usher.dev", "admissionexceptions"),
        rule("get", "usher.dev", "admissionpolicies"),
    ];
    let user = user_with(api, &everywhere, "usher", &[]).await;
    run_as(&user, &["suspend", "team-label", "--for=1h", "--reason=an incident"]).await.ok();
    api.until_pod_gets(201, "default", &bad_pod()).await;
}

async fn warm(usher: &Installation) {
    let user = user_with(&usher.api, &[], "default", &[rule("create", "", "pods")]).await;
    let ran = run_as(&user, &["warm", "--namespace=default", "registry.invalid/app:1"]).await.ok();
    assert_contains(&ran.out, "registry.invalid/app:1");
}

async fn check_cluster(usher: &Installation) {
    let api = &usher.api;
    api.create_namespace("checked", json!({})).await;
    api.create("/api/v1/namespaces/checked/pods", &bad_pod()).await.ok();
    let everywhere =
        [rule("list", "", "namespaces pods"), rule("list", "usher.dev", "admissionexceptions")];
    let user = user_with(api, &everywhere, "default", &[]).await;
    let policies = api.files.write("team.yaml", shipped("team-label"));
    let ran = run_as(&user, &["check", "--cluster", "--policies", &policies]).await;
    assert_eq!(ran.code, 1, "{ran:?}");
    assert_contains(&ran.out, "checked/bad");
}

async fn serve_dev(usher: &Installation) {
    let api = &usher.api;
    api.apply(WIDGETS).await;
    api.create_namespace("mine", json!({})).await;
    let everywhere = [
        rule("get list watch create update delete", REGISTRATION, CONFIGURATIONS),
        rule("get list watch", "", "namespaces"),
    ];
    let there = [leases("get"), rule("create", "", "configmaps")];
    let user = user_with(api, &everywhere, "mine", &there).await;
    let port = free_port();
    let url = format!("--url=https://localhost:{port}");
    let listen = format!("--listen=127.0.0.1:{port}");
    let flags = [
        "--cluster",
        "--dev",
        "--namespace=mine",
        "--kubeconfig",
        &user,
        &url,
        &listen,
        "--webhook-timeout=30s",
    ];
    let mut dev = Usher::start(need!(example("widgets")), &flags).await;
    until_empty_widget_gets(api, "mine", 422).await;
    dev.process.signal("INT");
    assert_eq!(dev.process.exit().await.code(), Some(0));
    until_empty_widget_gets(api, "mine", 201).await;
    assert!(!dev.process.log().contains("forbidden"), "{}", dev.process.log());
    let left = api.get(VALIDATING.trim_end_matches("/usher")).await.ok();
    assert_eq!(left["items"].as_array().unwrap().len(), 1);
}

async fn unregister_and_undo(usher: &Installation) {
    let api = &usher.api;
    api.enforce(&team_label()).await;
    let everywhere = [find_the_installation(), rule("get delete", REGISTRATION, CONFIGURATIONS)];
    let user = user_with(api, &everywhere, "usher", &[leases("create patch")]).await;
    run_as(&user, &["unregister"]).await.ok();
    api.until_pod_gets(201, "default", &bad_pod()).await;

    let user = user_with(api, &[find_the_installation()], "usher", &[leases("list delete")]).await;
    run_as(&user, &["unregister", "--undo", "--namespace=usher"]).await.ok();
    api.until_pod_gets(422, "default", &bad_pod()).await;
}

/// Members of `system:masters` skip flow control, so only the chart's account can show this.
async fn replicas_have_a_priority_level_of_their_own(usher: &Installation) {
    let api = &usher.api;
    let replica = api.client.with_token(&api.token_of("usher", "usher").await);
    let levels = "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations";
    let level = api.get(&format!("{levels}/usher")).await.ok();
    let reply = replica.get(POLICIES).await.unwrap();
    assert_eq!(
        reply.header("x-kubernetes-pf-prioritylevel-uid"),
        level["metadata"]["uid"].as_str()
    );
}
