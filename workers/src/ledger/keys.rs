//! Whether an object may take some unique keys. No I/O, and no clock.
//!
//! A key is free if no object in the index holds it, and no write in flight has reserved it. A
//! reservation leaves the ledger once some replica's index has its object, and that object's version
//! is then recorded. So an index that has reached the recorded version has every key that has left.
//!
//! The version is that of an object, never that of a list. Every watch of the resource is sent that
//! very event, so a lagging index catches up without waiting for a bookmark.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use usher_proto::{
    capacity::{LedgerStatus, LedgerType, Reservation},
    unique::SharedWithin,
};

use super::{
    ReserveResult, number,
    reserve::MAX_RESERVATIONS,
    usage::{Sighting, is_settled},
};
use crate::{
    kubernetes::Selector,
    objects::{
        Objects,
        index::{Entry, Index, IndexError},
    },
};

/// The `policyHash` of every open ledger of keys. Each reservation has the hash of its own policy's
/// version instead, so that an edit of the policy does not close the ledger.
pub const KEYS_HASH: &str = "keys";
/// With the limit on reservations, this keeps the ledger below what etcd will take.
const MAX_RESERVED_KEYS: usize = 20_000;
/// How many taken keys one answer names.
const MAX_HOLDERS: usize = 5;

/// The stored objects among which keys must be unique, as this replica sees them.
pub struct KeySpace {
    /// The index of each resource, by `plural.group`.
    pub indexes: BTreeMap<String, Arc<Index>>,
    pub(crate) shared_within: SharedWithin,
    /// The namespaces whose objects count.
    pub(crate) namespaces: Selector,
    pub(crate) objects: Objects,
}

/// A stored object that holds a key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    /// The key's hash.
    pub key: String,
    /// As `plural.group`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub version: u64,
}

impl KeySpace {
    /// A holder for each of the first few wanted keys that are taken. It is one in the wanted
    /// object's own namespace if there is any.
    pub fn holders(&self, wanted: &Reservation) -> Result<Vec<Holder>, IndexError> {
        let mut holders: BTreeMap<&str, Holder> = BTreeMap::new();
        for (resource, index) in &self.indexes {
            let table = match index.read() {
                Err(IndexError::NoSuchKind(_)) => continue,
                table => table?,
            };
            for key in &wanted.keys {
                let rivals =
                    table.with_key(key).iter().filter(|it| self.is_rival(resource, it, wanted));
                let Some(rival) = rivals.min_by_key(|it| it.place().0 != wanted.namespace) else {
                    continue;
                };
                let (namespace, name) = rival.place();
                if holders.len() < MAX_HOLDERS
                    && (namespace == wanted.namespace || !holders.contains_key(key.as_str()))
                {
                    let [resource, namespace, name] = [resource, namespace, name].map(String::from);
                    holders.insert(
                        key,
                        Holder {
                            key: key.clone(),
                            resource,
                            namespace,
                            name,
                            version: rival.version,
                        },
                    );
                }
            }
        }
        Ok(holders.into_values().collect())
    }

    /// Adds the reservation to the ledger if all of its keys are free.
    pub fn reserve(&self, ledger: &mut LedgerStatus, wanted: &Reservation) -> ReserveResult {
        if ledger.kind != Some(LedgerType::Keys) || ledger.policy_hash != KEYS_HASH {
            return ReserveResult::Unbuilt;
        } else if ledger.recovering {
            return ReserveResult::Recovering;
        }
        // The index only moves forward, so what is read after this test is at least as new.
        let has_resource = self.indexes.get(&wanted.resource).is_some_and(|it| it.check().is_ok());
        if !has_resource || !self.is_as_new_as(ledger) {
            return ReserveResult::Behind;
        }
        match self.holders(wanted) {
            Ok(holders) if holders.is_empty() => {}
            Ok(holders) => return ReserveResult::KeysTaken(holders),
            Err(_) => return ReserveResult::Behind,
        }
        if ledger.reservations.contains(wanted) {
            return ReserveResult::Granted;
        } else if let Some(key) = self.reserved_key(&ledger.reservations, wanted) {
            return ReserveResult::KeyReserved(key.clone());
        }
        ledger.reservations.push(wanted.clone());
        ReserveResult::Granted
    }

