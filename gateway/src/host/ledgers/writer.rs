//! One ledger's writes. What arrives during one compare-and-swap shares the next.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot, watch};
use usher_proto::capacity::Reservation;
use usher_workers::ledger::{self, ReserveResult};

use super::{Ledger, Newest, QUEUE};
use crate::{
    api::{Api, ApiResult, reflector::View},
    telemetry::Metrics,
};

pub(super) struct Change {
    pub(super) policy_hash: String,
    pub(super) reservation: Reservation,
    pub(super) withdraw: bool,
    pub(super) decided: oneshot::Sender<ApiResult<ReserveResult>>,
}

pub(super) struct Writer {
    pub(super) api: Api,
    pub(super) metrics: Arc<Metrics>,
    pub(super) view: watch::Receiver<View<Arc<Ledger>>>,
    pub(super) policy: String,
    pub(super) newest: Newest,
}

impl Writer {
    pub(super) async fn run(mut self, mut changes: mpsc::Receiver<Change>) {
        let mut batch = Vec::new();
        while !batch.is_empty() || changes.recv_many(&mut batch, QUEUE).await > 0 {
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
        let api = &self.api;
        let watched = Ledger::of(&self.policy, &self.view.borrow());
        let Some(stored) = self.newest.get(api, watched).await? else {
            return Ok(Some(vec![ReserveResult::Unbuilt; batch.len()]));
        };
        let mut status = stored.status.clone();
        let decisions: Vec<ReserveResult> = batch
            .iter()
            .map(|change| match change.withdraw {
                true => {
                    ledger::withdraw(&mut status, &change.reservation.id);
                    ReserveResult::Granted
                }
                false => ledger::reserve(&mut status, &change.policy_hash, &change.reservation),
            })
            .collect();
        if status == stored.status {
            return Ok(Some(decisions));
        }
        let path = format!("{}/status", stored.path());
        let written = api.replace(&path, &stored.with_status(&status)).await;
        self.metrics
            .ledger_writes
            .with_label_values(&[if written.is_ok() { "ok" } else { "failed" }])
            .inc();
        match written {
            Ok(written) => {
                self.newest.set(written);
                Ok(Some(decisions))
            }
            Err(error) if error.is_conflict() || error.code == 404 => {
                self.newest.read_again(api).await.map(|()| None)
            }
            Err(error) => Err(error),
        }
    }
}
