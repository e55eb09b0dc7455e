//! An admission webhook gateway for Kubernetes.
//!
//! A program that calls [`run`] is the whole `usher` command line, with its own [`Handler`]s
//! compiled in:
//!
//! ```no_run
#![doc = include_str!("../examples/widgets.rs")]
//! ```
#![warn(missing_docs)]

mod catalog;
mod cli;
mod cluster;
mod disk;
mod handler;
mod images;
mod leader;
mod ledgers;
mod pki;
#[cfg(test)]
mod released;
mod scan;
mod server;
mod shard;
mod stack;
mod telemetry;
mod text;

pub use cli::run;
pub use handler::{Handler, Operation, Refusal, Request};
