//! The ledgers' writes. Each ledger has a queue of its own, and what arrives during one
//! compare-and-swap shares the next.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::timeout,
};
use usher_proto::capacity::LedgerStatus;
use usher_workers::{
    ledger::{self, Claim, Ledger, ReserveResult, Terms, groups::Stage},
    runtime::TransientError,
};

use super::{Newest, find, group::GroupLedger, path_of};
use crate::{
    api::{Api, ApiResult, reflector::View},
    cluster::Installation,
    telemetry::Metrics,
};

/// How many changes may wait for one ledger: half of the gateway's concurrency, so that a ledger
/// that is stuck cannot starve other policies.
const QUEUE: usize = 512;
/// How long a writer outlives its last change. By then the watch has shown what it wrote.
const IDLE_TIME: Duration = Duration::from_secs(5);

pub(super) struct Writers {
    api: Api,
    installation: Installation,
    metrics: Arc<Metrics>,
    view: watch::Receiver<View<Arc<Ledger>>>,
    /// The queue of each ledger that has a writer, by the ledger's id.
    queues: Mutex<HashMap<String, mpsc::Sender<Change>>>,
}

struct Change {
    claim: Claim,
    withdraw: bool,
    decided: oneshot::Sender<ApiResult<ReserveResult>>,
}

/// The task that writes one ledger.
struct Writer {
    shared: Arc<Writers>,
    id: String,
    newest: Newest,
}

impl Writers {
    pub(super) fn new(
        api: Api,
        installation: Installation,
        metrics: Arc<Metrics>,
        view: watch::Receiver<View<Arc<Ledger>>>,
    ) -> Arc<Self> {
        Arc::new(Self { api, installation, metrics, view, queues: Mutex::default() })
    }

    pub(super) async fn submit(
        self: &Arc<Self>,
        claim: &Claim,
        withdraw: bool,
    ) -> Result<ReserveResult, TransientError> {
        let (decided, decision) = oneshot::channel();
        self.enqueue(Change { claim: claim.clone(), withdraw, decided })?;
        let decision = decision.await.map_err(|_| TransientError::Panicked)?;
        decision.map_err(|error| {
            TransientError::Unavailable(format!("cannot write its ledger: {error}"))
        })
    }

    fn enqueue(self: &Arc<Self>, change: Change) -> Result<(), TransientError> {
        let id = change.claim.ledger_id();
        let mut queues = self.queues.lock();
        if queues.get(&id).is_some_and(mpsc::Sender::is_closed) {
            queues.remove(&id);
        }
        let queue = queues.entry(id).or_insert_with_key(|id| {
            let (queue, changes) = mpsc::channel(QUEUE);
            let writer = Writer { shared: self.clone(), id: id.clone(), newest: Newest::default() };
            tokio::spawn(writer.run(changes));
            queue
        });
        queue.try_send(change).map_err(|_| TransientError::Overloaded)
    }
}

impl Writer {
    async fn run(mut self, mut changes: mpsc::Receiver<Change>) {
        let mut batch = Vec::new();
        loop {
            if batch.is_empty()
                && timeout(IDLE_TIME, changes.recv_many(&mut batch, QUEUE)).await.is_err()
            {
                // Changes are queued under this lock, so none can come after the test.
                let mut queues = self.shared.queues.lock();
                if changes.is_empty() {
                    queues.remove(&self.id);
                    return;
                }
            }
            while batch.len() < QUEUE
                && let Ok(more) = changes.try_recv()
            {
                batch.push(more);
            }
            // Callers leave at their deadlines, which is what bounds the tries.
            batch.retain(|change| !change.decided.is_closed());
            let decisions: Vec<_> = match self.swap(&batch).await {
                Ok(Some(decisions)) => decisions.into_iter().map(Ok).collect(),
                Ok(None) => continue,
                Err(error) => vec![Err(error); batch.len()],
            };
            batch
                .drain(..)
                .zip(decisions)
                .for_each(|(change, decision)| _ = change.decided.send(decision));
        }
    }

    /// Applies a batch to the ledger by compare-and-swap. `None` if another writer came first.
    async fn swap(&mut self, batch: &[Change]) -> ApiResult<Option<Vec<ReserveResult>>> {
        let Writers { api, installation, metrics, view, .. } = &*self.shared;
        let watched = find(&view.borrow(), &self.id);
        let mut stored = self.newest.get(api, watched).await?;
        if let Some(Terms::Group(group)) = batch.first().map(|change| &change.claim.terms)
            && stored.as_ref().is_none_or(|ledger| Stage::of(ledger) != Stage::Live)
        {
            // No ledger is made for writes that even an empty group has no room for.
            let mut status = group.empty_status();
            let decisions = apply(batch, &mut status);
            if status.reservations.is_empty() {
                return Ok(Some(decisions));
            }
            let store = GroupLedger { api, installation, id: &self.id };
            stored =
                Some(self.newest.set(store.open(stored.as_deref(), &group.empty_status()).await?));
        }
        let Some(stored) = stored else {
            return Ok(Some(vec![ReserveResult::Unbuilt; batch.len()]));
        };
        let mut status = stored.status.clone();
        let decisions = apply(batch, &mut status);
        if status == stored.status {
            return Ok(Some(decisions));
        }
        let path = format!("{}/status", path_of(stored.name()));
        let written = api.replace(&path, &stored.with_status(&status)).await;
        metrics
            .ledger_writes
            .with_label_values(&[if written.is_ok() { "ok" } else { "failed" }])
            .inc();
        match written {
            Ok(written) => {
                self.newest.set(Ledger::read(written));
                Ok(Some(decisions))
            }
            Err(error) if error.is_conflict() || error.code == 404 => {
                self.newest.read_again(api).await.map(|()| None)
            }
            Err(error) => Err(error),
        }
    }
}

/// Makes a batch's changes to a status, and returns the answer to each.
fn apply(batch: &[Change], status: &mut LedgerStatus) -> Vec<ReserveResult> {
    // A worker has an index of its own, so keys are settled even while there is no leader.
    if let Some(Terms::Keys(space)) = batch.first().map(|change| &change.claim.terms) {
        space.settle(status, &Default::default());
    }
    let decide = |Change { claim, withdraw, .. }: &Change| match withdraw {
        true => {
            ledger::withdraw(status, &claim.reservation.id);
            ReserveResult::Granted
        }
        false => claim.reserve_in(status),
    };
    batch.iter().map(decide).collect()
}
