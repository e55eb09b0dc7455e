//! Everything outside the review. A running replica answers from its watches and from the network;
//! `usher check` answers from files.

mod answers;
mod files;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use usher_cel::json::Document;

pub(crate) use self::answers::Answers;
pub use self::files::FileHost;
use crate::{
    admission::Finding,
    ledger::Ledgers,
    objects::{ObjectQuery, Objects},
    registry::{ImageRules, Verifier},
    runtime::{TransientError, client::Clients},
};

/// What policies can reach outside the review.
pub trait Host: Send + Sync {
    /// The objects that are watched, or were read from files.
    fn objects(&self) -> &Objects;

    /// The answer to a query, if it is at hand. Never waits.
    fn cached(&self, query: &Query) -> Option<Answer>;

    /// Gets an answer that is not cached, well before `deadline`.
    fn fetch<'a>(&'a self, query: &'a Query, deadline: Instant) -> BoxFuture<'a, Answer>;

    fn http_clients(&self) -> Result<&Clients, HostError>;

    fn image_verifier(&self) -> Result<&Arc<Verifier>, HostError>;

    fn ledgers(&self) -> Result<&Arc<dyn Ledgers>, HostError>;

    /// Fails if there is no authorizer to put a [`Query::Access`] to.
    fn require_authorizer(&self) -> Result<(), HostError>;
}

/// Something that an evaluation needs, and that may have to be fetched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Query {
    /// The Namespace of this name, which may be newer than any watch.
    Namespace(String),
    /// The `status` of the SubjectAccessReview whose `spec` is this JSON.
    Access(Arc<str>),
    /// What `image.GetMetadata` gives.
    ImageMetadata(ImageName),
    /// A tenant's ServiceAccount or pull Secret. If it may not be read, the answer is the Status
    /// that says so.
    TenantObject(Box<ObjectQuery>),
}

/// An image as a policy names it, and how its registry is reached.
#[derive(Clone, Debug)]
pub struct ImageName {
    pub rules: Arc<ImageRules>,
    pub name: Arc<str>,
}

/// All the policies of one process reach a registry in the same way.
impl PartialEq for ImageName {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for ImageName {}

/// The object that a query has found. `None` if there is no such object.
pub type Answer = Result<Option<Arc<Document>>, TransientError>;

/// Why a host does not offer a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostError {
    /// The host is offline, and the policy is skipped.
    Unsupported,
    /// The host enforces policies without the service, so the policy's failure policy applies.
    NotConfigured,
}

impl HostError {
    /// The finding of a policy that cannot do without the service. `need` says why.
    pub(crate) fn finding(self, need: impl Into<String>) -> Finding {
        match self {
            Self::Unsupported => Finding::Unsupported(need.into()),
            Self::NotConfigured => TransientError::Unavailable(need.into()).into(),
        }
    }
}
