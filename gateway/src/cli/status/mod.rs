//! `usher status`: reads what the replicas have recorded, so it works when none is running.

mod exceptions;
pub(super) mod found;
mod summary;

use std::process::ExitCode;

use anyhow::Result;

use self::{
    found::Found,
    summary::{Pool, Summary},
};
use super::{
    connection::{ClusterFlags, InstallationFlags},
    flags::Output,
    output::{GREEN, RED, print},
};
use crate::{
    cluster::members::ToolReport,
    text::{count, one_line},
};

const MAX_SHOWN_GROUPS: usize = 50;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 all is well, 1 something is wrong, 2 the cluster could not be read."
)]
pub(super) struct Args {
    /// Readable text, or JSON
    #[arg(short, long, env = "USHER_OUTPUT", value_name = "FORMAT", default_value = "text")]
    output: Output,
    #[command(flatten)]
    installation: InstallationFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub(super) async fn run(args: &Args) -> Result<ExitCode> {
    let api = args.cluster.connect().await?;
    let installation = args.installation.find(&api).await?;
    let found = Found::read(&api, &installation).await?;
    let summary = Summary::of(installation, &found, jiff::Timestamp::now());
    print(&match args.output {
        Output::Json => format!("{}\n", serde_json::to_string_pretty(&summary)?),
        Output::Text => describe(&summary),
    })?;
    Ok(ExitCode::from(u8::from(!summary.healthy)))
}

fn describe(summary: &Summary) -> String {
    let mut text = String::new();
    let mut row =
        |heading: &str, value: String| text += &format!("{heading:14}{}\n", one_line(&value));
    row("Installation", summary.installation.to_string());
    row("Leader", summary.leader.clone().unwrap_or_else(|| "none".into()));
    row("Replicas", format!("{} running", summary.replicas.len()));
    for replica in &summary.replicas {
        row(
            "",
            format!("{}  {}  {:?}  {}", replica.name, replica.version, replica.role, replica.state),
        );
    }
    let webhooks = count(summary.registration.webhooks, "webhook", "webhooks");
    row(
        "Registration",
        if summary.registration.registered {
            format!("registered, {webhooks}")
        } else {
            "not registered".into()
        },
    );
    row(
        "Certificate",
        summary
            .certificate_expiry
            .map_or_else(|| "none in use".into(), |expiry| format!("valid until {expiry:.0}")),
    );
    let ready = summary.policies.iter().filter(|policy| policy.ready).count();
    row("Policies", format!("{ready} of {} ready", summary.policies.len()));
    for (tool, report) in [("Gatekeeper", &summary.gatekeeper), ("Kyverno", &summary.kyverno)] {
        let Some(ToolReport { mode, objects, ready, .. }) = report else { continue };
        row(tool, format!("{mode:?}, {ready} of {objects} objects ready").to_lowercase());
    }
    for (index, line) in exceptions::lines(&summary.exceptions).into_iter().enumerate() {
        row(if index == 0 { "Exceptions" } else { "" }, line);
    }
    let (mut groups, pools): (Vec<_>, Vec<_>) =
        summary.capacity.iter().partition(|pool| pool.group.is_some());
    groups.sort_by(|a, b| b.fullness().total_cmp(&a.fullness()));
    let shown = pools.into_iter().chain(groups.iter().copied().take(MAX_SHOWN_GROUPS));
    for Pool { policy, group, unit, capacity, used, reserved } in shown {
        let group = group.as_ref().map(|name| format!(", group {name:?}")).unwrap_or_default();
        row(
            "Capacity",
            format!("{policy}{group}: {used} of {capacity} {unit} in use, {reserved} reserved"),
        );
    }
    if groups.len() > MAX_SHOWN_GROUPS {
        let more = groups.len() - MAX_SHOWN_GROUPS;
        row("Capacity", format!("and {more} emptier groups, which -o json lists"));
    }
    summary.notes.iter().for_each(|note| row("Note", note.clone()));
    if summary.healthy {
        return format!("{text}\n{GREEN}All is well.{GREEN:#}\n");
    }
    summary.problems.iter().fold(text + "\n", |text, problem| {
        format!("{text}{RED}problem:{RED:#} {}\n", one_line(problem))
    })
}
