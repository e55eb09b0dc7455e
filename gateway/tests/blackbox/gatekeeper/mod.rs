//! Gatekeeper's objects in files.

mod constraints;
mod inventory;
mod loading;
mod migrate;
mod mutators;
mod suites;

use serde_json::{Value, json};

use crate::{
    harness::{Ran, fixtures::*},
    lookups::check,
};

/// A template of this kind, with the rest of its Rego after the package line.
pub fn template(kind: &str, rego: &str) -> Value {
    let target =
        json!({"target": "admission.k8s.gatekeeper.sh", "rego": format!("package test\n{rego}")});
    json!({
        "apiVersion": "templates.gatekeeper.sh/v1", "kind": "ConstraintTemplate", "metadata": {"name": kind.to_lowercase()},
        "spec": {"crd": {"spec": {"names": {"kind": kind}}}, "targets": [target]},
    })
}

/// A template that gives this Rego term, as JSON, for its message.
pub fn saying(kind: &str, term: &str) -> Value {
    template(kind, &format!("violation[{{\"msg\": msg}}] {{ msg := json.marshal({term}) }}"))
}

/// A template whose every object is a violation, with the object's kind and name for its message.
pub fn refusing(kind: &str) -> Value {
    let rego = r#"violation[{"msg": msg}] {
        msg := sprintf("%v %v", [input.review.object.kind, input.review.object.metadata.name])
    }"#;
    template(kind, rego)
}

pub fn cel_template(kind: &str, source: Value) -> Value {
    let mut template = refusing(kind);
    template["spec"]["targets"][0]["code"] =
        json!([{"engine": "K8sNativeValidation", "source": source}]);
    template
}

pub fn with_schema(template: Value, schema: Value) -> Value {
    merged(
        template,
        json!({"spec": {"crd": {"spec": {"validation": {"openAPIV3Schema": schema}}}}}),
    )
}

pub fn constraint(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// The spec of a constraint on these kinds of the core group.
pub fn on(kinds: &[&str]) -> Value {
    json!({"match": {"kinds": [{"apiGroups": [""], "kinds": kinds}]}})
}

/// A mutator of Pods.
pub fn mutator(kind: &str, name: &str, location: &str, parameters: Value) -> Value {
    let mut spec = json!({"location": location, "parameters": parameters});
    if kind != "AssignMetadata" {
        spec["applyTo"] = json!([{"groups": [""], "versions": ["v1"], "kinds": ["Pod"]}]);
    }
    json!({"apiVersion": "mutations.gatekeeper.sh/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn assign(name: &str, location: &str, value: Value) -> Value {
    let kind = if location.starts_with("metadata.") { "AssignMetadata" } else { "Assign" };
    mutator(kind, name, location, json!({"assign": {"value": value}}))
}

pub fn config(spec: Value) -> Value {
    let metadata = json!({"name": "config", "namespace": "gatekeeper-system"});
    json!({"apiVersion": "config.gatekeeper.sh/v1alpha1", "kind": "Config", "metadata": metadata, "spec": spec})
}

pub fn sync_set(group: &str, kind: &str) -> Value {
    let spec = json!({"gvks": [{"group": group, "version": "v1", "kind": kind}]});
    let metadata = json!({"name": kind.to_lowercase()});
    json!({"apiVersion": "syncset.gatekeeper.sh/v1alpha1", "kind": "SyncSet", "metadata": metadata, "spec": spec})
}

/// An expansion of `kind`, in `group`, into the core group's Pods.
pub fn expansion(name: &str, group: &str, kind: &str) -> Value {
    let spec = json!({
        "applyTo": [{"groups": [group], "versions": ["v1"], "kinds": [kind]}],
        "templateSource": "spec.template", "generatedGVK": {"group": "", "version": "v1", "kind": "Pod"},
    });
    json!({"apiVersion": "expansion.gatekeeper.sh/v1alpha1", "kind": "ExpansionTemplate", "metadata": {"name": name}, "spec": spec})
}

pub fn namespace(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

/// Each object's violations as `policy action: message`.
async fn violations(policies: &[Value], objects: &[Value]) -> Vec<Vec<String>> {
    let line = |it: &Value| {
        let [policy, action, message] =
            ["policy", "action", "message"].map(|key| it[key].as_str().unwrap());
        format!("{policy} {action}: {message}")
    };
    let outcomes = outcomes(policies, objects).await;
    outcomes
        .iter()
        .map(|it| it["violations"].as_array().unwrap().iter().map(line).collect())
        .collect()
}

async fn outcomes(policies: &[Value], objects: &[Value]) -> Vec<Value> {
    let ran = check(policies, objects, &[]).await;
    assert_ne!(ran.code, 2, "{}", ran.err);
    ran.json_lines()
}

async fn lint(objects: &[Value]) -> Ran {
    crate::harness::usher(&["lint", "-"], documents(objects.to_vec())).await
}
