//! The other objects in policy files: Namespaces, parameters and CustomResourceDefinitions.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashSet;
use usher_cel::json::Document;

use super::{
    Definition,
    document::{FileError, Located},
};
use crate::{
    kubernetes::resources::split_api_version,
    objects::{Described, ObjectCache, ObjectQuery, Objects, Store},
    policy::{Policy, params::Params},
};

/// The groups of other tools' policies, by how they end, with each tool's name.
const OTHER_TOOLS: [(&str, &str); 2] = [("gatekeeper.sh", "Gatekeeper"), ("kyverno.io", "Kyverno")];

/// The cache of those `documents` that policies may look up. Each of the others gets a note.
pub(super) fn gather(
    documents: &[Located],
    policies: &[Definition<'_>],
    has_cluster: bool,
    notes: &mut Vec<FileError>,
) -> Result<ObjectCache, FileError> {
    let described = Arc::new(ObjectCache { from_files: true, ..ObjectCache::default() });
    let queries = policies.iter().flat_map(|it| it.policy.queries());
    let wanted = HashSet::from_iter(queries.map(|query| &query.kind));
    let mut looked_up = Vec::new();
    for document in documents {
        let manifest = &document.manifest;
        let query = ObjectQuery::all(manifest.text("/apiVersion"), document.kind());
        let noticed = described.describe(&manifest.value).map_err(|it| document.error(it))?;
        if noticed.as_ref().is_some_and(|it| it.contradicts) {
            notes.push(document.error("is described otherwise before, and this one counts"));
        }
        if wanted.contains(&query.kind) {
            looked_up.push((document, query));
        } else if let Some(Described { misfits, .. }) = noticed {
            notes.extend(misfits.iter().map(|misfit| document.error(misfit)));
        } else if document.kind() != "Kustomization" {
            refuse_other_tools(document)?;
            notes.push(
                document.error("is neither a policy nor a policy's parameter, and is ignored"),
            );
        }
    }
    // A parameter is decoded only now, since its definition may come after it.
    let mut stores = ObjectCache::default();
    let kinds = Objects::new(vec![described.clone()]);
    for (document, query) in looked_up {
        add(document, query, &kinds, &mut stores, notes)?;
    }
    drop(kinds);
    let cache =
        ObjectCache { stores: stores.stores, ..Arc::into_inner(described).unwrap_or_default() };
    for Definition { document, policy, .. } in policies.iter().filter(|_| !has_cluster) {
        notes.extend(blind_spots(policy, &cache).map(|note| document.error(note)));
    }
    Ok(cache)
}

/// To pass over another tool's policy would admit what it refuses.
fn refuse_other_tools(document: &Located) -> Result<(), FileError> {
    let (group, _) = split_api_version(document.manifest.text("/apiVersion"));
    let is_of = |domain: &str| {
        group.strip_suffix(domain).is_some_and(|it| it.is_empty() || it.ends_with('.'))
    };
    match OTHER_TOOLS.iter().find(|(domain, _)| is_of(domain)) {
        Some((_, tool)) => Err(document.error(format!(
            "Usher does not run {tool}'s policies; write it as an AdmissionPolicy, or leave the file out"
        ))),
        None => Ok(()),
    }
}

fn add(
    document: &Located,
    kind: ObjectQuery,
    kinds: &Objects,
    cache: &mut ObjectCache,
    notes: &mut Vec<FileError>,
) -> Result<(), FileError> {
    let (mut object, misfits) =
        kinds.decode(&document.manifest.value).map_err(|it| document.error(it))?;
    notes.extend(misfits.iter().map(|misfit| document.error(misfit)));
    let resource = kinds.resource(&kind.kind.api_version, &kind.kind.kind);
    // Helm and Kustomize often give a namespace to objects that cannot have one.
    if let Some(metadata) = object["metadata"].as_object_mut()
        && resource.is_some_and(|resource| !resource.namespaced)
    {
        metadata.remove("namespace");
    }
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default().to_owned();
    let object = Document::from_value(&object).map_err(|it| document.error(it))?;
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
