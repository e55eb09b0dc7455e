//! Tests of the crate through its public API.

// Tells clippy that the helpers, too, may unwrap.
#![cfg(test)]

mod cases; // Verdicts that a real API server gives too.
mod common; // Variables that several scopes have.
mod compiling;
mod conformance; // The cel-spec suite.
mod documents;
mod evaluating;
mod generated; // Random expressions and objects.
mod kubevirt;
mod kyverno;
mod limits;
mod shortcuts; // What need not be evaluated or parsed.
mod support;
mod textproto;
