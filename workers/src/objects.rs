//! The objects that policies look up: Namespaces, parameters and custom kinds' schemas.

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
    pub params: RwLock<HashMap<ParamKind, Params>>,
    pub schemas: RwLock<Schemas>,
    pub resources: RwLock<Resources>,
}

/// The objects of one parameter kind.
#[derive(Debug)]
pub enum Params {
    /// By namespace and name. The namespace is empty for an object that has none.
    Loaded { namespaced: bool, objects: BTreeMap<(String, String), Arc<Document>> },
    /// The cluster has no such kind.
    NoSuchKind,
    /// They cannot be read just now, and why.
    Unavailable(String),
}
