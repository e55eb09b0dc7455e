//! What the stored objects hold, and which reservations that settles. The leader's half of the
//! books: no I/O, and no clock.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashSet;
use usher_proto::capacity::{Amount, LedgerStatus, Reservation};

use super::ledger::reserved;

/// A deletion that is forgotten only leaves its reservation to expire.
const DELETIONS_KEPT: usize = 4096;

/// Namespace and name.
pub type Key = (String, String);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holding {
    pub uid: Box<str>,
    pub version: u64,
    pub demand: Amount,
}

/// By resource.
#[derive(Clone, Default)]
pub struct Tally(BTreeMap<String, Counted>);

#[derive(Clone, Default)]
struct Counted {
    version: u64,
    objects: BTreeMap<Key, Holding>,
    by_namespace: BTreeMap<String, Amount>,
    deleted: VecDeque<Box<str>>,
}

impl Tally {
    pub fn resources(&self) -> usize {
        self.0.len()
    }

    pub fn replace(&mut self, resource: &str, objects: BTreeMap<Key, Holding>, version: u64) {
        let mut by_namespace = BTreeMap::<String, Amount>::new();
        for ((namespace, _), holding) in &objects {
            let sum = by_namespace.entry(namespace.clone()).or_default();
            *sum = *sum + holding.demand;
        }
        self.0.insert(
            resource.to_owned(),
            Counted { version, objects, by_namespace, deleted: VecDeque::new() },
        );
    }

    pub fn update(&mut self, resource: &str, key: Key, holding: Option<Holding>, version: u64) {
        let Some(counted) = self.0.get_mut(resource) else { return };
        let (namespace, gone, added) = (
            key.0.clone(),
            holding.is_none(),
            holding.as_ref().map_or(Amount::ZERO, |new| new.demand),
        );
        let old = match holding {
            Some(holding) => counted.objects.insert(key, holding),
            None => counted.objects.remove(&key),
        };
        let removed = old.as_ref().map_or(Amount::ZERO, |old| old.demand);
        let sum = (counted.by_namespace.remove(&namespace).unwrap_or_default() + added)
            .saturating_sub(removed);
        counted.by_namespace.extend((sum != Amount::ZERO).then_some((namespace, sum)));
        counted.deleted.extend(old.filter(|_| gone).map(|old| old.uid));
        counted.deleted.drain(..counted.deleted.len().saturating_sub(DELETIONS_KEPT));
        counted.version = version;
    }

    /// The ledger with this tally's sum, less the reservations that the sum now includes and those
    /// that have `lapsed`. `None` if the ledger has been written from a newer view than this.
    pub fn settle(
        &self,
        ledger: &LedgerStatus,
        counts_namespace: impl Fn(&str) -> bool,
        lapsed: &HashSet<String>,
    ) -> Option<LedgerStatus> {
        let mut next = ledger.clone();
        // Version 0 stands for a kind that the cluster does not have.
        for (resource, counted) in self.0.iter().filter(|(_, counted)| counted.version != 0) {
            let recorded = next
                .observed_resource_versions
                .insert(resource.clone(), counted.version.to_string());
            (recorded.is_none_or(|recorded| number(&recorded) <= counted.version)).then_some(())?;
        }
        next.observed_resource_version = next
            .observed_resource_versions
            .values()
            .map(|v| number(v))
            .max()
            .unwrap_or_default()
            .to_string();
        let sums = self.0.values().flat_map(|counted| &counted.by_namespace);
        next.used =
            sums.filter(|(namespace, _)| counts_namespace(namespace)).map(|(_, sum)| *sum).sum();
        next.reservations
            .retain(|reservation| !self.includes(reservation) && !lapsed.contains(&reservation.id));
        next.reserved = reserved(&next.reservations);
        Some(next)
    }

    /// By version, never by amount: after 8, 2, 8 a lagging view would take the old 8 for the new.
    fn includes(&self, reservation: &Reservation) -> bool {
        let (Some(counted), from) =
            (self.0.get(&reservation.resource), number(&reservation.resource_version))
        else {
            return false;
        };
        match counted.objects.get(&(reservation.namespace.clone(), reservation.name.clone())) {
            Some(holding) if *holding.uid == reservation.uid => holding.version > from,
            _ if from != 0 => counted.version >= from,
            _ => counted.deleted.iter().rev().any(|uid| **uid == reservation.uid),
        }
    }
}

/// Given the uid and version from a consistent read, made after the write can no longer land.
/// A write that did land is left for the tally to catch up with.
pub fn has_lapsed(reservation: &Reservation, stored: Option<(&str, u64)>) -> bool {
    stored.is_none_or(|(uid, version)| {
        uid != reservation.uid || version <= number(&reservation.resource_version)
    })
}

fn number(version: &str) -> u64 {
    version.parse().unwrap_or_default()
}
