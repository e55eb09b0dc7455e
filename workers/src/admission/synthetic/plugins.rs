//! The admission plugins that are on by default and need no cluster. They run before any webhook,
//! and again after one has changed the object.

use serde_json::{Value, json};

use super::{RANDOM_SUFFIX, append, containers, fill, items, text};

const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const TOKEN_VOLUME_PREFIX: &str = "kube-api-access-";

/// What the ServiceAccount says about its token, for a Pod that does not say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Token {
    /// Kubernetes' default.
    Mounted,
    NotMounted,
}

/// Makes their changes in a decoded object that is being created.
pub fn admit(object: &mut Value, token: Token) {
    let protect = |object: &mut Value, finalizer: &str| {
        append(object, &["metadata", "finalizers"], json!(finalizer));
    };
    match (text(&object["apiVersion"]), text(&object["kind"])) {
        ("v1", "Pod") => {
            service_account(object, token);
            priority(object);
            default_tolerations(object);
        }
        ("v1", "PersistentVolumeClaim") => protect(object, "kubernetes.io/pvc-protection"),
        ("v1", "PersistentVolume") => protect(object, "kubernetes.io/pv-protection"),
        ("v1", "Node") => {
            let taint = json!({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"});
            append(object, &["spec", "taints"], taint);
        }
        _ => {}
    }
}

/// The ServiceAccount is taken to have no pull secrets.
fn service_account(pod: &mut Value, token: Token) {
    if !pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_null() {
        return;
    }
    fill(pod, &["spec", "serviceAccountName"], "default");
    fill(pod, &["spec", "serviceAccount"], "default");
    if !pod["spec"]["automountServiceAccountToken"].as_bool().unwrap_or(token == Token::Mounted) {
        return;
    }
    let mut names = items(&pod["spec"]["volumes"]).map(|volume| text(&volume["name"]));
    let existing = names.find(|name| name.starts_with(TOKEN_VOLUME_PREFIX)).map(String::from);
    drop(names);
    let name = existing.clone().unwrap_or_else(|| format!("{TOKEN_VOLUME_PREFIX}{RANDOM_SUFFIX}"));
    let mut is_mounted = false;
    for container in containers(pod) {
        if items(&container["volumeMounts"]).all(|mount| mount["mountPath"] != TOKEN_PATH) {
            let mount = json!({"name": name, "readOnly": true, "mountPath": TOKEN_PATH});
            append(container, &["volumeMounts"], mount);
            is_mounted = true;
        }
    }
    if is_mounted && existing.is_none() {
        let namespace = json!({"apiVersion": "v1", "fieldPath": "metadata.namespace"});
        let sources = json!([
            {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": namespace}]}},
        ]);
        let volume = json!({"name": name, "projected": {"defaultMode": 420, "sources": sources}});
        append(pod, &["spec", "volumes"], volume);
    }
}

/// The cluster is taken to have no default PriorityClass. Only a cluster knows a class of its own.
fn priority(pod: &mut Value) {
    let priority = match text(&pod["spec"]["priorityClassName"]) {
        "" => 0,
        "system-cluster-critical" => 2_000_000_000,
        "system-node-critical" => 2_000_001_000,
        _ => return,
    };
    fill(pod, &["spec", "priority"], priority);
    fill(pod, &["spec", "preemptionPolicy"], "PreemptLowerPriority");
}

fn default_tolerations(pod: &mut Value) {
    for key in ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"] {
        let covers = |toleration: &Value| {
            [key, ""].contains(&text(&toleration["key"]))
                && ["NoExecute", ""].contains(&text(&toleration["effect"]))
        };
        if !items(&pod["spec"]["tolerations"]).any(covers) {
            let toleration = json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
            append(pod, &["spec", "tolerations"], toleration);
        }
    }
}
