//! Finding the cluster as kubectl does, and the installation in it.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result, bail};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use usher_workers::{admission::Phase, kubernetes::names};

use crate::{
    api::{Api, Transport, proxy},
    cluster::{
        Installation,
        installation::{self, DEV_LABEL, NAME_LABEL},
        rollout,
    },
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
    pub(super) async fn transport(&self) -> Result<Transport> {
        _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let kubeconfig = match &self.kubeconfig {
            Some(path) => Ok(Kubeconfig::read_from(path)?),
            None => Kubeconfig::read(),
        };
        let described = async { self.described_by(kubeconfig?).await }.await;
        let in_pod = || {
            let may_be_in_pod = self.kubeconfig.is_none() && self.context.is_none();
            let config = Config::incluster().ok().filter(|_| may_be_in_pod)?;
            Some(Transport { config, proxy: None })
        };
        let transport = described.or_else(|error| in_pod().ok_or(error));
        let mut transport =
            transport.context("found no cluster; set KUBECONFIG or --kubeconfig")?;
        // Every caller has its own way to try again, within its own deadline.
        transport.config.default_retry = false;
        Ok(transport)
    }

    async fn described_by(&self, kubeconfig: Kubeconfig) -> Result<Transport> {
        let configured = self.proxy_url(&kubeconfig);
        let options =
            KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
        let compile_options = |name: &str| std::env::var(name).ok();
        let proxy = proxy::choose(&config.cluster_url, configured.as_deref(), compile_options)?;
        Ok(Transport { config, proxy })
    }

    /// The kubeconfig's own `proxy-url`. kube merges it with the environment's proxy, to which
    /// alone `NO_PROXY` applies.
    fn proxy_url(&self, kubeconfig: &Kubeconfig) -> Option<String> {
        let name = self.context.as_ref().or(kubeconfig.current_context.as_ref())?;
        let context = kubeconfig.contexts.iter().find(|context| context.name == *name)?;
        let name = &context.context.as_ref()?.cluster;
        let cluster = kubeconfig.clusters.iter().find(|cluster| cluster.name == *name)?;
        cluster.cluster.as_ref()?.proxy_url.clone()
    }

    pub(super) async fn connect(&self) -> Result<Api> {
        Api::new(&self.transport().await?)
    }
}

/// The flags that choose an installation, where a cluster has several.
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
        self.look_for(api).await?.context("found no installation of Usher in this cluster")
    }

    pub(super) async fn look_for(&self, api: &Api) -> Result<Option<Installation>> {
        if let (Some(namespace), Some(name)) = (self.namespace.clone(), self.name.clone()) {
            let path = installation::configurations(Phase::Validate).path_of(&name);
            let owner = api.get(&path).await?.as_ref().and_then(Installation::owner_of);
            let dev = owner.is_some_and(|owner| owner.dev);
            return Ok(Some(Installation { namespace, name, dev }));
        }
        let selector = self.name.as_ref().map_or_else(
            || format!("{NAME_LABEL},!{DEV_LABEL}"),
            |name| format!("{NAME_LABEL}={name}"),
        );
        let namespace = self.namespace.as_deref().unwrap_or_default();
        let leases = installation::leases().within(namespace);
        for target in [installation::configurations(Phase::Validate), leases] {
            let objects = api.list(&target.labelled(&selector)).await?;
            if let Some(only) = self.only(objects.iter().filter_map(Installation::owner_of))? {
                return Ok(Some(only));
            }
        }
        // One that has never started has nothing but its Deployment.
        let deployments = api.list(&rollout::deployments(namespace)).await.unwrap_or_default();
        self.only(deployments.iter().filter_map(rollout::installation_of))
    }

    fn only(&self, found: impl Iterator<Item = Installation>) -> Result<Option<Installation>> {
        let is_chosen = |found: &Installation| {
            self.namespace.as_ref().is_none_or(|namespace| *namespace == found.namespace)
                && self.name.as_ref().is_none_or(|name| *name == found.name)
        };
        let mut found: BTreeSet<_> = found.filter(is_chosen).collect();
        if found.len() > 1 {
            let names: Vec<String> = found.iter().map(Installation::to_string).collect();
            bail!(
                "found several installations ({}); choose one with --namespace and --name",
                names.join(", ")
            );
        }
        Ok(found.pop_first())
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
