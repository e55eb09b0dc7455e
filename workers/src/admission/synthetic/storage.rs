//! What the API server does to a new object between its mutating and its validating phase.

use serde_json::{Value, json};
use usher_cel::Value as Quantity;

use super::{UID, append, containers, fill, items, name_of, set, text};
use crate::kubernetes::names::NAME_LABEL;

/// The kinds of Kubernetes' own that count their generations.
const WITH_GENERATIONS: [&str; 20] = [
    "CronJob",
    "CustomResourceDefinition",
    "DaemonSet",
    "Deployment",
    "DeviceClass",
    "EndpointSlice",
    "FlowSchema",
    "Ingress",
    "IngressClass",
    "Job",
    "NetworkPolicy",
    "Pod",
    "PodDisruptionBudget",
    "PodTemplate",
    "PriorityClass",
    "PriorityLevelConfiguration",
    "ReplicaSet",
    "ReplicationController",
    "ResourceSlice",
    "StatefulSet",
];
const APP_ARMOR_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";

/// Gives an object its generated name.
pub fn generate_name(object: &mut Value) {
    let name = name_of(object);
    if (text(&object["apiVersion"]), text(&object["kind"])) == ("v1", "Namespace") {
        set(object, &["metadata", "labels", NAME_LABEL], name.as_str());
    }
    set(object, &["metadata", "name"], name);
}

/// Makes the changes in a decoded object with a name, whose status has been reset. `manifest` is
/// what it was made from.
pub fn prepare(object: &mut Value, manifest: &Value, is_custom: bool) {
    let kind = text(&object["kind"]).to_owned();
    if is_custom || WITH_GENERATIONS.contains(&kind.as_str()) {
        set(object, &["metadata", "generation"], 1);
    }
    match kind.as_str() {
        _ if is_custom => {}
        "DaemonSet" => {
            let path = ["metadata", "annotations", "deprecated.daemonset.template.generation"];
            if object["metadata"]["annotations"][path[2]] == "0" {
                set(object, &path, "1");
            }
        }
        "Job" => job(object, manifest),
        "Namespace" => append(object, &["spec", "finalizers"], json!("kubernetes")),
        "PersistentVolumeClaim" => claim(object),
        "Pod" => pod(object),
        "Service" => service(object),
        _ => {}
    }
}

fn pod(pod: &mut Value) {
    let mut status = json!({"phase": "Pending", "qosClass": quality_of_service(pod)});
    if items(&pod["spec"]["schedulingGates"]).next().is_some() {
        status["conditions"] = json!([{
            "type": "PodScheduled", "status": "False", "reason": "SchedulingGated",
            "message": "Scheduling is blocked due to non-empty scheduling gates", "lastProbeTime": null,
        }]);
    }
    pod["status"] = status;

    let annotations = pod["metadata"]["annotations"].clone();
    let of_pod = pod["spec"]["securityContext"]["appArmorProfile"].clone();
    for container in containers(pod) {
        let profile =
            match text(&annotations[format!("{APP_ARMOR_PREFIX}{}", text(&container["name"]))]) {
                "unconfined" => json!({"type": "Unconfined"}),
                "runtime/default" => json!({"type": "RuntimeDefault"}),
                other => match other.strip_prefix("localhost/") {
                    Some(name) => json!({"type": "Localhost", "localhostProfile": name}),
                    None => continue,
                },
            };
        if profile != of_pod {
            fill(container, &["securityContext", "appArmorProfile"], profile);
        }
    }
}

fn quality_of_service(pod: &Value) -> &'static str {
    let spec = &pod["spec"];
    let of_containers = items(&spec["containers"]).chain(items(&spec["initContainers"]));
    let all = match spec["resources"].is_object() {
        true => vec![&spec["resources"]],
        false => of_containers.map(|container| &container["resources"]).collect(),
    };
    let amount = |given: &Value| Quantity::from(text(given)).as_millis().unwrap_or_default();
    let pairs = all.iter().flat_map(|resources| {
        ["cpu", "memory"]
            .map(|name| (amount(&resources["requests"][name]), amount(&resources["limits"][name])))
    });
    let pairs = Vec::from_iter(pairs);
    if pairs.iter().all(|pair| *pair == (0, 0)) {
        "BestEffort"
    } else if pairs.iter().all(|(request, limit)| *limit > 0 && request == limit) {
        "Guaranteed"
    } else {
        "Burstable"
    }
}

fn job(job: &mut Value, manifest: &Value) {
    if job["spec"]["manualSelector"] == true {
        return;
    }
    // A Job that has taken its template's labels for its own shares one map with the template.
    let has_labels =
        |object: &Value| object["metadata"]["labels"].as_object().is_some_and(|it| !it.is_empty());
    let shares_labels = has_labels(job) && !has_labels(manifest);
    for (key, value) in job_labels(text(&job["metadata"]["name"])) {
        if shares_labels {
            fill(job, &["metadata", "labels", key], value.as_str());
        }
        fill(job, &["spec", "template", "metadata", "labels", key], value);
    }
    fill(job, &["spec", "selector", "matchLabels", "batch.kubernetes.io/controller-uid"], UID);
}

/// The labels by which the Job of this name finds its Pods.
pub(crate) fn job_labels(name: &str) -> [(&'static str, String); 4] {
    [
        ("job-name", name.into()),
        ("batch.kubernetes.io/job-name", name.into()),
        ("controller-uid", UID.into()),
        ("batch.kubernetes.io/controller-uid", UID.into()),
    ]
}

/// The cluster is taken to have IPv4 alone. No address or node port is allocated.
fn service(service: &mut Value) {
    let spec = service["spec"].clone();
    if spec["type"] == "ExternalName" {
        return;
    }
    if spec["clusterIP"].is_string() {
        fill(service, &["spec", "clusterIPs"], json!([spec["clusterIP"]]));
    }
    let has_no_address_of_its_own = spec["clusterIP"] == "None" && spec["selector"].is_null();
    let policy = if has_no_address_of_its_own { "RequireDualStack" } else { "SingleStack" };
    fill(service, &["spec", "ipFamilyPolicy"], policy);
    let has_both = has_no_address_of_its_own && service["spec"]["ipFamilyPolicy"] != "SingleStack";
    fill(service, &["spec", "ipFamilies"], &["IPv4", "IPv6"][..1 + usize::from(has_both)]);
}

fn claim(claim: &mut Value) {
    claim["status"] = json!({});
    let spec = claim["spec"].clone();
    for (from, to) in [("dataSource", "dataSourceRef"), ("dataSourceRef", "dataSource")] {
        if spec[from].is_object() && spec[from]["namespace"].is_null() {
            fill(claim, &["spec", to], spec[from].clone());
        }
    }
}
