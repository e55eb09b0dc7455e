//! `usher serve --cluster`: this replica's part in an installation.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::{sync::watch, task::JoinSet};

use super::{Args, Parts};
use crate::{
    cluster::{Api, Installation, Replica, lookups::Namespaces, members::Members},
    leader::{self, Lifetimes, Settings, election::Election, registration::Endpoint},
};

/// The exit must not wait for an API server that is away.
const FAREWELL: Duration = Duration::from_secs(2);

pub(super) struct Joining {
    config: kube::Config,
    pub(super) installation: Installation,
}

pub(super) struct Joined {
    pub(super) replica: Arc<Replica>,
    election: Election,
    settings: Arc<Settings>,
}

impl Joining {
    pub(super) async fn new(args: &Args) -> Result<Self> {
        let flags = &args.cluster;
        ensure!(
            flags.lease_duration >= Duration::from_secs(2),
            "--lease-duration must be at least 2s"
        );
        let shortest = flags.ca_lifetime.min(flags.certificate_lifetime);
        ensure!(
            shortest >= 6 * flags.ca_settle_time,
            "certificates must live at least 6 times --ca-settle-time, to be renewed in time"
        );
        let config = flags.connection.config().await?;
        let namespace = flags.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        Ok(Self { config, installation: Installation { namespace, name: flags.name.clone() } })
    }

    pub(super) fn join(self, args: &Args, parts: &Parts) -> Result<Joined> {
        let (flags, api) = (&args.cluster, Api::new(self.config.clone())?);
        let lease_duration = Duration::from_secs(flags.lease_duration.as_secs());
        let replica = Arc::new(Replica {
            members: Members::new(self.installation.clone(), lease_duration),
            namespaces: Arc::new(Namespaces::new(api.clone())),
            api,
            installation: self.installation,
            policies: watch::Sender::default(),
            certificates: watch::Sender::default(),
            own_certificate: args.tls.tls_cert.is_some(),
            catalog: parts.catalog.clone(),
            tls: parts.tls.clone(),
            metrics: parts.metrics.clone(),
        });
        let settings = Arc::new(Settings {
            endpoint: flags.url.clone().map_or(Endpoint::Service, Endpoint::Url),
            owner: flags.owner.clone(),
            webhook_timeout: flags.webhook_timeout,
            lifetimes: Lifetimes {
                authority: flags.ca_lifetime,
                leaf: flags.certificate_lifetime,
                settle: flags.ca_settle_time,
            },
        });
        tracing::info!(installation = %replica.installation, replica = replica.members.id, "joining; its own namespace is exempt");
        Ok(Joined {
            election: Election::new(replica.clone(), Api::new(self.config)?, lease_duration),
            replica,
            settings,
        })
    }
}

impl Joined {
    /// Returns when `serving` does. The lease is handed over as soon as draining begins.
    pub(super) async fn run(
        self,
        parts: &Parts,
        serving: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let (replica, mut tasks) = (&self.replica, JoinSet::<Infallible>::new());
        let [a, b, c] = [(); 3].map(|()| replica.clone());
        tasks.spawn(async move { a.run().await });
        tasks.spawn(async move { b.follow_policies().await });
        tasks.spawn(async move { c.members.announce(&c.api).await });
        let standing = async {
            let duties = |term| leader::lead(replica.clone(), self.settings.clone(), term);
            parts.lifecycle.draining().run_until_cancelled(self.election.stand(duties)).await;
            replica.members.change(|record| record.draining = true);
            self.election.resign().await;
        };
        let served = tokio::select! {
            served = async { tokio::try_join!(serving, async { standing.await; Ok(()) }) } => served.map(drop),
            Some(Err(crash)) = tasks.join_next() => Err(crash).context("a watch crashed"),
        };
        tasks.shutdown().await;
        let lease = replica.installation.leases().path_of(&replica.members.lease_name());
        _ = tokio::time::timeout(FAREWELL, replica.api.delete(&lease, None)).await;
        served
    }
}
