//! The objects that policies look up: Namespaces, parameters, indexes and custom kinds' definitions.

mod cache;
mod deletions;
pub mod index;
mod query;

use std::sync::Arc;

use serde_json::Value;
use usher_cel::json::{Document, Json};

pub(crate) use self::deletions::Deletions;
use self::index::{Index, IndexError, IndexSpec};
pub use self::{
    cache::{DescribeError, Described, ObjectCache, Store},
    query::ObjectQuery,
};
use crate::kubernetes::{
    field::without_nulls,
    mutation::{Decoding, Misfit, MutationError, decode_manifest},
    resources::{ResourceType, Resources},
    schema::{Schema, Schemas},
};

/// Several caches, read as one. The first that has an object wins.
#[derive(Clone, Debug, Default)]
pub struct Objects(Arc<[Arc<ObjectCache>]>);

/// Why an object that a policy needs cannot be had.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LookupError {
    #[error("there is no {0}")]
    NotFound(Box<ObjectQuery>),
    #[error("{0}")]
    Unavailable(String),
}

impl Objects {
    pub fn new(caches: Vec<Arc<ObjectCache>>) -> Self {
        Self(caches.into())
    }

    pub(crate) fn caches(&self) -> impl Iterator<Item = &ObjectCache> {
        self.0.iter().map(Arc::as_ref)
    }

    pub fn namespace(&self, name: &str) -> Option<Arc<Document>> {
        self.caches().find_map(|cache| cache.namespaces.read().get(name).cloned())
    }

    /// What a test says of an image: its metadata, or that there is none.
    pub(crate) fn given_image(&self, name: &str) -> Option<Option<Arc<Document>>> {
        self.caches().find_map(|cache| Some(cache.images.as_ref()?.get(name).cloned()))
    }

    /// The index with this specification, from a cluster's cache or else from the files'.
    pub fn index(&self, spec: &IndexSpec) -> Result<&Arc<Index>, IndexError> {
        let watched = self.caches().filter(|cache| !cache.from_files);
        let found = watched.chain(self.caches()).find_map(|cache| cache.indexes.get(&spec.id));
        found.ok_or_else(|| IndexError::Loading(spec.source.to_string()))
    }

    /// The schema of an object's kind, as far as it is known.
    pub(crate) fn schema_of(&self, object: Json<'_>) -> Arc<Schema> {
        let text = |key: &str| object.at(&[key]).as_str().unwrap_or_default();
        self.schema(text("apiVersion"), text("kind")).unwrap_or_else(Schema::unknown)
    }

    /// The schema of a kind: a definition's or the cluster's, or else Kubernetes 1.34's.
    pub fn schema(&self, api_version: &str, kind: &str) -> Option<Arc<Schema>> {
        let find = |schemas: &Schemas| schemas.of_kind(api_version, kind).cloned();
        let described = self.caches().find_map(|cache| find(&cache.schemas.read()));
        described.or_else(|| find(Schemas::built_in()))
    }

    pub fn resource(&self, api_version: &str, kind: &str) -> Option<ResourceType> {
        let described = self.caches().find_map(|it| it.resources.read().find(api_version, kind));
        described.or_else(|| Resources::built_in().find(api_version, kind))
    }

    /// The resource of a manifest's kind, which is a guess if nothing defines the kind.
    pub fn resource_of(&self, manifest: &Value) -> ResourceType {
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|key| manifest[key].as_str().unwrap_or_default());
        self.resource(api_version, kind).unwrap_or_else(|| ResourceType::guess(api_version, kind))
    }

    /// All that is known to be served: the definitions' resources, with the cluster's or else
    /// Kubernetes 1.34's.
    pub fn resources(&self) -> Resources {
        let mut all = Resources::default();
        for cache in self.caches() {
            let Resources { endpoints, is_complete, unreadable_groups } =
                cache.resources.read().clone();
            all.endpoints.extend(endpoints);
            all.is_complete |= is_complete;
            all.unreadable_groups.extend(unreadable_groups);
        }
        if !all.is_complete {
            all.endpoints.extend_from_slice(&Resources::built_in().endpoints);
        }
        all
    }

    /// A manifest as the API server decodes it, with its defaults, and what did not fit its schema.
    pub fn decode(&self, manifest: &Value) -> Result<(Value, Vec<Misfit>), MutationError> {
        self.decode_as(manifest, Decoding::New)
    }

    pub fn decode_as(
        &self,
        manifest: &Value,
        decoding: Decoding<&Value>,
    ) -> Result<(Value, Vec<Misfit>), MutationError> {
        let text = |key: &str| manifest[key].as_str().unwrap_or_default();
        if let Some(schema) = self.schema(text("apiVersion"), text("kind")) {
            return decode_manifest(manifest, decoding, &schema);
        }
        // Few custom kinds take null for a value.
        let mut likely = without_nulls(manifest);
        if let Some(metadata) = manifest.get("metadata") {
            likely["metadata"] = metadata.clone();
        }
        decode_manifest(&likely, decoding, &Schema::unknown())
    }

    /// What the watch for this very query has found. `None` if there is no such watch.
    pub(crate) fn watched(
        &self,
        query: &ObjectQuery,
    ) -> Result<Option<Vec<Arc<Document>>>, LookupError> {
        let Some(store) = self.caches().find_map(|cache| cache.stores.get(query)) else {
            return Ok(None);
        };
        match &*store.read() {
            Store::Loaded { objects, .. } => Ok(Some(objects.values().cloned().collect())),
            Store::NoSuchKind => Ok(Some(Vec::new())),
            Store::Unavailable(cause) => Err(LookupError::Unavailable(cause.clone())),
        }
    }

    /// The object that a query names, from the cluster or else from the files. A file may leave the
    /// namespace out.
    pub fn find_one(&self, query: &ObjectQuery) -> Result<Arc<Document>, LookupError> {
        let is_wanted = |(namespace, name): &(String, String)| {
            *name == query.name
                && (*namespace == query.namespace
                    || namespace.is_empty()
                    || query.namespace.is_empty())
        };
        let in_files = |files: &ObjectCache| {
            let store = files.stores.get(&query.whole_kind())?.read();
            let Store::Loaded { objects, .. } = &*store else { return None };
            objects.iter().find(|(key, _)| is_wanted(key)).map(|(_, object)| object.clone())
        };
        (self.watched(query)?.and_then(|mut found| found.pop()))
            .or_else(|| self.caches().filter(|cache| cache.from_files).find_map(in_files))
            .ok_or_else(|| LookupError::NotFound(Box::new(query.clone())))
    }
}
