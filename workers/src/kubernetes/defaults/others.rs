//! The defaults of the kinds that make no Pods.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{Defaults, with_entries};
use crate::kubernetes::names::NAME_LABEL;

pub(super) fn namespace(namespace: &mut Defaults<'_>) {
    let metadata = namespace.get("metadata");
    let name = metadata.at(&["name"]).as_str().filter(|name| !name.is_empty());
    let labels = metadata.at(&["labels"]);
    if name.is_some()
        && (labels.is_object() || labels.is_null())
        && labels.at(&[NAME_LABEL]).as_str() != name
    {
        let mut labelled = metadata.to_value();
        labelled["labels"][NAME_LABEL] = name.into();
        namespace.set("metadata", labelled);
    }
}

pub(super) fn secret(secret: &mut Defaults<'_>) {
    let texts = secret.get("stringData");
    let encoded = texts.entries().map(|(key, value)| {
        let text = if value.is_null() { "" } else { value.as_str()? };
        Some((key, BASE64_STANDARD.encode(text)))
    });
    // One that is not text stays, and is reported as having the wrong type.
    if let Some(encoded) = encoded.collect::<Option<Value>>().filter(|_| texts.is_object()) {
        secret.set("data", with_entries(encoded, &secret.get("data").to_value()));
        secret.remove("stringData");
    }
}

pub(super) fn service(spec: &mut Defaults<'_>) {
    if spec.text("sessionAffinity") != "ClientIP" {
        spec.remove("sessionAffinityConfig");
    } else if spec.get("sessionAffinityConfig").at(&["clientIP", "timeoutSeconds"]).is_null() {
        spec.set("sessionAffinityConfig", json!({"clientIP": {"timeoutSeconds": 10800}}));
    }
    let is_external = match spec.text("type") {
        "ExternalName" => return spec.no_default("internalTrafficPolicy"),
        "LoadBalancer" => {
            spec.fill("allocateLoadBalancerNodePorts", true);
            true
        }
        "NodePort" => true,
        _ => !spec.get("externalIPs").is_empty(),
    };
    if is_external {
        spec.fill("externalTrafficPolicy", "Cluster");
    }
}

pub(super) fn service_port(port: &mut Defaults<'_>) {
    if !port.has("targetPort") || port.get("targetPort").as_i64() == Some(0) {
        port.set("targetPort", port.get("port").to_value());
    }
}

pub(super) fn network_policy(spec: &mut Defaults<'_>) {
    if spec.get("policyTypes").is_empty() && !spec.get("egress").is_empty() {
        spec.set("policyTypes", ["Ingress", "Egress"]);
    }
}

pub(super) fn subject(subject: &mut Defaults<'_>) {
    if ["User", "Group"].contains(&subject.text("kind")) {
        subject.fill("apiGroup", "rbac.authorization.k8s.io");
    }
}

pub(super) fn limit_range_item(item: &mut Defaults<'_>) {
    if item.text("type") == "Container" {
        let limits = with_entries(item.get("default").to_value(), &item.get("max").to_value());
        item.fill_entries("default", &limits);
        item.fill_entries("defaultRequest", &with_entries(limits, &item.get("min").to_value()));
    }
}

pub(super) fn node_status(status: &mut Defaults<'_>) {
    if !status.has("allocatable") {
        status.fill_entries("allocatable", &status.get("capacity").to_value());
    }
}

pub(super) fn scaling_behavior(behavior: &mut Defaults<'_>) {
    let step = |kind: &str, value: u8| json!({"type": kind, "value": value, "periodSeconds": 15});
    let up = [step("Pods", 4), step("Percent", 100)];
    let up = json!({"selectPolicy": "Max", "policies": up, "stabilizationWindowSeconds": 0});
    behavior.fill_entries("scaleUp", &up);
}

pub(super) fn device_request(request: &mut Defaults<'_>) {
    if !["", "ExactCount"].contains(&request.text("allocationMode")) {
        request.no_default("count");
    }
}
