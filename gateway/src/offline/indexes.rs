//! Puts the objects of the input where policies look for stored ones.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use anyhow::Result;
use serde_json::Value;
use usher_cel::json::Document;
use usher_workers::{
    admission::synthetic,
    kubernetes::resources::ResourceType,
    objects::{
        Objects,
        index::{Index, IndexSpec},
    },
};

/// Some of an engine's indexes.
pub(crate) struct Indexes {
    all: Vec<Arc<Index>>,
    /// How many objects have been given a name here.
    named: AtomicUsize,
}

impl Indexes {
    pub(super) fn new<'a>(
        specs: impl Iterator<Item = &'a Arc<IndexSpec>>,
        objects: &Objects,
    ) -> Self {
        let by_id = specs.filter_map(|spec| Some((&spec.id, objects.index(spec).ok()?.clone())));
        Self { all: BTreeMap::from_iter(by_id).into_values().collect(), named: AtomicUsize::new(0) }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(crate) fn are_for(&self, resource: &ResourceType) -> bool {
        self.all.iter().any(|index| index.is_for(resource))
    }

    /// Adds an object as it would be stored. Two with one `generateName` stay two objects.
    pub(super) fn put(
        &self,
        resource: &ResourceType,
        mut object: Value,
        is_named: bool,
    ) -> Result<()> {
        if !self.are_for(resource) || !object["metadata"].is_object() {
            return Ok(());
        } else if !is_named {
            let serial = self.named.fetch_add(1, Relaxed) + 1;
            object["metadata"]["name"] = format!("{}-{serial}", synthetic::name_of(&object)).into();
        }
        let object = Document::from_value(&object)?;
        self.all.iter().filter(|index| index.is_for(resource)).for_each(|index| index.put(&object));
        Ok(())
    }
}
