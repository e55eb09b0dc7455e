//! Tests of the crate through its public API.

// Tells clippy that the helpers, too, may unwrap.
#![cfg(test)]

mod builtins;
mod compiling;
mod conformance; // OPA's own cases.
mod differential; // Generated programs, beside the real OPA.
mod evaluating;
mod generator;
mod inventory;
mod limits;
mod mutated; // Fuzzing.
mod regorus;
mod support;
