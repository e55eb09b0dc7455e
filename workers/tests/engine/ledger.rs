//! The ledger's logic against an API server, workers and two leaders that all act at random.

use std::collections::BTreeMap;

use fastrand::Rng;
use foldhash::HashSet;
use usher_proto::capacity::{Amount, LedgerStatus, Reservation};
use usher_workers::ledger::{
    self, ReserveResult,
    usage::{Key, ObjectUsage, Share, Usage, UsageIndex, has_expired},
};

const POOL: u64 = 7;
const CAPACITY: u32 = 18;
/// In steps: a write lands within the first or never, and its reservation is kept for the second.
const WRITE_LIMIT: u32 = 34;
const EXPIRY: u32 = 45;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    SettlesByAmount,
    WritesOlderSums,
    ExpiresWithoutReading,
    GrantsLostSwaps,
}

fn amount(units: u32) -> Amount {
    Amount::from_millis(i128::from(units) * 1000).unwrap()
}

fn demand_of(holding: &ObjectUsage) -> Amount {
    holding.shares[0].1.amount
}

fn key(reservation: &Reservation) -> Key {
    (String::new(), reservation.name.clone())
}

/// One that its admission has let through.
struct Write {
    intent: Reservation,
    demand: Amount,
    admitted_at: u32,
}

#[derive(Default)]
struct Leader {
    usage: Usage,
    events_seen: usize,
    first_seen: BTreeMap<String, u32>,
    lapsed: HashSet<String>,
}

#[derive(Default)]
struct World {
    flaw: Option<Flaw>,
    now: u32,
    objects: BTreeMap<Key, ObjectUsage>,
    /// An event's version is its position plus two: the empty store is at version 1.
    events: Vec<(Key, Option<ObjectUsage>)>,
    /// Every version of the ledger.
    ledgers: Vec<LedgerStatus>,
    writes: Vec<Write>,
    /// What each reservation would make its object hold.
    targets: BTreeMap<String, Amount>,
}

impl World {
    fn ledger(&self) -> &LedgerStatus {
        self.ledgers.last().unwrap()
    }

    fn store(&mut self, key: Key, holding: Option<(&str, Amount)>) {
        let holding = holding.map(|(uid, demand)| ObjectUsage {
            uid: uid.into(),
            version: self.events.len() as u64 + 2,
            shares: [(POOL, demand), (POOL + 1, amount(1))]
                .map(|(pool, amount)| (pool, Share { amount, group_fields: None }))
                .into(),
        });
        self.objects.remove(&key);
        self.objects.extend(holding.clone().map(|holding| (key.clone(), holding)));
        self.events.push((key, holding));
    }

    fn admit(&mut self, random: &mut Rng) {
        let name = format!("vm-{}", random.u8(0..3));
        let demand = amount(*random.choice(&[2, 8]).unwrap());
        let old =
            self.objects.get(&(String::new(), name.clone())).filter(|_| random.u8(0..20) != 0);
        let intent = Reservation {
            id: self.now.to_string(),
            resource: "vms".into(),
            name,
            uid: old.map_or_else(|| format!("uid-{}", self.now), |old| old.uid.to_string()),
            resource_version: old.map(|old| old.version.to_string()).unwrap_or_default(),
            growth: demand.saturating_sub(old.map_or(Amount::ZERO, demand_of)),
            ..Reservation::default()
        };
        if intent.growth != Amount::ZERO {
            let age = (random.usize(0..8).saturating_sub(5)).min(self.ledgers.len() - 1);
            let mut status = self.ledgers[self.ledgers.len() - 1 - age].clone();
            if ledger::reserve(&mut status, "hash", &intent) != ReserveResult::Granted
                || (age > 0 && self.flaw != Some(Flaw::GrantsLostSwaps))
            {
                return;
            }
            self.ledgers.extend((age == 0).then_some(status));
            self.targets.insert(intent.id.clone(), demand);
            match random.u8(0..30) {
                0 => return, // The answer is lost.
                1 => {
                    let mut status = self.ledger().clone();
                    ledger::withdraw(&mut status, &intent.id);
                    return self.ledgers.push(status);
                }
                _ => {}
            }
        }
        self.writes.push(Write { intent, demand, admitted_at: self.now });
    }

    fn await_fetch(&mut self, Write { intent, demand, admitted_at }: Write) {
        let stored = self
            .objects
            .get(&key(&intent))
            .map(|stored| stored.version.to_string())
            .unwrap_or_default();
        if stored == intent.resource_version && self.now - admitted_at <= WRITE_LIMIT {
            self.store(key(&intent), Some((&intent.uid, demand)));
        }
    }

