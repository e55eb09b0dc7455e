//! Refreshes Sigstore's trusted roots for the policies that ask for it. The leader shares them in a
//! ConfigMap, and a process with no leader keeps its own.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use usher_cel::json::Document;
use usher_workers::{
    evaluators::images::Images,
    policy::Policy,
    registry::{RefreshedRoot, TufRepository, Verifier},
};

use super::{Leader, TICK};
use crate::{
    api::{ApiResult, Target},
    cluster::changed,
    store::PolicyStore,
    telemetry::Metrics,
    text::clipped,
};

/// The pause after a failure.
const RETRY: Duration = Duration::from_secs(30);
/// How often the ConfigMap is compared with what is known, in case it has been lost.
const REPAIR_PAUSE: Duration = Duration::from_secs(10);
const MAX_PROBLEM_BYTES: usize = 1024;

/// The roots of the repositories that are in use.
#[derive(Default)]
pub(crate) struct Refresher {
    /// Each as JSON, by its repository's id: the ConfigMap's `data`.
    roots: BTreeMap<String, String>,
    attempts: HashMap<String, Attempt>,
}

struct Attempt {
    at: Instant,
    failure: Option<String>,
}

impl Refresher {
    /// Refreshes the roots that are due, and forgets those that no policy needs. True if any has changed.
    pub(crate) async fn refresh(&mut self, policies: &[Arc<Policy>]) -> bool {
        let wanted = repositories(policies);
        let before = self.roots.clone();
        self.roots.retain(|id, _| wanted.contains_key(id));
        self.attempts.retain(|id, _| wanted.contains_key(id));
        let due = Vec::from_iter(wanted.into_values().filter(|it| self.is_due(it)));
        let refreshing = due.iter().map(|repository| {
            let last = self.roots.get(&repository.id).and_then(|it| RefreshedRoot::read(it));
            async move { repository.refresh(last.as_ref()).await }
        });
        let outcomes = join_all(Vec::from_iter(refreshing)).await;
        for (TufRepository { id, mirror, .. }, outcome) in due.iter().map(Arc::as_ref).zip(outcomes)
        {
            let stored = outcome.map(|root| self.roots.insert(id.clone(), json!(root).to_string()));
            let failure = stored
                .err()
                .map(|why| format!("the trusted root cannot be refreshed from {mirror}: {why}"));
            self.attempts.insert(id.clone(), Attempt { at: Instant::now(), failure });
        }
        self.roots != before
    }

    /// Why each root that could not be refreshed was not. The last one stays in use.
    pub(crate) fn failures(&self) -> impl Iterator<Item = &str> {
        self.attempts.values().filter_map(|attempt| attempt.failure.as_deref())
    }

    /// Has this process's own verifier use the roots.
    pub(crate) fn give_to(&self, verifier: &Verifier) {
        Document::from_value(&json!({"data": self.roots}))
            .into_iter()
            .for_each(|it| verifier.set_own_roots(it));
    }

    fn is_due(&self, repository: &TufRepository) -> bool {
        self.attempts.get(&repository.id).is_none_or(|Attempt { at, failure }| {
            at.elapsed()
                >= if failure.is_some() {
                    RETRY.min(repository.interval)
                } else {
                    repository.interval
                }
        })
    }

    fn problem(&self) -> Option<String> {
        self.failures().min().map(|first| clipped(first.to_owned(), MAX_PROBLEM_BYTES))
    }

    fn show(&self, metrics: &Metrics) {
        metrics
            .trusted_roots_failing
            .with_label_values(&[""; 0])
            .set(self.failures().count() as f64);
    }
}

/// The repositories that the policies name, each with the shortest interval that any asks for.
fn repositories(policies: &[Arc<Policy>]) -> HashMap<String, Arc<TufRepository>> {
    let all =
        policies.iter().filter_map(|it| Images::of(it)).flat_map(|it| it.rules.tuf_repositories());
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|repository| std::cmp::Reverse(repository.interval));
    all.into_iter().map(|repository| (repository.id.clone(), repository.clone())).collect()
}

/// Keeps the roots of a process that has no leader.
pub(crate) async fn run_alone(
    policy_store: &PolicyStore,
    verifier: &Verifier,
    metrics: &Metrics,
) -> Infallible {
    let mut changes = policy_store.changes();
    let mut refresher = Refresher::default();
    loop {
        let before = refresher.problem();
        if let Some(engine) = policy_store.engine()
            && refresher.refresh(engine.set().policies()).await
        {
            refresher.give_to(verifier);
        }
        if let Some(problem) = refresher.problem().filter(|it| Some(it) != before.as_ref()) {
            tracing::warn!(problem, "needs attention");
        }
        refresher.show(metrics);
        _ = timeout(TICK, changed(&mut changes)).await;
    }
}

pub(super) async fn run(leader: &Leader) -> Infallible {
    let policy_store = &leader.replica.policy_store;
    let mut changes = policy_store.changes();
    let mut refresher = Refresher::default();
    let mut shared_at: Option<Instant> = None;
    loop {
        let engine = policy_store.engine();
        let policies = engine.as_ref().map_or(&[][..], |engine| engine.set().policies());
        // With no such policy the ConfigMap is left as it is, for one that comes back.
        let shared = if repositories(policies).is_empty() {
            (refresher, shared_at) = (Refresher::default(), None);
            Ok(())
        } else {
            share(leader, policies, &mut refresher, &mut shared_at).await
        };
        let unshared = shared
            .as_ref()
            .err()
            .map(|error| format!("the trusted roots cannot be shared: {error}"));
        refresher.show(&leader.replica.metrics);
        if unshared.is_some() {
            leader.replica.metrics.trusted_roots_failing.with_label_values(&[""; 0]).inc();
            sleep(TICK * 4).await;
        }
        leader.report("trustedRoots", unshared.or_else(|| refresher.problem()));
        _ = timeout(TICK, changed(&mut changes)).await;
    }
}

/// Refreshes what is due, and brings the ConfigMap up to date. `shared_at` is when that last held all.
async fn share(
    leader: &Leader,
    policies: &[Arc<Policy>],
    refresher: &mut Refresher,
    shared_at: &mut Option<Instant>,
) -> ApiResult<()> {
    let installation = &leader.replica.installation;
    let name = installation.trusted_roots();
    let target = Target::new("v1", "configmaps").within(&installation.namespace);
    let named = target.clone().named(&name);
    let read = async || ApiResult::Ok(leader.replica.api.list(&named).await?.pop());
    // A root that is not known yet goes on from where an earlier leader has left it.
    if repositories(policies).keys().any(|id| !refresher.attempts.contains_key(id)) {
        let stored = read().await?.map(|mut map| map["data"].take()).unwrap_or_default();
        let mut roots: BTreeMap<String, String> =
            serde_json::from_value(stored).unwrap_or_default();
        roots.append(&mut refresher.roots);
        refresher.roots = roots;
    }
    if refresher.refresh(policies).await {
        *shared_at = None;
    }
    if shared_at.is_some_and(|at| at.elapsed() < REPAIR_PAUSE) {
        return Ok(());
    }
    let seen = read().await?;
    let data = if refresher.roots.is_empty() { Value::Null } else { json!(refresher.roots) };
    if seen.as_ref().map_or(&Value::Null, |map| &map["data"]) != &data {
        let metadata = json!({"name": name, "labels": installation.labels()});
        let map =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        leader.term.write(&target, seen.as_ref(), map).await?;
    }
    *shared_at = Some(Instant::now());
    Ok(())
}
