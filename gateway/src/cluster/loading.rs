//! Puts the cluster's policies in force, together with the objects that they need.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, timeout};
use usher_workers::{
    admission::Phase, engine::PolicySource, objects::Objects, policy::Policy, runtime::fingerprint,
};

use super::{
    Replica, changed,
    exceptions::usable,
    informers::{Informers, LOADING_PAUSE, until_loaded},
    members::MemberInfo,
    policies::Policies,
    published::Published,
    tools::{Assembly, Tool},
};

/// Keeps the replica's Lease small.
const MAX_LISTED_POLICIES: usize = 64;

/// How long a replica that is not ready yet waits for its indexes. Once it is ready, the policies
/// that read them answer "not now" until they are filled.
const STARTING_TIME: Duration = Duration::from_secs(30);

/// How long a new mutator waits for the cluster's schemas. After that it starts with Kubernetes 1.34's.
const SCHEMA_TIME: Duration = Duration::from_secs(5);

/// How many times as long as building an engine took, a change to a namespaced exception or to
/// Kyverno's objects waits. A tenant who keeps editing one must not keep a core busy.
const REST_PER_BUILD: u32 = 10;

/// The wall clock may be set.
const MAX_SLEEP: Duration = Duration::from_mins(1);

pub(super) async fn run(replica: &Replica) -> Infallible {
    let Replica { policy_store, namespaces, membership, published, .. } = replica;
    let mut stored = replica.policies.subscribe();
    let mut files = policy_store.files();
    let mut exceptions = replica.exceptions.subscribe();
    let mut namespaced = replica.namespaced_exceptions.subscribe();
    let [mut gatekeeper, mut kyverno] = Tool::ALL.map(|it| replica.tool(it).assembly.subscribe());
    let mut kinds = published.generation.subscribe();
    let mut registered_rules = String::new();
    let mut informers = Informers::new(
        replica.api.clone(),
        namespaces.objects.clone(),
        Some(replica.installation.name.clone()),
    );
    let mut mutated_groups = BTreeSet::new();
    let mut loaded = None::<PolicySource>;
    namespaces.synced.cancelled().await;
    _ = stored.wait_for(|stored| stored.version != 0).await;
    _ = exceptions.wait_for(Option::is_some).await;
    _ = namespaced.wait_for(Option::is_some).await;
    _ = gatekeeper.wait_for(Option::is_some).await;
    _ = kyverno.wait_for(Option::is_some).await;
    loop {
        let mut rest = Duration::ZERO;
        let mut source = PolicySource::default();
        let assemblies = [&mut gatekeeper, &mut kyverno]
            .map(|it| it.borrow_and_update().clone().unwrap_or_default());
        let record_digests = |record: &mut MemberInfo| {
            [record.gatekeeper, record.kyverno] = assemblies.each_ref().map(|it| it.digest.clone());
        };
        let version = {
            let stored = stored.borrow_and_update();
            report_broken(&stored, &assemblies, replica);
            let enforced = stored.all.values().filter_map(|policy| policy.enforced.as_ref());
            source.policies.extend(enforced.map(|(policy, _)| policy.clone()));
            stored.version
        };
        source.policies.extend(assemblies.iter().flat_map(|it| it.policies.iter().cloned()));
        let from_files = files.borrow_and_update().clone();
        let mut source = source.and(from_files);
        for view in [&mut exceptions, &mut namespaced] {
            source.exceptions.extend(view.borrow_and_update().iter().flat_map(usable));
        }
        // An exception changes what is registered, so its end must too.
        let now = SystemTime::now();
        source.exceptions.retain(|exception| !exception.has_expired(now));
        let next_expiry = source.exceptions.iter().map(|exception| exception.expires_at).min();
        let until_expiry = next_expiry.and_then(|expiry| expiry.duration_since(now).ok());
        kinds.mark_unchanged();
        let rules = rules_by_kind(&source.policies, published);
        let has_same_rules = std::mem::replace(&mut registered_rules, rules) == registered_rules;
        if has_same_rules && loaded.as_ref().is_some_and(|loaded| is_same(loaded, &source)) {
            membership.change(record_digests);
            // Only a status has changed. That can go with the next renewal.
            membership.own.send_if_modified(|record| {
                record.policies = version;
                false
            });
        } else {
            let (looked_up, ()) = tokio::join!(
                informers.provide(&source.policies),
                read_new_schemas(published, &source.policies, &mut mutated_groups),
            );
            let caches = vec![namespaces.objects.clone(), looked_up, published.objects.clone()];
            if loaded.is_none() {
                until_loaded(&source.policies, &Objects::new(caches.clone()), STARTING_TIME).await;
            }
            let watched = PolicySource { caches, ..PolicySource::default() };
            let source = watched.and(loaded.insert(source).clone());
            let began = Instant::now();
            tokio::task::block_in_place(|| policy_store.publish(source));
            rest = REST_PER_BUILD * began.elapsed();
            let loading = still_loading(replica);
            membership.change(|record| {
                record.policies = version;
                record_digests(record);
                record.loading = loading;
            });
        }
        tokio::select! {
            () = changed(&mut stored) => {}
            () = changed(&mut files) => {}
            () = changed(&mut gatekeeper) => {}
            () = sleep(rest).then(|()| changed(&mut kyverno)) => {}
            () = changed(&mut kinds) => {}
            () = changed(&mut exceptions) => {}
            () = sleep(rest).then(|()| changed(&mut namespaced)) => {}
            never = follow_loading(replica) => match never {},
            () = sleep(until_expiry.map_or(MAX_SLEEP, |time| time.min(MAX_SLEEP))) => {}
        }
    }
}

