//! Container registries: resolving tags, and verifying signatures and attestations.

mod access;
mod attestations;
mod cloud;
mod docker_config;
mod fault;
mod inspect;
mod logins;
mod manifest;
mod metadata;
mod registries;
mod rules;
mod search;
mod session;
mod signatures;
mod token;
mod transport;
mod trust;
mod tuf;
mod verifier;

use std::sync::Arc;

use tokio::time::Instant;

use self::rules::Rule;
pub(crate) use self::{
    attestations::PredicateCheck, docker_config::logins_in, inspect::MAX_LIFETIME, logins::DENIED,
    metadata::with_doubles, rules::OwnObjects,
};
pub use self::{
    logins::{Login, UserLogins},
    rules::ImageRules,
    tuf::{RefreshedRoot, TufRepository},
    verifier::{Owners, Verifier},
};
use crate::{
    kubernetes::image::{Reference, Version},
    objects::Objects,
};

/// A question about an image: for a tag, its digest, and for a digest, whether it has what its rule
/// asks for, or what its metadata is.
#[derive(Clone)]
pub struct ImageQuery {
    pub rules: Arc<ImageRules>,
    pub(crate) rule: Arc<Rule>,
    /// Where the policy's keys and pull Secrets are.
    pub(crate) objects: Objects,
    pub image: Reference,
    /// A tenant's own logins for the image. The answer holds only for those who have the same.
    pub(crate) pod_logins: Vec<Login>,
}

/// The answer to an [`ImageQuery`]. A registry that cannot be reached gives none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ImageAnswer {
    /// The tag's digest, or the digest that has been verified.
    Digest(String),
    /// The digest that the tag had when its registry last answered.
    LastDigest(String),
    /// The JSON of a digest's index, manifest and configuration.
    Metadata(Arc<str>),
    /// Why the image is refused.
    Refused(String),
}

/// An answer, and how long it holds.
#[derive(Clone, Debug)]
pub struct CacheEntry {
    pub answer: ImageAnswer,
    /// When it is fetched again in the background, if it is in use.
    pub refresh_at: Instant,
    pub expires_at: Instant,
}

impl ImageQuery {
    /// The repository that is asked. A digest's evidence may be elsewhere than the image.
    pub(crate) fn repository(&self) -> &str {
        match (&self.image.version, &self.rule.signature_repository) {
            (Version::Digest(_), Some(elsewhere)) => elsewhere,
            _ => &self.image.repository,
        }
    }

    /// The same question about one of the repository's digests.
    pub(crate) fn at(&self, digest: String) -> Self {
        Self { image: self.image.at(digest), ..self.clone() }
    }
}
