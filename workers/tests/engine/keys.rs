//! Unique keys, against an API server and three replicas that all act at random.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use foldhash::HashSet;
use usher_cel::json::Document;
use usher_proto::capacity::{LedgerStatus, LedgerType, Reservation};
use usher_workers::{
    evaluators::unique::Unique,
    ledger::{
        ReserveResult,
        keys::{KEYS_HASH, KeySpace},
        usage::has_expired,
    },
    objects::{ObjectCache, Objects, index::Index},
    policy::Policy,
    runtime::fingerprint,
};

use super::*;

/// In steps: a write lands within the first or never, and its reservation is kept for the second.
const WRITE_LIMIT: u32 = 34;
const EXPIRY: u32 = 45;
const KEYS: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    TrustsALaggingIndex,
    ReservesOnlyOneKey,
    ExpiresWithoutReading,
    GrantsLostSwaps,
}

#[derive(Clone)]
struct Object {
    uid: String,
    version: u64,
    keys: BTreeSet<&'static str>,
    document: Arc<Document>,
}

/// One that its admission has let through.
struct Write {
    intent: Reservation,
    keys: BTreeSet<&'static str>,
    admitted_at: u32,
}

struct Replica {
    space: KeySpace,
    events_seen: usize,
    first_seen: BTreeMap<String, u32>,
}

#[derive(Default)]
struct World {
    flaw: Option<Flaw>,
    now: u32,
    objects: BTreeMap<String, Object>,
    /// Each event has the step at which it happened for its version, so that a list's version is
    /// seldom that of an event.
    events: Vec<(String, Option<Object>, u64)>,
    /// Every version of the ledger.
    ledgers: Vec<LedgerStatus>,
    writes: Vec<Write>,
}

fn policy() -> Arc<Policy> {
    let rules = json!({"resourceRules": rule(json!({}))});
    compile("keys", &json!({"matchConstraints": rules, "unique": {"keys": "object.keys"}}))
}

impl Replica {
    /// A replica that has just listed the objects.
    fn start(policy: &Policy, world: &World) -> Self {
        let spec = policy.held_keys().next().unwrap();
        let index = Arc::new(Index::loading(spec));
        let entries = world.objects.values().map(|it| index.entry(&it.document).unwrap());
        index.replace(Vec::from_iter(entries), world.now.into());
        let indexes = [(spec.id.clone(), index)].into_iter().collect();
        let objects = Objects::new(vec![Arc::new(ObjectCache { indexes, ..Default::default() })]);
        let space = Unique::of(policy).unwrap().key_space(&objects).unwrap();
        Self { space, events_seen: world.events.len(), first_seen: BTreeMap::new() }
    }

    fn watch(&mut self, world: &World, events: usize) {
        let index = &self.space.indexes["pods"];
        for (name, object, version) in world.events.iter().skip(self.events_seen).take(events) {
            self.events_seen += 1;
            let entry = object.as_ref().and_then(|object| index.entry(&object.document));
            index.update("", name, entry, *version);
        }
    }
}

impl World {
    fn ledger(&self) -> &LedgerStatus {
        self.ledgers.last().unwrap()
    }

    fn intent(&self, name: &str, keys: &BTreeSet<&str>) -> Reservation {
        let old = self.objects.get(name);
        let new = keys.iter().filter(|key| old.is_none_or(|old| !old.keys.contains(*key)));
        Reservation {
            id: self.now.to_string(),
            resource: "pods".into(),
            name: name.into(),
            uid: old.map_or_else(|| format!("uid-{}", self.now), |old| old.uid.clone()),
            resource_version: old.map(|old| old.version.to_string()).unwrap_or_default(),
            keys: BTreeSet::from_iter(new.map(fingerprint)).into_iter().collect(),
            ..Reservation::default()
        }
    }

    fn admit(&mut self, replica: &Replica, random: &mut Rng) {
        let keys = KEYS.into_iter().filter(|_| random.u8(0..3) == 0).collect();
        let intent = self.intent(&format!("object-{}", random.u8(0..4)), &keys);
        if !intent.keys.is_empty() {
            let age = random.usize(0..8).saturating_sub(5).min(self.ledgers.len() - 1);
            let mut status = self.ledgers[self.ledgers.len() - 1 - age].clone();
            replica.space.settle(&mut status, &HashSet::default());
            if self.flaw == Some(Flaw::TrustsALaggingIndex) {
                status.observed_resource_versions.clear();
            }
            if replica.space.reserve(&mut status, &intent) != ReserveResult::Granted
                || (age > 0 && self.flaw != Some(Flaw::GrantsLostSwaps))
            {
                return;
            }
            if self.flaw == Some(Flaw::ReservesOnlyOneKey) {
                status.reservations.last_mut().unwrap().keys.truncate(1);
            }
            self.ledgers.extend((age == 0).then_some(status));
            if random.u8(0..30) == 0 {
                return; // The answer is lost.
            }
        }
        self.writes.push(Write { intent, keys, admitted_at: self.now });
    }

