//! The defaults of Kubernetes' own types that depend on other fields. The rest are in their schemas.

mod others;
mod workloads;

use serde_json::Value;
use usher_cel::json::Json;

/// What defaulting does to one field.
#[derive(Debug)]
pub(super) enum Edit {
    Set(Value),
    Remove,
    /// The default in the field's schema does not apply.
    NoDefault,
}

/// One object that is being given its defaults, before its fields are given theirs.
pub(super) struct Defaults<'a> {
    object: Json<'a>,
    /// The whole object that it is a part of.
    root: Json<'a>,
    edits: Vec<(&'static str, Edit)>,
}

/// The edits for an object of the type `go_type`, by field.
pub(super) fn edits(go_type: &str, object: Json<'_>, root: Json<'_>) -> Vec<(&'static str, Edit)> {
    let fill: fn(&mut Defaults<'_>) = match go_type {
        "apps.v1.DaemonSet" => workloads::daemon_set,
        "apps.v1.DaemonSetUpdateStrategy" | "apps.v1.DeploymentStrategy" => workloads::strategy,
        "apps.v1.StatefulSetUpdateStrategy" => workloads::stateful_set_strategy,
        "autoscaling.v2.HorizontalPodAutoscalerBehavior" => others::scaling_behavior,
        "batch.v1.Job" | "core.v1.ReplicationController" => workloads::labels_from_template,
        "batch.v1.JobSpec" => workloads::job,
        "core.v1.Container" => workloads::container,
        "core.v1.ContainerPort" => workloads::container_port,
        "core.v1.EphemeralContainer" => workloads::pull_policy,
        "core.v1.LimitRangeItem" => others::limit_range_item,
        "core.v1.Namespace" => others::namespace,
        "core.v1.NodeStatus" => others::node_status,
        "core.v1.PodSpec" => workloads::pod,
        "core.v1.ReplicationControllerSpec" => workloads::replication_controller,
        "core.v1.Secret" => others::secret,
        "core.v1.ServicePort" => others::service_port,
        "core.v1.ServiceSpec" => others::service,
        "core.v1.Volume" => workloads::volume,
        "networking.v1.NetworkPolicySpec" => others::network_policy,
        "rbac.v1.Subject" => others::subject,
        "resource.v1.DeviceSubRequest" | "resource.v1.ExactDeviceRequest" => others::device_request,
        _ => return Vec::new(),
    };
    let mut defaults = Defaults { object, root, edits: Vec::new() };
    fill(&mut defaults);
    defaults.edits
}

impl<'a> Defaults<'a> {
    fn get(&self, field: &str) -> Json<'a> {
        self.object.at(&[field])
    }

    /// A field's text. Empty if it has none.
    fn text(&self, field: &str) -> &'a str {
        self.get(field).as_str().unwrap_or_default()
    }

    fn has(&self, field: &str) -> bool {
        let value = self.get(field);
        !value.is_null() && value.as_str() != Some("")
    }

    fn is_in(&self, kind: &str) -> bool {
        self.root.at(&["kind"]).as_str() == Some(kind)
    }

    fn set(&mut self, field: &'static str, value: impl Into<Value>) {
        self.edits.push((field, Edit::Set(value.into())));
    }

    /// Sets a field, unless it has a value.
    fn fill(&mut self, field: &'static str, value: impl Into<Value>) {
        if !self.has(field) {
            self.set(field, value);
        }
    }

    /// Gives a map those entries of `more` whose keys it lacks.
    fn fill_entries(&mut self, field: &'static str, more: &Value) {
        let filled = with_entries(self.get(field).to_value(), more);
        if filled != self.get(field).to_value() {
            self.set(field, filled);
        }
    }

    /// Gives the object's labels or annotations those entries of `more` whose keys they lack.
    fn fill_metadata(&mut self, map: &str, more: &Value) {
        let given = self.get("metadata").at(&[map]).to_value();
        let filled = with_entries(given.clone(), more);
        if filled != given && self.get("metadata").is_object() {
            let mut metadata = self.get("metadata").to_value();
            metadata[map] = filled;
            self.set("metadata", metadata);
        }
    }

    fn remove(&mut self, field: &'static str) {
        if self.object.get(field).is_some() {
            self.edits.push((field, Edit::Remove));
        }
    }

    fn no_default(&mut self, field: &'static str) {
        self.edits.push((field, Edit::NoDefault));
    }
}

/// A map or null, with those entries of `more` whose keys it lacks. Any other value is left as it is.
fn with_entries(mut map: Value, more: &Value) -> Value {
    let is_map = map.is_object() || map.is_null();
    for (key, value) in more.as_object().into_iter().flatten().filter(|_| is_map) {
        if map.get(key).is_none() {
            map[key] = value.clone();
        }
    }
    map
}
