//! Stands in for the API server where there is none: turns objects into the reviews it would send.

use serde_json::{Value, json};

use crate::kubernetes::{resources::ResourceType, schema::Schemas};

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

/// The review of a dry-run CREATE. A namespaced object without a namespace is put in `namespace`.
pub fn creation(
    mut object: Value,
    resource: &ResourceType,
    namespace: &str,
    user: &User,
) -> Result<Value, MetadataError> {
    check_metadata(&object["metadata"])?;
    let metadata = &mut object["metadata"];
    let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(String::from);
    let name = text(&metadata["name"]).or_else(|| Some(text(&metadata["generateName"])? + "xxxxx"));
    let name = name.ok_or(MetadataError::NoName)?;
    metadata["name"] = json!(name);
    let namespace = if resource.namespaced {
        let namespace = text(&metadata["namespace"]).unwrap_or_else(|| namespace.to_owned());
        metadata["namespace"] = json!(namespace);
        namespace
    } else {
        metadata.as_object_mut().and_then(|fields| fields.remove("namespace"));
        if resource.group.is_empty() && resource.plural == "namespaces" {
            name.clone()
        } else {
            String::new()
        }
    };
    let kind = json!({"group": resource.group, "version": resource.version, "kind": resource.kind});
    let resource =
        json!({"group": resource.group, "version": resource.version, "resource": resource.plural});
    let mut request = json!({
        "uid": "offline", "operation": "CREATE", "name": name, "dryRun": true,
        "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
        "userInfo": {"username": user.name, "groups": user.groups},
        "options": {"apiVersion": "meta.k8s.io/v1", "kind": "CreateOptions"},
    });
    if !namespace.is_empty() {
        request["namespace"] = namespace.into();
    }
    request["object"] = object;
    let mut review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"});
    review["request"] = request;
    Ok(review)
}

/// The API server would refuse these, and a selector would quietly miss such a label.
fn check_metadata(metadata: &Value) -> Result<(), MetadataError> {
    let metadata = metadata.as_object().ok_or(MetadataError::Missing)?;
    let is_text = |value: &Value| value.is_string() || value.is_null();
    for (field, value) in metadata.iter().filter(|(_, value)| !value.is_null()) {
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
    Ok(())
}

/// The API server's decoding drops a null field, as in `creationTimestamp: null`.
pub fn as_decoded(object: &Value) -> Value {
    let mut object = crate::kubernetes::field::without_nulls(object);
    let text = |key: &str| object[key].as_str().unwrap_or_default();
    if let Some(schema) = Schemas::built_in().of_kind(text("apiVersion"), text("kind")) {
        schema.quote_quantities(&mut object);
    }
    object
}
