//! One pass over the configurations, and what it has to tell the other controllers.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tokio::time::Instant;

use super::{
    Confirmed, Progress,
    probe::Probed,
    store::{Configurations, Inputs, Outcome},
    stored::{Place, Stored},
    webhooks::{id_of, stored_in},
};
use crate::{
    api::text,
    cluster::{Installation, installation::configurations},
    controllers::Leader,
    pki,
};

const UNREGISTERED: &str = "the webhooks were removed by `usher unregister`, so nothing is enforced; `usher unregister --undo` brings them back";

pub(super) struct Reconciler<'a> {
    leader: &'a Leader,
    /// Probes that came back earlier do not count.
    since: Instant,
    store: Configurations<'a>,
}

impl<'a> Reconciler<'a> {
    pub(super) fn new(leader: &'a Leader) -> Self {
        Self { leader, since: Instant::now(), store: Configurations::new(leader) }
    }

    /// Makes one pass, and also returns the probe ids to look for. `all` holds every Usher's
    /// configurations, by phase.
    pub(super) async fn step(
        &mut self,
        all: &[Vec<Stored>; 2],
        probed: &Probed,
        bundle: Option<String>,
    ) -> (Progress, Vec<String>) {
        let replica = &self.leader.replica;
        let installation = &replica.installation;
        let mut ours = self.store.own_writes.apply_to(all, installation);
        let foreign = ours.values().find_map(|stored| installation.foreign(&stored.object));
        ours.retain(|_, stored| installation.foreign(&stored.object).is_none());
        let webhooks = || ours.values().map(|stored| stored_in(&stored.object));
        let ids: Vec<String> =
            webhooks().filter_map(|all| Some(id_of(all.first()?).to_owned())).collect();
        let is_registered = webhooks().any(|all| all.len() > 1);
        // Once rules are stored they stay, whatever probes say: enforcement must not lapse.
        let is_verified =
            is_registered || (probed.last_success >= Some(self.since) && probed.failure.is_none());

        let senior = senior(&all[0]).filter(|senior| senior != installation && !installation.dev);
        let mut progress = Progress {
            writes_status: senior.is_none() && foreign.is_none(),
            ..Progress::default()
        };
        let is_unregistered = replica.membership.members.borrow().unregistered;
        let mut failure = None;
        if foreign.is_some() {
            failure.clone_from(&foreign);
            progress.blocker = foreign;
        } else if is_unregistered {
            progress.blocker = Some(self.remove(&ours).await);
        } else if let Some((set, bundle)) = replica.policy_store.current().zip(bundle) {
            let inputs = Inputs { set: set.clone(), bundle, is_verified };
            let Outcome { is_changing, failure: cause, unregistered } =
                self.store.store(&ours, inputs).await;
            let is_confirmed = is_registered && !is_changing && probed.ids == ids;
            progress.confirmed = is_confirmed.then_some(Confirmed(set));
            progress.unregistered = Arc::new(unregistered);
            progress.blocker = cause.clone().filter(|_| !is_registered);
            progress.is_changing = is_changing;
            failure = cause;
        }
        progress.blocker = progress.blocker.or(probed.failure.clone());
        let bundles: BTreeSet<&String> =
            ours.values().flat_map(|stored| &*stored.bundles).collect();
        progress.bundles = Some(bundles.into_iter().cloned().collect());

        self.report(&progress, failure, senior, is_registered);
        let contact = probed.last_success.unwrap_or(self.since).elapsed();
        replica.metrics.probe_age.with_label_values(&[""; 0]).set(contact.as_secs_f64());
        (progress, ids)
    }

    /// Returns why nothing is registered.
    async fn remove(&mut self, ours: &BTreeMap<Place, Stored>) -> String {
        // What was learnt before says nothing of whether Usher can be reached afterwards.
        *self = Self::new(self.leader);
        for (place, stored) in ours {
            match self.leader.term.delete(&configurations(place.phase), &stored.object).await {
                Err(error) if !error.is_conflict() => {
                    return format!("cannot remove the webhook configurations: {error}");
                }
                _ => {}
            }
        }
        UNREGISTERED.into()
    }

    fn report(
        &self,
        progress: &Progress,
        failure: Option<String>,
        senior: Option<Installation>,
        is_registered: bool,
    ) {
        let leader = self.leader;
        let metrics = &self.leader.replica.metrics;
        let gauge = |holds: bool| f64::from(u8::from(holds));
        metrics.registered.with_label_values(&[""; 0]).set(gauge(is_registered));
        metrics.registration_failing.with_label_values(&[""; 0]).set(gauge(failure.is_some()));
        leader.report("registration", failure.or(progress.blocker.clone()));
        let older =
            |senior| format!("the policies' status is written by the older installation {senior}");
        leader.report("status", senior.map(older));
        let labels = self.store.settled.values().flat_map(|settled| &settled.exclusions);
        let labels = Vec::from_iter(labels.cloned().collect::<BTreeSet<_>>()).join(", ");
        let note = format!(
            "another writer has excluded namespaces from the webhooks, by the labels {labels}"
        );
        leader.report("exclusions", (!labels.is_empty()).then_some(note));
        let authorities = trusted_by_all(progress.bundles.as_deref().unwrap_or_default());
        leader.replica.membership.change(|record| {
            if let Some(report) = &mut record.report {
                report.registered = is_registered;
                report.authorities = authorities;
            }
        });
    }
}

/// The fingerprints of the CAs that every bundle has.
fn trusted_by_all(bundles: &[String]) -> Option<Vec<String>> {
    bundles.iter().map(|bundle| pki::fingerprints(bundle)).reduce(|mut common, these| {
        common.retain(|fingerprint| these.contains(fingerprint));
        common
    })
}

fn senior(validating: &[Stored]) -> Option<Installation> {
    let dated = validating.iter().filter_map(|Stored { object, .. }| {
        Some((text(object, "/metadata/creationTimestamp"), Installation::owner_of(object)?))
    });
    dated.filter(|(_, owner)| !owner.dev).min().map(|(_, owner)| owner)
}
