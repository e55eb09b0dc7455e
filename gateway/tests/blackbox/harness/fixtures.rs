//! Small valid objects, for tests to change one field of.

use serde_json::{Value, json};

use super::project;

pub const TEAM_MESSAGE: &str = "team-label: Team label not set on pod";

pub fn shipped(name: &str) -> String {
    std::fs::read_to_string(project(&format!("deploy/policies/{name}.yaml"))).unwrap()
}

pub fn manifest(yaml: &str) -> Value {
    let file =
        usher_workers::formats::document::SourceFile { name: String::new(), bytes: yaml.into() };
    usher_workers::formats::document::manifests(&file).unwrap().remove(0).value
}

pub fn shipped_object(name: &str) -> Value {
    manifest(&shipped(name))
}

pub fn team_label() -> Value {
    shipped_object("team-label")
}

pub fn pod(name: &str, labels: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels},
        "spec": {"containers": [{"name": "app", "image": "app:1"}]},
    })
}

pub fn good_pod() -> Value {
    pod("good", json!({"team": "shop"}))
}

pub fn bad_pod() -> Value {
    pod("bad", json!({}))
}

/// `resource` is in the core group, and may name a subresource.
pub fn review(operation: &str, resource: &str, object: Value, old_object: Value) -> Value {
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let named = if object.is_null() { &old_object } else { &object };
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": format!("uid-{}", fastrand::u64(..)), "operation": operation,
        "kind": {"group": "", "version": "v1", "kind": named["kind"]},
        "resource": {"group": "", "version": "v1", "resource": resource}, "subResource": subresource,
        "namespace": "shop", "name": named["metadata"]["name"], "userInfo": {"username": "ada"},
        "dryRun": false, "object": object, "oldObject": old_object,
    }})
}

pub fn creation(pod: Value) -> Value {
    review("CREATE", "pods", pod, Value::Null)
}

pub fn rules(operations: &[&str], resources: &[&str]) -> Value {
    json!({"resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": operations, "resources": resources}]})
}

/// An AdmissionPolicy for creating Pods, unless `spec` says otherwise.
pub fn policy(name: &str, mut spec: Value) -> Value {
    if spec.get("matchConstraints").is_none() {
        spec["matchConstraints"] = rules(&["CREATE"], &["pods"]);
    }
    json!({"apiVersion": "usher.dev/v1", "kind": "AdmissionPolicy", "metadata": {"name": name}, "spec": spec})
}

/// What a webhook answers to admit `review`.
pub fn admitting(review: &Value) -> Value {
    let response = json!({"uid": review["request"]["uid"], "allowed": true});
    json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response})
}

pub fn exception_to(policy: &str, match_resources: Value) -> Value {
    let spec = json!({"policyNames": [policy], "matchResources": match_resources, "reason": "A test", "expiresAt": "2999-01-01T00:00:00Z"});
    json!({"apiVersion": "usher.dev/v1", "kind": "AdmissionException", "metadata": {"name": "spared"}, "spec": spec})
}

pub fn requiring(expression: &str) -> Value {
    json!([{"expression": expression, "message": "no"}])
}

pub fn documents(objects: impl IntoIterator<Item = Value>) -> String {
    objects.into_iter().map(|object| format!("---\n{object}\n")).collect()
}

pub fn review_in(namespace: &str, mut review: Value) -> Value {
    review["request"]["namespace"] = namespace.into();
    review
}

pub const OWN_MAPS: &str = "/api/v1/namespaces/usher/configmaps";
pub const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";

pub fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

/// A spec that denies Pods unless the ConfigMap `usher/<name>` has `open: "yes"`.
pub fn switched_by(name: &str) -> Value {
    json!({
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}, "paramRef": {"namespace": "usher", "name": name},
        "validations": requiring("params.data.open == 'yes'"),
    })
}

/// A policy that lets the ConfigMaps outside Usher's namespace have a `size` of 10 together.
pub fn pool(name: &str) -> Value {
    let capacity = json!({"demand": "int(object.?data.?size.orValue('0'))", "limit": 10});
    policy(
        name,
        json!({"matchConstraints": rules(&["CREATE", "UPDATE"], &["configmaps"]), "capacity": capacity}),
    )
}

