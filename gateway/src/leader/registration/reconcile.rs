//! One pass over the two configurations.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::Instant;
use usher_workers::{Phase, PolicySet};

use super::{
    Confirmed, Progress,
    probe::Probed,
    repairs::Repairs,
    webhooks::{Plan, bundle_of, conditions_named_in, id_of, stored_in, tolerated},
};
use crate::{
    cluster::{
        ApiResult, Installation, Target,
        api::{text, version},
        installation::{PHASES, configurations},
    },
    leader::Leader,
};

pub(super) struct Reconciler<'a> {
    leader: &'a Leader,
    since: Instant,
    /// For each phase: what was last known to be stored, and its version.
    settled: [(Vec<Value>, u64); 2],
    repairs: Repairs,
    /// Conditions that this API server cannot compile. Without them it only sends Usher more.
    refused: Vec<String>,
}

/// Why the configurations are not as planned. `None` if they are about to be.
type Hindrance = Option<String>;

impl<'a> Reconciler<'a> {
    pub(super) fn new(leader: &'a Leader) -> Self {
        Self {
            leader,
            since: Instant::now(),
            settled: Default::default(),
            repairs: Repairs::default(),
            refused: Vec::new(),
        }
    }

    /// Also returns the probe ids to look for. `all` holds every Usher's configurations, by phase.
    pub(super) async fn step(
        &mut self,
        all: &[Vec<Value>; 2],
        probed: &Probed,
        bundle: Option<String>,
    ) -> (Progress, Vec<String>) {
        let (leader, installation) = (self.leader, &self.leader.replica.installation);
        let named = all.each_ref().map(|all| {
            all.iter().find(|object| text(object, "/metadata/name") == installation.name)
        });
        let ours =
            named.map(|object| object.filter(|object| installation.foreign(object).is_none()));
        let webhooks = ours.map(|object| object.map_or(&[][..], stored_in));
        let ids: Vec<String> = webhooks
            .iter()
            .filter_map(|webhooks| webhooks.first())
            .map(|probe| id_of(probe).to_owned())
            .collect();
        let registered = webhooks.iter().any(|webhooks| webhooks.len() > 1);

        let outcome = match (
            named.iter().flatten().find_map(|object| installation.foreign(object)),
            leader.replica.catalog.current(),
            bundle,
        ) {
            (Some(foreign), ..) => Err(Some(foreign)),
            _ if leader.replica.members.roster.borrow().unregistered => self.remove(ours).await,
            (None, Some(set), Some(bundle)) => {
                // Once rules are stored they stay, whatever probes say: enforcement must not lapse.
                let verified = registered
                    || (probed.last_success >= Some(self.since) && probed.failure.is_none());
                self.store(ours, &set, &bundle, verified)
                    .await
                    .map(|()| (verified && probed.ids == ids).then_some(Confirmed(set)))
            }
            _ => Err(None),
        };
        let obstacle = outcome.clone().err().flatten().or(probed.failure.clone());
        let senior = senior(&all[0]).filter(|senior| senior != installation && !installation.dev);
        leader.report("registration", obstacle.clone());
        leader.report(
            "status",
            senior.as_ref().map(|senior| {
                format!("the policies' status is written by the older installation {senior}")
            }),
        );
        leader.replica.members.change(|record| {
            record.report.iter_mut().for_each(|report| report.registered = registered)
        });
        leader
            .replica
            .metrics
            .registered
            .with_label_values(&[""; 0])
            .set(f64::from(u8::from(registered)));
        let contact = probed.last_success.unwrap_or(self.since).elapsed();
        leader.replica.metrics.probe_age.with_label_values(&[""; 0]).set(contact.as_secs_f64());
        let bundles =
            Some(webhooks.iter().filter_map(|webhooks| webhooks.last()).map(bundle_of).collect());
        let writes_status = senior.is_none() && named[0] == ours[0];
        (Progress { bundles, confirmed: outcome.ok().flatten(), obstacle, writes_status }, ids)
    }

    async fn remove(&mut self, ours: [Option<&Value>; 2]) -> Result<Option<Confirmed>, Hindrance> {
        // What was learnt before says nothing of whether Usher can be reached afterwards.
        (self.settled, self.since) = (Default::default(), Instant::now());
        for (phase, stored) in PHASES.into_iter().zip(ours) {
            if let Some(stored) = stored {
                hindrance(self.leader.term.delete(&configurations(phase), stored).await)?;
            }
        }
        Err(Some("the webhooks were removed by `usher unregister`, so nothing is enforced; `usher unregister --undo` brings them back".into()))
    }

