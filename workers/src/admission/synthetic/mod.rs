//! Stands in for the API server where there is none: turns objects into the reviews it would send.

pub mod plugins;
pub mod storage;

use serde_json::{Value, json};
use usher_proto::matching::Operation;

use crate::kubernetes::resources::{Endpoint, ResourceType, split_api_version};

/// What stands for the random end of a generated name.
pub(super) const RANDOM_SUFFIX: &str = "xxxxx";
/// What stands for a uid.
pub(super) const UID: &str = "offline";
const MAX_NAME_PREFIX: usize = 58;

/// Who a made-up request is from.
#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
}

/// Why the API server would not take a manifest.
#[derive(Debug, thiserror::Error)]
pub enum MetadataError {
    #[error("metadata is missing, or is not a map")]
    Missing,
    #[error("metadata.name is missing")]
    NoName,
    #[error("metadata.{0} must hold text only; put true and numbers in quotes")]
    NotText(String),
}

/// A dry-run request, apart from its objects.
#[derive(Clone, Debug)]
pub struct Request {
    pub operation: Operation,
    pub endpoint: Endpoint,
    pub namespace: String,
    /// Empty while the name has yet to be generated.
    pub name: String,
    pub user: User,
}

impl Request {
    /// The CREATE of an object. A namespaced one without a namespace is put in `namespace`.
    pub fn creating(
        object: &Value,
        resource: &ResourceType,
        namespace: &str,
        user: &User,
    ) -> Result<Self, MetadataError> {
        check_metadata(&object["metadata"])?;
        let metadata = &object["metadata"];
        let name = text(&metadata["name"]).to_owned();
        let namespace = if resource.namespaced {
            let own = Some(text(&metadata["namespace"])).filter(|own| !own.is_empty());
            own.unwrap_or(namespace).to_owned()
        } else {
            let is_namespace = resource.group.is_empty() && resource.plural == "namespaces";
            if is_namespace { name.clone() } else { String::new() }
        };
        let endpoint = Endpoint::new(resource, "", &[]);
        Ok(Self { operation: Operation::Create, endpoint, namespace, name, user: user.clone() })
    }

    /// The AdmissionReview of this request.
    pub fn review(&self, object: Value, old_object: Value) -> Value {
        let Endpoint { resource, subresource, object_api_version, object_kind, .. } =
            &self.endpoint;
        let (group, version) = split_api_version(object_api_version);
        let kind = json!({"group": group, "version": version, "kind": object_kind});
        let resource = json!({"group": resource.group, "version": resource.version, "resource": resource.plural});
        let options = match self.operation {
            Operation::Create => Some("CreateOptions"),
            Operation::Update => Some("UpdateOptions"),
            Operation::Delete => Some("DeleteOptions"),
            Operation::Connect | Operation::Any => None,
        };
        let mut request = json!({
            "uid": UID, "operation": self.operation.as_str(), "dryRun": true,
            "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
            "userInfo": {"username": self.user.name, "groups": self.user.groups},
            "options": options.map(|kind| json!({"apiVersion": "meta.k8s.io/v1", "kind": kind})),
        });
        for (field, text) in [
            ("name", &self.name),
            ("namespace", &self.namespace),
            ("subResource", subresource),
            ("requestSubResource", subresource),
        ] {
            if !text.is_empty() {
                request[field] = json!(text);
            }
        }
        request["object"] = object;
        request["oldObject"] = old_object;
        let mut review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"});
        review["request"] = request;
        review
    }
}

/// The object's name, or the one that would be generated for it.
pub fn name_of(object: &Value) -> String {
    let metadata = &object["metadata"];
    match (text(&metadata["name"]), text(&metadata["generateName"])) {
        ("", prefix) => {
            format!("{}{RANDOM_SUFFIX}", &prefix[..prefix.floor_char_boundary(MAX_NAME_PREFIX)])
        }
        (name, _) => name.to_owned(),
    }
}

/// The API server would refuse these, and a selector would quietly miss such a label.
pub fn check_metadata(metadata: &Value) -> Result<(), MetadataError> {
    let fields = metadata.as_object().ok_or(MetadataError::Missing)?;
    let is_text = |value: &Value| value.is_string() || value.is_null();
    for (field, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        let fits = match field.as_str() {
            "name" | "generateName" | "namespace" => is_text(value),
            "labels" | "annotations" => {
                value.as_object().is_some_and(|map| map.values().all(is_text))
            }
            _ => true,
        };
        if !fits {
            return Err(MetadataError::NotText(field.clone()));
        }
    }
    let is_nameless =
        text(&metadata["name"]).is_empty() && text(&metadata["generateName"]).is_empty();
    if is_nameless { Err(MetadataError::NoName) } else { Ok(()) }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The value at a path, which is made if it is absent. `None` if something on the way is no map.
pub(super) fn entry<'v>(value: &'v mut Value, path: &[&str]) -> Option<&'v mut Value> {
    path.iter().try_fold(value, |parent, key| {
        (parent.is_object() || parent.is_null()).then(|| &mut parent[*key])
    })
}

/// Sets the value at a path, unless it has one.
pub(super) fn fill(value: &mut Value, path: &[&str], default: impl Into<Value>) {
    if let Some(absent) = entry(value, path).filter(|given| given.is_null()) {
        *absent = default.into();
    }
}

pub(super) fn set(value: &mut Value, path: &[&str], new: impl Into<Value>) {
    if let Some(old) = entry(value, path) {
        *old = new.into();
    }
}

/// Adds an item to the list at a path, unless the list has it.
pub(super) fn append(value: &mut Value, path: &[&str], item: Value) {
    fill(value, path, json!([]));
    if let Some(Value::Array(items)) = entry(value, path)
        && !items.contains(&item)
    {
        items.push(item);
    }
}

/// A Pod's init containers and containers.
pub(super) fn containers(pod: &mut Value) -> impl Iterator<Item = &mut Value> {
    let fields = pod.get_mut("spec").and_then(Value::as_object_mut).into_iter().flatten();
    let lists =
        fields.filter(|(name, _)| ["initContainers", "containers"].contains(&name.as_str()));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}
