//! What the stored objects hold, and which reservations that settles. This is the leader's half
//! of keeping a ledger: no I/O, and no clock.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashSet;
use usher_proto::capacity::{Amount, LedgerStatus, Reservation};

use super::{number, reserved};
use crate::objects::Deletions;

/// An object's namespace and name.
pub type Key = (String, String);

/// Tells one pool's amounts from another's, where several count the same objects.
pub type PoolId = u64;

/// One stored object, and how much it holds of each pool that it is part of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectUsage {
    pub uid: Box<str>,
    pub version: u64,
    pub shares: Box<[(PoolId, Share)]>,
}

/// How much of one pool an object holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Share {
    pub amount: Amount,
    /// The fields of the object that its group depends on, as JSON. `None` without groups.
    pub group_fields: Option<Arc<str>>,
}

/// Objects that are in one group, whichever that is: their namespace, and their `group_fields`.
pub type Bucket = (Arc<str>, Option<Arc<str>>);

/// What a watch has seen of the object that a reservation is for.
pub(super) struct Sighting<'a> {
    /// The version of the object with the reservation's uid. `None` if there is no such object.
    pub(super) object_version: Option<u64>,
    /// The version that the watch is current at.
    pub(super) view_version: u64,
    pub(super) deletions: &'a Deletions,
}

/// What the stored objects of one resource hold, for all pools together.
#[derive(Clone, Default)]
pub struct Usage {
    /// The resourceVersion that it is current at. 0 for a kind that the cluster does not have.
    version: u64,
    objects: BTreeMap<Key, ObjectUsage>,
    /// The amounts in use, by pool and bucket.
    sums: BTreeMap<PoolId, BTreeMap<Bucket, Amount>>,
    deletions: Deletions,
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
            if holding.is_none() {
                self.deletions.add(&old.uid);
            }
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
        let shares = self.objects.values().flat_map(|holding| &holding.shares);
        shares.filter(move |(of, _)| *of == pool).map(|(_, share)| share.amount)
    }

    fn change_sums(
        &mut self,
        namespace: &str,
        holding: &ObjectUsage,
        change: fn(Amount, Amount) -> Amount,
    ) {
        for (pool, Share { amount, group_fields }) in &holding.shares {
            let sums = self.sums.entry(*pool).or_default();
            let bucket = (namespace.into(), group_fields.clone());
            let sum = change(sums.remove(&bucket).unwrap_or_default(), *amount);
            sums.extend((sum != Amount::ZERO).then_some((bucket, sum)));
        }
    }
}

/// One pool's view of the resources that it counts.
pub struct UsageIndex<'a> {
    pub pool: PoolId,
    /// The usage of each counted resource, by `plural.group`.
    pub resources: BTreeMap<&'a str, &'a Usage>,
    /// The version of the Namespaces by which objects are sorted into groups.
    pub namespace_version: u64,
}

impl UsageIndex<'_> {
    /// The amounts in use. A bucket appears once for each resource that has objects in it.
    pub fn sums(&self) -> impl Iterator<Item = (&Bucket, &Amount)> {
        self.resources.values().filter_map(|usage| usage.sums.get(&self.pool)).flatten()
    }

    /// The ledger with `used`, which is its part of the [`sums`](Self::sums), less the reservations
    /// that this now includes and those that have `lapsed`. `None` if the ledger has been written
    /// from a newer view than this.
    pub fn settle(
        &self,
        ledger: &LedgerStatus,
        used: Amount,
        lapsed: &HashSet<String>,
    ) -> Option<LedgerStatus> {
        (number(&ledger.observed_namespace_version) <= self.namespace_version).then_some(())?;
        let mut next = LedgerStatus { used, reservations: Vec::new(), ..ledger.clone() };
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
        for held in ledger.reservations.iter().filter(|held| !lapsed.contains(&held.id)) {
            if !self.includes(held) {
                next.reservations.push(held.clone());
            } else if number(&held.namespace_version) > number(&next.observed_namespace_version) {
                next.observed_namespace_version.clone_from(&held.namespace_version);
            }
        }
        next.reserved = reserved(&next.reservations);
        Some(next)
    }

    /// Whether a reservation's write has been counted, and in its group. An object in a Namespace
    /// that this view has yet to see is in none.
    fn includes(&self, held: &Reservation) -> bool {
        let Some(usage) = self.resources.get(held.resource.as_str()) else { return false };
        let stored = usage.objects.get(&(held.namespace.clone(), held.name.clone()));
        let sighting = Sighting {
            object_version: stored.filter(|it| *it.uid == held.uid).map(|it| it.version),
            view_version: usage.version,
            deletions: &usage.deletions,
        };
        number(&held.namespace_version) <= self.namespace_version && is_settled(held, &sighting)
    }
}

/// Whether a watch has seen a reservation's write, or what came after it. This goes by version, never
/// by amount: after 8, 2, 8 a lagging view would take the old 8 for the new.
pub(super) fn is_settled(held: &Reservation, seen: &Sighting<'_>) -> bool {
    let from = number(&held.resource_version);
    match seen.object_version {
        Some(version) => version > from,
        None if from != 0 => seen.view_version >= from,
        None => seen.deletions.contains(&held.uid),
    }
}

/// Whether a reservation's write was never stored, given the uid and version from a consistent read
/// made after its last chance. A write that was stored is left for the count to catch up with.
pub fn has_expired(reservation: &Reservation, stored: Option<(&str, u64)>) -> bool {
    stored.is_none_or(|(uid, version)| {
        uid != reservation.uid || version <= number(&reservation.resource_version)
    })
}
