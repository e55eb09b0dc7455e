//! A concurrency limit with a bounded, fair queue that sheds what can no longer finish in time.
//!
//! tower's `ConcurrencyLimit` and `Buffer` queue first come, first served, and know no deadlines.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::oneshot, time::Instant};

/// Who is asking. Users and namespaces are hashed into a fixed number of buckets, so the
/// bookkeeping is bounded however many there are.
#[derive(Clone, Copy, Debug)]
pub struct Tenant {
    user: usize,
    namespace: usize,
}

const BUCKETS: usize = 256;

impl Tenant {
    /// The length of a table that [`Self::slots`] index.
    pub const SLOTS: usize = 2 * BUCKETS;

    pub fn slots(self) -> [usize; 2] {
        [self.user, self.namespace]
    }

    pub(crate) fn new(user_hash: u64, namespace_hash: u64) -> Self {
        Self {
            user: user_hash as usize % BUCKETS,
            namespace: BUCKETS + namespace_hash as usize % BUCKETS,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shed {
    QueueFull,
    TooLate,
}

#[derive(Clone)]
pub struct FairQueue(Arc<Mutex<State>>);

struct State {
    free: usize,
    max_waiting: usize,
    /// The tenant's waiting requests, oldest first.
    waiting: Vec<Waiter>,
    shares: [Share; Tenant::SLOTS],
    /// Counts arrivals and admissions, to order them.
    ticket: u64,
    /// A moving average of how long a permit is held.
    service_time: Duration,
}

#[derive(Clone, Copy, Default)]
struct Share {
    waiting: usize,
    last_admitted: u64,
}

struct Waiter {
    id: u64,
    tenant: Tenant,
    deadline: Instant,
    wake: oneshot::Sender<Result<Permit, Shed>>,
}

/// One slot, passed on when dropped.
pub struct Permit {
    queue: FairQueue,
    since: Instant,
}

impl FairQueue {
    pub fn new(concurrency: usize, max_waiting: usize) -> Self {
        Self(Arc::new(Mutex::new(State {
            free: concurrency,
            max_waiting,
            waiting: Vec::new(),
            shares: [Share::default(); Tenant::SLOTS],
            ticket: 0,
            service_time: Duration::ZERO,
        })))
    }

    pub fn waiting(&self) -> usize {
        self.0.lock().waiting.len()
    }

    /// Waits for a turn. `tenant` is asked only if the request has to wait.
    pub async fn enter(
        &self,
        tenant: impl FnOnce() -> Tenant,
        deadline: Instant,
    ) -> Result<Permit, Shed> {
        let (id, woken, patience) = {
            let mut state = self.0.lock();
            if state.free > 0 {
                state.free -= 1;
                return Ok(Permit { queue: self.clone(), since: Instant::now() });
            }
            let patience = state.time_to_spare(deadline, Instant::now()).ok_or(Shed::TooLate)?;
            let (id, woken) = state.join(tenant(), deadline)?;
            (id, woken, patience)
        };
        let _place = Place { queue: self, id };
        match tokio::time::timeout(patience, woken).await {
            Ok(Ok(outcome)) => outcome,
            _ => Err(Shed::TooLate),
        }
    }
}

impl State {
    /// How long a request can wait and still finish. Twice the average is kept back: with the
    /// average alone, half of the work that starts at the last moment would be wasted.
    fn time_to_spare(&self, deadline: Instant, now: Instant) -> Option<Duration> {
        deadline.checked_duration_since(now)?.checked_sub(2 * self.service_time)
    }

    fn shares_of(&self, tenant: Tenant) -> [Share; 2] {
        [self.shares[tenant.user], self.shares[tenant.namespace]]
    }

    fn backlog(&self, tenant: Tenant) -> usize {
        self.shares_of(tenant).iter().map(|share| share.waiting).sum()
    }

    fn join(
        &mut self,
        tenant: Tenant,
        deadline: Instant,
    ) -> Result<(u64, oneshot::Receiver<Result<Permit, Shed>>), Shed> {
        if self.waiting.len() >= self.max_waiting {
            // The tenant that holds most of the queue gives up its newest place.
            let backlogs = self.waiting.iter().map(|waiter| self.backlog(waiter.tenant));
            let (position, backlog) =
                backlogs.enumerate().max_by_key(|(_, backlog)| *backlog).ok_or(Shed::QueueFull)?;
            if backlog <= self.backlog(tenant) + 2 {
                return Err(Shed::QueueFull);
            }
            _ = self.remove(position).wake.send(Err(Shed::QueueFull));
        }
        let (wake, woken) = oneshot::channel();
        self.ticket += 1;
        self.shares[tenant.user].waiting += 1;
        self.shares[tenant.namespace].waiting += 1;
        self.waiting.push(Waiter { id: self.ticket, tenant, deadline, wake });
        Ok((self.ticket, woken))
    }

    fn remove(&mut self, position: usize) -> Waiter {
        let waiter = self.waiting.remove(position);
        self.shares[waiter.tenant.user].waiting -= 1;
        self.shares[waiter.tenant.namespace].waiting -= 1;
        waiter
    }

    /// The waiter whose user and namespace have gone longest without a turn.
    fn next_in_turn(&mut self, now: Instant) -> Option<Waiter> {
        loop {
            let turns = self.waiting.iter().map(|waiter| {
                let [a, b] = self.shares_of(waiter.tenant).map(|share| share.last_admitted);
                (a.max(b), a.min(b))
            });
            let (position, _) = turns.enumerate().min_by_key(|(_, turn)| *turn)?;
            let waiter = self.remove(position);
            if self.time_to_spare(waiter.deadline, now).is_none() {
                _ = waiter.wake.send(Err(Shed::TooLate));
                continue;
            }
            self.ticket += 1;
            self.shares[waiter.tenant.user].last_admitted = self.ticket;
            self.shares[waiter.tenant.namespace].last_admitted = self.ticket;
            return Some(waiter);
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let now = Instant::now();
        let mut state = self.queue.0.lock();
        state.service_time = (state.service_time * 7 + now.duration_since(self.since)) / 8;
        let Some(next) = state.next_in_turn(now) else {
            state.free += 1;
            return;
        };
        drop(state);
        // If the waiter has just left, the refused permit is dropped here and passed on again.
        _ = next.wake.send(Ok(Permit { queue: self.queue.clone(), since: now }));
    }
}

/// Takes a waiter out of the queue when its caller gives up.
struct Place<'a> {
    queue: &'a FairQueue,
    id: u64,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = self.queue.0.lock();
        if let Ok(position) = state.waiting.binary_search_by_key(&self.id, |waiter| waiter.id) {
            state.remove(position);
        }
    }
}
