//! The host that has neither a cluster nor a network.

use std::{future::ready, sync::Arc};

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::{Answer, Host, HostError, Query};
use crate::{ledger::Ledgers, objects::Objects, registry::Verifier, runtime::client::Clients};

/// Answers from the objects in files. What no file holds does not exist.
pub struct FileHost(pub Objects);

impl Host for FileHost {
    fn objects(&self) -> &Objects {
        &self.0
    }

    fn cached(&self, query: &Query) -> Option<Answer> {
        match query {
            Query::Namespace(name) => Some(Ok(self.0.namespace(name))),
            Query::TenantObject(query) => Some(Ok(self.0.find_one(query).ok())),
            Query::Access(_) | Query::ImageMetadata(_) => None,
        }
    }

    fn fetch<'a>(&'a self, query: &'a Query, _: Instant) -> BoxFuture<'a, Answer> {
        Box::pin(ready(self.cached(query).unwrap_or(Ok(None))))
    }

    fn http_clients(&self) -> Result<&Clients, HostError> {
        Err(HostError::Unsupported)
    }

    fn image_verifier(&self) -> Result<&Arc<Verifier>, HostError> {
        Err(HostError::Unsupported)
    }

    fn require_authorizer(&self) -> Result<(), HostError> {
        Err(HostError::Unsupported)
    }

    fn ledgers(&self) -> Result<&Arc<dyn Ledgers>, HostError> {
        Err(HostError::Unsupported)
    }
}
