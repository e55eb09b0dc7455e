//! File mode behind a real API server, registered by hand.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::harness::{ApiServer, Authority, Usher, assert_contains, expect, fixtures::*, until};

/// Starts a replica that is sent the writes to `namespaces`. It is registered by way of a Service,
/// since only then does the API server speak HTTP/1.1 to loopback.
pub async fn register(
    api: &ApiServer,
    namespaces: &[&str],
    policies: &str,
    phase: &str,
    rules: Value,
) -> Usher {
    let namespace = namespaces[0];
    let authority = Authority::new();
    let (certificate, key) = authority.issue(&[&format!("usher.{namespace}.svc")]);
    let certificate = api.files.write(&format!("{namespace}.crt"), certificate);
    let key = api.files.write(&format!("{namespace}.key"), key);
    let usher =
        Usher::with_policies(policies, &["--tls-cert", &certificate, "--tls-key", &key]).await;
    let (kind, path) =
        if phase == "validate" { ("Validating", "/validate") } else { ("Mutating", "/mutate") };
    let service = json!({"namespace": namespace, "name": "usher", "port": usher.address.port(), "path": path});
    api.apply(&documents([
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "usher", "namespace": namespace},
               "spec": {"type": "ExternalName", "externalName": "localhost"}}),
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("{kind}WebhookConfiguration"),
               "metadata": {"name": namespace}, "webhooks": [{
            "name": "by-hand.usher.dev", "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 30,
            "clientConfig": {"service": service, "caBundle": BASE64_STANDARD.encode(authority.pem())},
            "rules": rules["resourceRules"],
            "namespaceSelector": {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}]},
        }]}),
    ]))
    .await;
    usher
}

#[tokio::test]
async fn file_mode_behind_an_api_server() {
    let api = need!(ApiServer::start().await);
    side_by_side!(
        api,
        the_shipped_policy_refuses_warns_and_spares_kube_system,
        every_shape_of_request_gets_its_answer,
        the_shipped_mutators_change_what_is_stored,
    );
}

async fn the_shipped_policy_refuses_warns_and_spares_kube_system(api: &ApiServer, namespace: &str) {
    let warning = policy(
        "pinned",
        json!({"validationActions": ["Warn"], "validations": [{
        "expression": "object.spec.containers.all(c, c.image.contains('@'))", "message": "Pin \"images\"\nby digest"}]}),
    );
    let _usher = register(
        api,
        &[namespace, "kube-system"],
        &(shipped("team-label") + &documents([warning])),
        "validate",
        rules(&["CREATE"], &["pods"]),
    )
    .await;
    api.until_pod_gets(422, namespace, &bad_pod()).await;

    let create = async |namespace, pod: Value| {
        api.kubectl(&["create", "-n", namespace, "-f", "-"], &pod.to_string()).await
    };
    let refused = create(namespace, bad_pod()).await;
    assert_eq!(refused.code, 1);
    assert_contains(&refused.err, TEAM_MESSAGE);
    assert_eq!(api.get(&format!("/api/v1/namespaces/{namespace}/pods/bad")).await.status, 404);

    let created = create(namespace, good_pod()).await.ok();
    assert_eq!(created.err, "Warning: pinned: Pin \"images\" by digest\n");
    api.get(&format!("/api/v1/namespaces/{namespace}/pods/good")).await.ok();
    assert_eq!(create("kube-system", bad_pod()).await.ok().err, "");
}

