//! Does for another tool's objects what that tool would: writes their status, and makes the
//! definition of each of Gatekeeper's templates. It writes nothing under `shadow`, or while the tool
//! itself is at work.

mod definitions;
mod gatekeeper; // The status of Gatekeeper's objects.
mod kyverno; // The status of Kyverno's.
mod summary;

use std::{collections::HashSet, convert::Infallible, future::pending, time::Instant};

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};
use usher_workers::{admission::Phase, runtime::fingerprint};

use self::definitions::Definitions;
use super::{
    Leader, TICK,
    readiness::ByObject,
    scan::{Audits, Counts},
};
use crate::{
    api::{
        reflector::{View, observe},
        text,
    },
    cluster::{
        changed,
        installation::configurations,
        tools::{Assembly, Listings, Mode, Tool},
    },
};

const WRITES_AT_ONCE: usize = 8;
/// How many statuses are written before the facts are looked at again.
const WRITES_IN_A_PASS: usize = 256;

/// What a status is made from.
struct StatusFacts<'a> {
    /// The installation's name.
    writer: &'a str,
    assembly: &'a Assembly,
    readiness: &'a ByObject,
    scans: &'a Counts,
    /// Whether stored objects are scanned at all.
    is_scanning: bool,
    audits: &'a Audits,
    definitions: &'a Definitions,
}

pub(super) async fn run(leader: &Leader, tool: Tool) -> Infallible {
    let mode = leader.replica.tool(tool).mode;
    if mode == Mode::Off {
        return pending().await;
    }
    let api = &leader.replica.api;
    let rivals = watch::Sender::default();
    let definitions = watch::Sender::default();
    let is_rival = |configuration: Value| tool.has_registered(&configuration).then_some(());
    let validating = configurations(Phase::Validate);
    let has_definitions = (tool, mode) == (Tool::Gatekeeper, Mode::Enforce);
    tokio::select! {
        never = keep(leader, tool, rivals.subscribe(), definitions.subscribe()) => never,
        never = observe(api, &validating, is_rival, &rivals) => never,
        never = definitions::follow(api, &definitions), if has_definitions => never,
    }
}

async fn keep(
    leader: &Leader,
    tool: Tool,
    mut rivals: watch::Receiver<View<()>>,
    mut stored_definitions: watch::Receiver<View<Value>>,
) -> Infallible {
    let follower = leader.replica.tool(tool);
    let state = leader.tool(tool);
    let mut listings = follower.listings.subscribe();
    let mut readiness = state.readiness.subscribe();
    let mut scans = leader.scans.subscribe();
    let mut definitions = Definitions::default();
    let mut written = HashSet::new();
    loop {
        let objects = listings.borrow_and_update().clone();
        let is_running = rivals.borrow_and_update().as_ref().map(|all| !all.is_empty());
        state.is_running.send_replace(is_running);
        let stored = stored_definitions.borrow_and_update().clone();
        let may_write = follower.mode == Mode::Enforce
            && is_running == Some(false)
            && objects.are_read()
            && (stored.is_some() || tool == Tool::Kyverno);
        if let Some(stored) = stored.filter(|_| may_write) {
            definitions.reconcile(leader, &objects, stored).await;
        }
        let mut failure = None;
        if may_write && leader.registration.borrow().writes_status {
            failure = write_statuses(leader, tool, &objects, &definitions, &mut written).await;
        }
        let began = Instant::now();
        summary::report(leader, tool, &objects, definitions.failures().chain(failure));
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
    tool: Tool,
    objects: &Listings,
    definitions: &Definitions,
    written: &mut HashSet<String>,
) -> Option<String> {
    let earlier = std::mem::take(written);
    let mut changes = Vec::new();
    {
        let assembly = leader.replica.tool(tool).assembly.borrow().clone().unwrap_or_default();
        let facts = StatusFacts {
            writer: &leader.replica.installation.name,
            assembly: &assembly,
            readiness: &leader.tool(tool).readiness.borrow(),
            scans: &leader.scans.borrow(),
            is_scanning: !leader.settings.scan_interval.is_zero(),
            audits: &leader.audits.borrow(),
            definitions,
        };
        for (target, stored) in objects.with_targets() {
            let status = match tool {
                Tool::Gatekeeper => facts.of_gatekeepers(stored),
                Tool::Kyverno => facts.of_kyvernos(stored, jiff::Timestamp::now()),
            };
            let old = &stored.object;
            let Some(status) = status.filter(|status| *status != old["status"]) else { continue };
            let object = json!({"apiVersion": old["apiVersion"], "kind": old["kind"], "metadata": old["metadata"], "status": status});
            let hash = fingerprint(&object);
            if earlier.contains(&hash) {
                written.insert(hash);
            } else if changes.len() < WRITES_IN_A_PASS {
                changes.push((
                    target.clone().within(text(old, "/metadata/namespace")),
                    object,
                    hash,
                ));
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