pub fn patching(expression: &str) -> Value {
    json!([{"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}])
}

pub fn configuring(expression: &str) -> Value {
    json!([{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}}])
}

/// The rules for creating some resources of one group, in any version.
pub fn creating(group: &str, resources: &[&str]) -> Value {
    json!({"resourceRules": [{"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE"], "resources": resources}]})
}

/// The path at which a resource's objects are created.
pub fn collection_of(
    resource: &usher_workers::kubernetes::resources::ResourceType,
    namespace: &str,
) -> String {
    let root = if resource.group.is_empty() { "api" } else { "apis" };
    let within =
        if resource.namespaced { format!("/namespaces/{namespace}") } else { String::new() };
    format!("/{root}/{}{within}/{}", resource.api_version(), resource.plural)
}

/// The path of the Ingresses in a namespace.
pub fn ingresses(namespace: &str) -> String {
    format!("/apis/networking.k8s.io/v1/namespaces/{namespace}/ingresses")
}

pub fn ingress(name: &str, hosts: &[&str]) -> Value {
    let rules = Value::from_iter(hosts.iter().map(|host| json!({"host": host})));
    json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": name}, "spec": {"rules": rules}})
}

pub fn within(namespace: &str, mut object: Value) -> Value {
    object["metadata"]["namespace"] = namespace.into();
    object
}

/// A Deployment of two Pods with the label `app`.
pub fn deployment(app: &str) -> Value {
    let labels = json!({"app": app});
    let template = json!({"metadata": {"labels": labels}, "spec": good_pod()["spec"]});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": app}, "spec": spec})
}

/// A PodDisruptionBudget for the Pods with the label `app`.
pub fn disruption_budget(app: &str) -> Value {
    let spec = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": app}}});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec})
}

/// The path of the Deployments in a namespace.
pub fn deployments(namespace: &str) -> String {
    format!("/apis/apps/v1/namespaces/{namespace}/deployments")
}

/// A CronJob that is never due, with the template of `deployment`.
pub fn cron_job(name: &str) -> Value {
    let mut template = deployment(name)["spec"]["template"].take();
    template["spec"]["restartPolicy"] = "Never".into();
    let spec = json!({"schedule": "0 0 31 2 *", "jobTemplate": {"spec": {"template": template}}});
    json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": name}, "spec": spec})
}

/// `object` with `change` merged into it.
pub fn merged(mut object: Value, change: Value) -> Value {
    json_patch::merge(&mut object, &change);
    object
}

/// The time so many hours from now.
pub fn in_hours(hours: i64) -> String {
    format!("{:.0}", jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours))
}

/// A policy with the validations `has-team` and `has-tier`, which teams may lift for a day.
pub fn two_labels() -> Value {
    let check = |label: &str| {
        let expression = format!("object.metadata.?labels.?{label}.hasValue()");
        json!({"name": format!("has-{label}"), "expression": expression, "message": format!("no {label}")})
    };
    policy(
        "labels",
        json!({"namespacedExceptions": {"maxDuration": "24h"}, "validations": [check("team"), check("tier")]}),
    )
}

/// A NamespacedAdmissionException to `two_labels` for an hour, but for what `spec` says.
pub fn team_exception(namespace: &str, name: &str, spec: Value) -> Value {
    let usual = json!({"policyNames": ["labels"], "reason": "A test", "expiresAt": in_hours(1)});
    json!({
        "apiVersion": "usher.dev/v1", "kind": "NamespacedAdmissionException",
        "metadata": {"namespace": namespace, "name": name}, "spec": merged(usual, spec),
    })
}

/// The objects in a file.
pub fn objects_in(path: &std::path::Path) -> Vec<Value> {
    use usher_workers::formats::document::{SourceFile, manifests};
    let file = SourceFile { name: path.display().to_string(), bytes: std::fs::read(path).unwrap() };
    manifests(&file).unwrap().into_iter().map(|found| found.value).collect()
}

/// What is in a folder, in order.
pub fn children(folder: &std::path::Path) -> Vec<std::path::PathBuf> {
    let mut paths = Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}
