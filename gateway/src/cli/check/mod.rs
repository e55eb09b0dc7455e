//! `usher check`: judges files with the engine that `serve` uses.

mod input;
mod judge;
mod report;

use std::{io::Write, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Result, ensure};
use clap::builder::FalseyValueParser;
use usher_workers::{
    Environment, PolicySet, add_defaults, handlers::Handlers, names, offline::User,
};

use self::{judge::Judge, report::Report};
use super::flags::{ExemptionFlags, Output};
use crate::disk;

const REFUSED: u8 = 1;
const SKIPPED: u8 = 3;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 all admitted, 1 something refused, 2 bad or empty input, \
                        3 nothing refused but a policy could not be judged offline.")]
pub(super) struct Args {
    /// A file or folder of policies; repeat the flag for more
    #[arg(long, env = "USHER_POLICIES", value_name = "PATH")]
    policies: Vec<PathBuf>,
    /// Manifests or AdmissionReviews, as files or folders; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long, env = "USHER_NAMESPACE", default_value = "default")]
    namespace: String,
    /// Readable text, or a line of JSON for each object
    #[arg(short, long, env = "USHER_OUTPUT", value_name = "FORMAT", default_value = "text")]
    output: Output,
    /// Exit 0, not 3, when a policy could not be judged offline
    #[arg(long, env = "USHER_ALLOW_SKIPPED", value_parser = FalseyValueParser::new())]
    allow_skipped: bool,
    /// The user that manifests are taken to come from
    #[arg(long = "as", env = "USHER_AS", value_name = "USER", default_value = "usher-check")]
    user: String,
    /// That user's groups
    #[arg(
        long = "as-group",
        env = "USHER_AS_GROUP",
        value_name = "GROUPS",
        value_delimiter = ',',
        default_value = "system:authenticated"
    )]
    groups: Vec<String>,
    #[command(flatten)]
    exemptions: ExemptionFlags,
}

pub(super) fn run(args: &Args, handlers: Handlers) -> Result<ExitCode> {
    ensure!(
        names::is_namespace(&args.namespace),
        "--namespace: {:?} is not a namespace's name",
        args.namespace
    );
    ensure!(
        !args.policies.is_empty() || !handlers.is_empty(),
        "there is nothing to check against; give --policies PATH"
    );
    let environment = Environment { handlers, ..Environment::default() };
    let mut bundle = disk::policies::load(&disk::read(&args.policies)?, &environment, false)?;
    add_defaults(&mut bundle.policies, &environment.default_policies()?);
    let user = User { name: args.user.clone(), groups: args.groups.clone() };
    // All input is read first, so that bad input never leaves half a report.
    let input = input::read(&disk::read(&args.files)?, &bundle.objects, &args.namespace, &user)?;
    for note in bundle.notes.iter().chain(&input.notes) {
        _ = writeln!(anstream::stderr(), "note: {note}");
    }
    let set = PolicySet::new(
        bundle.policies,
        args.exemptions.exemptions()?,
        vec![bundle.objects, input.objects],
    );
    let judge = Judge::new(Arc::new(set));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut report = Report::new(args.output);
    for item in input.items {
        report.add(&runtime.block_on(judge.item(item))?)?;
    }
    let totals = report.finish(input.has_manifests)?;
    Ok(match (totals.refused, totals.skipped) {
        (1.., _) => REFUSED.into(),
        (_, 1..) if !args.allow_skipped => SKIPPED.into(),
        _ => ExitCode::SUCCESS,
    })
}
