//! Every replica's access to the CapacityLedgers. Each ledger's writes go through the worker that
//! owns it, so that they can share one compare-and-swap.

mod newest;
mod writer;

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::Instant,
};
use usher_proto::{
    capacity::LedgerStatus,
    crd,
    worker::{ReserveRequest, ReserveResponse},
};
use usher_workers::{
    ledger::{self, Claim, ReserveResult},
    runtime::TransientError,
};

pub(crate) use self::newest::Newest;
use self::writer::{Change, Writer};
use crate::{
    api::{
        Api, Target,
        reflector::{View, observe},
        text, version,
    },
    peers::{Route, Router},
    telemetry::Metrics,
};

/// How many changes may wait for one ledger: half of the gateway's concurrency, so that a ledger
/// that is stuck cannot starve other policies.
const QUEUE: usize = 512;
const WITHDRAWAL_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Ledger {
    pub(crate) policy: String,
    pub(crate) metadata: Value,
    pub(crate) version: u64,
    pub(crate) status: LedgerStatus,
}

impl Ledger {
    /// A status that cannot be read is one that was lost.
    pub(crate) fn read(mut object: Value) -> Self {
        let lost = || LedgerStatus { policy_hash: "unreadable".into(), ..LedgerStatus::default() };
        let status = object
            .get_mut("status")
            .map(|status| serde_json::from_value(status.take()).unwrap_or_else(|_| lost()));
        Self {
            policy: text(&object, "/spec/policyName").to_owned(),
            version: version(&object),
            metadata: object["metadata"].take(),
            status: status.unwrap_or_default(),
        }
    }

    pub(crate) fn path(&self) -> String {
        Target::own(&crd::LEDGER).path_of(text(&self.metadata, "/name"))
    }

    /// The ledger's object with another status, to be swapped in for this version.
    pub(crate) fn with_status(&self, status: &LedgerStatus) -> Value {
        json!({"apiVersion": usher_proto::API_VERSION, "kind": crd::LEDGER.name, "metadata": self.metadata, "spec": {"policyName": self.policy}, "status": status})
    }

    pub(crate) fn of(policy: &str, view: &View<Arc<Self>>) -> Option<Arc<Self>> {
        view.as_ref()?.values().find(|ledger| ledger.policy == policy).cloned()
    }
}

pub(crate) struct Ledgers {
    api: Api,
    metrics: Arc<Metrics>,
    router: Arc<Router>,
    pub(crate) view: watch::Sender<View<Arc<Ledger>>>,
    writers: Mutex<HashMap<String, mpsc::Sender<Change>>>,
    /// How long a reservation is kept for a write that has not been seen.
    pub(crate) expiry: Duration,
}

impl Ledgers {
    pub(crate) fn new(
        api: Api,
        metrics: Arc<Metrics>,
        router: Arc<Router>,
        expiry: Duration,
    ) -> Self {
        Self {
            api,
            metrics,
            router,
            view: watch::Sender::default(),
            writers: Mutex::default(),
            expiry,
        }
    }

    pub(crate) async fn follow(&self) -> Infallible {
        observe(
            &self.api,
            &Target::own(&crd::LEDGER),
            |object| Some(Arc::new(Ledger::read(object))),
            &self.view,
        )
        .await
    }

    /// Does it here, whoever owns the ledger.
    pub(crate) async fn write(
        &self,
        request: &ReserveRequest,
    ) -> Result<ReserveResponse, TransientError> {
        let reservation = serde_json::from_slice(&request.reservation)
            .map_err(|_| TransientError::Unavailable("a reservation made no sense".into()))?;
        let (decided, decision) = oneshot::channel();
        let change = Change {
            policy_hash: request.policy_hash.clone(),
            reservation,
            withdraw: request.withdraw,
            decided,
        };
        let decision = match self.writer(&request.policy) {
            Some(writer) => {
                writer.try_send(change).map_err(|_| TransientError::Overloaded)?;
                decision.await.map_err(|_| TransientError::Panicked)?.map_err(|error| {
                    TransientError::Unavailable(format!("cannot write its ledger: {error}"))
                })?
            }
            None => ReserveResult::Unbuilt,
        };
        Ok(ReserveResponse { decision: json!(decision).to_string().into() })
    }

    fn writer(&self, policy: &str) -> Option<mpsc::Sender<Change>> {
        let view = self.view.borrow();
        let mut writers = self.writers.lock();
        writers.retain(|policy, writer| !writer.is_closed() && Ledger::of(policy, &view).is_some());
        Ledger::of(policy, &view)?;
        let writer = writers.entry(policy.to_owned()).or_insert_with(|| {
            let (sender, changes) = mpsc::channel(QUEUE);
            let writer = Writer {
                api: self.api.clone(),
                metrics: self.metrics.clone(),
                view: self.view.subscribe(),
                policy: policy.to_owned(),
                newest: Newest::default(),
            };
            tokio::spawn(writer.run(changes));
            sender
        });
        Some(writer.clone())
    }

    async fn send(
        &self,
        claim: &Claim,
        withdraw: bool,
        deadline: Instant,
    ) -> Result<ReserveResult, TransientError> {
        let reservation = json!(claim.reservation).to_string().into();
        let request = ReserveRequest {
            policy: claim.policy.clone(),
            policy_hash: claim.policy_hash.clone(),
            reservation,
            withdraw,
        };
        // A reservation has an id, so making it twice makes it once.
        let route = Route { key: Some(&claim.policy), deadline, repeatable: true, hedged: true };
        let there = |mut client: crate::peers::Client, request| async move {
            client.reserve(request).await
        };
        let response =
            self.router.run(route, request.clone(), || self.write(&request), there).await?;
        serde_json::from_slice(&response.decision)
            .map_err(|_| TransientError::Unavailable("a worker's answer made no sense".into()))
    }
}

impl ledger::Ledgers for Ledgers {
    fn preview(&self, claim: &Claim) -> ReserveResult {
        let ledger = Ledger::of(&claim.policy, &self.view.borrow());
        ledger.map_or(ReserveResult::Unbuilt, |ledger| {
            ledger::decide(&ledger.status, &claim.policy_hash, &claim.reservation)
        })
    }

    fn reserve<'a>(
        &'a self,
        claim: &'a Claim,
        deadline: Instant,
    ) -> BoxFuture<'a, Result<ReserveResult, TransientError>> {
        Box::pin(self.send(claim, false, deadline))
    }

    fn withdraw(self: Arc<Self>, claim: Claim) {
        let deadline = Instant::now() + WITHDRAWAL_TIME;
        tokio::spawn(async move {
            tokio::time::timeout_at(deadline, self.send(&claim, true, deadline)).await
        });
    }

    fn retry_after_seconds(&self) -> u32 {
        u32::try_from(self.expiry.as_secs().div_ceil(8)).unwrap_or(u32::MAX)
    }
}
