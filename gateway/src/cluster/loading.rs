//! Puts the cluster's policies in force, together with the objects that they need.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio::time::sleep;

use super::{Replica, changed, informers::Informers};
use crate::store::PolicySource;

/// Keeps the replica's Lease small.
const MAX_UNCOMPILED: usize = 64;

/// The wall clock may be set.
const MAX_SLEEP: Duration = Duration::from_mins(1);

pub(super) async fn keep_catalog_current(replica: &Replica) -> Infallible {
    let Replica { policy_store, namespaces, membership, metrics, .. } = replica;
    let mut stored = replica.policies.subscribe();
    let mut files = policy_store.files();
    let mut feeds = Informers::new(replica.api.clone(), namespaces.objects.clone());
    let mut excepting = replica.exceptions.subscribe();
    let mut loaded = None::<PolicySource>;
    namespaces.synced.cancelled().await;
    _ = stored.wait_for(|stored| stored.version != 0).await;
    _ = excepting.wait_for(Option::is_some).await;
    loop {
        let (mut policies, version, uncompiled) = {
            let stored = stored.borrow_and_update();
            for (state, enforced) in [("outdated", true), ("unenforced", false)] {
                let broken = stored.all.values().filter(|policy| {
                    policy.error.is_some() && policy.enforced.is_some() == enforced
                });
                metrics.policies_broken.with_label_values(&[state]).set(broken.count() as i64);
            }
            let uncompiled = stored.all.iter().filter(|(_, policy)| policy.error.is_some());
            (
                stored
                    .all
                    .values()
                    .filter_map(|policy| Some(policy.enforced.as_ref()?.0.clone()))
                    .collect::<Vec<_>>(),
                stored.version,
                uncompiled.map(|((_, name), _)| name.clone()).take(MAX_UNCOMPILED).collect(),
            )
        };
        membership.change(|record| record.uncompiled = uncompiled);
        let from_files = files.borrow_and_update().clone();
        policies.extend(from_files.policies);
        let mut exceptions = from_files.exceptions;
        exceptions
            .extend(excepting.borrow_and_update().iter().flat_map(|all| all.values().cloned()));
        // An exception changes what is registered, so its end must too.
        let now = SystemTime::now();
        exceptions.retain(|exception| !exception.has_expired(now));
        let next_expiry = exceptions.iter().map(|exception| exception.expires_at).min();
        let until_expiry = next_expiry.and_then(|expiry| expiry.duration_since(now).ok());
        if !loaded.as_ref().is_some_and(|loaded| {
            same(&loaded.policies, &policies) && same(&loaded.exceptions, &exceptions)
        }) {
            let stores =
                feeds.provide(policies.iter().flat_map(|policy| policy.watches()).collect()).await;
            let sources = [namespaces.objects.clone(), Arc::new(stores)]
                .into_iter()
                .chain(from_files.sources)
                .collect();
            let part = loaded.insert(PolicySource { policies, exceptions, sources }).clone();
            tokio::task::block_in_place(|| policy_store.publish(part));
            membership.change(|record| record.policies = version);
        } else {
            // Only a status has changed. That can go with the next renewal.
            membership.own.send_if_modified(|record| {
                record.policies = version;
                false
            });
        }
        tokio::select! {
            () = changed(&mut stored) => {}
            () = changed(&mut files) => {}
            () = changed(&mut excepting) => {}
            () = sleep(until_expiry.map_or(MAX_SLEEP, |time| time.min(MAX_SLEEP))) => {}
        }
    }
}

fn same<T>(these: &[Arc<T>], those: &[Arc<T>]) -> bool {
    these.iter().map(Arc::as_ptr).eq(those.iter().map(Arc::as_ptr))
}
