//! The policy engine.
//!
//! The modules are layers, listed here from the bottom up. Each imports only from those before it.
//! The engine and the evaluators know nothing of each other.
//!
//! Internal to Usher. Only the `usher` crate's API is kept stable.

pub mod runtime;

pub mod kubernetes;

pub mod admission;
pub mod objects;

pub mod ledger;
pub mod matching;
pub mod registry;

pub mod host;

pub mod policy;

pub mod lint;
pub mod webhooks;

pub mod engine;
pub mod evaluators;

pub mod formats;
