//! The indexes that Kyverno's `resource.Get` and `resource.List` read.

use std::sync::Arc;

use usher_cel::{ResourceQuery, ResourceRead};

use crate::{
    kubernetes::resources::{NamedResource, split_api_version},
    objects::{
        ObjectQuery,
        index::{Content, Entry, IndexSpec, Source, Table},
    },
    runtime::fingerprint,
};

/// All the objects of one resource.
#[derive(Debug)]
pub(crate) struct ResourceIndex {
    read: ResourceRead,
    pub(crate) index: Arc<IndexSpec>,
}

impl ResourceIndex {
    pub(crate) fn new(read: &ResourceRead) -> Self {
        let ResourceRead { api_version, resource, is_kind } = read;
        let (group, version) = split_api_version(api_version);
        let source = if *is_kind {
            Source::Kind(ObjectQuery::all(api_version, resource))
        } else {
            let versions = vec![version.to_owned()];
            Source::Resource(NamedResource {
                group: group.into(),
                plural: resource.clone(),
                versions,
            })
        };
        let index = IndexSpec {
            id: fingerprint(&("resource", api_version, resource, is_kind)),
            source,
            filter: None,
            content: Content::Whole,
            hides_data: false,
            keys_of: None,
        };
        Self { read: read.clone(), index: index.into() }
    }

    pub(super) fn answers(&self, query: &ResourceQuery<'_>) -> bool {
        let ResourceRead { api_version, resource, is_kind } = &self.read;
        api_version == query.api_version && resource == query.resource && *is_kind == query.is_kind
    }
}

/// The entries with this name, or all without one. To list, the empty namespace means all.
pub(super) fn select<'t>(
    table: &'t Table,
    namespace: &str,
    name: Option<&str>,
) -> Box<dyn Iterator<Item = &'t Arc<Entry>> + 't> {
    match name {
        Some(name) => Box::new(table.get(namespace, name).into_iter()),
        None if namespace.is_empty() => Box::new(table.all()),
        None => Box::new(table.in_namespace(namespace)),
    }
}
