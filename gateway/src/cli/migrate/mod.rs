//! `usher migrate`: says what a switch from Gatekeeper would change. It writes nothing.

mod changes;
mod differences;
mod objects;
mod rights;
mod text;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use usher_proto::matching::Operation;
use usher_workers::{
    evaluators::{CompileOptions, GatekeeperOptions},
    objects::Objects,
};

use self::{differences::Difference, objects::Verdict, rights::PolicyRule};
use super::{
    connection::{ClusterFlags, dns_label},
    flags::{ExemptionFlags, GATEKEEPER_NAMESPACE, Output},
    output::print,
    stored::Cluster,
};
use crate::{cluster::gatekeeper::Listings, disk};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 all would run, 1 some would not, 2 bad or empty input.")]
pub(super) struct Args {
    /// Files or folders of Gatekeeper's objects; without any, the cluster's are read
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Readable text, or JSON
    #[arg(short, long, env = "USHER_OUTPUT", value_name = "FORMAT", default_value = "text")]
    output: Output,
    /// Where Gatekeeper's Config is
    #[arg(long, env = "USHER_GATEKEEPER_NAMESPACE", value_name = "NAME", default_value = GATEKEEPER_NAMESPACE, value_parser = dns_label)]
    gatekeeper_namespace: String,
    #[command(flatten)]
    exemptions: ExemptionFlags,
    #[command(flatten)]
    connection: ClusterFlags,
}

/// `usher migrate -o json`.
#[derive(Serialize)]
struct Report {
    objects: Vec<Verdict>,
    changes: Vec<String>,
    rights: Vec<PolicyRule>,
    /// Where Usher's violations differ from those in the constraints' status. Absent for files.
    #[serde(skip_serializing_if = "Option::is_none")]
    differences: Option<Vec<Difference>>,
}

pub(super) async fn run(args: &Args) -> Result<ExitCode> {
    let operations = vec![Operation::Create, Operation::Update];
    let gatekeeper = GatekeeperOptions { operations, ..GatekeeperOptions::default() };
    let options = CompileOptions { gatekeeper, ..CompileOptions::default() };
    let report = if args.paths.is_empty() {
        of_cluster(args, &options).await?
    } else {
        of_files(args, &options)?
    };
    print(&match args.output {
        Output::Json => format!("{}\n", serde_json::to_string_pretty(&report)?),
        Output::Text => text::describe(&report),
    })?;
    Ok(ExitCode::from(u8::from(report.objects.iter().any(|object| !object.runs))))
}

fn of_files(args: &Args, options: &CompileOptions) -> Result<Report> {
    let known = Objects::default();
    let objects =
        objects::in_files(&disk::read(&args.paths)?, &args.gatekeeper_namespace, options, &known)?;
    ensure!(!objects.is_empty(), "the files hold none of Gatekeeper's or Kyverno's objects");
    Ok(Report {
        changes: changes::of_objects(&objects, &args.exemptions.exemptions()?),
        rights: rights::needed(&objects, &known),
        differences: None,
        objects,
    })
}

async fn of_cluster(args: &Args, options: &CompileOptions) -> Result<Report> {
    let cluster = Cluster::connect(&args.connection).await?;
    let known = Objects::new(vec![cluster.published.objects.clone()]);
    let listings = Listings::read(&cluster.api, &args.gatekeeper_namespace).await;
    let listings = listings.context("cannot read Gatekeeper's objects")?;
    let objects = objects::in_cluster(&cluster.api, &listings, options, &known).await?;
    ensure!(!objects.is_empty(), "the cluster has none of Gatekeeper's objects");
    let mut exemptions = args.exemptions.exemptions()?;
    if let Some(installation) = cluster.installation().await {
        exemptions.add(&installation.namespace)?;
        exemptions.exempt_installation(&installation.name);
    }
    let mut changes = changes::of_objects(&objects, &exemptions);
    changes
        .extend(changes::of_cluster(&cluster.api, &args.gatekeeper_namespace, &exemptions).await?);
    Ok(Report {
        changes,
        rights: rights::needed(&objects, &known),
        differences: Some(differences::find(&cluster, &listings, &objects, exemptions).await?),
        objects,
    })
}
