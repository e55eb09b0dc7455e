//! The objects that policies look up: Namespaces, parameters and custom kinds' definitions.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use parking_lot::RwLock;
use usher_cel::json::Document;
use usher_proto::policy::ParamKind;

use crate::{mutations::Schemas, offline::Resources};

/// Filled once from files, or kept current from a cluster.
#[derive(Debug, Default)]
pub struct Objects {
    pub namespaces: RwLock<HashMap<String, Arc<Document>>>,
    pub collections: HashMap<Query, Arc<RwLock<Collection>>>,
    pub schemas: RwLock<Schemas>,
    pub resources: RwLock<Resources>,
}

/// The objects that a policy needs, and no more: each query is a watch. Empty fields select all.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub kind: ParamKind,
    pub namespace: String,
    pub name: String,
    /// A label selector, as the API server takes it.
    pub labels: String,
}

impl Query {
    pub fn all(api_version: &str, kind: &str) -> Self {
        let kind = ParamKind { api_version: api_version.into(), kind: kind.into() };
        Self { kind, namespace: String::new(), name: String::new(), labels: String::new() }
    }

    pub(crate) fn one(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), ..Self::all(api_version, kind) }
    }

    /// What a watch on this very query has found, if there is one.
    pub(crate) fn watched(
        &self,
        sources: &[Arc<Objects>],
    ) -> Option<Result<Vec<Arc<Document>>, String>> {
        Some(match &*sources.iter().find_map(|source| source.collections.get(self))?.read() {
            Collection::Loaded { objects, .. } => Ok(objects.values().cloned().collect()),
            Collection::NoSuchKind => Ok(Vec::new()),
            Collection::Unavailable(why) => Err(why.clone()),
        })
    }

    /// The object of this name, from the cluster or else from the files.
    pub(crate) fn find_one(&self, sources: &[Arc<Objects>]) -> Result<Arc<Document>, String> {
        let watched = self.watched(sources).transpose()?.and_then(|mut found| found.pop());
        let in_files = || {
            let mut all = Self::all(&self.kind.api_version, &self.kind.kind)
                .watched(sources)?
                .ok()?
                .into_iter();
            all.find(|object| object.root().at(&["metadata", "name"]).as_str() == Some(&self.name))
        };
        watched
            .or_else(in_files)
            .ok_or_else(|| format!("there is no {} {}", self.kind.kind, self.name))
    }
}

/// What a query has found.
#[derive(Debug)]
pub enum Collection {
    /// By namespace and name. The namespace is empty for an object that has none.
    Loaded { namespaced: bool, objects: BTreeMap<(String, String), Arc<Document>> },
    /// The cluster has no such kind.
    NoSuchKind,
    /// They cannot be read just now, and why.
    Unavailable(String),
}
