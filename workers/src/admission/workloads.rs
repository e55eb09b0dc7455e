//! The Pod that a workload's controller would create.

use serde_json::{Value, json};

use super::synthetic::User;

/// The kind, where its template is, and the Pod's owner with the controller that acts for it.
const WORKLOADS: [(&str, &str, &str, &str); 7] = [
    ("apps/v1/Deployment", "spec.template", "apps/v1/ReplicaSet", "replicaset-controller"),
    ("apps/v1/ReplicaSet", "spec.template", "apps/v1/ReplicaSet", "replicaset-controller"),
    ("apps/v1/StatefulSet", "spec.template", "apps/v1/StatefulSet", "statefulset-controller"),
    ("apps/v1/DaemonSet", "spec.template", "apps/v1/DaemonSet", "daemon-set-controller"),
    ("batch/v1/Job", "spec.template", "batch/v1/Job", "job-controller"),
    ("batch/v1/CronJob", "spec.jobTemplate.spec.template", "batch/v1/Job", "job-controller"),
    (
        "v1/ReplicationController",
        "spec.template",
        "v1/ReplicationController",
        "replication-controller",
    ),
];

/// The template's path, the Pod, and who would create it.
pub fn pod_of(workload: &Value) -> Option<(&'static str, Value, User)> {
    let kind = format!("{}/{}", workload["apiVersion"].as_str()?, workload["kind"].as_str()?);
    let (_, path, owner, controller) = WORKLOADS.iter().find(|(known, ..)| *known == kind)?;
    let template = path.split('.').try_fold(workload, |parent, key| parent.get(key))?;
    let name = workload["metadata"]["name"].as_str()?;
    let (owner_version, owner_kind) = owner.rsplit_once('/')?;
    let mut metadata = json!({
        "generateName": format!("{name}-"),
        "namespace": workload["metadata"]["namespace"],
        "ownerReferences": [{
            "apiVersion": owner_version, "kind": owner_kind, "name": name, "uid": "offline",
            "controller": true, "blockOwnerDeletion": true,
        }],
    });
    for field in ["labels", "annotations", "finalizers"] {
        if let Some(value) = template["metadata"].get(field) {
            metadata[field] = value.clone();
        }
    }
    let spec = template.get("spec").cloned().unwrap_or_else(|| json!({}));
    let groups =
        ["system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"];
    let user = User {
        name: format!("system:serviceaccount:kube-system:{controller}"),
        groups: groups.map(String::from).into(),
    };
    Some((
        path,
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
        user,
    ))
}
