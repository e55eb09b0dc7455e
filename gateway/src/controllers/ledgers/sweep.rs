//! Removes the ledgers that no policy needs, and the marks that no ledger has.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::json;
use tokio::time::Instant;
use usher_proto::{capacity::LedgerStatus, crd};
use usher_workers::ledger::{
    Ledger,
    groups::{self, RETIRED},
};

use super::close;
use crate::{
    api::{ApiResult, Target, text, version},
    controllers::Leader,
    host::ledgers::group::GroupLedger,
};

/// A sweep holds up the start of new policies' controllers, so it removes only so many ledgers.
const REMOVALS_AT_ONCE: usize = 32;

#[derive(Default)]
pub(super) struct Sweeper {
    /// Since when each ledger has been unneeded, by its id.
    unneeded: HashMap<String, Instant>,
    /// When the marks were last looked at, and the versions of those that had no ledger.
    lone_marks: Option<(Instant, HashSet<u64>)>,
}

impl Sweeper {
    /// A ledger outlives its policy by the expiry period, in case that comes straight back.
    pub(super) async fn sweep_ledgers(
        &mut self,
        leader: &Leader,
        is_needed: impl Fn(&Ledger) -> bool,
    ) {
        let orphans = Vec::from_iter(all_ledgers(leader).into_iter().filter(|it| !is_needed(it)));
        let since = |ledger: &Arc<Ledger>| {
            (ledger.id.clone(), self.unneeded.get(&ledger.id).copied().unwrap_or_else(Instant::now))
        };
        self.unneeded = orphans.iter().map(since).collect();
        // A policy's own ledger closes those of its groups too.
        for ledger in orphans.iter().filter(|ledger| ledger.group().is_none()) {
            _ = close(leader, ledger).await;
        }
        let expiry = leader.settings.ledgers.expiry;
        let is_due = |ledger: &&Arc<Ledger>| {
            self.unneeded.get(&ledger.id).is_some_and(|since| since.elapsed() >= expiry)
        };
        for ledger in Vec::from_iter(orphans.iter().filter(is_due).take(REMOVALS_AT_ONCE)) {
            _ = remove(leader, ledger).await;
        }
    }

    /// A mark without a ledger says that writes in flight have been forgotten. After the expiry
    /// period they have been counted, and a group that is not empty has got a new ledger.
    pub(super) async fn sweep_marks(&mut self, leader: &Leader) {
        let expiry = leader.settings.ledgers.expiry;
        if self.lone_marks.as_ref().is_some_and(|(looked, _)| looked.elapsed() < expiry) {
            return;
        }
        let installation = &leader.replica.installation;
        let target = installation.group_marks();
        let mut marks = leader.replica.api.list(&target).await.unwrap_or_default();
        if !marks.is_empty() {
            let ledgers = all_ledgers(leader).into_iter();
            let needed =
                HashSet::<String>::from_iter(ledgers.map(|it| installation.ledger_mark(&it.id)));
            marks.retain(|mark| !needed.contains(text(mark, "/metadata/name")));
        }
        let now_lone = (Instant::now(), marks.iter().map(version).collect());
        let (_, were_lone) = self.lone_marks.replace(now_lone).unzip();
        marks.retain(|mark| were_lone.as_ref().is_some_and(|it| it.contains(&version(mark))));
        for mark in marks.into_iter().take(REMOVALS_AT_ONCE) {
            _ = leader.term.delete(&target, &mark).await;
        }
    }
}

fn all_ledgers(leader: &Leader) -> Vec<Arc<Ledger>> {
    leader.settings.ledgers.view.borrow().iter().flat_map(|all| all.values().cloned()).collect()
}

async fn remove(leader: &Leader, ledger: &Ledger) -> ApiResult<()> {
    let api = &leader.replica.api;
    let installation = &leader.replica.installation;
    let target = Target::own(&crd::LEDGER);
    if ledger.group().is_some() && ledger.name() == Ledger::name_for(&ledger.id) {
        let retired = LedgerStatus { policy_hash: RETIRED.into(), ..LedgerStatus::default() };
        leader.term.write_status(&target, &ledger.with_status(&retired)).await?;
        return groups::remove(&GroupLedger { api, installation, id: &ledger.id }, ledger).await;
    }
    leader.term.delete(&target, &json!({"metadata": ledger.metadata})).await?;
    let leases = installation.leases();
    if let Some(mark) = api.get(&leases.path_of(&installation.ledger_mark(&ledger.id))).await? {
        leader.term.delete(&leases, &mark).await?;
    }
    Ok(())
}
