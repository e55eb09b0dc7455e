//! An admission webhook gateway for Kubernetes.

mod catalog;
mod cli;
mod cluster;
mod disk;
mod leader;
mod pki;
mod server;
mod stack;
mod telemetry;
mod text;

pub use cli::run;
