//! Tells of each policy's state: in its status, in a metric, and to `usher status`.

mod condition;
mod facts;
mod tools;
mod warnings;

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    time::{Duration, SystemTime},
};

use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::time::{Instant, sleep};
use usher_proto::crd;

use self::{facts::Facts, warnings::Warnings};
pub(super) use self::{
    facts::{PENDING, Unready},
    tools::{ByObject, UNSUPPORTED},
};
use super::{Leader, TICK};
use crate::{
    api::{Target, WATCH_LAG, text},
    cluster::{changed, tools::Tool},
};

const WRITES_AT_ONCE: usize = 8;
/// How many statuses are written before the facts are looked at again.
const WRITES_IN_A_PASS: usize = 512;
/// Keeps the leader's Lease small.
const MAX_UNSTORED: usize = 8;

/// What one look at all the policies has found.
#[derive(Default)]
struct Survey {
    /// The objects whose status is out of date.
    changes: Vec<Value>,
    /// Each policy that is not ready, and the reason.
    unready: HashSet<(String, &'static str)>,
    /// The problems of policies from files and handlers, which have no status.
    unstored: Vec<String>,
    /// Whether some policies have yet to be linted.
    is_unfinished: bool,
}

/// When each status was sent, by the policy's name and resourceVersion. The watch takes a moment to
/// show it.
type Sent = HashMap<(String, String), Instant>;

pub(super) async fn run(leader: &Leader) -> Infallible {
    let mut policies = leader.replica.policies.subscribe();
    let mut members = leader.replica.membership.members.subscribe();
    let mut policy_store = leader.replica.policy_store.changes();
    let mut registration = leader.registration.subscribe();
    let mut ledgers = leader.ledger_states.subscribe();
    let mut access = leader.access.subscribe();
    let mut scans = leader.scans.subscribe();
    let mut kinds = leader.replica.published.generation.subscribe();
    let [mut gatekeeper, mut kyverno] =
        Tool::ALL.map(|it| leader.replica.tool(it).assembly.subscribe());
    let mut warnings = Warnings::default();
    let mut sent = Sent::new();
    let mut exported = HashSet::new();
    loop {
        let began = Instant::now();
        sent.retain(|_, at| at.elapsed() < WATCH_LAG);
        let Survey { changes, unready, unstored, is_unfinished } =
            survey(leader, &sent, &mut warnings);
        let took = began.elapsed();
        export(leader, &exported, &unready);
        exported = unready;
        leader.report("files", (!unstored.is_empty()).then(|| unstored.join(". ")));
        if !changes.is_empty() || sent.is_empty() {
            let written: Vec<_> =
                changes.iter().map(|object| identity(&object["metadata"])).collect();
            write(leader, changes).await;
            sent.extend(written.into_iter().map(|identity| (identity, Instant::now())));
        }
        // With thousands of policies, looking at them must not take up a core.
        sleep(4 * took).await;
        tokio::select! {
            () = changed(&mut policies) => {}
            () = changed(&mut members) => {}
            () = changed(&mut policy_store) => {}
            () = changed(&mut ledgers) => {}
            () = changed(&mut access) => {}
            () = changed(&mut scans) => {}
            () = changed(&mut kinds) => {}
            () = changed(&mut gatekeeper) => {}
            () = changed(&mut kyverno) => {}
            () = changed(&mut registration) => {}
            () = sleep(if is_unfinished { Duration::ZERO } else { 2 * TICK }) => {}
        }
    }
}

fn identity(metadata: &Value) -> (String, String) {
    (text(metadata, "/name").to_owned(), text(metadata, "/resourceVersion").to_owned())
}

fn survey(leader: &Leader, sent: &Sent, warnings: &mut Warnings) -> Survey {
    let mut survey = Survey::default();
    let progress = leader.registration.borrow().clone();
    let Some(engine) = leader.replica.policy_store.engine().filter(|_| progress.writes_status)
    else {
        return survey;
    };
    let members = leader.replica.membership.members.borrow().clone();
    let ledgers = leader.ledger_states.borrow().clone();
    let access = leader.access.borrow().clone();
    let scans = leader.scans.borrow();
    let facts = Facts::new(&engine, &members, &progress, &ledgers, &access, SystemTime::now());
    let policies = leader.replica.policies.borrow();
    let mut warnings = warnings.pass(&engine, *leader.replica.published.generation.borrow());
    for ((_, name), stored) in &policies.all {
        let readiness = facts.of_stored(stored);
        survey.unready.extend(readiness.as_ref().err().map(|(reason, _)| (name.clone(), *reason)));
        let Some(readiness) = readiness.map(|()| warnings.message(stored)).transpose() else {
            survey.is_unfinished = true;
            continue;
        };
        if survey.changes.len() < WRITES_IN_A_PASS
            && !sent.contains_key(&identity(&stored.metadata))
        {
            survey.changes.extend(condition::change(stored, readiness, &scans));
        }
    }
    let of_tools = Tool::ALL.map(|tool| survey_tool(leader, tool, &facts, &mut survey));
    let is_stored = |name: &String| {
        policies.all.contains_key(&(String::new(), name.clone()))
            || of_tools.iter().any(|it| it.contains(name))
    };
    for policy in engine.set().policies().iter().filter(|policy| !is_stored(&policy.name)) {
        let Err((reason, message)) = facts.of_compiled(policy) else { continue };
        survey.unready.insert((policy.name.clone(), reason));
        if survey.unstored.len() < MAX_UNSTORED && progress.blocker.as_ref() != Some(&message) {
            survey.unstored.push(format!("the policy {} is not ready: {message}", policy.name));
        }
    }
    survey
}

/// Tells the controller for a tool's objects of their readiness, and returns their policies' names.
fn survey_tool(
    leader: &Leader,
    tool: Tool,
    facts: &Facts<'_>,
    survey: &mut Survey,
) -> HashSet<String> {
    let objects = leader.replica.tool(tool);
    let state = leader.tool(tool);
    let listings = objects.listings.borrow().clone();
    let assembly = objects.assembly.borrow().clone().unwrap_or_default();
    let readiness = tools::survey(tool, facts, &listings, &assembly, &state.readiness.borrow());
    let is_left_to_tool =
        |reason| reason == UNSUPPORTED && *state.is_running.borrow() != Some(false);
    for stored in listings.all() {
        if let Some(Err((reason, _))) = readiness.get(&stored.source)
            && !is_left_to_tool(*reason)
        {
            survey.unready.insert((stored.policy_name.clone(), reason));
        }
    }
    // What may not be read may hold any policy.
    survey
        .unready
        .extend(listings.refusals().next().map(|_| (tool.key().to_owned(), "MissingObjects")));
    state.readiness.send_if_modified(|it| std::mem::replace(it, readiness) != *it);
    listings.all().map(|stored| stored.policy_name.clone()).collect()
}

fn export(leader: &Leader, before: &HashSet<(String, &str)>, now: &HashSet<(String, &str)>) {
    let metric = &leader.replica.metrics.policy_not_ready;
    for (policy, reason) in before.difference(now) {
        _ = metric.remove_label_values(&[policy.as_str(), reason]);
    }
    for (policy, reason) in now.difference(before) {
        metric.with_label_values(&[policy.as_str(), reason]).set(1.0);
    }
}

async fn write(leader: &Leader, changes: Vec<Value>) {
    let target = Target::own(&crd::POLICY);
    let writes = stream::iter(changes)
        .map(async |object| leader.term.write_status(&target, &object).await.err());
    let errors: Vec<_> = writes.buffer_unordered(WRITES_AT_ONCE).collect().await;
    let error =
        errors.into_iter().flatten().find(|error| !error.is_conflict() && error.code != 404);
    leader
        .report("policies", error.map(|error| format!("cannot write a policy's status: {error}")));
}
