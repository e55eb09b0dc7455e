//! `usher suspend`: switches a policy off by an exception, which GitOps has no reason to revert.

use std::{process::ExitCode, time::Duration};

use anyhow::{Result, bail};
use clap::builder::{FalseyValueParser, NonEmptyStringValueParser};
use serde_json::json;
use usher_proto::{crd, exception::ExceptionSpec};
use usher_workers::Exception;

use super::{connection::ClusterFlags, flags::positive_duration, output::print};
use crate::cluster::Target;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The policy's name
    policy: String,
    /// For how long, such as 1h
    #[arg(long = "for", env = "USHER_FOR", value_name = "TIME", value_parser = positive_duration)]
    duration: Duration,
    /// Why, for whoever finds it later
    #[arg(long, env = "USHER_REASON", value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    reason: String,
    /// The policy comes from a file or a handler, and is not stored in the cluster
    #[arg(long, env = "USHER_FORCE", value_parser = FalseyValueParser::new())]
    force: bool,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub(super) async fn run(
    Args { policy, duration, reason, force, cluster }: &Args,
) -> Result<ExitCode> {
    let (name, until) = (
        format!("suspend-{policy}"),
        format!("{:.0}", jiff::Timestamp::now().checked_add(*duration)?),
    );
    let spec = ExceptionSpec {
        policy_names: vec![policy.clone()],
        reason: reason.clone(),
        expires_at: until.clone(),
        ..ExceptionSpec::default()
    };
    Exception::compile("suspend", spec.clone())?;
    let api = cluster.connect().await?;
    if !force && api.get(&Target::own(&crd::POLICY).path_of(policy)).await?.is_none() {
        bail!(
            "the cluster has no AdmissionPolicy {policy:?}; for a policy from a file or a handler, add --force"
        );
    }
    let object = json!({"apiVersion": usher_proto::API_VERSION, "kind": crd::EXCEPTION.name, "metadata": {"name": name}, "spec": spec});
    api.apply(&Target::own(&crd::EXCEPTION).path_of(&name), &object).await?;
    print(&format!(
        "{policy} is suspended until {until}. To end that sooner: kubectl delete admissionexception {name}\n"
    ))?;
    Ok(ExitCode::SUCCESS)
}
