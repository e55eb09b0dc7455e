//! Groups' ledgers, with workers and leaders that are paused or killed between any two API calls,
//! and someone who deletes ledgers.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    convert::Infallible,
    future::poll_fn,
    task::{Context, Poll, Waker},
};

use fastrand::Rng;
use foldhash::HashSet;
use futures_util::future::LocalBoxFuture;
use usher_proto::capacity::{Amount, LedgerStatus, Reservation};
use usher_workers::ledger::{
    self, GroupTerms, Ledger, ReserveResult,
    groups::{self, GroupStore, Mark, RETIRED, Stage},
    usage::{ObjectUsage, Share, Usage, UsageIndex, has_expired},
};

use super::*;

const GROUPS: [&str; 2] = ["red", "blue"];
const LIMIT: u32 = 3;
/// In steps: a write lands within the first or never, and its reservation is kept for the second.
const WRITE_LIMIT: u64 = 70;
const EXPIRY: u64 = 90;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    TakesALostLedgerForNew,
    RetiresWithoutASwap,
    MovesForFree,
}

fn amount(units: u32) -> Amount {
    Amount::from_millis(i128::from(units) * 1000).unwrap()
}

fn empty_status() -> LedgerStatus {
    let [name, policy_hash, unit] = ["", "hash", ""].map(String::from);
    GroupTerms { name, policy_hash, limit: amount(LIMIT), unit }.empty_status()
}

fn key(name: &str) -> (String, String) {
    (String::new(), name.to_owned())
}

fn share_of(object: &ObjectUsage) -> (&str, Amount) {
    let (_, share) = &object.shares[0];
    (share.group_fields.as_deref().unwrap(), share.amount)
}

#[derive(Default)]
struct World {
    flaw: Option<Flaw>,
    /// The step, which is also the version of whatever is written in it.
    now: u64,
    objects: BTreeMap<(String, String), ObjectUsage>,
    events: Vec<((String, String), Option<ObjectUsage>, u64)>,
    ledgers: BTreeMap<&'static str, Ledger>,
    marks: BTreeMap<&'static str, Mark>,
    ledgers_made: usize,
}

#[derive(Default)]
struct Leader {
    usage: Usage,
    events_seen: usize,
    /// When it first saw each reservation, and each ledger that is recovering.
    first_seen: BTreeMap<String, u64>,
}

struct Store<'a> {
    world: &'a RefCell<World>,
    group: &'static str,
}

/// Lets any other task run, or this one be killed.
async fn pause() {
    let mut has_paused = false;
    poll_fn(
        |_| if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending },
    )
    .await
}

impl Store<'_> {
    async fn call<T>(&self, call: impl FnOnce(&mut World) -> T) -> Result<T, Infallible> {
        pause().await;
        Ok(call(&mut self.world.borrow_mut()))
    }

    async fn open(&self, first: &LedgerStatus) -> Option<Ledger> {
        let Ok(mut seen) = self.read().await;
        for _ in 0..4 {
            Ok(seen) = groups::advance(self, seen.as_ref(), first).await;
        }
        seen.filter(|ledger| Stage::of(ledger) == Stage::Live)
    }
}

impl GroupStore for Store<'_> {
    type Error = Infallible;

    async fn read(&self) -> Result<Option<Ledger>, Infallible> {
        self.call(|world| world.ledgers.get(self.group).cloned()).await
    }

    async fn create(&self) -> Result<Option<Ledger>, Infallible> {
        self.call(|world| {
            (!world.ledgers.contains_key(self.group)).then_some(())?;
            let version = world.now.to_string();
            let ledger =
                Ledger::read(json!({"metadata": {"uid": version, "resourceVersion": version}}));
            world.ledgers_made += 1;
            Some(world.ledgers.entry(self.group).or_insert(ledger).clone())
        })
        .await
    }

    async fn swap(
        &self,
        seen: &Ledger,
        status: &LedgerStatus,
    ) -> Result<Option<Ledger>, Infallible> {
        self.call(|world| {
            let is_forced =
                status.policy_hash == RETIRED && world.flaw == Some(Flaw::RetiresWithoutASwap);
            let stored = world
                .ledgers
                .get_mut(self.group)
                .filter(|it| it.version == seen.version || is_forced)?;
            stored.status = status.clone();
            stored.version = world.now;
            Some(stored.clone())
        })
        .await
    }

    async fn delete(&self, seen: &Ledger) -> Result<(), Infallible> {
        self.call(|world| world.ledgers.retain(|_, it| it.version != seen.version)).await
    }

    async fn read_mark(&self) -> Result<Option<Mark>, Infallible> {
        self.call(|world| world.marks.get(self.group).cloned()).await
    }

    async fn write_mark(&self, seen: Option<&Mark>, uid: &str) -> Result<bool, Infallible> {
        self.call(|world| {
            let stored = world.marks.get(self.group).map(|mark| mark.version);
            let is_written = stored == seen.map(|mark| mark.version)
                || world.flaw == Some(Flaw::TakesALostLedgerForNew);
            let mark = Mark { ledger_uid: uid.into(), version: world.now };
            world.marks.extend(is_written.then_some((self.group, mark)));
            is_written
        })
        .await
    }

    async fn delete_mark(&self, seen: &Mark) -> Result<(), Infallible> {
        self.call(|world| world.marks.retain(|_, it| it.version != seen.version)).await
    }
}

