//! `usher lint`: finds likely mistakes in policies that load.

use std::{path::PathBuf, process::ExitCode, time::SystemTime};

use anyhow::{Result, ensure};
use clap::builder::FalseyValueParser;
use serde_json::json;
use usher_workers::{
    evaluators::{CompileOptions, handler::Handlers},
    formats::{Bundle, LocatedWarning},
    lint::Linter,
    objects::Objects,
};

use super::{
    connection::ClusterFlags,
    flags::KyvernoSettings,
    output::{YELLOW, note, print},
    reports::{CiReport, Finding, Format, Level, State, Subject},
    stored::Cluster,
};
use crate::{
    disk,
    text::{count, one_line},
};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 clean, 1 warnings, 2 something does not load.")]
pub(super) struct Args {
    /// Files or folders of policies; - is standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// How to print the warnings
    #[arg(short, long, env = "USHER_OUTPUT", value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Take the kinds and their schemas from the cluster
    #[arg(long, env = "USHER_CLUSTER", value_parser = FalseyValueParser::new())]
    cluster: bool,
    #[command(flatten)]
    connection: ClusterFlags,
    #[command(flatten)]
    kyverno: KyvernoSettings,
}

pub(super) async fn run(args: &Args, handlers: Handlers) -> Result<ExitCode> {
    let mut other_policies = Vec::from_iter(handlers.keys().cloned());
    let kyverno = args.kyverno.options(args.cluster);
    let options = CompileOptions { handlers, kyverno, ..CompileOptions::default() };
    // What a policy looks up may well be only in the cluster, so that is not worth a note here.
    let bundle = Bundle::load(&disk::read(&args.paths)?, &options, true)?;
    bundle.notes.iter().for_each(note);
    ensure!(bundle.places().next().is_some(), "the files hold no policy and no exception");
    let mut caches = bundle.source.caches.clone();
    if args.cluster {
        let cluster = Cluster::connect(&args.connection).await?;
        cluster.read_schemas(bundle.policies(), []).await;
        if !bundle.source.exceptions.is_empty() {
            other_policies.extend(cluster.policy_names(&bundle.source.exceptions).await?);
        }
        caches.push(cluster.published.objects);
    }
    let other_policies = Vec::from_iter(other_policies.iter().map(String::as_str));
    let linter = Linter::new(&Objects::new(caches));
    let found = bundle.lint(&linter, Some(&other_policies), SystemTime::now());
    let (advice, warnings): (Vec<_>, Vec<_>) =
        found.into_iter().partition(|it| it.lint.is_advice());
    advice.iter().for_each(|advice| note(&advice.at));
    match CiReport::new(args.output, "usher lint") {
        Some(report) => write_for_ci(report, &bundle, &warnings)?,
        None if args.output == Format::Json => warnings.iter().try_for_each(write_json)?,
        None => write_text(&bundle, &warnings)?,
    }
    Ok(ExitCode::from(u8::from(!warnings.is_empty())))
}

fn write_text(bundle: &Bundle, warnings: &[LocatedWarning]) -> Result<()> {
    for warning in warnings {
        print(&format!("{YELLOW}warning:{YELLOW:#} {}\n", one_line(&warning.at.to_string())))?;
    }
    let gap = if warnings.is_empty() { "" } else { "\n" };
    let policies = count(bundle.policies().count(), "policy", "policies");
    let exceptions = count(bundle.source.exceptions.len(), "exception", "exceptions");
    let warnings = count(warnings.len(), "warning", "warnings");
    Ok(print(&format!("{gap}{policies} and {exceptions}: {warnings}\n"))?)
}

fn write_json(LocatedWarning { lint, name, at }: &LocatedWarning) -> Result<()> {
    let line = json!({"file": at.file, "line": at.line, "name": name, "warning": lint.name(), "message": at.cause});
    Ok(print(&format!("{line}\n"))?)
}

fn write_for_ci(mut report: CiReport, bundle: &Bundle, warnings: &[LocatedWarning]) -> Result<()> {
    for LocatedWarning { lint, name, at } in warnings {
        let finding = Finding::new(Level::Warning, lint.name(), at.cause.clone());
        report.add(&Subject {
            file: at.file.clone(),
            line: at.line,
            name: name.clone(),
            state: State::Failed,
            findings: vec![finding],
        })?;
    }
    let is_clean = |name: &str| warnings.iter().all(|warning| warning.name != name);
    for (file, line, name) in bundle.places().filter(|(_, _, name)| is_clean(name)) {
        report.add(&Subject {
            file: file.into(),
            line,
            name: name.into(),
            state: State::Passed,
            findings: Vec::new(),
        })?;
    }
    Ok(report.finish()?)
}
