//! Container registries: resolving tags, and verifying signatures.

mod access;
mod inspect;
mod metadata;
mod rules;
mod session;
mod transport;
mod verifier;

use std::sync::Arc;

use tokio::time::Instant;

pub(crate) use self::metadata::with_doubles;
pub use self::{
    rules::ImageRules,
    verifier::{Owners, Verifier},
};
use crate::{kubernetes::image::Reference, objects::Objects};

/// A question about an image: for a tag, its digest, and for a digest, whether it is signed, or
/// what its metadata is.
#[derive(Clone)]
pub struct ImageQuery {
    pub rules: Arc<ImageRules>,
    /// Where the pull Secrets are.
    pub objects: Objects,
    pub image: Reference,
}

/// The answer to an [`ImageQuery`]. A registry that cannot be reached gives none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ImageAnswer {
    /// The tag's digest, or the digest that has been verified.
    Digest(String),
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
