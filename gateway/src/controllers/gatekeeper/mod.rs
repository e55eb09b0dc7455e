//! Does for Gatekeeper's objects what Gatekeeper would: makes each template's definition, and writes
//! their status. It writes nothing under `shadow`, or while Gatekeeper itself is at work.

mod definitions;
mod status;
mod summary;

use std::{collections::HashSet, convert::Infallible, time::Instant};

use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::{sync::watch, time::sleep};
use usher_workers::{admission::Phase, runtime::fingerprint};

use self::{definitions::Definitions, status::StatusFacts};
use super::{Leader, TICK, registration::webhooks::stored_in};
use crate::{
    api::{
        reflector::{View, observe},
        text,
    },
    cluster::{
        changed,
        gatekeeper::{Listings, Mode},
        installation::configurations,
    },
};

/// The name of Gatekeeper's own validating webhook, in every release.
pub(crate) const RIVAL_WEBHOOK: &str = "validation.gatekeeper.sh";
const WRITES_AT_ONCE: usize = 8;
/// How many statuses are written before the facts are looked at again.
const WRITES_IN_A_PASS: usize = 256;

pub(super) async fn run(leader: &Leader) -> Infallible {
    let api = &leader.replica.api;
    let rivals = watch::Sender::default();
    let definitions = watch::Sender::default();
    let is_rival = |configuration: Value| {
        stored_in(&configuration)
            .iter()
            .any(|webhook| webhook["name"] == RIVAL_WEBHOOK)
            .then_some(())
    };
    let validating = configurations(Phase::Validate);
    let keeping = keep(leader, rivals.subscribe(), definitions.subscribe());
    match leader.replica.gatekeeper.mode {
        Mode::Off => std::future::pending().await,
        Mode::Shadow => keeping.await,
        Mode::Enforce => tokio::select! {
            never = observe(api, &validating, is_rival, &rivals) => never,
            never = definitions::follow(api, &definitions) => never,
            never = keeping => never,
        },
    }
}

async fn keep(
    leader: &Leader,
    mut rivals: watch::Receiver<View<()>>,
    mut stored_definitions: watch::Receiver<View<Value>>,
) -> Infallible {
    let gatekeeper = &leader.replica.gatekeeper;
    let mut listings = gatekeeper.listings.subscribe();
    let mut readiness = leader.gatekeeper_readiness.subscribe();
    let mut scans = leader.scans.subscribe();
    let mut definitions = Definitions::default();
    let mut written = HashSet::new();
    loop {
        let objects = listings.borrow_and_update().clone();
        let has_rival = rivals.borrow_and_update().as_ref().map(|all| !all.is_empty());
        let stored = stored_definitions.borrow_and_update().clone();
        let may_write = has_rival == Some(false) && objects.are_read();
        let mut failure = None;
        if let Some(stored) = stored.filter(|_| may_write) {
            definitions.reconcile(leader, &objects, stored).await;
            if leader.registration.borrow().writes_status {
                failure = write_statuses(leader, &objects, &definitions, &mut written).await;
            }
        }
        let began = Instant::now();
        summary::report(leader, &objects, has_rival, definitions.failures().chain(failure));
        // With thousands of objects, looking at them must not take up a core.
        sleep(4 * began.elapsed()).await;
        tokio::select! {
            () = changed(&mut listings) => {}
            () = changed(&mut readiness) => {}
            () = changed(&mut scans) => {}
            () = changed(&mut rivals) => {}
            () = changed(&mut stored_definitions) => {}
            () = sleep(4 * TICK) => {}
        }
    }
}

/// Writes the statuses that are out of date, and returns the first failure. `written` has a hash of
/// each write that the watch has yet to show, or that a definition's schema has made less of.
async fn write_statuses(
    leader: &Leader,
    objects: &Listings,
    definitions: &Definitions,
    written: &mut HashSet<String>,
) -> Option<String> {
    let earlier = std::mem::take(written);
    let mut changes = Vec::new();
    {
        let assembly = leader.replica.gatekeeper.assembly.borrow().clone().unwrap_or_default();
        let facts = StatusFacts {
            writer: &leader.replica.installation.name,
            assembly: &assembly,
            readiness: &leader.gatekeeper_readiness.borrow(),
            scans: &leader.scans.borrow(),
            audits: &leader.audits.borrow(),
            definitions,
        };
        for (target, stored) in objects.with_targets() {
            let Some(object) = facts.change(stored) else { continue };
            let hash = fingerprint(&object);
            if earlier.contains(&hash) {
                written.insert(hash);
            } else if changes.len() < WRITES_IN_A_PASS {
                changes.push((target.clone(), object, hash));
            }
        }
    }
    let writes = stream::iter(changes).map(async |(target, object, hash)| {
        let name = text(&object, "/metadata/name");
        match leader.term.write_status(&target, &object).await {
            Ok(_) => Ok(Some(hash)),
            Err(error) if error.is_conflict() || error.code == 404 => Ok(None),
            Err(error) => Err(format!("cannot write the status of {name}: {error}")),
        }
    });
    let outcomes: Vec<_> = writes.buffer_unordered(WRITES_AT_ONCE).collect().await;
    written.extend(outcomes.iter().flatten().flatten().cloned());
    outcomes.into_iter().find_map(Result::err)
}
