//! Kyverno's policies in files.

mod differential;
mod images;
mod loading;
mod mutating;
mod tests;
mod validating;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{
    harness::{Ran, fixtures::*},
    lookups::check,
};

/// An object of one of Kyverno's kinds. A name may start with `namespace/`.
pub fn kyvernos(kind: &str, name: &str, spec: Value) -> Value {
    let metadata = match name.split_once('/') {
        Some((namespace, name)) => json!({"namespace": namespace, "name": name}),
        None => json!({"name": name}),
    };
    json!({"apiVersion": "policies.kyverno.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
}

/// A policy on the creation of Pods, unless `spec` says otherwise. It is namespaced if its name is.
fn on_pods(kind: &str, name: &str, spec: Value) -> Value {
    let prefix = if name.contains('/') { "Namespaced" } else { "" };
    let spec = merged(json!({"matchConstraints": rules(&["CREATE"], &["pods"])}), spec);
    kyvernos(&format!("{prefix}{kind}"), name, spec)
}

pub fn validating(name: &str, spec: Value) -> Value {
    on_pods("ValidatingPolicy", name, spec)
}

/// A policy that every Pod violates, with this expression for its message.
pub fn saying(name: &str, message: &str) -> Value {
    validating(
        name,
        json!({"validations": [{"expression": "false", "messageExpression": message}]}),
    )
}

pub fn team_policy(name: &str) -> Value {
    validating(
        name,
        json!({"validations": requiring("'team' in object.metadata.?labels.orValue({})")}),
    )
}

/// Each mutation is an apply configuration, or a JSON patch if it is a list.
pub fn mutating(name: &str, mutations: &[&str]) -> Value {
    let mutation = |source: &&str| match source.starts_with('[') {
        true => json!({"patchType": "JSONPatch", "jsonPatch": {"expression": source}}),
        false => {
            json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": source}})
        }
    };
    on_pods(
        "MutatingPolicy",
        name,
        json!({"mutations": Value::from_iter(mutations.iter().map(mutation))}),
    )
}

pub fn with_spec(object: Value, spec: Value) -> Value {
    merged(object, json!({"spec": spec}))
}

pub fn conditions(expressions: &[&str]) -> Value {
    let named = expressions
        .iter()
        .enumerate()
        .map(|(n, it)| json!({"name": format!("c{n}"), "expression": it}));
    json!({"matchConditions": Value::from_iter(named)})
}

/// An exception to a ValidatingPolicy.
pub fn lifting(name: &str, policy: &str, spec: Value) -> Value {
    let spec = merged(json!({"policyRefs": [{"name": policy, "kind": "ValidatingPolicy"}]}), spec);
    kyvernos("PolicyException", name, spec)
}

/// The folders of the corpus that each hold a policy.
pub fn policy_folders(folder: &Path) -> Vec<PathBuf> {
    let is_visible =
        |it: &PathBuf| it.is_dir() && !it.file_name().unwrap().to_str().unwrap().starts_with('.');
    let inner = Vec::from_iter(children(folder).into_iter().filter(is_visible));
    if inner.is_empty() {
        vec![folder.into()]
    } else {
        inner.iter().flat_map(|it| policy_folders(it)).collect()
    }
}

async fn outcomes(policies: &[Value], objects: &[Value]) -> Vec<Value> {
    let ran = check(policies, objects, &[]).await;
    assert_ne!(ran.code, 2, "{}", ran.err);
    ran.json_lines()
}

/// Each object's violations, as `policy: message` joined by semicolons.
async fn violations(policies: &[Value], objects: &[Value]) -> Vec<String> {
    let line = |it: &Value| {
        format!("{}: {}", it["policy"].as_str().unwrap(), it["message"].as_str().unwrap())
    };
    let joined = |it: &Value| {
        Vec::from_iter(it["violations"].as_array().unwrap().iter().map(line)).join("; ")
    };
    outcomes(policies, objects).await.iter().map(joined).collect()
}

async fn lint(objects: &[Value]) -> Ran {
    crate::harness::usher(&["lint", "-"], documents(objects.to_vec())).await
}
