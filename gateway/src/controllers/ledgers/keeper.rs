//! What the leader does for any one ledger: it reads it, rebuilds it if it was lost, and writes it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::time::Instant;
use usher_proto::{capacity::LedgerStatus, crd};
use usher_workers::ledger::{CLOSED, Ledger};

use super::expiry::Expiry;
use crate::{
    api::{ApiError, ApiResult, Target, WATCH_LAG},
    controllers::Leader,
    host::ledgers::{Newest, find},
};

pub(super) struct Keeper {
    /// The ledger's id.
    pub(super) id: String,
    pub(super) expiry: Expiry,
    pub(super) newest: Newest,
    /// Since when the ledger has been at versions that our count has not reached.
    ahead: Option<(Versions, Instant)>,
    /// The uid of a ledger that is recovering, and since when we have known.
    recovering: Option<(String, Instant)>,
    /// The uid of a ledger that is known to be the policy's first.
    first: Option<String>,
}

/// A ledger's observed versions: those of the counted resources, and that of the Namespaces.
type Versions = (BTreeMap<String, String>, String);

/// What is to be done about a ledger of amounts.
#[expect(clippy::large_enum_variant, reason = "nearly every plan is a write")]
pub(super) enum Plan {
    /// The count is older than the ledger.
    Wait,
    /// The writes that the ledger has forgotten have all ended. Only a new list surely has them.
    CountAfresh,
    Write(LedgerStatus),
}

impl Keeper {
    pub(super) fn new(id: String) -> Self {
        Self {
            id,
            expiry: Expiry::default(),
            newest: Newest::default(),
            ahead: None,
            recovering: None,
            first: None,
        }
    }

    pub(super) async fn stored(&mut self, leader: &Leader) -> ApiResult<Option<Arc<Ledger>>> {
        let watched = find(&leader.settings.ledgers.view.borrow(), &self.id);
        self.newest.get(&leader.replica.api, watched).await
    }

    /// A policy's own ledger, which is created if there is none. A mark outlives the ledger, to tell
    /// a policy's first ledger from one that was deleted.
    pub(super) async fn stored_or_created(&mut self, leader: &Leader) -> ApiResult<Arc<Ledger>> {
        if let Some(ledger) = self.stored(leader).await? {
            return Ok(ledger);
        }
        let installation = &leader.replica.installation;
        let mark = installation.lease(&installation.ledger_mark(&self.id));
        let is_first = match leader.term.write(&installation.leases(), None, mark).await {
            Err(error) if error.is_conflict() => false,
            marked => marked.map(|_| true)?,
        };
        let object = Ledger::new_object(&self.id);
        let created = leader.term.write(&Target::own(&crd::LEDGER), None, object).await?;
        let ledger = self.newest.set(Ledger::read(created));
        self.first = is_first.then(|| ledger.uid().to_owned());
        Ok(ledger)
    }

    /// The ledger's status, if it is of the type and under the hash that `blank` has. A closed
    /// ledger's reservations still hold.
    pub(super) fn usable(ledger: &Ledger, blank: &LedgerStatus) -> Option<LedgerStatus> {
        let LedgerStatus { kind, policy_hash, .. } = &ledger.status;
        let is_usable =
            *kind == blank.kind && policy_hash.trim_start_matches(CLOSED) == blank.policy_hash;
        is_usable.then(|| LedgerStatus {
            policy_hash: blank.policy_hash.clone(),
            ..ledger.status.clone()
        })
    }

    /// The status that starts a ledger afresh. Unless it is the first, it has forgotten writes.
    pub(super) fn rebuilt(&mut self, ledger: &Ledger, blank: &LedgerStatus) -> LedgerStatus {
        self.recovering = None;
        let is_first =
            self.first.as_deref() == Some(ledger.uid()) && ledger.status.policy_hash.is_empty();
        LedgerStatus { recovering: !is_first, ..blank.clone() }
    }

    /// When the writes that a recovering ledger has forgotten have all ended.
    pub(super) fn end_of_recovery(&mut self, ledger: &Ledger, expiry: Duration) -> Instant {
        let known = self.recovering.take().filter(|(uid, _)| uid == ledger.uid());
        let (_, since) = self
            .recovering
            .insert(known.unwrap_or_else(|| (ledger.uid().to_owned(), Instant::now())));
        *since + expiry
    }

    /// The next status of a ledger of amounts. `settle` brings a status up to the count, which began
    /// at `counting_began`, or gives `None` if the status is from a newer count.
    pub(super) fn plan(
        &mut self,
        ledger: &Ledger,
        blank: &LedgerStatus,
        settle: impl Fn(&LedgerStatus) -> Option<LedgerStatus>,
        counting_began: Instant,
        expiry: Duration,
    ) -> Plan {
        let stored = &ledger.status;
        let versions = || {
            (stored.observed_resource_versions.clone(), stored.observed_namespace_version.clone())
        };
        let ahead = self.ahead.take().filter(|(known, _)| *known == versions());
        // A list that began later and is still older shows that the ledger is from another etcd.
        let is_foreign = ahead.as_ref().is_some_and(|(_, since)| *since < counting_began)
            && settle(stored).is_none();
        let base = match Self::usable(ledger, blank).filter(|_| !is_foreign) {
            None => self.rebuilt(ledger, blank),
            Some(base) if base.recovering => {
                let ended = self.end_of_recovery(ledger, expiry);
                if counting_began < ended && Instant::now() >= ended {
                    return Plan::CountAfresh;
                }
                LedgerStatus { recovering: counting_began < ended, ..base }
            }
            Some(base) => base,
        };
        let Some(settled) = settle(&base) else {
            let (_, since) =
                self.ahead.insert(ahead.unwrap_or_else(|| (versions(), Instant::now())));
            return if since.elapsed() > WATCH_LAG { Plan::CountAfresh } else { Plan::Wait };
        };
        Plan::Write(LedgerStatus {
            unit: blank.unit.clone(),
            capacity: blank.capacity,
            nodes: blank.nodes,
            ..settled
        })
    }

    /// Swaps `status` in for this version of the ledger.
    pub(super) async fn publish(
        &mut self,
        leader: &Leader,
        ledger: &Ledger,
        status: &LedgerStatus,
    ) -> ApiResult<()> {
        // A newer version alone is not worth a write.
        let at_stored_versions = LedgerStatus {
            observed_resource_version: ledger.status.observed_resource_version.clone(),
            observed_resource_versions: ledger.status.observed_resource_versions.clone(),
            ..status.clone()
        };
        if ledger.status == at_stored_versions {
            return Ok(());
        }
        let written =
            leader.term.write_status(&Target::own(&crd::LEDGER), &ledger.with_status(status)).await;
        if written.as_ref().is_err_and(ApiError::is_conflict) {
            _ = self.newest.read_again(&leader.replica.api).await;
        }
        let written = self.newest.set(Ledger::read(written?));
        self.first = None;
        if written.status.kind != status.kind {
            return Err(ApiError::local(
                "the definition of CapacityLedger is an earlier release's; run: usher crds | kubectl apply -f -",
            ));
        }
        Ok(())
    }
}
