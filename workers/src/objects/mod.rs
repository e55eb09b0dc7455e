//! The objects that policies look up: Namespaces, parameters and the definitions of custom kinds.

mod cache;
mod query;

use std::sync::Arc;

use usher_cel::json::{Document, Json};

pub use self::{
    cache::{DescribeError, ObjectCache, Store},
    query::ObjectQuery,
};
use crate::kubernetes::schema::{Schema, Schemas};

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

    /// The schema of an object's kind, as far as it is known.
    pub(crate) fn schema_of(&self, object: Json<'_>) -> Arc<Schema> {
        let custom = || self.caches().find_map(|cache| cache.schemas.read().of(object).cloned());
        Schemas::built_in().of(object).cloned().or_else(custom).unwrap_or_else(Schema::unknown)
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
    pub(crate) fn find_one(&self, query: &ObjectQuery) -> Result<Arc<Document>, LookupError> {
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
