//! Every replica's access to the CapacityLedgers. Each ledger's writes go through the worker that
//! owns it, so that they can share one compare-and-swap.

pub(crate) mod group;
mod keys;
mod newest;
mod writer;

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::{
    sync::{Semaphore, watch},
    time::Instant,
};
use usher_proto::{
    crd,
    worker::{ClaimRequest, ReserveRequest, ReserveResponse},
};
use usher_workers::{
    ledger::{
        self, Claim, GroupTerms, Ledger, ReserveResult, Terms,
        groups::{MAX_GROUPS, Stage},
    },
    runtime::TransientError,
};

pub(crate) use self::newest::Newest;
use self::writer::Writers;
use crate::{
    api::{
        Api, Target,
        reflector::{View, observe},
    },
    cluster::Installation,
    peers::{Client, Route, Router},
    telemetry::Metrics,
};

const WITHDRAWAL_TIME: Duration = Duration::from_secs(5);

pub(crate) struct Ledgers {
    api: Api,
    router: Arc<Router>,
    pub(crate) view: watch::Sender<View<Arc<Ledger>>>,
    writers: Arc<Writers>,
    /// The turns for reading the holder of a key.
    holder_reads: Semaphore,
    /// How long a reservation is kept for a write that has not been seen.
    pub(crate) expiry: Duration,
}

/// The ledger with this id.
pub(crate) fn find(view: &View<Arc<Ledger>>, id: &str) -> Option<Arc<Ledger>> {
    let all = view.as_ref()?;
    match id.contains('/') {
        true => all.get(&(String::new(), Ledger::name_for(id))).filter(|it| it.id == id).cloned(),
        // The first of any name, since that is the one which the first release takes.
        false => all.values().find(|ledger| ledger.id == id).cloned(),
    }
}

/// The ledgers of one policy's groups.
pub(crate) fn of_groups<'a>(
    view: &'a View<Arc<Ledger>>,
    policy: &'a str,
) -> impl Iterator<Item = (&'a str, &'a Arc<Ledger>)> {
    let own = view.iter().flat_map(|all| all.values()).filter(move |it| it.policy() == policy);
    own.filter_map(|ledger| Some((ledger.group()?, ledger)))
}

pub(crate) fn path_of(ledger_name: &str) -> String {
    Target::own(&crd::LEDGER).path_of(ledger_name)
}

impl Ledgers {
    pub(crate) fn new(
        api: Api,
        installation: Installation,
        metrics: Arc<Metrics>,
        router: Arc<Router>,
        expiry: Duration,
    ) -> Self {
        let view = watch::Sender::default();
        let writers = Writers::new(api.clone(), installation, metrics, view.subscribe());
        Self {
            api,
            router,
            view,
            writers,
            holder_reads: Semaphore::new(keys::READS_AT_ONCE),
            expiry,
        }
    }

    pub(crate) async fn follow(&self) -> Infallible {
        let read = |object| Some(Arc::new(Ledger::read(object)));
        observe(&self.api, &Target::own(&crd::LEDGER), read, &self.view).await
    }

    /// Reserves or withdraws here, whoever owns the ledger.
    pub(crate) async fn write(
        &self,
        claim: &Claim,
        withdraw: bool,
        deadline: Instant,
    ) -> Result<ReserveResponse, TransientError> {
        let result = match &claim.terms {
            _ if withdraw => self.writers.submit(claim, true).await?,
            Terms::Keys(space) => self.reserve_keys(claim, space, deadline).await?,
            Terms::Group(group) if let Some(refusal) = self.refusal_of_group(claim, group) => {
                refusal
            }
            Terms::Group(_) | Terms::Pool(_) => self.writers.submit(claim, false).await?,
        };
        Ok(ReserveResponse { decision: json!(result).to_string().into() })
    }

    /// Why a group may grant nothing, whatever its own ledger says.
    fn refusal_of_group(&self, claim: &Claim, group: &GroupTerms) -> Option<ReserveResult> {
        let view = self.view.borrow();
        let policy = &claim.policy.name;
        let is_one_too_many = || {
            find(&view, &claim.ledger_id()).is_none()
                && of_groups(&view, policy).count() >= MAX_GROUPS
        };
        let refusal = group.refusal_by(find(&view, policy).as_ref().map(|own| &own.status));
        refusal.or_else(|| is_one_too_many().then_some(ReserveResult::TooManyGroups))
    }

    async fn send(
        &self,
        claim: &Claim,
        withdraw: bool,
        deadline: Instant,
    ) -> Result<ReserveResult, TransientError> {
        let Claim { policy, terms, reservation } = claim;
        let reservation = json!(reservation).to_string().into();
        let id = claim.ledger_id();
        // A reservation has an id, so making it twice makes it once.
        let route = Route { key: Some(&id), deadline, repeatable: true, hedged: true };
        let here = || self.write(claim, withdraw, deadline);
        let response = if let Terms::Pool(policy_hash) = terms {
            // Replicas of the first release have only this call.
            let request = ReserveRequest {
                policy: id.clone(),
                policy_hash: policy_hash.clone(),
                reservation,
                withdraw,
            };
            let there = |mut client: Client, request| async move { client.reserve(request).await };
            self.router.run(route, request, here, there).await?
        } else {
            let group =
                if let Terms::Group(group) = terms { group.name.clone() } else { String::new() };
            let request =
                ClaimRequest { policy: Some(policy.clone()), group, reservation, withdraw };
            let there = |mut client: Client, request| async move { client.claim(request).await };
            self.router.run(route, request, here, there).await?
        };
        serde_json::from_slice(&response.decision)
            .map_err(|_| TransientError::Unavailable("a worker's answer made no sense".into()))
    }
}

impl ledger::Ledgers for Ledgers {
    fn preview(&self, claim: &Claim) -> ReserveResult {
        let ledger = find(&self.view.borrow(), &claim.ledger_id());
        let mut status = match (&claim.terms, ledger) {
            (Terms::Group(group), _) if let Some(refusal) = self.refusal_of_group(claim, group) => {
                return refusal;
            }
            (Terms::Group(group), ledger) => {
                let live = ledger.filter(|ledger| Stage::of(ledger) == Stage::Live);
                live.map_or_else(|| group.empty_status(), |ledger| ledger.status.clone())
            }
            (_, Some(ledger)) => ledger.status.clone(),
            (_, None) => return ReserveResult::Unbuilt,
        };
        claim.reserve_in(&mut status)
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
