//! `usher serve`: puts the parts together.

mod args;
mod certificates;
mod clustered;

use std::{process::ExitCode, sync::Arc};

use anyhow::{Result, anyhow};
pub(super) use args::Args;
use tower::service_fn;
use usher_workers::{Call, Engine, Fault};

use self::clustered::Joining;
use crate::{
    catalog::Catalog,
    cluster::Installation,
    disk,
    server::{self, Lifecycle, Server, admin::Admin, tls::Tls},
    stack,
    telemetry::{Metrics, logs},
};

/// What both modes have.
struct Parts {
    catalog: Arc<Catalog>,
    tls: Arc<Tls>,
    lifecycle: Arc<Lifecycle>,
    metrics: Arc<Metrics>,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    logs::start(args.log_format, args.log_level)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let served = runtime.block_on(serve(args));
    runtime.shutdown_background();
    served.map(|()| ExitCode::SUCCESS)
}

impl Parts {
    fn load(args: &Args, installation: Option<&Installation>) -> Result<Self> {
        let mut exemptions = args.exemptions.exemptions()?;
        if let Some(namespace) =
            installation.map(|own| &own.namespace).or(args.cluster.namespace.as_ref())
        {
            exemptions.add(namespace).map_err(|cause| anyhow!("--namespace: {cause}"))?;
        }
        if let Some(installation) = installation {
            exemptions.spare_installation(&installation.name);
        }
        let metrics = Arc::new(Metrics::new()?);
        let catalog = Arc::new(Catalog::new(exemptions, installation.is_some(), metrics.clone()));
        if !args.policies.is_empty() {
            disk::policies::follow(args.policies.clone(), catalog.clone(), metrics.clone())?;
        }
        Ok(Self {
            catalog,
            tls: certificates::load(args, metrics.clone())?,
            lifecycle: Arc::default(),
            metrics,
        })
    }
}

async fn serve(args: &Args) -> Result<()> {
    let joining = if args.cluster.cluster { Some(Joining::new(args).await?) } else { None };
    let parts = Parts::load(args, joining.as_ref().map(|joining| &joining.installation))?;
    let joined = joining.map(|joining| joining.join(args, &parts)).transpose()?;
    let Parts { catalog, tls, lifecycle, metrics } = &parts;
    let signals = lifecycle.follow_signals(args.shutdown_delay)?;

    let listener = server::bind(args.listen, "--listen")?;
    let admin_listener = server::bind(args.admin_listen, "--admin-listen")?;
    let (address, admin_address) = (listener.local_addr()?, admin_listener.local_addr()?);
    Admin {
        catalog: catalog.clone(),
        tls: tls.clone(),
        lifecycle: lifecycle.clone(),
        metrics: metrics.clone(),
    }
    .start(admin_listener)?;

    let engine = Arc::new(Engine::new(std::thread::available_parallelism().map_or(1, usize::from)));
    let judge = service_fn(move |call: Arc<Call>| {
        let engine = engine.clone();
        async move { Ok::<_, Fault>(engine.judge(&call).await) }
    });
    let namespaces = joined.as_ref().map(|joined| joined.replica.namespaces.clone());
    let stack =
        stack::build(args.limits.for_stack(), catalog.clone(), namespaces, metrics.clone(), judge);
    let server = Server {
        tls: tls.clone(),
        lifecycle: lifecycle.clone(),
        read_timeout: args.limits.read_timeout,
        max_age: args.limits.max_connection_age,
        max_connections: args.limits.max_connections,
    };
    tracing::info!(listen = %address, admin = %admin_address, "serving");
    certificates::show_how_to_try(args, address, admin_address);
    let serving = async { tokio::join!(server.run(listener, stack), signals).0 };
    match joined {
        Some(joined) => joined.run(&parts, serving).await?,
        None => serving.await?,
    }
    tracing::info!("stopped");
    Ok(())
}
