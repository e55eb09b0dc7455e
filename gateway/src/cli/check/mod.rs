//! `usher check`: evaluates files with the engine that `serve` uses.

mod cluster;
mod evaluate;
mod input;
mod report;

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use clap::builder::FalseyValueParser;
use usher_workers::{
    admission::synthetic::User,
    engine::{EngineConfig, PolicySource},
    evaluators::{CompileOptions, handler::Handlers},
    formats::usher::built_in_policies,
    kubernetes::names,
};

use self::{evaluate::Checker, report::Report};
use super::{
    connection::{ClusterFlags, InstallationFlags},
    flags::{ExemptionFlags, Output, positive},
};
use crate::{disk, store::files, text::paragraph};

const REFUSED: u8 = 1;
const SKIPPED: u8 = 3;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 all admitted, 1 something refused, 2 bad or empty input, \
                        3 nothing refused but a policy could not be evaluated offline.")]
pub(super) struct Args {
    /// A file or folder of policies; repeat the flag for more
    #[arg(long, env = "USHER_POLICIES", value_name = "PATH")]
    policies: Vec<PathBuf>,
    /// Manifests or AdmissionReviews, as files or folders; - is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long, env = "USHER_NAMESPACE", default_value = "default")]
    namespace: String,
    /// Readable text, or a line of JSON for each object
    #[arg(short, long, env = "USHER_OUTPUT", value_name = "FORMAT", default_value = "text")]
    output: Output,
    /// Exit 0, not 3, when a policy could not be evaluated offline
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
    /// Evaluate the objects that are stored in the cluster, in place of files
    #[arg(long, env = "USHER_CLUSTER", value_parser = FalseyValueParser::new())]
    cluster: bool,
    /// With --cluster, the most objects to evaluate in a second
    #[arg(long, env = "USHER_SCAN_RATE", value_name = "N", default_value = "2000", value_parser = positive)]
    scan_rate: usize,
    #[command(flatten)]
    connection: ClusterFlags,
}

pub(super) async fn run(args: &Args, handlers: Handlers) -> Result<ExitCode> {
    ensure!(
        names::is_namespace(&args.namespace),
        "--namespace: {:?} is not a namespace's name",
        args.namespace
    );
    ensure!(
        !args.policies.is_empty() || !handlers.is_empty(),
        "there is nothing to check against; give --policies PATH"
    );
    ensure!(
        args.files.is_empty() == args.cluster,
        "give either files to check (- is standard input) or --cluster"
    );
    let api = if args.cluster { Some(args.connection.connect().await?) } else { None };
    let installed = match &api {
        Some(api) => InstallationFlags::default().look_for(api).await.unwrap_or_else(|error| {
            note(format!(
                "Usher's own namespace is evaluated too, and its Secrets are not used: {error:#}"
            ));
            None
        }),
        None => None,
    };
    let namespace =
        installed.as_ref().map(|installation| installation.namespace.clone()).unwrap_or_default();
    let compile_options = CompileOptions { handlers, namespace, ..CompileOptions::default() };
    let bundle = files::load(&disk::read(&args.policies)?, &compile_options, args.cluster)?;
    let config = EngineConfig {
        built_in: built_in_policies(&compile_options)?,
        ..EngineConfig::offline(args.exemptions.exemptions()?)
    };
    ensure!(
        !bundle.source.policies.is_empty() || !config.built_in.is_empty(),
        "none of the files of --policies holds a policy"
    );
    let mut report = Report::new(args.output, args.cluster);
    bundle.notes.iter().for_each(note);
    match &api {
        Some(api) => {
            cluster::check(args, api, installed, config, bundle.source, &mut report).await?
        }
        None => check_files(args, &config, bundle.source, &mut report).await?,
    }
    let totals = report.finish()?;
    Ok(match (totals.refused, totals.skipped) {
        (1.., _) => REFUSED.into(),
        (_, 1..) if !args.allow_skipped => SKIPPED.into(),
        _ => ExitCode::SUCCESS,
    })
}

async fn check_files(
    args: &Args,
    config: &EngineConfig,
    mut source: PolicySource,
    report: &mut Report,
) -> Result<()> {
    let user = User { name: args.user.clone(), groups: args.groups.clone() };
    // All input is read first, so that bad input never leaves half a report.
    let input = input::read(&disk::read(&args.files)?, &source.caches, &args.namespace, &user)?;
    input.notes.iter().for_each(note);
    if input.has_manifests {
        note(
            "The API server's defaults are not applied offline, so a field that it would fill in is absent here.",
        );
    }
    source.caches.push(input.objects);
    let checker = Checker::new(config.load(source));
    for item in input.items {
        report.add(&checker.check(item).await?)?;
    }
    Ok(())
}

fn note(text: impl std::fmt::Display) {
    _ = writeln!(anstream::stderr(), "note: {}", paragraph(&text.to_string()));
}