/// A hash of the rules that depend on which kinds the cluster serves.
fn rules_by_kind(policies: &[Arc<Policy>], published: &Published) -> String {
    let served = published.objects.resources.read();
    let matchers = policies.iter().filter_map(|policy| policy.matcher.kinds.as_ref());
    fingerprint(&Vec::from_iter(matchers.map(|kinds| kinds.rules(&served))))
}

/// Some of the policies in force whose indexes have yet to be filled.
fn still_loading(replica: &Replica) -> Vec<String> {
    let Some(engine) = replica.policy_store.engine() else { return Vec::new() };
    let loading =
        engine.set().policies().iter().filter(|it| it.is_loading(engine.host().objects()));
    loading.take(MAX_LISTED_POLICIES).map(|policy| policy.name.clone()).collect()
}

/// Takes policies off the Lease's list of those that are loading, as their indexes are filled.
async fn follow_loading(replica: &Replica) -> Infallible {
    while !replica.membership.own.borrow().loading.is_empty() {
        let loading = still_loading(replica);
        replica.membership.change(|record| record.loading = loading);
        sleep(LOADING_PAUSE).await;
    }
    std::future::pending().await
}

/// Reads the schemas of the groups that no mutator has changed before. A mutation is refused if it
/// sets a field that its schema lacks.
async fn read_new_schemas(
    published: &Published,
    policies: &[Arc<Policy>],
    groups: &mut BTreeSet<String>,
) {
    let mutators = Vec::from_iter(policies.iter().filter(|it| it.runs_in(Phase::Mutate)).cloned());
    let before = std::mem::replace(groups, published.groups_of(mutators.iter().map(Arc::as_ref)));
    if !groups.is_subset(&before) && !published.has_read(groups) {
        _ = timeout(SCHEMA_TIME, published.read(&mutators)).await;
    }
}

/// Shows the policies that do not compile, in a metric and in this replica's Lease.
fn report_broken(stored: &Policies, assemblies: &[Arc<Assembly>], replica: &Replica) {
    let broken = || stored.all.iter().filter(|(_, policy)| policy.error.is_some());
    for (state, is_enforced) in [("outdated", true), ("unenforced", false)] {
        let own = broken().map(|(_, policy)| policy.enforced.is_some());
        let of_tools = assemblies.iter().flat_map(|it| it.broken.clone());
        let count = own.chain(of_tools).filter(|it| *it == is_enforced).count();
        replica.metrics.policies_broken.with_label_values(&[state]).set(count as i64);
    }
    let names = broken().map(|((_, name), _)| name.clone()).take(MAX_LISTED_POLICIES).collect();
    replica.membership.change(|record| record.uncompiled = names);
}

fn is_same(a: &PolicySource, b: &PolicySource) -> bool {
    fn same<T>(these: &[Arc<T>], those: &[Arc<T>]) -> bool {
        these.iter().map(Arc::as_ptr).eq(those.iter().map(Arc::as_ptr))
    }
    same(&a.policies, &b.policies)
        && same(&a.exceptions, &b.exceptions)
        && same(&a.caches, &b.caches)
}
