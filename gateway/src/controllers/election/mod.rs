//! Stands for the lease, and runs the leader's controllers for as long as it is held.

mod decide;
mod lock;
#[cfg(test)]
mod tests;

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};

use self::{
    decide::{LeaseObserver, LeaseRecord, Move},
    lock::Lock,
};
use super::term::Term;
use crate::{
    api::{Api, text},
    cluster::{changed, members::Membership},
    telemetry::Metrics,
};

pub(crate) struct Election {
    /// The client that the controllers write with.
    api: Api,
    membership: Arc<Membership>,
    metrics: Arc<Metrics>,
    lock: Lock,
    duration: Duration,
}

/// The term that was last confirmed, and until when nobody else can have one.
type LeaseTerm = Option<((String, i32), Instant)>;

impl Election {
    /// A candidate for the Lease. `lease_api` is the Lease's own client, so that renewals never
    /// queue behind lists.
    pub(crate) fn new(
        api: Api,
        lease_api: Api,
        membership: Arc<Membership>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let duration = membership.lifetime;
        let lock = Lock::new(lease_api, &membership.installation, &membership.id, duration);
        Self { api, membership, metrics, lock, duration }
    }

    /// Stands for election, and runs the controllers in each term. Losing the Lease stops them, and
    /// nothing else.
    pub(crate) async fn run<F: Future<Output = Infallible> + Send + 'static>(
        &self,
        controllers: impl Fn(Term) -> F,
    ) -> Infallible {
        let lease_term = watch::Sender::new(None);
        tokio::select! {
            never = self.campaign(&lease_term) => never,
            never = self.run_as_leader(lease_term.subscribe(), controllers) => never,
        }
    }

    /// Lets the next leader start at once. Call it when `run` has been dropped.
    pub(crate) async fn resign(&self) {
        if matches!(timeout(self.duration / 5, self.lock.release()).await, Ok(Ok(()))) {
            tracing::info!("handed the lease over");
        }
    }

    async fn campaign(&self, lease_term: &watch::Sender<LeaseTerm>) -> Infallible {
        let mut observer = LeaseObserver::default();
        let mut is_failing = false;
        let mut is_leading = false;
        loop {
            let outcome = self.step(&mut observer, is_leading).await;
            is_leading = matches!(outcome, Ok(Some(_)));
            match (std::mem::replace(&mut is_failing, outcome.is_err()), outcome) {
                (_, Ok(held)) => _ = lease_term.send_replace(held),
                (false, Err(error)) => {
                    tracing::info!(error = error.to_string(), "cannot take or renew the lease")
                }
                (true, Err(_)) => {}
            }
            sleep(self.duration / if is_leading { 7 } else { 15 }).await;
        }
    }

    async fn step(&self, observer: &mut LeaseObserver, is_leading: bool) -> Result<LeaseTerm> {
        let patience = self.duration / 3;
        if !is_leading {
            timeout(patience, self.lock.read()).await??;
        }
        let lease = self.lock.known();
        let record = lease.as_ref().map(|lease| LeaseRecord {
            holder: text(lease, "/spec/holderIdentity").to_owned(),
            spec: lease["spec"].to_string(),
            duration: lease["spec"]["leaseDurationSeconds"]
                .as_u64()
                .map_or(self.duration, Duration::from_secs),
        });
        match (observer.next_move(record, &self.membership.id, Instant::now()), lease) {
            (Move::Wait, _) => return Ok(None),
            (Move::Contend, Some(lease)) => timeout(patience, self.lock.vacate(lease)).await??,
            _ => {}
        }
        // Others count the term from when they see this write, which is later than now.
        let safe_until = Instant::now() + self.duration * 2 / 3;
        Ok(timeout(patience, self.lock.hold()).await??.map(|term| (term, safe_until)))
    }

    async fn run_as_leader<F: Future<Output = Infallible> + Send + 'static>(
        &self,
        mut lease_term: watch::Receiver<LeaseTerm>,
        controllers: impl Fn(Term) -> F,
    ) -> Infallible {
        loop {
            let held =
                lease_term.borrow_and_update().clone().filter(|(_, until)| Instant::now() < *until);
            let Some((id, until)) = held else {
                changed(&mut lease_term).await;
                continue;
            };
            let safe_until = watch::Sender::new(until);
            let _guard = LeaderGuard::enter(self, id.1);
            let term = Term::new(self.api.clone(), id.clone(), safe_until.subscribe());
            // On a task of its own, so that no controller can delay a renewal.
            let mut controllers =
                tokio_util::task::AbortOnDropHandle::new(tokio::spawn(controllers(term)));
            loop {
                let until = *safe_until.borrow();
                tokio::select! {
                    () = changed(&mut lease_term) => {}
                    () = sleep_until(until) => break,
                    _ = &mut controllers => {
                        tracing::error!("the leader's controllers crashed, and start again");
                        break sleep(self.duration / 3).await;
                    }
                }
                match &*lease_term.borrow_and_update() {
                    Some((renewed, until)) if *renewed == id => safe_until.send_replace(*until),
                    _ => break,
                };
            }
        }
    }
}

/// Shows this replica as the leader for as long as it lives.
struct LeaderGuard<'a>(&'a Election);

impl<'a> LeaderGuard<'a> {
    fn enter(election: &'a Election, term: i32) -> Self {
        tracing::info!(term, replica = election.membership.id, "leading");
        election.metrics.leader.set(1);
        election.membership.change(|record| record.report = Some(Default::default()));
        Self(election)
    }
}

impl Drop for LeaderGuard<'_> {
    fn drop(&mut self) {
        tracing::info!("no longer leading");
        self.0.metrics.leader.set(0);
        self.0.metrics.clear_leaders();
        self.0.membership.change(|record| record.report = None);
    }
}
