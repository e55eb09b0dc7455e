//! The entries of an index that has been filled, by name and by key.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use foldhash::HashMap;

use super::entry::{Entry, id_of};
use crate::objects::Deletions;

#[derive(Default)]
pub(crate) struct Table {
    by_id: BTreeMap<Arc<str>, Arc<Entry>>,
    /// The entries that have each key, in the order of `by_id`.
    by_key: HashMap<Arc<str>, Vec<Arc<Entry>>>,
    /// The entries whose keys could not be worked out.
    failed: BTreeMap<Arc<str>, Arc<Entry>>,
    /// The resourceVersion of the last list or event.
    pub(crate) version: u64,
    /// Whether the watch has broken off since. etcd may then have gone back to an earlier version.
    pub(crate) is_interrupted: bool,
    pub(crate) deletions: Deletions,
}

impl Table {
    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.by_id.values()
    }

    pub(crate) fn in_namespace(
        &self,
        namespace: &str,
    ) -> impl Iterator<Item = &Arc<Entry>> + use<'_> {
        let prefix = id_of(namespace, "");
        let from = self.by_id.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        from.take_while(move |(id, _)| id.starts_with(&prefix)).map(|(_, entry)| entry)
    }

    pub(crate) fn first_of_each_namespace(&self) -> impl Iterator<Item = &Arc<Entry>> {
        std::iter::successors(self.all().next(), |entry| {
            // `0` follows `/`, so this is past every id in the entry's namespace.
            let past = format!("{}0", entry.place().0);
            let later = (Bound::Included(past.as_str()), Bound::Unbounded);
            self.by_id.range::<str, _>(later).map(|(_, entry)| entry).next()
        })
    }

    pub(crate) fn get(&self, namespace: &str, name: &str) -> Option<&Arc<Entry>> {
        self.by_id.get(id_of(namespace, name).as_str())
    }

    pub(crate) fn with_key(&self, key: &str) -> &[Arc<Entry>] {
        self.by_key.get(key).map_or(&[], Vec::as_slice)
    }

    pub(super) fn first_failed(&self) -> Option<&Arc<Entry>> {
        self.failed.values().next()
    }

    pub(super) fn insert(&mut self, entry: Arc<Entry>) {
        self.remove(&entry.id);
        for key in entry.keys.iter().flatten() {
            let holders = self.by_key.entry(key.clone()).or_insert_with(|| Vec::with_capacity(1));
            holders.insert(holders.partition_point(|other| other.id < entry.id), entry.clone());
        }
        if entry.keys.is_err() {
            self.failed.insert(entry.id.clone(), entry.clone());
        }
        self.by_id.insert(entry.id.clone(), entry);
    }

    pub(super) fn remove(&mut self, id: &str) -> Option<Arc<Entry>> {
        let entry = self.by_id.remove(id)?;
        self.failed.remove(id);
        for key in entry.keys.iter().flatten() {
            let Some(holders) = self.by_key.get_mut(key) else { continue };
            if let Ok(position) = holders.binary_search_by(|other| other.id.cmp(&entry.id)) {
                holders.remove(position);
            }
            if holders.is_empty() {
                self.by_key.remove(key);
            }
        }
        Some(entry)
    }
}
