//! Keeps the webhook configurations equal to what the policies need.

mod layout;
mod plan;
mod probe;
mod reconcile;
mod rejections;
mod repairs;
mod store;
mod stored;
pub(crate) mod webhooks;
mod writer;

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
};

use serde_json::Value;
use tokio::sync::watch;
use usher_workers::admission::Phase;

pub(crate) use self::webhooks::Endpoint;
use self::{probe::Probed, reconcile::Reconciler, stored::Stored};
use super::{Leader, TICK};
use crate::{
    api::reflector::{View, observe},
    cluster::{Installation, changed, installation::configurations},
};

/// What the other controllers need to know.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Progress {
    /// The CA bundles in our stored webhooks, once those have been read.
    pub(super) bundles: Option<Vec<String>>,
    /// The policy set whose webhooks are stored as planned, once a later probe has come back.
    pub(super) confirmed: Option<Confirmed>,
    /// Why nothing can be confirmed.
    pub(super) blocker: Option<String>,
    /// Why a policy's own webhook is not stored, by policy.
    pub(super) unregistered: Arc<BTreeMap<String, String>>,
    /// Whether another pass is due at once.
    is_changing: bool,
    /// Whether this installation writes the policies' status. Of several, only the oldest does.
    pub(super) writes_status: bool,
}

/// The set whose webhooks the API server is using.
#[derive(Clone, Debug)]
pub(super) struct Confirmed(pub(super) Arc<usher_workers::engine::PolicySet>);

impl PartialEq for Confirmed {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

pub(super) async fn run(leader: &Leader) -> Infallible {
    let api = &leader.replica.api;
    let installation = &leader.replica.installation;
    let (views, to_probe, probed) =
        <([watch::Sender<View<Stored>>; 2], watch::Sender<_>, watch::Sender<_>)>::default();
    let relevant = |object: Value| {
        (installation.part_of(&object).is_some() || Installation::owner_of(&object).is_some())
            .then(|| Stored::new(object))
    };
    let targets = [Phase::Validate, Phase::Mutate].map(configurations);
    tokio::select! {
        never = observe(api, &targets[0], relevant, &views[0]) => never,
        never = observe(api, &targets[1], relevant, &views[1]) => never,
        never = probe::run(leader, to_probe.subscribe(), &probed) => never,
        never = reconcile(leader, views.each_ref().map(watch::Sender::subscribe), &to_probe, probed.subscribe()) => never,
    }
}

async fn reconcile(
    leader: &Leader,
    [mut validating, mut mutating]: [watch::Receiver<View<Stored>>; 2],
    to_probe: &watch::Sender<Vec<String>>,
    mut probed: watch::Receiver<Probed>,
) -> Infallible {
    let replica = &leader.replica;
    let mut policies = replica.policy_store.changes();
    let mut certificates = replica.certificates.subscribe();
    let mut members = replica.membership.members.subscribe();
    let mut reconciler = Reconciler::new(leader);
    loop {
        let mut pause = 2 * TICK;
        let stored =
            validating.borrow_and_update().clone().zip(mutating.borrow_and_update().clone());
        if let Some((validating, mutating)) = stored {
            let probed = probed.borrow_and_update().clone();
            let stored = [validating, mutating].map(|all| all.into_values().collect());
            let (progress, ids) = reconciler.step(&stored, &probed, bundle(leader)).await;
            to_probe.send_if_modified(|current| std::mem::replace(current, ids) != *current);
            pause = if progress.is_changing { TICK / 5 } else { pause };
            leader
                .registration
                .send_if_modified(|current| std::mem::replace(current, progress) != *current);
        }
        tokio::select! {
            () = changed(&mut validating) => {}
            () = changed(&mut mutating) => {}
            () = changed(&mut policies) => {}
            () = changed(&mut certificates) => {}
            () = changed(&mut members) => {}
            () = changed(&mut probed) => {}
            () = tokio::time::sleep(pause) => {}
        }
    }
}

/// The webhooks' `caBundle`: Usher's own CAs, and any other that a live replica serves under, since
/// users' files change one by one.
fn bundle(leader: &Leader) -> Option<String> {
    let replica = &leader.replica;
    let members = replica.membership.members.borrow();
    let own = replica.membership.own.borrow();
    let records = || members.live.values().chain([&*own]);
    let mut bundle = String::new();
    if !replica.own_certificate || records().any(|record| record.managed) {
        bundle.clone_from(&replica.certificates.borrow().as_ref()?.trusted);
    }
    let others: BTreeSet<&str> =
        records().filter_map(|record| record.authority.as_deref()).collect();
    for pem in others.into_iter().map(str::trim_end) {
        if !bundle.contains(pem) {
            bundle += &format!("{pem}\n");
        }
    }
    (!members.live.is_empty()).then_some(bundle)
}