impl World {
    fn store(&mut self, name: &str, object: Option<ObjectUsage>) {
        self.objects.remove(&key(name));
        self.objects.extend(object.clone().map(|object| (key(name), object)));
        self.events.push((key(name), object, self.now));
    }

    fn used(&self, group: &str) -> Amount {
        self.objects.values().map(share_of).filter(|it| it.0 == group).map(|it| it.1).sum()
    }
}

impl Leader {
    fn list(&mut self, world: &World) {
        self.usage = Usage::new(world.objects.clone(), world.now);
        self.events_seen = world.events.len();
    }

    fn watch(&mut self, world: &World, events: usize) {
        for (key, object, version) in world.events.iter().skip(self.events_seen).take(events) {
            self.events_seen += 1;
            self.usage.update(key.clone(), object.clone(), *version);
        }
    }

    /// The status that a group's ledger should have.
    fn settle(
        &mut self,
        world: &World,
        group: &str,
        uid: &str,
        status: &LedgerStatus,
    ) -> Option<LedgerStatus> {
        let mut is_due =
            |id: String| world.now - *self.first_seen.entry(id).or_insert(world.now) >= EXPIRY;
        let has_lapsed = |held: &&Reservation| {
            let stored = world.objects.get(&key(&held.name)).map(|it| (&*it.uid, it.version));
            is_due(held.id.clone()) && has_expired(held, stored)
        };
        let lapsed =
            status.reservations.iter().filter(has_lapsed).map(|it| it.id.clone()).collect();
        let has_recovered = status.recovering && is_due(format!("ledger-{uid}"));
        if has_recovered {
            self.list(world);
        }
        let usage =
            UsageIndex { pool: 0, resources: [("pods", &self.usage)].into(), namespace_version: 0 };
        let own = usage.sums().filter(|((_, of), _)| of.as_deref() == Some(group));
        let mut next = usage.settle(status, own.map(|(_, sum)| *sum).sum(), &lapsed)?;
        next.recovering &= !has_recovered;
        Some(next)
    }
}

/// One write, from its admission to etcd. It creates an object, resizes it, or moves it.
async fn write(store: Store<'_>, name: String, demand: Amount) -> Option<()> {
    let Ok((old, started, flaw)) =
        store.call(|it| (it.objects.get(&key(&name)).cloned(), it.now, it.flaw)).await;
    let held = old
        .as_ref()
        .map(share_of)
        .filter(|(group, _)| *group == store.group || flaw == Some(Flaw::MovesForFree));
    let intent = Reservation {
        id: started.to_string(),
        resource: "pods".into(),
        name: name.clone(),
        uid: old.as_ref().map_or(format!("uid-{started}"), |old| old.uid.to_string()),
        resource_version: old.as_ref().map(|old| old.version.to_string()).unwrap_or_default(),
        growth: demand.saturating_sub(held.unwrap_or_default().1),
        ..Reservation::default()
    };
    if intent.growth != Amount::ZERO {
        let ledger = store.open(&empty_status()).await?;
        let mut status = ledger.status.clone();
        (ledger::reserve(&mut status, "hash", &intent) == ReserveResult::Granted).then_some(())?;
        store.swap(&ledger, &status).await.ok()??;
    }
    let land = |world: &mut World| {
        let share = Share { amount: demand, group_fields: Some(store.group.into()) };
        let object =
            ObjectUsage { uid: intent.uid.into(), version: world.now, shares: [(0, share)].into() };
        let is_unchanged = world.objects.get(&key(&name)) == old.as_ref();
        if is_unchanged && world.now - started <= WRITE_LIMIT {
            world.store(&name, Some(object));
        }
    };
    store.call(land).await.ok()
}

/// One step of a leader for one group.
async fn lead(store: Store<'_>, leader: &RefCell<Leader>) -> Option<()> {
    let settle = |uid: &str, status: &LedgerStatus| {
        leader.borrow_mut().settle(&store.world.borrow(), store.group, uid, status)
    };
    let Ok(seen) = store.read().await;
    let first = settle("", &empty_status())?;
    match seen.as_ref().map(|ledger| (ledger, Stage::of(ledger))) {
        Some((ledger, Stage::Live)) => {
            let mut status = settle(ledger.uid(), &ledger.status)?;
            if status.used == Amount::ZERO && status.reservations.is_empty() && !status.recovering {
                status.policy_hash = RETIRED.into();
            }
            store.swap(ledger, &status).await.ok()?.map(drop)
        }
        Some((ledger, Stage::Retired)) => groups::remove(&store, ledger).await.ok(),
        None if first.used == Amount::ZERO => None,
        _ => store.open(&first).await.map(drop),
    }
}

