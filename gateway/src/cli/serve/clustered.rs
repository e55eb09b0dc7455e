//! `usher serve --cluster`: this replica's part in an installation.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::{sync::watch, task::JoinSet, time::timeout};

use super::{Args, Parts};
use crate::{
    api::{Api, Transport},
    cli::unregister::remove_configurations,
    cluster::{
        Installation, Replica,
        events::Events,
        members::{Membership, Role},
        namespaces::Namespaces,
        published::Published,
        secret::Certificates,
        tools::{Follower, Tool},
    },
    controllers::{self, Lifetimes, Settings, election::Election, registration::Endpoint},
    host::{
        Services, access::AccessReviews, images, ledgers::Ledgers, tenant_objects::TenantObjects,
    },
    peers::{Dialler, Router},
    telemetry::Metrics,
    tls::Tls,
};

/// The exit must not wait for an API server that is away.
const FAREWELL: Duration = Duration::from_secs(3);

/// The parts of a replica that exist before its policies do.
pub(super) struct Joining {
    transport: Transport,
    api: Api,
    pub(super) installation: Installation,
    membership: Arc<Membership>,
    certificates: watch::Sender<Option<Certificates>>,
    namespaces: Arc<Namespaces>,
    router: Arc<Router>,
    ledgers: Arc<Ledgers>,
    access_reviews: Arc<AccessReviews>,
}

/// A replica that is ready to run.
pub(super) struct Joined {
    pub(super) replica: Arc<Replica>,
    pub(super) router: Arc<Router>,
    pub(super) events: Option<Arc<Events>>,
    role: Role,
    election: Election,
    pub(super) settings: Arc<Settings>,
}

impl Joining {
    pub(super) async fn new(args: &Args, metrics: &Arc<Metrics>) -> Result<Self> {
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
        let transport = flags.connection.transport().await?;
        let namespace =
            flags.namespace.clone().unwrap_or_else(|| transport.config.default_namespace.clone());
        let name = flags
            .name
            .clone()
            .unwrap_or_else(|| if flags.dev { dev_name(&namespace) } else { "usher".into() });
        let installation = Installation { namespace, name, dev: flags.dev };
        let api = Api::new(&transport)?;
        let lease_duration = Duration::from_secs(flags.lease_duration.as_secs());
        let membership = Arc::new(Membership::new(installation.clone(), lease_duration));
        membership.change(|record| record.role = flags.role);
        let certificates = watch::Sender::default();
        let dialler = Dialler {
            certificates: certificates.subscribe(),
            name: installation.service_host(),
            max_message_bytes: args.limits.max_message_bytes(),
        };
        let router =
            Arc::new(Router::new(membership.clone(), flags.role, dialler, metrics.clone()));
        let ledgers = Ledgers::new(
            api.clone(),
            installation.clone(),
            metrics.clone(),
            router.clone(),
            flags.reservation_expiry,
        );
        let checks = metrics.access_checks.clone();
        let count = move |result| checks.with_label_values(&[result]).inc();
        Ok(Self {
            access_reviews: AccessReviews::new(api.clone(), count),
            namespaces: Arc::new(Namespaces::new(api.clone())),
            ledgers: Arc::new(ledgers),
            transport,
            api,
            installation,
            membership,
            certificates,
            router,
        })
    }

    /// What policies can reach in a cluster.
    pub(super) fn services(&self, metrics: &Metrics) -> Services {
        Services {
            namespaces: Some(self.namespaces.clone()),
            access_reviews: Some(self.access_reviews.clone()),
            ledgers: (!self.installation.dev).then(|| self.ledgers.clone() as _),
            tenant_objects: Some(TenantObjects::new(self.api.clone())),
            ..Services::standalone(images::verifier(Some(self.router.clone()), metrics))
        }
    }