async fn every_shape_of_request_gets_its_answer(api: &ApiServer, namespace: &str) {
    let on = |name, operation, resource, expression| {
        policy(
            name,
            json!({"matchConstraints": rules(&[operation], &[resource]), "validations": requiring(expression)}),
        )
    };
    let policies = documents([
        on("delete", "DELETE", "pods", "object == null && oldObject.metadata.name != 'good'"),
        on("connect", "CONNECT", "pods/exec", "object.command != ['sh']"),
        on(
            "generated",
            "CREATE",
            "pods",
            "request.name == object.metadata.name && !request.name.startsWith('bad')",
        ),
        on("subresource", "UPDATE", "pods/status", "object.status.?message.orValue('') != 'bad'"),
        on("large", "UPDATE", "configmaps", "size(object.data.text) >= size(oldObject.data.text)"),
    ]);
    let _usher = register(
        api,
        &[namespace],
        &policies,
        "validate",
        rules(&["*"], &["pods/*", "configmaps"]),
    )
    .await;
    api.until_pod_gets(422, namespace, &bad_pod()).await;
    let pods = &format!("/api/v1/namespaces/{namespace}/pods");

    let generated =
        |prefix: &str| json!({"metadata": {"generateName": prefix}, "spec": good_pod()["spec"]});
    assert_contains(&api.create(pods, &generated("bad-")).await.text, "generated: no");
    let other = api.create(pods, &generated("other-")).await.ok()["metadata"]["name"].clone();
    api.create(pods, &good_pod()).await.ok();

    let status = async |text: &str| {
        api.patch(&format!("{pods}/good/status"), &json!({"status": {"message": text}})).await
    };
    assert_contains(&status("bad").await.text, "subresource: no");
    status("fine").await.ok();

    let exec = async |command: &str| {
        api.create(&format!("{pods}/good/exec?stdout=1&command={command}"), &json!({})).await.text
    };
    assert_contains(&exec("sh").await, "connect: no");
    assert_contains(&exec("ls").await, "does not have a host assigned");

    assert_contains(&api.delete(&format!("{pods}/good")).await.text, "delete: no");
    api.delete(&format!("{pods}/{}", other.as_str().unwrap())).await.ok();

    // The API server writes each < as six bytes, so this review is over 6 MiB.
    let maps = &format!("/api/v1/namespaces/{namespace}/configmaps");
    let text = |length| json!({"text": "<".repeat(length)});
    api.create(maps, &json!({"metadata": {"name": "large"}, "data": text(600_000)})).await.ok();
    let resize =
        async |length| api.patch(&format!("{maps}/large"), &json!({"data": text(length)})).await;
    assert_contains(&resize(599_999).await.text, "large: no");
    resize(600_001).await.ok();
}

async fn the_shipped_mutators_change_what_is_stored(api: &ApiServer, namespace: &str) {
    let policies = format!("{}---\n{}", shipped("last-changed"), shipped("container-defaults"));
    let rules = json!({"resourceRules": [{"apiGroups": ["*"], "apiVersions": ["v1"], "operations": ["*"], "resources": ["pods/*", "deployments"]}]});
    let _usher = register(api, &[namespace], &policies, "mutate", rules).await;
    let defaults =
        json!({"allowPrivilegeEscalation": false, "seccompProfile": {"type": "RuntimeDefault"}});
    until("the mutator", async || {
        let reply = api.try_pod(namespace, &good_pod()).await;
        expect(reply.json()["spec"]["containers"][0]["securityContext"] == defaults, reply)
    })
    .await;

    let mut pod = good_pod();
    pod["spec"]["initContainers"] =
        json!([{"name": "init", "image": "i", "securityContext": {"privileged": true}}]);
    let stored = api.create(&format!("/api/v1/namespaces/{namespace}/pods"), &pod).await.ok();
    assert_eq!(
        stored["spec"]["initContainers"][0]["securityContext"],
        json!({"privileged": true, "seccompProfile": defaults["seccompProfile"]})
    );
    let debug = json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": "d"}]}});
    let stored = api
        .patch(&format!("/api/v1/namespaces/{namespace}/pods/good/ephemeralcontainers"), &debug)
        .await
        .ok();
    assert_eq!(stored["spec"]["ephemeralContainers"][0]["securityContext"], defaults);

    api.kubectl(&["create", "deployment", "web", "--image=web:1", "-n", namespace], "").await.ok();
    let stamp = async || {
        api.get(&format!("/apis/apps/v1/namespaces/{namespace}/deployments/web")).await.ok()["metadata"]["annotations"].clone()
    };
    let first = stamp().await;
    assert_eq!(first["usher.dev/changed-by"], "admin");
    first["usher.dev/changed-at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let as_ada = async |args: &[&str]| {
        api.kubectl(
            &[args, &["--as=ada", "--as-group=system:masters", "-n", namespace]].concat(),
            "",
        )
        .await
        .ok()
    };
    as_ada(&["annotate", "deployment/web", "usher.dev/changed-by=eve", "--overwrite"]).await;
    assert_eq!(stamp().await, first);
    as_ada(&["set", "image", "deployment/web", "web=web:2"]).await;
    assert_eq!(stamp().await["usher.dev/changed-by"], "ada");
}
