//! The objects that policies look up: Namespaces, parameters and custom kinds' definitions.

use std::{collections::BTreeMap, fmt, sync::Arc};

use foldhash::HashMap;
use parking_lot::RwLock;
use usher_cel::json::Document;
use usher_proto::policy::ParamKind;

use crate::kubernetes::{Selector, resources::Resources, schema::Schemas};

/// Filled once from files, or kept current from a cluster.
#[derive(Debug, Default)]
pub struct ObjectCache {
    /// Its collections hold whole kinds, all of which the policies' own author wrote.
    pub from_files: bool,
    pub namespaces: RwLock<HashMap<String, Arc<Document>>>,
    pub stores: HashMap<ObjectQuery, Arc<RwLock<Store>>>,
    pub schemas: RwLock<Schemas>,
    pub resources: RwLock<Resources>,
}

/// The objects that a policy needs, and no more. Empty fields select all.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ObjectQuery {
    pub kind: ParamKind,
    pub namespace: String,
    pub name: String,
    pub labels: Selector,
}

impl ObjectQuery {
    pub fn all(api_version: &str, kind: &str) -> Self {
        let kind = ParamKind { api_version: api_version.into(), kind: kind.into() };
        Self { kind, namespace: String::new(), name: String::new(), labels: Selector::default() }
    }

    pub(crate) fn one(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), ..Self::all(api_version, kind) }
    }

    /// What a watch on this very query has found, if there is one.
    pub(crate) fn watched(
        &self,
        sources: &[Arc<ObjectCache>],
    ) -> Option<Result<Vec<Arc<Document>>, String>> {
        Some(match &*sources.iter().find_map(|source| source.stores.get(self))?.read() {
            Store::Loaded { objects, .. } => Ok(objects.values().cloned().collect()),
            Store::NoSuchKind => Ok(Vec::new()),
            Store::Unavailable(why) => Err(why.clone()),
        })
    }

    /// The object of this name, from the cluster or else from the files. A file may leave the
    /// namespace out.
    pub(crate) fn find_one(&self, sources: &[Arc<ObjectCache>]) -> Result<Arc<Document>, String> {
        let watched = self.watched(sources).transpose()?.and_then(|mut found| found.pop());
        let whole_kind = || Self::all(&self.kind.api_version, &self.kind.kind);
        let in_files = |files: &Arc<ObjectCache>| {
            let store = files.stores.get(&whole_kind())?.read();
            let Store::Loaded { objects, .. } = &*store else { return None };
            let is_wanted = |(namespace, name): &(String, String)| {
                *name == self.name
                    && (*namespace == self.namespace
                        || namespace.is_empty()
                        || self.namespace.is_empty())
            };
            objects.iter().find(|(key, _)| is_wanted(key)).map(|(_, object)| object.clone())
        };
        watched
            .or_else(|| sources.iter().filter(|source| source.from_files).find_map(in_files))
            .ok_or_else(|| format!("there is no {self}"))
    }
}

/// As messages name it: `ConfigMap usher/limits`, or `ConfigMap with the labels a in (b) in usher`.
impl fmt::Display for ObjectQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind: ParamKind { kind, .. }, namespace, name, labels } = self;
        match (namespace.as_str(), name.as_str()) {
            (_, "") => {
                f.write_str(kind)?;
                if !labels.is_empty() {
                    write!(f, " with the labels {labels}")?;
                }
                if namespace.is_empty() { Ok(()) } else { write!(f, " in {namespace}") }
            }
            ("", _) => write!(f, "{kind} {name}"),
            _ => write!(f, "{kind} {namespace}/{name}"),
        }
    }
}

/// What a query has found.
#[derive(Debug)]
pub enum Store {
    /// By namespace and name. The namespace is empty for an object that has none.
    Loaded { namespaced: bool, objects: BTreeMap<(String, String), Arc<Document>> },
    /// The cluster has no such kind.
    NoSuchKind,
    /// They cannot be read just now, and why.
    Unavailable(String),
}
