//! `usher suspend`: switches a policy off by an exception, which GitOps has no reason to revert.

use std::{io::Write, process::ExitCode, time::Duration};

use anyhow::{Result, bail};
use clap::builder::{FalseyValueParser, NonEmptyStringValueParser};
use serde_json::json;
use tokio::time::timeout;
use usher_proto::{crd, exception::ExceptionSpec};
use usher_workers::policy::Exception;

use super::{
    connection::{ClusterFlags, InstallationFlags},
    flags::positive_duration,
    output::{YELLOW, print},
    status::found::running,
};
use crate::{
    api::{Api, Target},
    cluster::tools::find_policy,
};

const AUTHOR_ANNOTATION: &str = "usher.dev/suspended-by";
const USER_TIME: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(super) struct Args {
    /// The policy's name; for a constraint or a mutator, Kind/name; for a namespaced policy, namespace/name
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
    let name = format!("suspend-{}", policy.replace('/', ".").to_lowercase());
    let until = format!("{:.0}", jiff::Timestamp::now().checked_add(*duration)?);
    let spec = ExceptionSpec {
        policy_names: vec![policy.clone()],
        reason: reason.clone(),
        expires_at: until.clone(),
        ..ExceptionSpec::default()
    };
    Exception::compile("suspend", spec.clone())?;
    let api = cluster.connect().await?;
    if !force && !is_stored(&api, policy).await? {
        let what = if policy.contains('/') {
            "constraint, mutator or namespaced policy"
        } else {
            crd::POLICY.name
        };
        bail!(
            "the cluster has no {what} {policy:?}; for a policy from a file or a handler, add --force"
        );
    }
    let mut object = json!({"apiVersion": usher_proto::API_VERSION, "kind": crd::EXCEPTION.name, "metadata": {"name": name}, "spec": spec});
    if let Some(user) = user(&api).await {
        object["metadata"]["annotations"] = json!({AUTHOR_ANNOTATION: user});
    }
    api.apply(&Target::own(&crd::EXCEPTION).path_of(&name), &object).await?;
    print(&format!(
        "{policy} is suspended until {until}. To end that sooner: kubectl delete admissionexception {name}\n"
    ))?;
    if has_no_replica(&api).await {
        _ = writeln!(
            anstream::stderr(),
            "{YELLOW}warning:{YELLOW:#} no replica is running, so this lifts nothing until one is; `usher unregister` lifts every policy at once"
        );
    }
    Ok(ExitCode::SUCCESS)
}

async fn is_stored(api: &Api, policy: &str) -> Result<bool> {
    let own = Target::own(&crd::POLICY).path_of(policy);
    Ok((!policy.contains('/') && api.get(&own).await?.is_some())
        || find_policy(api, policy).await?)
}

/// Who the API server takes us for. An emergency does not wait for the answer.
async fn user(api: &Api) -> Option<String> {
    let api_version = "authentication.k8s.io/v1";
    let review = json!({"apiVersion": api_version, "kind": "SelfSubjectReview"});
    let target = Target::new(api_version, "selfsubjectreviews");
    let review = timeout(USER_TIME, api.create(&target, &review)).await.ok()?.ok()?;
    review["status"]["userInfo"]["username"].as_str().map(String::from)
}

async fn has_no_replica(api: &Api) -> bool {
    match InstallationFlags::default().look_for(api).await {
        Ok(Some(installation)) => running(api, &installation).await.is_ok_and(|all| all.is_empty()),
        found => found.is_ok(),
    }
}
