//! An admission webhook gateway for Kubernetes.
//!
//! A program that calls [`run`] is the whole `usher` command line, with its own [`Handler`]s
//! compiled in:
//!
//! ```no_run
#![doc = include_str!("../examples/widgets.rs")]
//! ```
#![warn(missing_docs)]

mod api;
mod cli;
mod cluster;
mod controllers;
mod disk;
mod handler;
mod host;
mod peers;
mod pki;
#[cfg(test)]
mod released;
mod scan;
mod server;
mod stack;
mod store;
mod telemetry;
mod text;
mod tls;

pub use cli::run;
pub use handler::{Handler, Operation, Refusal, Request};
