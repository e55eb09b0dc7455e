//! Writes one webhook configuration.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use usher_workers::admission::Phase;

use super::stored::{Place, Stored};
use crate::{
    api::{ApiError, ApiResult, Target},
    cluster::installation::configurations,
    controllers::Leader,
};

pub(super) struct Writer<'a> {
    leader: &'a Leader,
    /// All but the name.
    metadata: Value,
}

impl<'a> Writer<'a> {
    /// Reads afresh whether we may be registered at all: the watches may be behind an uninstall.
    /// `None` after `usher unregister`.
    pub(super) async fn open(leader: &'a Leader) -> ApiResult<Option<Self>> {
        let api = &leader.replica.api;
        let installation = &leader.replica.installation;
        if api
            .get(&installation.leases().path_of(&installation.unregistered_mark()))
            .await?
            .is_some()
        {
            return Ok(None);
        }
        let annotations = json!({"admissions.enforcer/disabled": "true"}); // Asks AKS to leave the selectors alone.
        let mut metadata = json!({"labels": installation.labels(), "annotations": annotations});
        if let Some(name) = &leader.settings.owner {
            let api_version = "rbac.authorization.k8s.io/v1";
            let owner = api.get(&Target::new(api_version, "clusterroles").path_of(name)).await?;
            let owner = owner.ok_or_else(|| {
                ApiError::local(format!(
                    "the ClusterRole {name} is gone, so Usher takes itself to be uninstalled"
                ))
            })?;
            metadata["ownerReferences"] = json!([{"apiVersion": api_version, "kind": "ClusterRole", "name": name, "uid": owner["metadata"]["uid"]}]);
        }
        Ok(Some(Self { leader, metadata }))
    }

    /// Writes one configuration. With no webhooks, it deletes the configuration and returns `None`.
    pub(super) async fn write(
        &self,
        place: Place,
        stored: Option<&Stored>,
        webhooks: &[Value],
    ) -> ApiResult<Option<Stored>> {
        let term = &self.leader.term;
        let target = configurations(place.phase);
        let seen = stored.map(|stored| &*stored.object);
        if let (Some(seen), []) = (seen, webhooks) {
            return term.delete(&target, seen).await.map(|_| None);
        }
        let written = term.write(&target, seen, self.object(place, webhooks.to_vec())).await?;
        let kind = kind(place.phase);
        let name = written["metadata"]["name"].as_str();
        tracing::info!(kind, name, webhooks = webhooks.len(), "wrote a webhook configuration");
        Ok(Some(Stored::new(written)))
    }

    fn object(&self, place: Place, webhooks: Vec<Value>) -> Value {
        let mut object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind(place.phase), "metadata": self.metadata});
        object["metadata"]["name"] =
            self.leader.replica.installation.configuration(place.part).into();
        object["webhooks"] = webhooks.into();
        object
    }
}

/// Dry runs of the write that would be made in one part.
pub(super) struct Trial<'a> {
    pub(super) writer: &'a Writer<'a>,
    pub(super) part: usize,
    pub(super) stored: &'a BTreeMap<Place, Stored>,
}

impl Trial<'_> {
    pub(super) async fn dry_run(&self, phase: Phase, webhooks: Vec<Value>) -> ApiResult {
        let place = Place { phase, part: self.part };
        let seen = self.stored.get(&place).map(|stored| &*stored.object);
        let object = self.writer.object(place, webhooks);
        self.writer.leader.term.dry_run(&configurations(phase), seen, object).await
    }
}

fn kind(phase: Phase) -> &'static str {
    match phase {
        Phase::Validate => "ValidatingWebhookConfiguration",
        Phase::Mutate => "MutatingWebhookConfiguration",
    }
}