    fn watch(&self, leader: &mut Leader, events: usize) {
        for (key, holding) in self.events.iter().skip(leader.events_seen).take(events) {
            leader.events_seen += 1;
            leader.usage.update(key.clone(), holding.clone(), leader.events_seen as u64 + 1);
        }
    }

    fn keep_books(&mut self, leader: &mut Leader) {
        let mut ledger = self.ledger().clone();
        for held in &ledger.reservations {
            let stored = self.objects.get(&key(held)).map(|stored| (&*stored.uid, stored.version));
            let due =
                self.now - *leader.first_seen.entry(held.id.clone()).or_insert(self.now) >= EXPIRY;
            let seen = self.events[..leader.events_seen]
                .iter()
                .rfind(|(of, _)| *of == key(held))
                .and_then(|(_, seen)| seen.as_ref());
            let dropped = match self.flaw {
                Some(Flaw::ExpiresWithoutReading) => due,
                Some(Flaw::SettlesByAmount)
                    if seen.is_some_and(|seen| {
                        *seen.uid == held.uid && demand_of(seen) >= self.targets[&held.id]
                    }) =>
                {
                    true
                }
                _ => due && has_expired(held, stored),
            };
            leader.lapsed.extend(dropped.then(|| held.id.clone()));
        }
        if self.flaw == Some(Flaw::WritesOlderSums) {
            ledger.observed_resource_versions.clear();
        }
        let tally = UsageIndex {
            pool: POOL,
            resources: [("vms", &leader.usage)].into(),
            namespace_version: 0,
        };
        let used = tally.sums().map(|(_, amount)| *amount).sum();
        self.ledgers.extend(tally.settle(&ledger, used, &leader.lapsed));
    }

    fn held(&self) -> Amount {
        self.objects.values().map(demand_of).sum()
    }
}

/// The number of writes that landed, or how it went wrong.
fn simulate(seed: u64, flaw: Option<Flaw>) -> Result<usize, String> {
    let mut random = Rng::with_seed(seed);
    let mut world = World { flaw, ..World::default() };
    let mut leaders = [Leader::default(), Leader::default()];
    world.ledgers.push(LedgerStatus {
        capacity: amount(CAPACITY),
        policy_hash: "hash".into(),
        ..LedgerStatus::default()
    });
    leaders.iter_mut().for_each(|leader| leader.usage = Usage::new(BTreeMap::new(), 1));
    let mut stalled = false;
    while world.now < 1500 {
        world.now += 1;
        stalled ^= random.u8(0..60) == 0;
        match (random.u8(0..20), &mut leaders[random.usize(0..2)]) {
            (0..7, _) => world.admit(&mut random),
            (7..12, _) if !world.writes.is_empty() => {
                let write = world.writes.swap_remove(random.usize(..world.writes.len()));
                world.await_fetch(write);
            }
            (12, _) if random.u8(0..4) == 0 => random
                .choice(world.objects.keys().cloned().collect::<Vec<_>>())
                .into_iter()
                .for_each(|key| world.store(key, None)),
            (13..16, leader) if !stalled => world.watch(leader, random.usize(1..3)),
            (16, leader) if random.u8(0..10) == 0 => {
                *leader = Leader { events_seen: world.events.len(), ..Leader::default() };
                leader.usage = Usage::new(world.objects.clone(), world.events.len() as u64 + 1);
            }
            (17.., leader) => world.keep_books(leader),
            _ => {}
        }
        if world.held() > amount(CAPACITY) {
            return Err(format!("overshot to {} at step {}", world.held(), world.now));
        }
    }
    world.watch(&mut leaders[0], usize::MAX);
    for _ in 0..2 {
        world.keep_books(&mut leaders[0]);
        world.now += EXPIRY;
    }
    let settled = world.ledger().reservations.is_empty() && world.ledger().used == world.held();
    if settled {
        Ok(world.events.len())
    } else {
        Err(format!("never settled: {:?}", world.ledger()))
    }
}

#[test]
fn the_pool_never_overshoots_and_always_settles() {
    let landed: usize = (0..300)
        .map(|seed| simulate(seed, None).unwrap_or_else(|fault| panic!("seed {seed}: {fault}")))
        .sum();
    assert!(landed > 300 * 20, "only {landed} writes landed");
}

#[test]
fn the_simulation_catches_each_deliberate_flaw() {
    for flaw in [
        Flaw::SettlesByAmount,
        Flaw::WritesOlderSums,
        Flaw::ExpiresWithoutReading,
        Flaw::GrantsLostSwaps,
    ] {
        assert!(
            (0..300)
                .any(|seed| simulate(seed, Some(flaw))
                    .is_err_and(|fault| fault.starts_with("overshot"))),
            "{flaw:?}"
        );
    }
}
