//! The command line: one file or folder for each subcommand.

mod check;
mod flags;
mod serve;

use std::{io::Write, process::ExitCode};

use anstyle::AnsiColor;
use clap::{Parser, Subcommand};

/// An admission webhook gateway for Kubernetes.
#[derive(Parser)]
#[command(name = "usher", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Answer the API server's admission reviews
    Serve(Box<serve::Args>),
    /// Judge manifests or AdmissionReviews offline
    Check(check::Args),
}

/// The command could not do its work. 1 is left for "it did, and the answer is no".
const TROUBLE: u8 = 2;

/// Runs the `usher` command line.
pub fn run() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(args) => serve::run(*args),
        Command::Check(args) => check::run(&args),
    };
    outcome.unwrap_or_else(|error| {
        let red = AnsiColor::Red.on_default().bold();
        _ = writeln!(anstream::stderr(), "{red}error:{red:#} {error:#}");
        ExitCode::from(TROUBLE)
    })
}
