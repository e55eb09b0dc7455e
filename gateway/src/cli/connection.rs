//! Finding the cluster as kubectl does, and the installation in it.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result, bail};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use usher_workers::{Phase, names};

use crate::cluster::{
    Api, Installation,
    installation::{self, DEV_LABEL, NAME_LABEL},
};

#[derive(clap::Args)]
pub(super) struct ClusterFlags {
    /// The kubeconfig file; without it KUBECONFIG, ~/.kube/config or the pod's own account
    #[arg(long, env = "USHER_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, env = "USHER_CONTEXT", value_name = "NAME")]
    context: Option<String>,
}

impl ClusterFlags {
    pub(super) async fn config(&self) -> Result<Config> {
        _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let options =
            KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config: Result<Config> = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                Ok(Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?)
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await.map_err(Into::into),
            (None, None) => Config::infer().await.map_err(Into::into),
        };
        let mut config = config.context("found no cluster; set KUBECONFIG or --kubeconfig")?;
        // Every caller has its own way to try again, within its own deadline.
        config.default_retry = false;
        Ok(config)
    }

    pub(super) async fn connect(&self) -> Result<Api> {
        Ok(Api::new(self.config().await?)?)
    }
}

/// Needed only where a cluster has several installations.
#[derive(Default, clap::Args)]
pub(super) struct InstallationFlags {
    /// The installation's namespace
    #[arg(short, long, env = "USHER_NAMESPACE", value_parser = dns_label)]
    namespace: Option<String>,
    /// The installation's name
    #[arg(long, env = "USHER_NAME", value_parser = dns_label)]
    name: Option<String>,
}

impl InstallationFlags {
    pub(super) async fn find(&self, api: &Api) -> Result<Installation> {
        if let (Some(namespace), Some(name)) = (self.namespace.clone(), self.name.clone()) {
            let path = installation::configurations(Phase::Validate).path_of(&name);
            let owner = api.get(&path).await?.as_ref().and_then(Installation::owner_of);
            return Ok(Installation { namespace, name, dev: owner.is_some_and(|owner| owner.dev) });
        }
        let selector = self.name.as_ref().map_or_else(
            || format!("{NAME_LABEL},!{DEV_LABEL}"),
            |name| format!("{NAME_LABEL}={name}"),
        );
        let leases = installation::leases().within(self.namespace.as_deref().unwrap_or_default());
        for target in [installation::configurations(Phase::Validate), leases] {
            let objects = api.list(&target.labelled(&selector)).await?;
            let owners = objects.iter().filter_map(Installation::owner_of);
            let mut found: BTreeSet<_> = owners
                .filter(|found| self.namespace.as_ref().is_none_or(|n| *n == found.namespace))
                .collect();
            if found.len() > 1 {
                let names: Vec<String> = found.iter().map(Installation::to_string).collect();
                bail!(
                    "found several installations ({}); choose one with --namespace and --name",
                    names.join(", ")
                );
            } else if let Some(only) = found.pop_first() {
                return Ok(only);
            }
        }
        bail!("found no installation of Usher in this cluster")
    }
}

pub(super) fn dns_label(text: &str) -> Result<String, String> {
    if names::is_namespace(text) {
        Ok(text.to_owned())
    } else {
        Err("must be at most 63 lower-case letters, digits and -".into())
    }
}

pub(super) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
