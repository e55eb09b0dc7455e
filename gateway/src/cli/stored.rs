//! What `check` and `lint` read from a cluster, once, with the user's own credentials.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use serde_json::Value;
use usher_proto::crd;
use usher_workers::{
    engine::PolicySource,
    evaluators::CompileOptions,
    objects::Objects,
    policy::{Exception, Policy},
};

use super::{
    connection::{ClusterFlags, InstallationFlags},
    output::note,
};
use crate::{
    api::{Api, Target, reflector::key, text},
    cluster::{
        Installation, exceptions,
        informers::{Informers, until_loaded},
        namespaces::Namespaces,
        policies::Stored,
        published::Published,
        tools::{Assembly, Listings, Mode, Reader, find_policy},
    },
};

/// How long the objects of a lookup may take to be listed.
const LOADING_TIME: Duration = Duration::from_mins(10);

pub(super) struct Cluster {
    pub(super) api: Api,
    pub(super) namespaces: Arc<Namespaces>,
    pub(super) published: Published,
}

/// The cluster's AdmissionPolicies.
#[derive(Default)]
pub(super) struct StoredPolicies {
    pub(super) enforced: Vec<Arc<Policy>>,
    /// The name of each that this program cannot compile, and why.
    pub(super) broken: Vec<(String, String)>,
}

impl Cluster {
    /// Connects, and reads which resources are served.
    pub(super) async fn connect(flags: &ClusterFlags) -> Result<Self> {
        let api = flags.connect().await?;
        let published = Published::new(api.clone());
        published.read_resources().await.context("cannot read the cluster's resources")?;
        Ok(Self { namespaces: Arc::new(Namespaces::new(api.clone())), api, published })
    }

    pub(super) async fn installation(&self) -> Option<Installation> {
        InstallationFlags::default().look_for(&self.api).await.unwrap_or_else(|error| {
            note(format!(
                "Usher's own namespace is evaluated too, and its Secrets are not used: {error:#}"
            ));
            None
        })
    }

    /// Reads the schemas that these policies need, and those of more groups.
    pub(super) async fn read_schemas<'a>(
        &self,
        policies: impl IntoIterator<Item = &'a Arc<Policy>>,
        more_groups: impl IntoIterator<Item = &'a str>,
    ) {
        let mut groups = self.published.groups_of(policies.into_iter().map(Arc::as_ref));
        groups.extend(more_groups.into_iter().map(String::from));
        if let Err(error) = self.published.read_schemas(&groups).await {
            note(format!(
                "cannot read the cluster's schemas, so Kubernetes 1.34's are used: {error}"
            ));
        }
    }

    /// The names of the AdmissionPolicies, and of other tools' policies that `exceptions` name.
    pub(super) async fn policy_names(&self, exceptions: &[Arc<Exception>]) -> Result<Vec<String>> {
        let stored = self.list(&crd::POLICY).await?;
        let mut names =
            Vec::from_iter(stored.iter().map(|it| text(it, "/metadata/name").to_owned()));
        for name in exceptions.iter().flat_map(|it| &it.policy_names) {
            if !names.contains(name) && find_policy(&self.api, name).await? {
                names.push(name.clone());
            }
        }
        Ok(names)
    }

    /// Adds the policies that another tool's objects make, if the mode asks for them.
    pub(super) async fn add_of_tool(
        &self,
        reader: &Reader,
        mode: Mode,
        options: &CompileOptions,
        policies: &mut StoredPolicies,
    ) -> Result<()> {
        if mode == Mode::Off {
            return Ok(());
        }
        let listings = Listings::read(&self.api, reader).await?;
        let assembly = Assembly::new(&listings, mode, options, None);
        for stored in listings.all() {
            let error = stored.error.clone().or_else(|| assembly.outcome_of(stored)?.error.clone());
            policies.broken.extend(error.map(|error| (stored.name.clone(), error)));
        }
        policies.enforced.extend(assembly.policies);
        Ok(())
    }

    pub(super) async fn policies(&self, options: &CompileOptions) -> Result<StoredPolicies> {
        let mut policies = StoredPolicies::default();
        for object in self.list(&crd::POLICY).await? {
            let name = text(&object, "/metadata/name").to_owned();
            let Stored { enforced, error, .. } = Stored::new(object, None, options);
            policies.enforced.extend(enforced.map(|(policy, _)| policy));
            policies.broken.extend(error.map(|error| (name, error)));
        }
        Ok(policies)
    }

    /// The exceptions, and the Namespaces, schemas and other objects that these policies look up.
    /// `namespace` is where namespaced exceptions are read if they cannot be everywhere.
    pub(super) async fn surroundings(
        &self,
        policies: &[Arc<Policy>],
        namespace: &str,
    ) -> Result<PolicySource> {
        self.namespaces.read_once().await?;
        let mut informers = Informers::new(self.api.clone(), self.namespaces.objects.clone(), None);
        let looked_up = informers.provide(policies).await;
        until_loaded(policies, &Objects::new(vec![looked_up.clone()]), LOADING_TIME).await;
        let mut stored = self.list(&crd::EXCEPTION).await?;
        if policies.iter().any(|policy| policy.allows_namespaced_exceptions()) {
            stored.extend(self.namespaced_exceptions(namespace).await?);
        }
        let stored =
            stored.iter().map(|object| (key(object), exceptions::Stored::new(object, None)));
        Ok(PolicySource {
            exceptions: exceptions::usable(&stored.collect()),
            caches: vec![
                self.namespaces.objects.clone(),
                looked_up,
                self.published.objects.clone(),
            ],
            ..PolicySource::default()
        })
    }

    /// A team may read only its own namespace's.
    async fn namespaced_exceptions(&self, namespace: &str) -> Result<Vec<Value>> {
        let target = Target::own(&crd::NAMESPACED_EXCEPTION);
        match self.api.list(&target).await {
            Err(error) if error.code == 404 => Ok(Vec::new()),
            Err(error) if error.code == 403 => {
                note(format!("of the namespaced exceptions, only those in {namespace} are read"));
                Ok(self.api.list(&target.within(namespace)).await?)
            }
            listed => Ok(listed?),
        }
    }

    /// A cluster without Usher's definitions has none of its objects.
    async fn list(&self, kind: &crd::Kind) -> Result<Vec<Value>> {
        Ok(self.api.list_if_served(&Target::own(kind)).await?)
    }
}