    pub(super) fn join(self, args: &Args, parts: &Parts) -> Result<Joined> {
        let flags = &args.cluster;
        let endpoint = flags.url.clone().map_or(Endpoint::Service, Endpoint::Url);
        if flags.dev && !parts.tls.is_ready() {
            parts.tls.make_own(&endpoint.certificate_names(&self.installation))?;
        }
        let replica = Arc::new(Replica {
            membership: self.membership,
            namespaces: self.namespaces,
            published: Arc::new(Published::new(self.api.clone())),
            api: self.api,
            installation: self.installation,
            policies: watch::Sender::default(),
            exceptions: watch::Sender::default(),
            namespaced_exceptions: watch::Sender::default(),
            tools: [
                Follower::new(args.gatekeeper.reader(), args.gatekeeper.mode),
                Follower::new(args.kyverno.settings.reader(), args.kyverno.mode),
            ],
            certificates: self.certificates,
            own_certificate: parts.tls.is_ready(),
            in_touch_since: Default::default(),
            policy_store: parts.policy_store.clone(),
            tls: parts.tls.clone(),
            peer_tls: Arc::new(Tls::new("peer", parts.metrics.clone())),
            metrics: parts.metrics.clone(),
        });
        let lifetimes = Lifetimes {
            authority: flags.ca_lifetime,
            leaf: flags.certificate_lifetime,
            settle: flags.ca_settle_time,
        };
        let settings = Arc::new(Settings {
            ledgers: self.ledgers,
            access_reviews: self.access_reviews,
            verifier: parts.verifier.clone(),
            endpoint,
            owner: flags.owner.clone(),
            scan_interval: flags.scan_interval,
            scan_rate: flags.scan_rate,
            webhook_timeout: flags.webhook_timeout,
            lifetimes,
        });
        let scope = if flags.dev {
            "joining; only its own namespace is evaluated"
        } else {
            "joining; its own namespace is exempt"
        };
        tracing::info!(installation = %replica.installation, replica = replica.membership.id, "{scope}");

        Ok(Joined {
            election: Election::new(
                replica.api.clone(),
                Api::new(&self.transport)?,
                replica.membership.clone(),
                parts.metrics.clone(),
            ),
            router: self.router,
            events: flags.events.then(|| Events::new(parts.metrics.events.clone())),
            role: flags.role,
            replica,
            settings,
        })
    }
}

fn spawn<T, F: Future<Output = Infallible> + Send + 'static>(
    tasks: &mut JoinSet<Infallible>,
    shared: &Arc<T>,
    task: impl FnOnce(Arc<T>) -> F,
) {
    tasks.spawn(task(shared.clone()));
}

/// The same after a crash, so that what was left behind is reused.
fn dev_name(namespace: &str) -> String {
    let user = std::env::var("USER").unwrap_or_default().to_lowercase();
    let user: String = user.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
    format!(
        "usher-dev-{user}{}{:.6}",
        if user.is_empty() { "" } else { "-" },
        usher_workers::runtime::fingerprint(&namespace)
    )
}

impl Joined {
    /// Returns when `serving` does.
    pub(super) async fn run(
        self,
        parts: &Parts,
        serving: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let replica = &self.replica;
        let mut tasks = JoinSet::<Infallible>::new();
        spawn(&mut tasks, replica, |replica| async move { replica.run().await });
        spawn(&mut tasks, replica, |replica| async move { replica.load_policies().await });
        spawn(&mut tasks, &self.router, |router| async move { router.follow_members().await });
        if let Some(events) = self.events.clone() {
            spawn(&mut tasks, replica, |replica| async move { events.run(&replica.api).await });
        }
        if replica.installation.dev {
            spawn(&mut tasks, replica, |replica| async move { replica.stand_alone().await });
        } else {
            let router = self.router.clone();
            let ledgers = &self.settings.ledgers;
            spawn(&mut tasks, replica, |replica| async move { replica.follow_policies().await });
            spawn(&mut tasks, replica, |replica| async move { replica.follow_exceptions().await });
            for tool in Tool::ALL {
                spawn(
                    &mut tasks,
                    replica,
                    |replica| async move { replica.follow_tool(tool).await },
                );
            }
            spawn(&mut tasks, replica, |replica| async move { replica.take_part().await });
            spawn(&mut tasks, ledgers, |ledgers| async move { ledgers.follow().await });
            spawn(&mut tasks, replica, |replica| async move {
                replica.keep_in_touch(|| router.contacts()).await
            });
        }
        let served = tokio::select! {
            served = async { tokio::try_join!(serving, self.stand_for_election(parts)) } => served.map(drop),
            Some(Err(crash)) = tasks.join_next() => Err(crash).context("a watch crashed"),
        };
        tasks.shutdown().await;
        if !replica.installation.dev {
            _ = timeout(
                FAREWELL,
                replica.api.delete(
                    &replica.installation.leases().path_of(&replica.membership.lease_name()),
                    None,
                ),
            )
            .await;
        }
        served
    }

    /// Ends as soon as draining begins, so that the next leader need not wait for the exit.
    async fn stand_for_election(&self, parts: &Parts) -> Result<()> {
        let replica = &self.replica;
        let draining = parts.lifecycle.draining();
        if replica.installation.dev {
            draining
                .run_until_cancelled(controllers::register_alone(
                    replica.clone(),
                    self.settings.clone(),
                ))
                .await;
            let removed =
                timeout(FAREWELL, remove_configurations(&replica.api, &replica.installation)).await;
            if !matches!(removed, Ok(Ok(()))) {
                tracing::warn!(
                    name = replica.installation.name,
                    "could not remove the webhook configurations; they fail open"
                );
            }
            return Ok(());
        }
        // A worker does not know how the API server reaches the gateways.
        if self.role != Role::Worker {
            draining
                .run_until_cancelled(
                    self.election.run(|term| {
                        controllers::lead(replica.clone(), self.settings.clone(), term)
                    }),
                )
                .await;
        }
        draining.cancelled().await;
        replica.membership.change(|record| record.draining = true);
        self.election.resign().await;
        Ok(())
    }
}
