//! The Pod that a workload's controller would create.

use serde_json::{Value, json};

use super::{WORKLOADS, Workload, account_of};
use crate::{
    admission::synthetic::{
        RANDOM_SUFFIX, UID, User, append, containers, fill, items, name_of, set,
        storage::job_labels, text,
    },
    kubernetes::resources::split_api_version,
};

/// What stands for the hash of a template.
const HASH: &str = "xxxxxxxxxx";

/// The template's path, the first Pod, and who would create it.
pub fn pod_of(workload: &Value) -> Option<(&'static str, Value, User)> {
    // Any version counts, so that a mistake in it does not leave the Pod unchecked.
    let (group, _) = split_api_version(text(&workload["apiVersion"]));
    let is_of = |it: &&Workload| {
        workload["kind"] == it.kind && group == split_api_version(it.api_version).0
    };
    let kind = WORKLOADS.iter().find(is_of)?;
    let template = kind.template.split('.').try_fold(workload, |parent, key| parent.get(key))?;
    let mut metadata = json!({
        "namespace": workload["metadata"]["namespace"],
        "ownerReferences": [{
            "apiVersion": kind.api_version, "kind": kind.owner, "uid": UID,
            "controller": true, "blockOwnerDeletion": true,
        }],
    });
    for field in ["labels", "annotations", "finalizers"] {
        if let Some(value) = template["metadata"].get(field) {
            metadata[field] = value.clone();
        }
    }
    let spec = template.get("spec").cloned().unwrap_or_else(|| json!({}));
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    name_owner(&mut pod, &name_of(workload));
    (kind.complete)(&mut pod, workload);
    let groups =
        ["system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"];
    let user = User { name: account_of(kind.controller), groups: groups.map(String::from).into() };
    Some((kind.template, pod, user))
}

fn name_owner(pod: &mut Value, name: &str) {
    pod["metadata"]["generateName"] = json!(format!("{name}-"));
    pod["metadata"]["ownerReferences"][0]["name"] = json!(name);
}

fn label(pod: &mut Value, key: &str, value: impl Into<Value>) {
    set(pod, &["metadata", "labels", key], value);
}

pub(super) fn deployment(pod: &mut Value, deployment: &Value) {
    name_owner(pod, &format!("{}-{HASH}", name_of(deployment)));
    label(pod, "pod-template-hash", HASH);
}

pub(super) fn stateful_set(pod: &mut Value, stateful_set: &Value) {
    let spec = &stateful_set["spec"];
    let index = spec["ordinals"]["start"].as_i64().unwrap_or_default();
    let name = format!("{}-{index}", name_of(stateful_set));
    pod["metadata"]["name"] = json!(name);
    label(pod, "statefulset.kubernetes.io/pod-name", name.as_str());
    label(pod, "apps.kubernetes.io/pod-index", index.to_string());
    label(pod, "controller-revision-hash", format!("{}-{HASH}", name_of(stateful_set)));
    set(pod, &["spec", "hostname"], name.as_str());
    set(pod, &["spec", "subdomain"], text(&spec["serviceName"]));

    let claims = Vec::from_iter(
        items(&spec["volumeClaimTemplates"]).map(|it| text(&it["metadata"]["name"])),
    );
    let claimed = claims.iter().map(|claim| {
        json!({"name": claim, "persistentVolumeClaim": {"claimName": format!("{claim}-{name}")}})
    });
    let own = items(&pod["spec"]["volumes"]).filter(|it| !claims.contains(&text(&it["name"])));
    let volumes = Vec::from_iter(claimed.chain(own.cloned()));
    set(pod, &["spec", "volumes"], volumes);
}

pub(super) fn daemon_set(pod: &mut Value, _: &Value) {
    label(pod, "controller-revision-hash", HASH);
    label(pod, "pod-template-generation", "1");
    let on_host_network = pod["spec"]["hostNetwork"] == true;
    let mut tolerated = vec![("not-ready", "NoExecute"), ("unreachable", "NoExecute")];
    let pressures = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"];
    let unscheduled = pressures.into_iter().chain(on_host_network.then_some("network-unavailable"));
    tolerated.extend(unscheduled.map(|taint| (taint, "NoSchedule")));
    for (taint, effect) in tolerated {
        let key = format!("node.kubernetes.io/{taint}");
        let toleration = json!({"key": key, "operator": "Exists", "effect": effect});
        let is_alike = |own: &&mut Value| {
            ["key", "operator", "effect", "value"]
                .iter()
                .all(|field| own[field] == toleration[field])
        };
        let own = pod.pointer_mut("/spec/tolerations").and_then(Value::as_array_mut);
        match own.into_iter().flatten().find(is_alike) {
            Some(own) => *own = toleration,
            None => append(pod, &["spec", "tolerations"], toleration),
        }
    }
    let node = json!({"key": "metadata.name", "operator": "In", "values": [format!("node-{RANDOM_SUFFIX}")]});
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    let terms = ["spec", "affinity", "nodeAffinity", required, "nodeSelectorTerms"];
    set(pod, &terms, json!([{"matchFields": [node]}]));
}

pub(super) fn job(pod: &mut Value, job: &Value) {
    job_pod(pod, &name_of(job), &job["spec"]);
}

pub(super) fn cron_job(pod: &mut Value, cron_job: &Value) {
    // The Job's name ends in the minute that it is due, counted from 1970.
    let name = format!("{}-00000000", name_of(cron_job));
    name_owner(pod, &name);
    job_pod(pod, &name, &cron_job["spec"]["jobTemplate"]["spec"]);
}

fn job_pod(pod: &mut Value, name: &str, spec: &Value) {
    for (key, value) in job_labels(name).into_iter().filter(|_| spec["manualSelector"] != true) {
        fill(pod, &["metadata", "labels", key], value);
    }
    append(pod, &["metadata", "finalizers"], json!("batch.kubernetes.io/job-tracking"));
    if spec["completionMode"] != "Indexed" {
        return;
    }
    const INDEX: &str = "batch.kubernetes.io/job-completion-index";
    label(pod, INDEX, "0");
    set(pod, &["metadata", "annotations", INDEX], "0");
    if spec["backoffLimitPerIndex"].is_number() {
        set(pod, &["metadata", "annotations", "batch.kubernetes.io/job-index-failure-count"], "0");
    }
    pod["metadata"]["generateName"] = json!(format!("{name}-0-"));
    set(pod, &["spec", "hostname"], format!("{name}-0"));
    let field = json!({"fieldRef": {"fieldPath": format!("metadata.labels['{INDEX}']")}});
    for container in containers(pod) {
        if items(&container["env"]).all(|variable| variable["name"] != "JOB_COMPLETION_INDEX") {
            append(
                container,
                &["env"],
                json!({"name": "JOB_COMPLETION_INDEX", "valueFrom": field}),
            );
        }
    }
}
