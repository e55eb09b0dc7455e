//! The objects from one source.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use parking_lot::RwLock;
use serde_json::{Value, json};
use usher_cel::json::{Document, JsonError};

use super::{ObjectQuery, Objects};
use crate::kubernetes::{mutation::MutationError, resources::Resources, schema::Schemas};

/// Objects that were read once from files, or are kept current from a cluster.
#[derive(Debug, Default)]
pub struct ObjectCache {
    /// Whether its stores hold whole kinds, all of which the policies' own author wrote.
    pub from_files: bool,
    pub namespaces: RwLock<HashMap<String, Arc<Document>>>,
    pub stores: HashMap<ObjectQuery, Arc<RwLock<Store>>>,
    pub schemas: RwLock<Schemas>,
    pub resources: RwLock<Resources>,
}

/// What one query has found.
#[derive(Debug)]
pub enum Store {
    /// The objects, by namespace and name. The namespace is empty for an object that has none.
    Loaded { namespaced: bool, objects: BTreeMap<(String, String), Arc<Document>> },
    /// The cluster has no such kind.
    NoSuchKind,
    /// The objects cannot be read just now, for this cause.
    Unavailable(String),
}

/// Why a Namespace in a file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum DescribeError {
    #[error("metadata.name is missing")]
    NoName,
    #[error("metadata.labels must hold text only; put true and numbers in quotes")]
    Labels,
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error(transparent)]
    Decode(#[from] MutationError),
}

impl ObjectCache {
    /// Takes note of a Namespace or a CustomResourceDefinition. False for any other object.
    pub fn describe(&self, object: &Value) -> Result<bool, DescribeError> {
        match (object["apiVersion"].as_str(), object["kind"].as_str()) {
            // No other object can be in a Namespace whose name has yet to be generated.
            (Some("v1"), Some("Namespace"))
                if object["metadata"]["name"].is_null()
                    && object["metadata"]["generateName"].is_string() => {}
            (Some("v1"), Some("Namespace")) => self.add_namespace(object)?,
            (Some("apiextensions.k8s.io/v1"), Some("CustomResourceDefinition")) => {
                self.schemas.write().add_definition(object);
                self.resources.write().add_definition(object);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Whether an object is a Namespace that is already here with other labels or annotations.
    pub fn contradicts(&self, object: &Value) -> bool {
        let is_namespace = object["apiVersion"] == "v1" && object["kind"] == "Namespace";
        let name = object["metadata"]["name"].as_str().filter(|_| is_namespace);
        let known = name.and_then(|name| self.namespaces.read().get(name).cloned());
        known.is_some_and(|known| {
            let known = known.root().to_value();
            Objects::default().decode(object).is_ok_and(|(new, _)| {
                ["labels", "annotations"]
                    .iter()
                    .any(|it| new["metadata"][it] != known["metadata"][it])
            })
        })
    }

    fn add_namespace(&self, manifest: &Value) -> Result<(), DescribeError> {
        let name = manifest["metadata"]["name"].as_str().ok_or(DescribeError::NoName)?.to_owned();
        let (mut namespace, _) = Objects::default().decode(manifest)?;
        let labels = namespace["metadata"]["labels"].as_object();
        if !labels.is_some_and(|all| all.values().all(Value::is_string)) {
            return Err(DescribeError::Labels);
        }
        if namespace["spec"] == json!({}) {
            namespace["spec"] = json!({"finalizers": ["kubernetes"]});
        }
        self.namespaces.write().insert(name, Arc::new(Document::from_value(&namespace)?));
        Ok(())
    }
}
