//! Container registries: resolving tags, and verifying signatures.

pub(crate) mod access;
mod inspect;
mod session;
mod transport;
mod verifier;

pub use verifier::{CacheEntry, ImageQuery, Owners, Verifier};
