//! Tests of the crate through its public API.

// Tells clippy that the helpers, too, may unwrap.
#![cfg(test)]

mod builtins;
mod conformance; // OPA's own cases.
mod differential; // Generated programs, beside the real OPA.
mod generator;
mod support;
