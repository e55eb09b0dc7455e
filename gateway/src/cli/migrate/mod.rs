//! `usher migrate`: says what a switch from Gatekeeper or Kyverno would change. It writes nothing.

mod changes;
mod differences;
mod objects;
mod records; // The violations that the other tool has found.
mod rights;
mod text;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use usher_proto::matching::Operation;
use usher_workers::{
    evaluators::{CompileOptions, GatekeeperOptions},
    matching::Exemptions,
    objects::Objects,
};

use self::{differences::Difference, objects::Verdict, records::Records, rights::PolicyRule};
use super::{
    connection::{ClusterFlags, dns_label},
    flags::{ExemptionFlags, GATEKEEPER_NAMESPACE, KyvernoSettings, Output},
    output::print,
    stored::Cluster,
};
use crate::{
    cluster::tools::{Listings, Reader, Tool},
    disk,
    scan::is_scanned,
};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 all would run, 1 some would not, 2 bad or empty input.")]
pub(super) struct Args {
    /// Files or folders of Gatekeeper's or Kyverno's objects; without any, the cluster's are read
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
    #[command(flatten)]
    kyverno: KyvernoSettings,
}

/// `usher migrate -o json`.
#[derive(Serialize)]
struct Report {
    objects: Vec<Verdict>,
    changes: Vec<String>,
    rights: Vec<PolicyRule>,
    /// Where Usher's violations differ from those that the other tool has recorded. Absent for files.
    #[serde(skip_serializing_if = "Option::is_none")]
    differences: Option<Vec<Difference>>,
}

pub(super) async fn run(args: &Args) -> Result<ExitCode> {
    let operations = vec![Operation::Create, Operation::Update];
    let gatekeeper = GatekeeperOptions { operations, ..GatekeeperOptions::default() };
    let kyverno = args.kyverno.options(true);
    let options = CompileOptions { gatekeeper, kyverno, ..CompileOptions::default() };
    let readers = [Reader::Gatekeeper(args.gatekeeper_namespace.clone()), args.kyverno.reader()];
    let report = if args.paths.is_empty() {
        of_cluster(args, &readers, &options).await?
    } else {
        of_files(args, &readers, &options)?
    };
    print(&match args.output {
        Output::Json => format!("{}\n", serde_json::to_string_pretty(&report)?),
        Output::Text => text::describe(&report),
    })?;
    Ok(ExitCode::from(u8::from(report.objects.iter().any(|object| !object.runs))))
}

fn of_files(args: &Args, readers: &[Reader; 2], options: &CompileOptions) -> Result<Report> {
    let known = Objects::default();
    let objects = objects::in_files(&disk::read(&args.paths)?, readers, options, &known)?;
    ensure!(!objects.is_empty(), "the files hold none of Gatekeeper's or Kyverno's objects");
    let exemptions = args.exemptions.exemptions()?;
    let changes =
        by_tool(&objects).flat_map(|(tool, own)| changes_of(tool, &own, options, &exemptions));
    Ok(Report {
        changes: changes.collect(),
        rights: rights::needed(&objects, &known),
        differences: None,
        objects,
    })
}

async fn of_cluster(
    args: &Args,
    readers: &[Reader; 2],
    options: &CompileOptions,
) -> Result<Report> {
    let cluster = Cluster::connect(&args.connection).await?;
    let api = &cluster.api;
    let known = Objects::new(vec![cluster.published.objects.clone()]);
    let read = async |reader: &Reader| {
        Listings::read(api, reader)
            .await
            .with_context(|| format!("cannot read {}'s objects", reader.tool()))
    };
    let listings = [read(&readers[0]).await?, read(&readers[1]).await?];
    let objects = objects::in_cluster(api, readers, &listings, options, &known).await?;
    ensure!(!objects.is_empty(), "the cluster has none of Gatekeeper's or Kyverno's objects");
    let mut exemptions = args.exemptions.exemptions()?;
    if let Some(installation) = cluster.installation().await {
        exemptions.add(&installation.namespace)?;
        exemptions.exempt_installation(&installation.name);
    }
    let mut changes = Vec::new();
    let mut recorded = Records::new();
    for (tool, own) in by_tool(&objects) {
        changes.extend(changes_of(tool, &own, options, &exemptions));
        let policies =
            Vec::from_iter(own.iter().flat_map(|it| &it.policies).filter(|it| is_scanned(it)));
        if tool == Tool::Gatekeeper {
            changes.extend(
                changes::gatekeeper::of_cluster(api, &args.gatekeeper_namespace, &exemptions)
                    .await?,
            );
            recorded.extend(records::in_statuses(&listings[0], &policies));
        } else {
            changes.extend(changes::kyverno::of_cluster(api, &options.kyverno, &exemptions).await?);
            let in_reports = records::in_reports(api, &policies, &options.kyverno).await;
            recorded.extend(in_reports.context("cannot read Kyverno's reports")?);
        }
    }
    Ok(Report {
        changes,
        rights: rights::needed(&objects, &known),
        differences: Some(differences::find(&cluster, recorded, &objects, exemptions).await?),
        objects,
    })
}

/// Each tool that has any objects, with those.
fn by_tool(objects: &[Verdict]) -> impl Iterator<Item = (Tool, Vec<&Verdict>)> {
    let own = |tool| (tool, Vec::from_iter(objects.iter().filter(|object| object.tool == tool)));
    Tool::ALL.map(own).into_iter().filter(|(_, own)| !own.is_empty())
}

fn changes_of(
    tool: Tool,
    objects: &[&Verdict],
    options: &CompileOptions,
    exemptions: &Exemptions,
) -> Vec<String> {
    match tool {
        Tool::Gatekeeper => changes::gatekeeper::of_objects(objects, exemptions),
        Tool::Kyverno => changes::kyverno::of_objects(objects, &options.kyverno),
    }
}
