//! The other objects in policy files: Namespaces, parameters and CustomResourceDefinitions.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};
use usher_cel::json::Document;

use super::{bundle::Located, document::FileError};
use crate::{
    matching::NAME_LABEL,
    objects::{ObjectCache, ObjectQuery, Store},
    policy::Policy,
};

pub(super) fn gather(
    others: &[Located<'_>],
    policies: &[(&Located<'_>, Arc<Policy>)],
    has_cluster: bool,
    notes: &mut Vec<FileError>,
) -> Result<ObjectCache, FileError> {
    let mut objects = ObjectCache { from_files: true, ..ObjectCache::default() };
    for source in others {
        let manifest = &source.manifest;
        let value = &source.manifest.value;
        let query = ObjectQuery::all(manifest.text("/apiVersion"), manifest.text("/kind"));
        let described = objects.describe(value).map_err(|cause| source.say(cause))?;
        if !policies
            .iter()
            .any(|(_, policy)| policy.queries().iter().any(|needed| needed.kind == query.kind))
        {
            if !described && query.kind.kind != "Kustomization" {
                notes.push(
                    source.say("is neither a policy nor a policy's parameter, and is ignored"),
                );
            }
            continue;
        }
        let document = Arc::new(Document::from_value(value).map_err(|error| source.say(error))?);
        let empty =
            || Arc::new(Store::Loaded { namespaced: false, objects: BTreeMap::new() }.into());
        if let Store::Loaded { namespaced, objects } =
            &mut *objects.stores.entry(query).or_insert_with(empty).write()
        {
            let namespace = manifest.text("/metadata/namespace");
            *namespaced |= !namespace.is_empty();
            if objects.insert((namespace.into(), source.name().into()), document).is_some() {
                return Err(source.say("is defined twice"));
            }
        }
    }
    for (source, policy) in policies.iter().filter(|_| !has_cluster) {
        notes.extend(blind_spots(policy, &objects).into_iter().map(|note| source.say(note)));
    }
    Ok(objects)
}

/// What a policy would look up in a cluster, and may not find in files.
fn blind_spots(policy: &Policy, objects: &ObjectCache) -> Vec<String> {
    let mut notes = Vec::new();
    if policy.matcher.reads_namespace_labels() || policy.reads_namespace {
        notes.push(format!(
            "looks at namespaces' labels; without a cluster, a namespace that no file describes has only {NAME_LABEL}"
        ));
    }
    if let (Some(kind), Some(reference)) = (&policy.spec.param_kind, &policy.spec.param_ref) {
        let params = objects.stores.get(&ObjectQuery::all(&kind.api_version, &kind.kind));
        match (params, reference.name.as_deref().filter(|name| !name.is_empty())) {
            (None, _) => notes
                .push(format!("takes parameters of kind {:?}, and no file holds one", kind.kind)),
            (Some(params), Some(name)) if lacks(&params.read(), name) => {
                notes.push(format!("takes the parameter {name:?}, and no file holds it"))
            }
            _ => {}
        }
    }
    if policy.capacity().is_some() {
        notes.push(
            "counts capacity, which needs a cluster: without one, growth cannot be judged".into(),
        );
    }
    notes
}

fn lacks(params: &Store, name: &str) -> bool {
    matches!(params, Store::Loaded { objects, .. } if objects.keys().all(|key| key.1 != name))
}

impl ObjectCache {
    /// Takes note of a Namespace or a CustomResourceDefinition. False for anything else.
    pub fn describe(&self, object: &Value) -> Result<bool, String> {
        match (object["apiVersion"].as_str(), object["kind"].as_str()) {
            (Some("v1"), Some("Namespace")) => {
                let name = object["metadata"]["name"].as_str().ok_or("metadata.name is missing")?;
                let mut namespace = object.clone();
                let labels = &mut namespace["metadata"]["labels"];
                if !labels.is_null()
                    && !labels.as_object().is_some_and(|l| l.values().all(Value::is_string))
                {
                    return Err(
                        "metadata.labels must hold text only; put true and numbers in quotes"
                            .into(),
                    );
                }
                labels[NAME_LABEL] = json!(name);
                let document =
                    Document::from_value(&namespace).map_err(|error| error.to_string())?;
                self.namespaces.write().insert(name.to_owned(), Arc::new(document));
            }
            (Some("apiextensions.k8s.io/v1"), Some("CustomResourceDefinition")) => {
                self.schemas.write().add_definition(object);
                self.resources.write().add_definition(object);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}
