//! What the stored objects hold, and which reservations that settles. This is the leader's half
//! of keeping a ledger: no I/O, and no clock.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashSet;
use usher_proto::capacity::{Amount, LedgerStatus, Reservation};

use super::reserved;

/// A deletion that is forgotten only leaves its reservation to expire.
const DELETIONS_KEPT: usize = 4096;

/// An object's namespace and name.
pub type Key = (String, String);

/// Tells one pool's amounts from another's, where several count the same objects.
pub type PoolId = u64;

/// One stored object, and how much it holds of each pool that it is part of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectUsage {
    pub uid: Box<str>,
    pub version: u64,
    pub amounts: Box<[(PoolId, Amount)]>,
}

/// What the stored objects of one resource hold, for all pools together.
#[derive(Clone, Default)]
pub struct Usage {
    /// The resourceVersion that it is current at. 0 for a kind that the cluster does not have.
    version: u64,
    objects: BTreeMap<Key, ObjectUsage>,
    /// The amounts in use, by pool and namespace.
    sums: BTreeMap<PoolId, BTreeMap<String, Amount>>,
    deleted: VecDeque<Box<str>>,
}

impl Usage {
    pub fn new(objects: BTreeMap<Key, ObjectUsage>, version: u64) -> Self {
        let mut usage = Self { version, ..Self::default() };
        for ((namespace, _), holding) in &objects {
            usage.change_sums(namespace, holding, |sum, amount| sum + amount);
        }
        Self { objects, ..usage }
    }

    /// Records what an object uses now. `holding` is `None` if the object has gone.
    pub fn update(&mut self, key: Key, holding: Option<ObjectUsage>, version: u64) {
        if let Some(old) = self.objects.remove(&key) {
            self.change_sums(&key.0, &old, Amount::saturating_sub);
            self.deleted.extend(holding.is_none().then_some(old.uid));
            self.deleted.drain(..self.deleted.len().saturating_sub(DELETIONS_KEPT));
        }
        if let Some(new) = holding {
            self.change_sums(&key.0, &new, |sum, amount| sum + amount);
            self.objects.insert(key, new);
        }
        self.version = version;
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// The amount of each object that is part of a pool.
    pub fn amounts(&self, pool: PoolId) -> impl Iterator<Item = Amount> {
        let amounts = self.objects.values().flat_map(|holding| &holding.amounts);
        amounts.filter(move |(of, _)| *of == pool).map(|(_, amount)| *amount)
    }

    fn change_sums(
        &mut self,
        namespace: &str,
        holding: &ObjectUsage,
        change: fn(Amount, Amount) -> Amount,
    ) {
        for (pool, amount) in &holding.amounts {
            let sums = self.sums.entry(*pool).or_default();
            let sum = change(sums.remove(namespace).unwrap_or_default(), *amount);
            sums.extend((sum != Amount::ZERO).then(|| (namespace.to_owned(), sum)));
        }
    }
}

/// One pool's view of the resources that it counts.
pub struct UsageIndex<'a> {
    pub pool: PoolId,
    /// The usage of each counted resource, by `plural.group`.
    pub resources: BTreeMap<&'a str, &'a Usage>,
}

impl UsageIndex<'_> {
    /// The ledger with this tally's sum, less the reservations that the sum now includes and those
    /// that have `lapsed`. `None` if the ledger has been written from a newer view than this.
    pub fn settle(
        &self,
        ledger: &LedgerStatus,
        counts_namespace: impl Fn(&str) -> bool,
        lapsed: &HashSet<String>,
    ) -> Option<LedgerStatus> {
        let mut next = ledger.clone();
        for (resource, counted) in self.resources.iter().filter(|(_, counted)| counted.version != 0)
        {
            let recorded = next
                .observed_resource_versions
                .insert((*resource).to_owned(), counted.version.to_string());
            (recorded.is_none_or(|recorded| number(&recorded) <= counted.version)).then_some(())?;
        }
        next.observed_resource_version = next
            .observed_resource_versions
            .values()
            .map(|v| number(v))
            .max()
            .unwrap_or_default()
            .to_string();
        let sums = self.resources.values().filter_map(|usage| usage.sums.get(&self.pool)).flatten();
        next.used =
            sums.filter(|(namespace, _)| counts_namespace(namespace)).map(|(_, sum)| *sum).sum();
        next.reservations
            .retain(|reservation| !self.includes(reservation) && !lapsed.contains(&reservation.id));
        next.reserved = reserved(&next.reservations);
        Some(next)
    }

    /// Whether a reservation's write has been counted. This goes by version, never by amount: after
    /// 8, 2, 8 a lagging view would take the old 8 for the new.
    fn includes(&self, reservation: &Reservation) -> bool {
        let Some(counted) = self.resources.get(reservation.resource.as_str()) else { return false };
        let from = number(&reservation.resource_version);
        match counted.objects.get(&(reservation.namespace.clone(), reservation.name.clone())) {
            Some(holding) if *holding.uid == reservation.uid => holding.version > from,
            _ if from != 0 => counted.version >= from,
            _ => counted.deleted.iter().rev().any(|uid| **uid == reservation.uid),
        }
    }
}

/// Whether a reservation's write was never stored, given the uid and version from a consistent read
/// made after its last chance. A write that was stored is left for the count to catch up with.
pub fn has_expired(reservation: &Reservation, stored: Option<(&str, u64)>) -> bool {
    stored.is_none_or(|(uid, version)| {
        uid != reservation.uid || version <= number(&reservation.resource_version)
    })
}

fn number(version: &str) -> u64 {
    version.parse().unwrap_or_default()
}
