//! An admission webhook gateway for Kubernetes.

mod catalog;
mod cli;
mod disk;
mod pki;
mod server;
mod stack;
mod telemetry;
mod text;

pub use cli::run;
