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
