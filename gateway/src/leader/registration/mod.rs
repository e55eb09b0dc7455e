//! Keeps the webhook configurations equal to what the policies need.

mod probe;
mod reconcile;
mod repairs;
pub(crate) mod webhooks;

use std::{collections::BTreeSet, convert::Infallible};

use serde_json::Value;
use tokio::sync::watch;
use usher_workers::Phase;
pub(crate) use webhooks::Endpoint;

use self::{probe::Probed, reconcile::Reconciler};
use super::{Leader, TICK};
use crate::cluster::{
    Installation,
    api::text,
    changed,
    installation::configurations,
    mirror::{View, observe},
};

/// What the other duties need to know.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Progress {
    /// The CA bundles in our stored webhooks, once those have been read.
    pub(super) bundles: Option<Vec<String>>,
    /// Once its entries are stored as planned, and a later probe has come back.
    pub(super) confirmed: Option<Confirmed>,
    /// Why nothing can be confirmed.
    pub(super) obstacle: Option<String>,
    /// Of several installations, only the oldest writes to the policies.
    pub(super) writes_status: bool,
}

/// The set whose entries the API server is using.
#[derive(Clone, Debug)]
pub(super) struct Confirmed(pub(super) std::sync::Arc<usher_workers::PolicySet>);

impl PartialEq for Confirmed {
    fn eq(&self, other: &Self) -> bool {
        std::sync::Arc::ptr_eq(&self.0, &other.0)
    }
}

pub(super) async fn keep(leader: &Leader) -> Infallible {
    let (api, name) = (&leader.replica.api, &leader.replica.installation.name);
    let (views, to_probe, probed) =
        <([watch::Sender<View<Value>>; 2], watch::Sender<_>, watch::Sender<_>)>::default();
    let relevant = |object: Value| {
        (text(&object, "/metadata/name") == name || Installation::owner_of(&object).is_some())
            .then_some(object)
    };
    let targets = [Phase::Validate, Phase::Mutate].map(configurations);
    tokio::select! {
        never = observe(api, &targets[0], relevant, &views[0]) => never,
        never = observe(api, &targets[1], relevant, &views[1]) => never,
        never = probe::keep(leader, to_probe.subscribe(), &probed) => never,
        never = tend(leader, views.each_ref().map(watch::Sender::subscribe), &to_probe, probed.subscribe()) => never,
    }
}

async fn tend(
    leader: &Leader,
    [mut validating, mut mutating]: [watch::Receiver<View<Value>>; 2],
    to_probe: &watch::Sender<Vec<String>>,
    mut probed: watch::Receiver<Probed>,
) -> Infallible {
    let replica = &leader.replica;
    let (mut policies, mut certificates) =
        (replica.catalog.changes(), replica.certificates.subscribe());
    let (mut roster, mut reconciler) =
        (replica.members.roster.subscribe(), Reconciler::new(leader));
    loop {
        let stored =
            validating.borrow_and_update().clone().zip(mutating.borrow_and_update().clone());
        if let Some((validating, mutating)) = stored {
            let probed = probed.borrow_and_update().clone();
            let stored = [validating, mutating].map(|all| all.into_values().collect());
            let (progress, ids) = reconciler.step(&stored, &probed, bundle(leader)).await;
            to_probe.send_if_modified(|current| std::mem::replace(current, ids) != *current);
            leader
                .registration
                .send_if_modified(|current| std::mem::replace(current, progress) != *current);
        }
        tokio::select! {
            () = changed(&mut validating) => {}
            () = changed(&mut mutating) => {}
            () = changed(&mut policies) => {}
            () = changed(&mut certificates) => {}
            () = changed(&mut roster) => {}
            () = changed(&mut probed) => {}
            () = tokio::time::sleep(2 * TICK) => {}
        }
    }
}

/// With the user's own certificate, the CA of every live replica: their files change one by one.
fn bundle(leader: &Leader) -> Option<String> {
    let replica = &leader.replica;
    let roster = replica.members.roster.borrow();
    let own: BTreeSet<&str> =
        roster.live.values().filter_map(|record| record.authority.as_deref()).collect();
    let own = own.into_iter().map(|pem| format!("{}\n", pem.trim_end()));
    let managed_in_use =
        !replica.own_certificate || roster.live.values().any(|record| record.managed);
    let managed = if managed_in_use {
        replica.certificates.borrow().as_ref()?.trusted.clone()
    } else {
        String::new()
    };
    (!roster.live.is_empty()).then(|| own.fold(managed, |bundle, pem| bundle + &pem))
}
