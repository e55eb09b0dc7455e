//! The objects from one source.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use parking_lot::RwLock;
use serde_json::{Value, json};
use usher_cel::json::{Document, JsonError};

use super::{ObjectQuery, Objects, index::Index};
use crate::kubernetes::{
    mutation::{Misfit, MutationError},
    resources::Resources,
    schema::Schemas,
};

/// Objects that were read once from files, or are kept current from a cluster.
#[derive(Debug, Default)]
pub struct ObjectCache {
    /// Whether its stores hold whole kinds, all of which the policies' own author wrote.
    pub from_files: bool,
    pub namespaces: RwLock<HashMap<String, Arc<Document>>>,
    pub stores: HashMap<ObjectQuery, Arc<RwLock<Store>>>,
    /// The indexes, by their specifications' ids.
    pub indexes: HashMap<String, Arc<Index>>,
    pub schemas: RwLock<Schemas>,
    pub resources: RwLock<Resources>,
    /// The metadata of every image that there is, by name, if a test gives that.
    pub images: Option<HashMap<String, Arc<Document>>>,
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

/// What was noticed about a Namespace or a CustomResourceDefinition on taking note of it.
#[derive(Default)]
pub struct Described {
    /// Whether it replaces a Namespace with other labels or annotations.
    pub contradicts: bool,
    pub misfits: Vec<Misfit>,
}

impl ObjectCache {
    /// Takes note of a Namespace or a CustomResourceDefinition. `None` for any other object.
    pub fn describe(&self, object: &Value) -> Result<Option<Described>, DescribeError> {
        match (object["apiVersion"].as_str(), object["kind"].as_str()) {
            (Some("v1"), Some("Namespace")) => self.add_namespace(object).map(Some),
            (Some("apiextensions.k8s.io/v1"), Some("CustomResourceDefinition")) => {
                self.schemas.write().add_definition(object);
                self.resources.write().add_definition(object);
                Ok(Some(Described::default()))
            }
            _ => Ok(None),
        }
    }

    fn add_namespace(&self, manifest: &Value) -> Result<Described, DescribeError> {
        let (mut namespace, misfits) = Objects::default().decode(manifest)?;
        let metadata = &manifest["metadata"];
        // No other object can be in a Namespace whose name has yet to be generated.
        if metadata["name"].is_null() && metadata["generateName"].is_string() {
            return Ok(Described { contradicts: false, misfits });
        }
        let name = metadata["name"].as_str().ok_or(DescribeError::NoName)?.to_owned();
        let labels = namespace["metadata"]["labels"].as_object();
        if !labels.is_some_and(|all| all.values().all(Value::is_string)) {
            return Err(DescribeError::Labels);
        }
        if namespace["spec"] == json!({}) {
            namespace["spec"] = json!({"finalizers": ["kubernetes"]});
        }
        let document = Arc::new(Document::from_value(&namespace)?);
        let earlier = self.namespaces.write().insert(name, document);
        let contradicts = earlier.map(|it| it.root().to_value()).is_some_and(|earlier| {
            let differs = |field| earlier["metadata"][field] != namespace["metadata"][field];
            differs("labels") || differs("annotations")
        });
        Ok(Described { contradicts, misfits })
    }
}
