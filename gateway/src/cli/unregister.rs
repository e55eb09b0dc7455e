//! `usher unregister`: the emergency exit. It needs no running replica.

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::builder::FalseyValueParser;

use super::{
    connection::{ClusterFlags, InstallationFlags},
    output::print,
};
use crate::{
    api::{Api, text},
    cluster::{
        Installation,
        installation::{PHASES, configurations},
    },
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Let the leader register the webhooks again
    #[arg(long, env = "USHER_UNDO", value_parser = FalseyValueParser::new())]
    undo: bool,
    #[command(flatten)]
    installation: InstallationFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub(super) async fn run(args: &Args) -> Result<ExitCode> {
    let api = args.cluster.connect().await?;
    let installation = args.installation.find(&api).await?;
    let mark = installation.unregistered_mark();
    let path = installation.leases().path_of(&mark);
    if args.undo {
        let state = if api.delete(&path, None).await? {
            "will register its webhooks again"
        } else {
            "was not unregistered"
        };
        print(&format!("{installation} {state}.\n"))?;
        return Ok(ExitCode::SUCCESS);
    }
    // Nothing can block this. The mark may be blocked, by the very webhooks that are to go.
    remove_configurations(&api, &installation).await?;
    match api.apply(&path, &installation.lease(&mark)).await {
        Err(error) if error.code == 404 => {} // Its namespace is gone, and its replicas with it.
        marked => {
            _ = marked
                .context("the webhooks were removed, but a running leader may put them back")?
        }
    }
    remove_configurations(&api, &installation).await?;
    print(&format!(
        "Removed the webhooks of {installation}. No policy is enforced until `usher unregister --undo`.\n"
    ))?;
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn remove_configurations(api: &Api, installation: &Installation) -> Result<()> {
    let mut foreign = None;
    for phase in PHASES {
        for stored in api.configurations_of(installation, phase).await? {
            let path = configurations(phase).path_of(text(&stored, "/metadata/name"));
            match installation.foreign(&stored) {
                None => _ = api.delete(&path, None).await?,
                cause => foreign = cause,
            }
        }
    }
    match foreign {
        Some(cause) => bail!("{cause}; it was left as it is"),
        None => Ok(()),
    }
}
