//! What policies reach outside the review, in a process that has a network.

pub(crate) mod access;
pub(crate) mod images;
pub(crate) mod ledgers;
pub(crate) mod tenant_objects;

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use usher_workers::{
    engine::NewHost,
    host::{Answer, Host, HostError, ImageName, Query},
    kubernetes::image::Reference,
    ledger::Ledgers,
    objects::Objects,
    registry::{ImageQuery, Verifier},
    runtime::client::Clients,
};

use self::{access::AccessReviews, tenant_objects::TenantObjects};
use crate::cluster::namespaces::Namespaces;

/// How long before its deadline a review stops waiting for a registry, so that it can say why.
const EARLY: Duration = Duration::from_millis(50);

/// The services that outlive any set of policies.
pub(crate) struct Services {
    /// The clients for remote webhooks. `None` if nothing but registries may be called.
    pub(crate) clients: Option<Clients>,
    pub(crate) verifier: Arc<Verifier>,
    /// The cluster's Namespaces. `None` without a cluster.
    pub(crate) namespaces: Option<Arc<Namespaces>>,
    /// The cluster's authorizer. `None` without a cluster.
    pub(crate) access_reviews: Option<Arc<AccessReviews>>,
    /// The ledgers. `None` outside an installation.
    pub(crate) ledgers: Option<Arc<dyn Ledgers>>,
    /// The cluster's ServiceAccounts and pull Secrets. `None` if only those in files count.
    pub(crate) tenant_objects: Option<TenantObjects>,
    /// What a policy meets that needs a service which is not here.
    pub(crate) when_absent: HostError,
}

/// The host of one set of policies.
struct LiveHost {
    objects: Objects,
    services: Arc<Services>,
}

impl Services {
    /// The services of a process that has no cluster.
    pub(crate) fn standalone(verifier: Arc<Verifier>) -> Self {
        Self {
            clients: Some(Clients::default()),
            verifier,
            namespaces: None,
            access_reviews: None,
            ledgers: None,
            tenant_objects: None,
            when_absent: HostError::NotConfigured,
        }
    }

    /// The services of a command that is offline but for registries.
    pub(crate) fn only_registries(verifier: Arc<Verifier>) -> Self {
        Self { clients: None, when_absent: HostError::Unsupported, ..Self::standalone(verifier) }
    }

    pub(crate) fn into_new_host(self) -> NewHost {
        let services = Arc::new(self);
        Box::new(move |objects| Arc::new(LiveHost { objects, services: services.clone() }))
    }
}

impl LiveHost {
    /// `None` if the name is no image's.
    fn image_query(&self, ImageName { rules, name }: &ImageName) -> Option<ImageQuery> {
        rules.query(&self.objects, Reference::parse(name)?)
    }
}

impl Host for LiveHost {
    fn objects(&self) -> &Objects {
        &self.objects
    }

    fn cached(&self, query: &Query) -> Option<Answer> {
        match query {
            Query::Namespace(name) => match self.objects.namespace(name) {
                None if self.services.namespaces.is_some() => None,
                known => Some(Ok(known)),
            },
            Query::Access(question) => self.services.access_reviews.as_ref()?.cached(question),
            Query::TenantObject(object) => match &self.services.tenant_objects {
                Some(cluster) => cluster.cached(object),
                None => Some(Ok(self.objects.find_one(object).ok())),
            },
            Query::ImageMetadata(image) => {
                let Some(query) = self.image_query(image) else { return Some(Ok(None)) };
                let metadata = self.services.verifier.cached_metadata(&image.name, query)?;
                Some(Ok(metadata.map(Arc::new)))
            }
        }
    }

    fn fetch<'a>(&'a self, query: &'a Query, deadline: Instant) -> BoxFuture<'a, Answer> {
        Box::pin(async move {
            let Services { namespaces, access_reviews, .. } = &*self.services;
            match (query, namespaces, access_reviews) {
                (Query::Namespace(name), Some(namespaces), _) => {
                    namespaces.fetch(name, deadline).await
                }
                (Query::Access(question), _, Some(reviews)) => {
                    reviews.fetch(question, deadline).await
                }
                (Query::ImageMetadata(image), ..) => {
                    let Some(query) = self.image_query(image) else { return Ok(None) };
                    let reading =
                        self.services.verifier.metadata(&image.name, query, deadline - EARLY);
                    Ok(reading.await?.map(Arc::new))
                }
                (Query::TenantObject(object), ..) => match &self.services.tenant_objects {
                    Some(cluster) => cluster.fetch(object, deadline).await,
                    None => Ok(None),
                },
                _ => Ok(None),
            }
        })
    }

    fn http_clients(&self) -> Result<&Clients, HostError> {
        self.services.clients.as_ref().ok_or(self.services.when_absent)
    }

    fn image_verifier(&self) -> Result<&Arc<Verifier>, HostError> {
        Ok(&self.services.verifier)
    }

    fn require_authorizer(&self) -> Result<(), HostError> {
        self.services.access_reviews.as_ref().map(drop).ok_or(self.services.when_absent)
    }

    fn ledgers(&self) -> Result<&Arc<dyn Ledgers>, HostError> {
        self.services.ledgers.as_ref().ok_or(self.services.when_absent)
    }
}