    async fn store(
        &mut self,
        ours: [Option<&Value>; 2],
        set: &Arc<PolicySet>,
        bundle: &str,
        verified: bool,
    ) -> Result<(), Hindrance> {
        let Leader { replica, settings, .. } = self.leader;
        let (installation, endpoint) = (&replica.installation, &settings.endpoint);
        self.refused.retain(|condition| {
            set.entries().iter().any(|entry| entry.key.conditions.contains(condition))
        });
        let refused = &self.refused.clone();
        let plan = Plan {
            refused,
            installation,
            endpoint,
            bundle,
            timeout: settings.webhook_timeout,
            entries: set.entries(),
        };
        let mut hindered: Option<Hindrance> = None;
        let mut exclusions = Vec::new();
        for (phase, stored) in PHASES.into_iter().zip(ours) {
            let wanted = plan.webhooks(phase, verified);
            match tolerated(&wanted, stored.map_or(&[], stored_in))
                .filter(|_| stored.is_none_or(|stored| self.has_owner(stored)))
            {
                Some(added) => {
                    exclusions.extend(added);
                    self.settled[phase as usize] = (wanted, stored.map_or(0, version));
                }
                None => {
                    hindered = Some(
                        hindered.flatten().or(self
                            .change(phase, stored, wanted)
                            .await
                            .err()
                            .flatten()),
                    )
                }
            }
        }
        exclusions.dedup();
        let note = format!(
            "another writer has excluded namespaces from the webhooks, by the labels {}",
            exclusions.join(", ")
        );
        self.leader.report("exclusions", (!exclusions.is_empty()).then_some(note));
        hindered.map_or(Ok(()), Err)
    }

    fn has_owner(&self, stored: &Value) -> bool {
        self.leader
            .settings
            .owner
            .as_ref()
            .is_none_or(|owner| text(stored, "/metadata/ownerReferences/0/name") == owner)
    }

    async fn change(
        &mut self,
        phase: Phase,
        stored: Option<&Value>,
        wanted: Vec<Value>,
    ) -> Result<(), Hindrance> {
        let (Leader { replica, term, .. }, target) = (self.leader, configurations(phase));
        if let (Some(stored), true) = (stored, wanted.is_empty()) {
            return hindrance(term.delete(&target, stored).await).map(drop);
        }
        let (settled, settled_version) = &self.settled[phase as usize];
        if stored.is_some_and(|stored| version(stored) < *settled_version) {
            return Ok(()); // The watch has yet to show our own write.
        }
        let metadata = self.metadata().await?;
        if *settled == wanted && !self.repairs.allow(Instant::now()) {
            let name = &replica.installation.name;
            return Err(Some(format!(
                "another writer keeps changing the webhook configuration {name}, so it is repaired less and less often; \
                 `kubectl get {} {name} -o yaml --show-managed-fields` shows who",
                target.plural
            )));
        }
        let kind = if phase == Phase::Validate {
            "ValidatingWebhookConfiguration"
        } else {
            "MutatingWebhookConfiguration"
        };
        let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "webhooks": wanted});
        let written = term.write(&target, stored, object).await;
        if let Err(error) = &written {
            self.refused.extend(conditions_named_in(&error.message, &wanted));
        }
        let written = hindrance(written)?;
        tracing::info!(kind, webhooks = wanted.len(), "wrote a webhook configuration");
        self.settled[phase as usize] = (wanted, version(&written));
        Ok(())
    }

    /// Reads afresh whether we may be registered at all: the watches may be behind an uninstall.
    async fn metadata(&self) -> Result<Value, Hindrance> {
        let (api, installation) = (&self.leader.replica.api, &self.leader.replica.installation);
        if hindrance(
            api.get(&installation.leases().path_of(&installation.unregistered_mark())).await,
        )?
        .is_some()
        {
            return Err(None);
        }
        let annotations = json!({"admissions.enforcer/disabled": "true"}); // Asks AKS to leave the selectors alone.
        let mut metadata = json!({"name": installation.name, "labels": installation.labels(), "annotations": annotations});
        if let Some(name) = &self.leader.settings.owner {
            let (api_version, gone) = (
                "rbac.authorization.k8s.io/v1",
                format!("the ClusterRole {name} is gone, so Usher takes itself to be uninstalled"),
            );
            let owner =
                hindrance(api.get(&Target::new(api_version, "clusterroles").path_of(name)).await)?
                    .ok_or(Some(gone))?;
            metadata["ownerReferences"] = json!([{"apiVersion": api_version, "kind": "ClusterRole", "name": name, "uid": owner["metadata"]["uid"]}]);
        }
        Ok(metadata)
    }
}

fn hindrance<T>(outcome: ApiResult<T>) -> Result<T, Hindrance> {
    outcome.map_err(|error| {
        (!error.is_conflict()).then(|| format!("cannot write the webhook configurations: {error}"))
    })
}

fn senior(validating: &[Value]) -> Option<Installation> {
    let dated = validating.iter().filter_map(|object| {
        Some((text(object, "/metadata/creationTimestamp"), Installation::owner_of(object)?))
    });
    dated.filter(|(_, owner)| !owner.dev).min().map(|(_, owner)| owner)
}
