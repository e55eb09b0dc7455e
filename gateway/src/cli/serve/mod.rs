//! `usher serve`: puts the parts together.

mod args;
mod certificates;

use std::{process::ExitCode, sync::Arc};

use anyhow::Result;
pub(super) use args::Args;
use tower::service_fn;
use usher_workers::{Call, Engine, Fault};

use crate::{
    catalog::Catalog,
    disk,
    server::{self, Lifecycle, Server, admin::Admin},
    stack::{self, Limits},
    telemetry::{Metrics, logs},
};

pub(super) fn run(args: Args) -> Result<ExitCode> {
    logs::start(args.log_format, args.log_level)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let served = runtime.block_on(serve(args));
    runtime.shutdown_background();
    served.map(|()| ExitCode::SUCCESS)
}

async fn serve(args: Args) -> Result<()> {
    let metrics = Arc::new(Metrics::new()?);
    let catalog = Arc::new(Catalog::new(args.exemptions.exemptions()?, metrics.clone()));
    disk::policies::follow(args.policies.clone(), false, catalog.clone(), metrics.clone())?;
    let tls = certificates::load(&args)?;
    let lifecycle = Arc::new(Lifecycle::default());
    let signals = lifecycle.follow_signals(args.shutdown_delay)?;

    let listener = server::bind(args.listen, "--listen")?;
    let admin_listener = server::bind(args.admin_listen, "--admin-listen")?;
    let (address, admin_address) = (listener.local_addr()?, admin_listener.local_addr()?);
    let admin = Admin {
        catalog: catalog.clone(),
        tls: tls.clone(),
        lifecycle: lifecycle.clone(),
        metrics: metrics.clone(),
    };
    admin.start(admin_listener)?;

    let flags = &args.limits;
    let limits = Limits {
        review_bytes: flags.max_review_bytes,
        buffered_bytes: flags.max_buffered_bytes,
        read_timeout: flags.read_timeout,
        concurrency: flags.max_concurrency,
        queue: flags.max_queue,
    };
    let engine = Arc::new(Engine::new(std::thread::available_parallelism().map_or(1, usize::from)));
    let judge = service_fn(move |call: Arc<Call>| {
        let engine = engine.clone();
        async move { Ok::<_, Fault>(engine.judge(&call).await) }
    });
    let server = Server {
        tls,
        lifecycle: lifecycle.clone(),
        read_timeout: flags.read_timeout,
        max_age: flags.max_connection_age,
        max_connections: flags.max_connections,
    };
    tracing::info!(listen = %address, admin = %admin_address, "serving");
    certificates::show_how_to_try(&args, address, admin_address);
    let (served, ()) =
        tokio::join!(server.run(listener, stack::build(limits, catalog, metrics, judge)), signals);
    tracing::info!("stopped");
    served
}
