//! An admission webhook gateway for Kubernetes.
//!
//! A program that calls [`run`] is the whole `usher` command line, with its own [`Handler`]s
//! compiled in:
//!
//! ```no_run
#![doc = include_str!("../examples/widgets.rs")]
//! ```
#![warn(missing_docs)]

// The modules are layers, from the bottom up. Each imports only from the rows before its own.

mod disk;
mod pki;
mod rebase;
mod text;

mod telemetry;

mod api;
mod store;
mod tls;

mod cluster;

mod peers;

mod host;

mod offline;
mod scan;
mod stack;

mod controllers;
mod handler;
mod server;

mod cli;
#[cfg(test)]
mod released;

// On Linux, linking it replaces `malloc`, so a program that embeds Usher has Usher's allocator. A
// `#[global_allocator]` here would keep such a program from naming another.
use mimalloc as _;

pub use cli::run;
pub use handler::{Handler, Operation, Refusal, Request};
