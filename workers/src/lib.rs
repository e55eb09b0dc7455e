//! What decides: policies, matching, and one module for each kind of validator.
//!
//! Internal to Usher. Only the `usher` crate's API is kept stable.

pub mod admission;
pub mod engine;
pub mod evaluators;
pub mod formats;
pub mod kubernetes;
pub mod ledger;
pub mod matching;
pub mod objects;
pub mod policy;
pub mod registry;
pub mod runtime;
pub mod webhooks;
