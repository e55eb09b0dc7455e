//! The defaults of Pods, and of the kinds that make them.

use serde_json::json;

use super::{Defaults, with_entries};

pub(super) fn pod(spec: &mut Defaults<'_>) {
    // The two are one field inside the API server.
    let account = [spec.text("serviceAccountName"), spec.text("serviceAccount")];
    if let Some(account) = account.into_iter().find(|name| !name.is_empty()) {
        for field in ["serviceAccountName", "serviceAccount"] {
            if spec.text(field) != account {
                spec.set(field, account);
            }
        }
    }
    if spec.is_in("Pod") {
        spec.fill("enableServiceLinks", true);
    }
}

pub(super) fn pull_policy(container: &mut Defaults<'_>) {
    let is_latest = is_latest(container.text("image"));
    container.fill("imagePullPolicy", if is_latest { "Always" } else { "IfNotPresent" });
}

pub(super) fn container(container: &mut Defaults<'_>) {
    pull_policy(container);
    let resources = container.get("resources");
    let requests = resources.at(&["requests"]);
    let limits = resources.at(&["limits"]);
    if container.is_in("Pod") && limits.entries().any(|(name, _)| requests.get(name).is_none()) {
        let mut filled = resources.to_value();
        filled["requests"] = with_entries(requests.to_value(), &limits.to_value());
        container.set("resources", filled);
    }
}

/// Whether an image's name is valid, and has the tag `latest` or neither a tag nor a digest.
fn is_latest(image: &str) -> bool {
    let (name, digest) = image.split_once('@').map_or((image, None), |(name, it)| (name, Some(it)));
    let last_part = name.rsplit('/').next().unwrap_or_default();
    let tag = last_part.split_once(':').map(|(_, tag)| tag);
    (tag == Some("latest") || (tag.is_none() && digest.is_none()))
        && crate::kubernetes::image::Reference::parse(image).is_some()
}

pub(super) fn container_port(port: &mut Defaults<'_>) {
    let shares_host = port.root.at(&["spec", "hostNetwork"]).as_bool() == Some(true);
    if port.is_in("Pod") && shares_host && port.get("hostPort").as_i64().unwrap_or(0) == 0 {
        port.set("hostPort", port.get("containerPort").to_value());
    }
}

pub(super) fn volume(volume: &mut Defaults<'_>) {
    if volume.object.entries().any(|(field, value)| field != "name" && !value.is_null()) {
        volume.no_default("emptyDir");
    }
}

pub(super) fn strategy(strategy: &mut Defaults<'_>) {
    if !["", "RollingUpdate"].contains(&strategy.text("type")) {
        strategy.no_default("rollingUpdate");
    }
}

pub(super) fn stateful_set_strategy(strategy: &mut Defaults<'_>) {
    if strategy.has("type") {
        strategy.no_default("rollingUpdate");
    }
}

pub(super) fn daemon_set(set: &mut Defaults<'_>) {
    set.fill_metadata("annotations", &json!({"deprecated.daemonset.template.generation": "0"}));
}

pub(super) fn labels_from_template(workload: &mut Defaults<'_>) {
    if workload.object.at(&["metadata", "labels"]).is_empty() {
        let labels = workload.object.at(&["spec", "template", "metadata", "labels"]);
        workload.fill_metadata("labels", &labels.to_value());
    }
}

pub(super) fn replication_controller(spec: &mut Defaults<'_>) {
    if spec.get("selector").is_empty() {
        let labels = spec.object.at(&["template", "metadata", "labels"]);
        spec.fill_entries("selector", &labels.to_value());
    }
}

/// A CronJob's template gets none of these.
pub(super) fn job(spec: &mut Defaults<'_>) {
    if !spec.is_in("Job") {
        return;
    }
    if !spec.has("parallelism") {
        spec.fill("completions", 1);
    }
    spec.fill("parallelism", 1);
    spec.fill("backoffLimit", if spec.has("backoffLimitPerIndex") { i32::MAX } else { 6 });
    spec.fill("completionMode", "NonIndexed");
    spec.fill("suspend", false);
    spec.fill("manualSelector", false);
    let replaced_when = if spec.has("podFailurePolicy") { "Failed" } else { "TerminatingOrFailed" };
    spec.fill("podReplacementPolicy", replaced_when);
}
