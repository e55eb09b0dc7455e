//! The command line: one file or folder for each subcommand.

mod check;
mod connection;
mod crds;
mod flags;
mod lint;
mod migrate;
mod output;
mod reports;
mod serve;
mod status;
mod stored;
mod suspend;
mod test;
mod unregister;
mod warm;

use std::{io::Write, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, parser::ValueSource};
use clap_complete::Shell;

use self::{connection::block_on, output::RED};
use crate::{
    handler::{self, Handler},
    text::paragraph,
};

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
    /// Evaluate manifests or AdmissionReviews offline
    Check(check::Args),
    /// Find likely mistakes in policies
    Lint(lint::Args),
    /// Run policies' tests
    Test(test::Args),
    /// Say what a switch from Gatekeeper or Kyverno would change
    Migrate(migrate::Args),
    /// Print the CustomResourceDefinitions
    Crds(crds::Args),
    /// Show the installation's health, and what to do about it
    Status(status::Args),
    /// Wait until the cluster's gateway has verified these images
    Warm(warm::Args),
    /// Switch one policy off for a time
    Suspend(suspend::Args),
    /// Emergency exit: remove the webhook configurations, and keep them off until --undo
    Unregister(unregister::Args),
    /// Print the completions for a shell
    Completions { shell: Shell },
}

/// The command could not do its work. 1 is left for "it did, and the answer is no".
const TROUBLE: u8 = 2;

/// Runs the `usher` command line, with these handlers compiled in.
pub fn run(handlers: impl IntoIterator<Item = Handler>) -> ExitCode {
    let outcome = handler::register(handlers).and_then(|handlers| match parse().command {
        Command::Serve(args) => serve::run(&args, handlers),
        Command::Warm(args) => block_on(warm::run(&args)),
        Command::Suspend(args) => block_on(suspend::run(&args)),
        Command::Completions { shell } => completions(shell),
        Command::Crds(args) => crds::run(&args),
        Command::Migrate(args) => block_on(migrate::run(&args)),
        Command::Status(args) => block_on(status::run(&args)),
        Command::Unregister(args) => block_on(unregister::run(&args)),
        Command::Check(args) => block_on(check::run(&args, handlers)),
        Command::Lint(args) => block_on(lint::run(&args, handlers)),
        Command::Test(args) => block_on(test::run(&args, handlers)),
    });
    outcome.unwrap_or_else(|error| {
        let message = paragraph(&format!("{error:#}"));
        _ = writeln!(anstream::stderr(), "{RED}error:{RED:#} {message}");
        ExitCode::from(TROUBLE)
    })
}

fn parse() -> Cli {
    let matches = Cli::command().get_matches();
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if let (Command::Check(args), Some((_, flags))) = (&mut cli.command, matches.subcommand()) {
        args.is_namespace_typed = flags.value_source("namespace") == Some(ValueSource::CommandLine);
    }
    cli
}

fn completions(shell: Shell) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "usher", &mut script);
    output::print(&String::from_utf8_lossy(&script))?;
    Ok(ExitCode::SUCCESS)
}