    /// Removes the reservations whose writes the index has seen, and those that have `lapsed`.
    pub fn settle(&self, ledger: &mut LedgerStatus, lapsed: &HashSet<String>) {
        for held in std::mem::take(&mut ledger.reservations) {
            match self.settled_at(&held) {
                Some(version) => observe(ledger, &held.resource, version),
                None if lapsed.contains(&held.id) => {}
                None => ledger.reservations.push(held),
            }
        }
    }

    /// Whether every index has reached the version that the ledger has recorded for its resource.
    pub fn is_as_new_as(&self, ledger: &LedgerStatus) -> bool {
        self.indexes.iter().all(|(resource, index)| {
            let recorded =
                ledger.observed_resource_versions.get(resource).map_or(0, |it| number(it));
            match index.read() {
                Ok(table) => !table.is_interrupted && table.version >= recorded,
                Err(error) => matches!(error, IndexError::NoSuchKind(_)) && recorded == 0,
            }
        })
    }

    /// The version of the object that a reservation's write has made, or 0 if the object has gone
    /// and holds nothing. `None` if the index has not seen the write.
    fn settled_at(&self, held: &Reservation) -> Option<u64> {
        let table =
            self.indexes.get(&held.resource)?.read().ok().filter(|it| !it.is_interrupted)?;
        let entry = table.get(&held.namespace, &held.name).filter(|it| *it.uid == held.uid);
        let object_version = entry.map(|entry| entry.version);
        let sighting =
            Sighting { object_version, view_version: table.version, deletions: &table.deletions };
        is_settled(held, &sighting).then(|| object_version.unwrap_or_default())
    }

    /// One of the wanted keys that a write in flight may take.
    fn reserved_key<'a>(&self, all: &[Reservation], wanted: &'a Reservation) -> Option<&'a String> {
        let keys_reserved: usize = all.iter().map(|held| held.keys.len()).sum();
        // Under another version of the policy, a write's keys say nothing of those that it takes.
        if all.iter().any(|held| held.keys_hash != wanted.keys_hash)
            || all.len() >= MAX_RESERVATIONS
            || keys_reserved + wanted.keys.len() > MAX_RESERVED_KEYS
        {
            return wanted.keys.first();
        }
        let rivals = all
            .iter()
            .filter(|held| !self.may_share(&held.resource, (&held.namespace, &held.name), wanted));
        let mut keys = rivals.flat_map(|held| &held.keys);
        keys.find_map(|key| wanted.keys.get(wanted.keys.binary_search(key).ok()?))
    }

    fn is_rival(&self, resource: &str, entry: &Entry, wanted: &Reservation) -> bool {
        // The objects in a namespace that is not known yet count, to be safe.
        let counts = |namespace: &str| {
            self.namespaces.is_empty()
                || self
                    .objects
                    .namespace(namespace)
                    .is_none_or(|it| self.namespaces.matches_object(it.root()))
        };
        !self.may_share(resource, entry.place(), wanted) && counts(entry.place().0)
    }

    /// Whether the object of this resource, namespace and name may hold a key beside the wanted
    /// one. Two objects of one name never exist together, whatever their uids.
    fn may_share(
        &self,
        resource: &str,
        (namespace, name): (&str, &str),
        wanted: &Reservation,
    ) -> bool {
        let shares_namespace =
            self.shared_within == SharedWithin::Namespace && !namespace.is_empty();
        namespace == wanted.namespace
            && (shares_namespace || (resource == wanted.resource && name == wanted.name))
    }
}

/// Records that an index must have reached `version` of a resource before it may grant a key.
pub fn observe(ledger: &mut LedgerStatus, resource: &str, version: u64) {
    let recorded = ledger.observed_resource_versions.entry(resource.to_owned()).or_default();
    *recorded = number(recorded).max(version).to_string();
    ledger.observed_resource_version =
        number(&ledger.observed_resource_version).max(version).to_string();
}