fn is_done(task: &mut LocalBoxFuture<'_, Option<()>>) -> bool {
    task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

/// The number of ledgers that were made, or how it went wrong.
fn simulate(seed: u64, flaw: Option<Flaw>) -> Result<usize, String> {
    let mut random = Rng::with_seed(seed);
    let world = RefCell::new(World { flaw, now: 1, ..World::default() });
    let leaders = [(); 2].map(|()| RefCell::<Leader>::default());
    leaders.iter().for_each(|leader| leader.borrow_mut().list(&world.borrow()));
    let mut tasks: Vec<LocalBoxFuture<'_, Option<()>>> = Vec::new();
    for _ in 0..4000 {
        world.borrow_mut().now += 1;
        let store = Store { world: &world, group: random.choice(GROUPS).unwrap() };
        let leader = &leaders[random.usize(0..2)];
        let name = format!("pod-{}", random.u8(0..3));
        // The oldest tasks are seldom chosen, and so stay paused for long.
        let task = tasks.len().checked_sub(1 + random.usize(0..4).min(random.usize(0..4)));
        match (random.u8(0..100), task) {
            (0..5, _) => tasks.push(Box::pin(write(store, name, amount(random.u32(1..=LIMIT))))),
            (5..13, _) => tasks.push(Box::pin(lead(store, leader))),
            (13..16, _) if world.borrow().objects.contains_key(&key(&name)) => {
                world.borrow_mut().store(&name, None)
            }
            (16..24, _) => leader.borrow_mut().watch(&world.borrow(), random.usize(1..4)),
            (24, Some(task)) => drop(tasks.remove(task)),
            (25, _) if random.u8(0..8) == 0 => _ = world.borrow_mut().ledgers.remove(store.group),
            (26.., Some(task)) if is_done(&mut tasks[task]) => drop(tasks.remove(task)),
            _ => {}
        }
        if let Some(group) = GROUPS.iter().find(|it| world.borrow().used(it) > amount(LIMIT)) {
            return Err(format!("{group} overshot at step {}", world.borrow().now));
        }
    }
    world.borrow_mut().objects.clear();
    leaders[0].borrow_mut().list(&world.borrow());
    for group in GROUPS.repeat(6) {
        let mut task: LocalBoxFuture<'_, _> =
            Box::pin(lead(Store { world: &world, group }, &leaders[0]));
        while !is_done(&mut task) {
            world.borrow_mut().now += EXPIRY;
        }
    }
    let world = world.borrow();
    if world.ledgers.is_empty() {
        Ok(world.ledgers_made)
    } else {
        Err(format!("left behind: {:?}", world.ledgers))
    }
}

#[test]
fn no_group_overshoots_and_an_empty_one_leaves_no_ledger() {
    let run = |seed| simulate(seed, None).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
    let made: usize = (0..200).map(run).sum();
    assert!(made > 200 * 10, "only {made} ledgers were made");
}

#[test]
fn the_simulation_catches_each_deliberate_flaw() {
    for flaw in [Flaw::TakesALostLedgerForNew, Flaw::RetiresWithoutASwap, Flaw::MovesForFree] {
        let is_caught = |seed| simulate(seed, Some(flaw)).is_err_and(|it| it.contains("overshot"));
        assert!((0..200).any(is_caught), "{flaw:?}");
    }
}

/// A Namespace and its first Pod are made within milliseconds, and come by different watches.
#[test]
fn a_reservation_stays_until_the_leader_has_seen_its_namespace() {
    let object = ObjectUsage { uid: "u".into(), version: 9, shares: [].into() };
    let usage = Usage::new([(key("pod"), object)].into(), 9);
    let [resource, name, uid, namespace_version] = ["pods", "pod", "u", "8"].map(String::from);
    let held = Reservation { resource, name, uid, namespace_version, ..Reservation::default() };
    let settle = |status: &LedgerStatus, namespace_version| {
        let index = UsageIndex { pool: 0, resources: [("pods", &usage)].into(), namespace_version };
        index.settle(status, Amount::ZERO, &HashSet::default())
    };
    let status = LedgerStatus { reservations: vec![held], ..empty_status() };
    assert_eq!(settle(&status, 7).unwrap().reservations, status.reservations);
    let settled = settle(&status, 8).unwrap();
    assert_eq!(settled.reservations, []);
    assert_eq!(settle(&settled, 7), None);
}
