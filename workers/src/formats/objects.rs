//! The other objects in policy files: Namespaces, parameters and CustomResourceDefinitions.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashSet;
use usher_cel::json::Document;

use super::document::{FileError, Located};
use crate::{
    kubernetes::names::NAME_LABEL,
    objects::{ObjectCache, ObjectQuery, Store},
    policy::{Policy, params::Params},
};

/// The cache of those `documents` that policies may look up. Each of the others gets a note.
pub(super) fn gather(
    documents: &[Located<'_>],
    policies: &[(&Located<'_>, Policy)],
    has_cluster: bool,
    notes: &mut Vec<FileError>,
) -> Result<ObjectCache, FileError> {
    let mut cache = ObjectCache { from_files: true, ..ObjectCache::default() };
    let queries = policies.iter().flat_map(|(_, policy)| policy.queries());
    let wanted = HashSet::from_iter(queries.map(|query| &query.kind));
    for document in documents {
        let manifest = &document.manifest;
        let query = ObjectQuery::all(manifest.text("/apiVersion"), document.kind());
        let is_described = cache.describe(&manifest.value).map_err(|it| document.error(it))?;
        if wanted.contains(&query.kind) {
            add(document, query, &mut cache)?;
        } else if !is_described && document.kind() != "Kustomization" {
            notes.push(
                document.error("is neither a policy nor a policy's parameter, and is ignored"),
            );
        }
    }
    for (document, policy) in policies.iter().filter(|_| !has_cluster) {
        notes.extend(blind_spots(policy, &cache).map(|note| document.error(note)));
    }
    Ok(cache)
}

fn add(
    document: &Located<'_>,
    kind: ObjectQuery,
    cache: &mut ObjectCache,
) -> Result<(), FileError> {
    let object = Document::from_value(&document.manifest.value).map_err(|it| document.error(it))?;
    let empty = || Arc::new(Store::Loaded { namespaced: false, objects: BTreeMap::new() }.into());
    let store = cache.stores.entry(kind).or_insert_with(empty);
    if let Store::Loaded { namespaced, objects } = &mut *store.write() {
        let namespace = document.manifest.text("/metadata/namespace");
        *namespaced |= !namespace.is_empty();
        if objects.insert((namespace.into(), document.name().into()), Arc::new(object)).is_some() {
            return Err(document.error("is defined twice"));
        }
    }
    Ok(())
}

/// Notes on what a policy would look up in a cluster, and may not find in files.
fn blind_spots(policy: &Policy, cache: &ObjectCache) -> impl Iterator<Item = String> {
    let reads_labels = policy.matcher.reads_namespace_labels() || policy.needs.namespace;
    let labels = reads_labels.then(|| {
        format!(
            "looks at namespaces' labels; without a cluster, a namespace that no file describes has only {NAME_LABEL}"
        )
    });
    let params = policy.params.as_ref().and_then(|params| missing_params(params, cache));
    [labels, params, policy.needs.without_cluster.map(String::from)].into_iter().flatten()
}

fn missing_params(params: &Params, cache: &ObjectCache) -> Option<String> {
    let ObjectQuery { kind, name, .. } = &params.query;
    let Some(store) = params.store(cache) else {
        return Some(format!("takes parameters of kind {:?}, and no file holds one", kind.kind));
    };
    let Store::Loaded { objects, .. } = &*store.read() else { return None };
    let is_missing = !name.is_empty() && objects.keys().all(|(_, held)| held != name);
    is_missing.then(|| format!("takes the parameter {name:?}, and no file holds it"))
}
