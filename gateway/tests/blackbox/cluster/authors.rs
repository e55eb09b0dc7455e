//! What a policy's author gets from a cluster: warnings, and `check` and `lint` against it.

use http::Response;
use serde_json::{Value, json};

use crate::harness::{
    EXCEPTIONS, Folder, Installation, POLICIES, Ran, Stub, assert_contains, command, expect,
    fixtures::*, until,
};

#[tokio::test]
async fn authors_hear_from_the_cluster() {
    let usher = need!(Installation::start(1, &[]).await);
    in_turn!(
        usher,
        a_mistake_is_a_warning_at_apply_and_in_the_status_until_it_is_silenced,
        a_missing_kind_is_warned_of_until_it_is_defined,
        files_and_one_namespace_are_checked_against_the_cluster,
    );
}

async fn until_message(usher: &Installation, policy: &str, holds: impl Fn(&str) -> bool) {
    until("the policy's message", async || {
        let ready = usher.api.until_reason(policy, "Enforced").await;
        let stored = usher.api.get(&format!("{POLICIES}/{policy}")).await.ok();
        expect(holds(stored["status"]["conditions"][0]["message"].as_str().unwrap()), ready)
    })
    .await;
}

async fn a_mistake_is_a_warning_at_apply_and_in_the_status_until_it_is_silenced(
    usher: &Installation,
) {
    let misspelt =
        policy("misspelt", json!({"validations": requiring("!has(object.spec.hostNetwrok)")}));
    let applied = usher.api.kubectl(&["apply", "-f", "-"], &misspelt.to_string()).await.ok();
    assert_contains(
        &applied.err,
        "Warning: misspelt: spec.validations[0].expression: 1:17: undefined field 'hostNetwrok'",
    );
    until_message(usher, "misspelt", |message| message.contains("did you mean 'hostNetwork'?"))
        .await;
    assert_contains(&usher.api.usher(&["status"]).await.out, "the policy misspelt has warnings");

    let excepted = usher
        .api
        .create(&format!("{EXCEPTIONS}?dryRun=All"), &exception_to("mispelt", Value::Null))
        .await;
    assert_contains(excepted.header("warning").unwrap(), r#"did you mean \"misspelt\"?"#);

    let silenced =
        json!({"metadata": {"annotations": {"usher.dev/ignore-warnings": "unknown-field"}}});
    usher.api.patch(&format!("{POLICIES}/misspelt"), &silenced).await.ok();
    until_message(usher, "misspelt", str::is_empty).await;
}

async fn a_missing_kind_is_warned_of_until_it_is_defined(usher: &Installation) {
    let on_racks = policy(
        "racks",
        json!({"matchConstraints": creating("example.com", &["racks"]), "validations": requiring("object.spec.hight < 50")}),
    );
    let lint =
        async || usher.api.run(command(), &["lint", "--cluster", "-"], &on_racks.to_string()).await;
    let missing = r#"there is no group "example.com""#;
    assert_contains(&lint().await.out, missing);
    usher.api.enforce(&on_racks).await;
    until_message(usher, "racks", |message| message.contains(missing)).await;

    usher.api.apply(include_str!("../cases/racks.yaml")).await;
    until("the schema", async || {
        let ran = lint().await;
        expect(ran.out.contains("did you mean 'height'?"), ran)
    })
    .await;
    // Any change of policies has the kinds read again at once.
    usher.api.enforce(&team_label()).await;
    until_message(usher, "racks", |message| message.contains("did you mean 'height'?")).await;
}

async fn files_and_one_namespace_are_checked_against_the_cluster(usher: &Installation) {
    for (name, labels) in
        [("shop", json!({})), ("lab", json!({})), ("skipped", json!({"webhook-skip": "yes"}))]
    {
        usher.api.create_namespace(name, labels).await;
        usher.api.create(&format!("/api/v1/namespaces/{name}/pods"), &bad_pod()).await.ok();
    }
    usher.api.enforce(&team_label()).await;
    let check = async |args: &[&str]| {
        usher
            .api
            .run(
                command(),
                &[&["check", "--cluster", "--strict"], args].concat(),
                &bad_pod().to_string(),
            )
            .await
    };
    assert_contains(&check(&["-n", "shop", "-"]).await.out, TEAM_MESSAGE);
    assert_eq!(check(&["-n", "skipped", "-"]).await.ok().err, "");

    let files = Folder::new();
    let tall = policy(
        "tall",
        json!({"matchConstraints": creating("example.com", &["racks"]), "validations": requiring("object.spec.height == 42")}),
    );
    let rack =
        files.write("rack.yaml", "{apiVersion: example.com/v1, kind: Rack, metadata: {name: a}}");
    check(&["--policies", &files.write("tall.yaml", tall.to_string()), &rack]).await.ok();

    let namespaces =
        |ran: Ran| Vec::from_iter(ran.json_lines().iter().map(|it| it["namespace"].clone()));
    assert_eq!(namespaces(check(&["-ojson", "-n", "shop"]).await), ["shop"]);
    assert_eq!(namespaces(check(&["-ojson"]).await), ["lab", "shop", "skipped"]);
    assert_contains(&check(&["-n", "shpo"]).await.err, r#"the cluster has no namespace "shpo""#);
}

/// No real API server is newer than the built-in schemas, so a fake one publishes the field.
#[tokio::test]
async fn a_field_that_is_newer_than_the_built_in_schemas_works_with_the_clusters() {
    let newer = Stub::start(async |request| {
        let text = json!({"type": "string"});
        let pod = json!({
            "type": "object", "x-kubernetes-group-version-kind": [{"group": "", "version": "v1", "kind": "Pod"}],
            "properties": {"apiVersion": text, "kind": text, "metadata": {}, "spec": {"$ref": "#/components/schemas/io.k8s.api.core.v1.PodSpec"}},
        });
        let spec = json!({"type": "object", "properties": {"containers": {}, "dnsPolicy": text, "workgroup": text}});
        let body = match request.uri().path() {
            "/openapi/v3" => json!({"paths": {"api/v1": {"serverRelativeURL": "/openapi/v3/api/v1?hash=1"}}}),
            "/openapi/v3/api/v1" => json!({"components": {"schemas": {"io.k8s.api.core.v1.Pod": pod, "io.k8s.api.core.v1.PodSpec": spec}}}),
            _ => json!({"metadata": {"resourceVersion": "1"}, "items": []}),
        };
        Response::new(body.to_string().into())
    })
    .await;
    let files = Folder::new();
    let context = json!({"name": "a", "context": {"cluster": "a"}});
    let kubeconfig = json!({"current-context": "a", "contexts": [context], "clusters": [{"name": "a", "cluster": {"server": newer.url("")}}]});
    let grouping = policy(
        "p",
        json!({"mutations": configuring("Object{spec: Object.spec{workgroup: object.spec.dnsPolicy}}")}),
    );
    let args = ["check", "-ojson", "--policies", &files.write("p.yaml", grouping.to_string()), "-"];
    assert_eq!(Ran::of(command(), &args, good_pod().to_string()).await.code, 1);
    let cluster = ["--cluster", "--kubeconfig", &files.write("config", kubeconfig.to_string())];
    let ran =
        Ran::of(command(), &[&args[..], &cluster].concat(), good_pod().to_string()).await.ok();
    assert_eq!(
        ran.json_lines()[0]["patch"],
        json!([{"op": "add", "path": "/spec/workgroup", "value": "ClusterFirst"}])
    );
}
