//! The other objects in policy files: Namespaces, CustomResourceDefinitions, and what policies look up.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashSet;
use serde_json::Value;
use usher_cel::json::Document;

use super::document::{FileError, Located};
use crate::{
    kubernetes::resources::{Resources, split_api_version},
    objects::{
        Described, ObjectCache, ObjectQuery, Objects, Store,
        index::{Index, IndexError, Source},
    },
    policy::{Policy, params::Params},
};

/// The cache of those `documents` that policies may look up. Each of the others gets a note.
pub(super) fn gather(
    documents: &[Located],
    policies: &[(&Located, &Policy)],
    has_cluster: bool,
    notes: &mut Vec<FileError>,
) -> Result<ObjectCache, FileError> {
    let described = Arc::new(ObjectCache { from_files: true, ..ObjectCache::default() });
    let queries = policies.iter().flat_map(|(_, policy)| policy.queries());
    let wanted = HashSet::from_iter(queries.map(|query| &query.kind));
    let mut noticed = Vec::new();
    for document in documents {
        let found =
            described.describe(&document.manifest.value).map_err(|it| document.error(it))?;
        if found.as_ref().is_some_and(|it| it.contradicts) {
            notes.push(document.error("is described otherwise before, and this one counts"));
        }
        noticed.push(found);
    }
    let mut cache = ObjectCache::default();
    for spec in policies.iter().flat_map(|(_, policy)| policy.indexes()) {
        cache.indexes.entry(spec.id.clone()).or_insert_with(|| Arc::new(Index::empty(spec)));
    }
    // An object is decoded only now, since its definition may come after it.
    let kinds = Objects::new(vec![described.clone()]);
    for (document, noticed) in documents.iter().zip(noticed) {
        let query = ObjectQuery::all(document.manifest.text("/apiVersion"), document.kind());
        let resource = kinds.resource_of(&document.manifest.value);
        let indexes = Vec::from_iter(cache.indexes.values().filter(|it| it.is_for(&resource)));
        if wanted.contains(&query.kind) || !indexes.is_empty() {
            let object = decode(document, &kinds, notes)?;
            index(document, &object, resource.namespaced, &indexes)?;
            store(document, &object, query, &mut cache)?;
        } else if let Some(Described { misfits, .. }) = noticed {
            notes.extend(misfits.iter().map(|misfit| document.error(misfit)));
        } else if document.kind() != "Kustomization" {
            notes.push(
                document.error("is neither a policy nor a policy's parameter, and is ignored"),
            );
        }
    }
    for index in cache.indexes.values().filter(|it| it.is_empty() && is_misspelt(&it.spec.source)) {
        index.fail(IndexError::NoSuchKind(index.spec.source.to_string()));
    }
    drop(kinds);
    let ObjectCache { stores, indexes, .. } = cache;
    let cache = ObjectCache { stores, indexes, ..Arc::into_inner(described).unwrap_or_default() };
    for (document, policy) in policies.iter().filter(|_| !has_cluster) {
        notes.extend(blind_spots(policy, &cache).map(|note| document.error(note)));
    }
    Ok(cache)
}

/// Whether a lookup names a group of Kubernetes' own, and a kind that the group does not have.
fn is_misspelt(source: &Source) -> bool {
    let Source::Kind(ObjectQuery { kind, .. }) = source else { return false };
    let (group, _) = split_api_version(&kind.api_version);
    let mut built_in = Resources::built_in().endpoints.iter().map(|endpoint| &endpoint.resource);
    !group.contains('.') && !built_in.any(|it| it.group == group && it.kind == kind.kind)
}

fn decode(
    document: &Located,
    kinds: &Objects,
    notes: &mut Vec<FileError>,
) -> Result<Value, FileError> {
    let manifest = &document.manifest.value;
    let (mut object, misfits) = kinds.decode(manifest).map_err(|it| document.error(it))?;
    notes.extend(misfits.iter().map(|misfit| document.error(misfit)));
    // Helm and Kustomize often give a namespace to objects that cannot have one.
    if let Some(metadata) = object["metadata"].as_object_mut()
        && !kinds.resource_of(manifest).namespaced
    {
        metadata.remove("namespace");
    }
    Ok(object)
}

/// Adds an object to `indexes`. One that names no namespace is where kubectl would put it.
fn index(
    document: &Located,
    object: &Value,
    is_namespaced: bool,
    indexes: &[&Arc<Index>],
) -> Result<(), FileError> {
    let mut object = object.clone();
    if let Some(metadata) = object["metadata"].as_object_mut().filter(|_| is_namespaced) {
        metadata.entry("namespace").or_insert_with(|| "default".into());
    }
    let object = Document::from_value(&object).map_err(|it| document.error(it))?;
    indexes.iter().for_each(|index| index.put(&object));
    Ok(())
}

fn store(
    document: &Located,
    object: &Value,
    kind: ObjectQuery,
    cache: &mut ObjectCache,
) -> Result<(), FileError> {
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default().to_owned();
    let object = Document::from_value(object).map_err(|it| document.error(it))?;
    let empty = || Arc::new(Store::Loaded { namespaced: false, objects: BTreeMap::new() }.into());
    let store = cache.stores.entry(kind).or_insert_with(empty);
    if let Store::Loaded { namespaced, objects } = &mut *store.write() {
        *namespaced |= !namespace.is_empty();
        if objects.insert((namespace, document.name().into()), Arc::new(object)).is_some() {
            return Err(document.error("is defined twice"));
        }
    }
    Ok(())
}

/// Notes on what a policy would look up in a cluster, and does not find in files.
fn blind_spots(policy: &Policy, cache: &ObjectCache) -> impl Iterator<Item = String> {
    let params = policy.params.as_ref().and_then(|params| missing_params(params, cache));
    [params, policy.needs.without_cluster.map(String::from)].into_iter().flatten()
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