    fn land(&mut self, Write { intent, keys, admitted_at }: Write) {
        let Reservation { name, uid, resource_version, .. } = intent;
        let stored = self.objects.get(&name).map(|it| it.version.to_string()).unwrap_or_default();
        if stored != resource_version || self.now - admitted_at > WRITE_LIMIT {
            return;
        }
        let version = u64::from(self.now);
        let metadata = json!({"name": name, "uid": uid, "resourceVersion": version.to_string()});
        let manifest = json!({"apiVersion": "v1", "metadata": metadata, "keys": keys});
        let document = Arc::new(Document::from_value(&manifest).unwrap());
        let object = Object { uid, version, keys, document };
        self.objects.insert(name.clone(), object.clone());
        self.events.push((name, Some(object), version));
    }

    /// What a leader does, though it may have been deposed.
    fn lead(&mut self, leader: &mut Replica) {
        let mut status = self.ledger().clone();
        let has_lapsed = |held: &&Reservation| {
            let since = *leader.first_seen.entry(held.id.clone()).or_insert(self.now);
            let stored = self.objects.get(&held.name).map(|it| (it.uid.as_str(), it.version));
            self.now - since >= EXPIRY
                && (has_expired(held, stored) || self.flaw == Some(Flaw::ExpiresWithoutReading))
        };
        let lapsed =
            status.reservations.iter().filter(has_lapsed).map(|it| it.id.clone()).collect();
        leader.space.settle(&mut status, &lapsed);
        self.ledgers.push(status);
    }

    fn holders(&self, key: &str) -> usize {
        self.objects.values().filter(|object| object.keys.contains(key)).count()
    }
}

/// The number of events, or how it went wrong.
fn simulate(policy: &Policy, seed: u64, flaw: Option<Flaw>) -> Result<usize, String> {
    let mut random = Rng::with_seed(seed);
    let mut world = World { flaw, now: 1, ..World::default() };
    let kind = Some(LedgerType::Keys);
    world.ledgers.push(LedgerStatus { kind, policy_hash: KEYS_HASH.into(), ..Default::default() });
    let mut replicas = [(); 3].map(|()| Replica::start(policy, &world));
    let mut stalled = [false; 3];
    while world.now < 1000 {
        world.now += 1;
        let chosen = random.usize(0..3);
        stalled[chosen] ^= random.u8(0..50) == 0;
        match (random.u8(0..20), &mut replicas[chosen]) {
            (0..6, replica) => world.admit(replica, &mut random),
            (6..10, _) if !world.writes.is_empty() => {
                let write = world.writes.swap_remove(random.usize(..world.writes.len()));
                world.land(write);
            }
            (10, _) => {
                let name = format!("object-{}", random.u8(0..4));
                let event = world.objects.remove(&name).map(|_| (name, None, world.now.into()));
                world.events.extend(event);
            }
            (11..17, replica) if !stalled[chosen] => replica.watch(&world, random.usize(1..4)),
            (17, replica) if random.u8(0..10) == 0 => *replica = Replica::start(policy, &world),
            (18.., replica) => world.lead(replica),
            _ => {}
        }
        if let Some(key) = KEYS.iter().find(|key| world.holders(key) > 1) {
            return Err(format!("{key} is held twice at step {}", world.now));
        }
    }
    // Events alone, with no bookmark, must let every replica decide again.
    replicas.iter_mut().for_each(|replica| replica.watch(&world, usize::MAX));
    for _ in 0..2 {
        world.lead(&mut replicas[0]);
        world.now += EXPIRY;
    }
    for (replica, key) in replicas.iter().zip(KEYS) {
        let result =
            replica.space.reserve(&mut world.ledger().clone(), &world.intent("new", &[key].into()));
        match (world.holders(key), &result, &world.ledger().reservations[..]) {
            (0, ReserveResult::Granted, []) | (1, ReserveResult::KeysTaken(_), []) => {}
            _ => return Err(format!("never settled: {result:?} in {:?}", world.ledger())),
        }
    }
    Ok(world.events.len())
}

#[test]
fn no_key_is_ever_held_twice_and_the_ledger_always_empties() {
    let policy = policy();
    let run = |seed| simulate(&policy, seed, None).unwrap_or_else(|it| panic!("seed {seed}: {it}"));
    let events: usize = (0..150).map(run).sum();
    assert!(events > 150 * 40, "only {events} events");
}

#[test]
fn the_simulation_catches_each_deliberate_flaw() {
    use Flaw::*;
    let policy = policy();
    for flaw in [TrustsALaggingIndex, ReservesOnlyOneKey, ExpiresWithoutReading, GrantsLostSwaps] {
        let is_caught =
            |seed| simulate(&policy, seed, Some(flaw)).is_err_and(|it| it.contains("twice"));
        assert!((0..150).any(is_caught), "{flaw:?}");
    }
}
