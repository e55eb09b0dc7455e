//! The objects from one source.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use parking_lot::RwLock;
use serde_json::{Value, json};
use usher_cel::json::{Document, JsonError};

use super::ObjectQuery;
use crate::kubernetes::{names::NAME_LABEL, resources::Resources, schema::Schemas};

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
}

impl ObjectCache {
    /// Takes note of a Namespace or a CustomResourceDefinition. False for any other object.
    pub fn describe(&self, object: &Value) -> Result<bool, DescribeError> {
        match (object["apiVersion"].as_str(), object["kind"].as_str()) {
            (Some("v1"), Some("Namespace")) => self.add_namespace(object.clone())?,
            (Some("apiextensions.k8s.io/v1"), Some("CustomResourceDefinition")) => {
                self.schemas.write().add_definition(object);
                self.resources.write().add_definition(object);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn add_namespace(&self, mut namespace: Value) -> Result<(), DescribeError> {
        let name = namespace["metadata"]["name"].as_str().ok_or(DescribeError::NoName)?.to_owned();
        let labels = &mut namespace["metadata"]["labels"];
        let are_text = labels.as_object().is_some_and(|all| all.values().all(Value::is_string));
        if !labels.is_null() && !are_text {
            return Err(DescribeError::Labels);
        }
        labels[NAME_LABEL] = json!(name);
        self.namespaces.write().insert(name, Arc::new(Document::from_value(&namespace)?));
        Ok(())
    }
}
