//! `lookups`, from a real API server's watches.

use serde_json::{Value, json};

use crate::harness::{
    ApiServer, Folder, Installation, POLICIES, assert_contains, expect, fixtures::*, until,
};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";

#[tokio::test]
async fn lookups_follow_the_cluster() {
    let usher = need!(Installation::start(3, &[]).await);
    in_turn!(
        usher,
        a_budget_is_required_at_admission_in_the_scan_and_by_check,
        missing_rights_and_kinds_are_never_an_empty_list,
        new_fields_wait_for_the_last_old_replica,
    );
}

async fn reads_of_budgets(api: &ApiServer) -> f64 {
    let of = async |verb| {
        api.metric("apiserver_request_total", &[r#"resource="poddisruptionbudgets""#, verb]).await
    };
    of(r#"verb="LIST""#).await + of(r#"verb="GET""#).await
}

async fn a_budget_is_required_at_admission_in_the_scan_and_by_check(usher: &Installation) {
    let api = &usher.api;
    for app in ["web", "unprotected"] {
        api.create(DEPLOYMENTS, &deployment(app)).await.ok();
    }
    api.create(BUDGETS, &disruption_budget("web")).await.ok();
    let lookup = json!({"name": "budgets", "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "keys": "object.metadata.labels.owner"});
    let stamp = "[JSONPatch{op: 'add', path: '/metadata/labels', value: {'budgets': string(size(lookups.budgets.list()))}}]";
    let counting = json!({"matchConstraints": creating("apps", &["deployments"]), "lookups": [lookup], "mutations": patching(stamp)});
    api.enforce(&policy("counting", counting)).await;
    api.enforce(&shipped_object("required-pdb")).await;
    let scan = api.until_scanned("required-pdb").await["status"]["scan"].clone();
    assert_eq!(json!([scan["objects"], scan["violations"], scan["errors"]]), json!([2, 1, 0]));
    let ready = api.until_reason("counting", "Enforced").await;
    assert_contains(
        ready["message"].as_str().unwrap(),
        "which then have no key, such as default/web",
    );
    until("one watch on each replica", async || {
        let labels = [r#"resource="poddisruptionbudgets""#, r#"verb="WATCH""#];
        let watches = api.metric("apiserver_longrunning_requests", &labels).await;
        expect(watches == 3.0, watches)
    })
    .await;

    let before = reads_of_budgets(api).await;
    let mut new = deployment("api");
    assert_contains(&api.until_gets(422, DEPLOYMENTS, &new).await.text, "no PodDisruptionBudget");
    api.create(BUDGETS, &disruption_budget("api")).await.ok();
    until("both policies to see it", async || {
        let reply = api.create(&format!("{DEPLOYMENTS}?dryRun=All"), &new).await;
        expect(reply.json()["metadata"]["labels"]["budgets"] == "2", reply)
    })
    .await;
    api.delete(&format!("{BUDGETS}/api")).await.ok();
    api.until_gets(422, DEPLOYMENTS, &new).await;
    assert_eq!(reads_of_budgets(api).await, before);

    // The input's version of a budget takes the place of the stored one.
    new = deployment("web");
    let files = Folder::new();
    let check = async |objects: Vec<Value>| {
        api.usher(&["check", "--cluster", &files.write("in.yaml", documents(objects))]).await.code
    };
    let mut changed = disruption_budget("other");
    changed["metadata"]["name"] = "web".into();
    assert_eq!([check(vec![new.clone()]).await, check(vec![new, changed]).await], [0, 1]);
}

async fn missing_rights_and_kinds_are_never_an_empty_list(usher: &Installation) {
    let api = &usher.api;
    let needing_none = |kind: &str| {
        let lookups = json!([{"name": "all", "apiVersion": "networking.k8s.io/v1", "kind": kind}]);
        policy(
            "p",
            json!({"lookups": lookups, "validations": requiring("lookups.all.list() == []")}),
        )
    };
    let applied = api.put(POLICIES, &needing_none("NetworkPolicy")).await;
    assert_contains(applied.header("warning").unwrap(), "cannot read its NetworkPolicy");
    let message = usher.until_unready("p", "MissingObjects").await;
    api.until_pod_gets(429, "default", &good_pod()).await;
    // The message ends in a manifest. No controller aggregates roles here, so its rules are copied.
    let role = manifest(message.split_once("rbac.extraRules: ").unwrap().1);
    assert_eq!(role["metadata"]["labels"], json!({"usher.dev/aggregate-to": "usher"}));
    let roles = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
    api.create(roles, &role).await.ok();
    api.patch(&format!("{roles}/usher"), &json!({"rules": role["rules"]})).await.ok();
    api.until_reason("p", "Enforced").await;
    api.until_pod_gets(201, "default", &good_pod()).await;

    api.put(POLICIES, &needing_none("NetworkPolcy")).await.ok();
    let said = "the cluster has no NetworkPolcy objects in networking.k8s.io/v1";
    assert_contains(&usher.until_unready("p", "MissingObjects").await, said);
    assert_contains(&api.until_pod_gets(422, "default", &good_pod()).await.text, said);
}

async fn new_fields_wait_for_the_last_old_replica(usher: &Installation) {
    let api = &usher.api;
    let leases = "/apis/coordination.k8s.io/v1/namespaces/usher/leases";
    let metadata = json!({
        "name": "usher-replica-old", "labels": {"usher.dev/installation": "usher"},
        "annotations": {"usher.dev/replica": r#"{"version": "0.1.0"}"#},
    });
    let spec = json!({"holderIdentity": "old", "leaseDurationSeconds": 3600});
    api.create(leases, &json!({"metadata": metadata, "spec": spec})).await.ok();
    let checking = |expression| policy("p", json!({"validations": requiring(expression)}));
    let mut exception = exception_to("p", json!({}));
    exception["spec"]["matchConditions"] = json!([{"name": "c", "expression": "isImage('a')"}]);
    let new = [
        (shipped_object("required-pdb"), "spec.lookups: the replica old is of an earlier release"),
        (shipped_object("unique-ingress-hosts"), "spec.unique: "),
        (shipped_object("gpu-budgets"), "spec.capacity.groupBy: "),
        (checking("authorizer.path('/').check('get').allowed()"), "does not know authorizer"),
        (checking("image('a').tag() == ''"), "spec.validations[0].expression: "),
        (exception, "does not know isImage()"),
    ];
    let collection = |object: &Value| match object["kind"] == "AdmissionPolicy" {
        true => POLICIES,
        false => crate::harness::EXCEPTIONS,
    };
    for (object, said) in &new {
        assert_contains(&api.until_gets(422, collection(object), object).await.text, said);
    }
    api.until_gets(
        201,
        POLICIES,
        &checking("object.spec.containers.all(image, image.image != '')"),
    )
    .await;
    api.delete(&format!("{leases}/usher-replica-old")).await.ok();
    for (object, _) in &new {
        api.until_gets(201, collection(object), object).await;
    }
}
