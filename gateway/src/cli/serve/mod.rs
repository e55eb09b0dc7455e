//! `usher serve`: puts the parts together.

mod args;
mod certificates;
mod clustered;
mod listeners;

use std::{process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::runtime::Builder;
use usher_workers::{
    engine::{EngineConfig, PolicySource},
    evaluators::{CompileOptions, handler::Handlers},
    formats::{gatekeeper::ignore_label_policy, usher::built_in_policies},
    matching::Exemptions,
    registry::Verifier,
    runtime::Executor,
};

pub(super) use self::args::Args;
use self::clustered::Joining;
use crate::{
    cluster::{Installation, members::Role, tools::Mode},
    host::{Services, images},
    server::Lifecycle,
    store::{IgnoreLabel, PolicyStore, files},
    telemetry::{Metrics, logs, traces},
    tls::Tls,
};

/// How long an idle blocking thread stays. The allocator keeps pages for each thread until it ends. With
/// tokio's 10 seconds, the reads of the cluster alone keep several alive, and the memory creeps up.
const THREAD_KEEP_ALIVE: Duration = Duration::from_millis(200);

/// What both modes have.
struct Parts {
    policy_store: Arc<PolicyStore>,
    verifier: Arc<Verifier>,
    tls: Arc<Tls>,
    lifecycle: Arc<Lifecycle>,
    metrics: Arc<Metrics>,
}

pub(super) fn run(args: &Args, handlers: Handlers) -> Result<ExitCode> {
    let flags = &args.cluster;
    let reads_cluster = flags.cluster && !flags.dev;
    ensure!(
        reads_cluster || !args.policies.is_empty() || !handlers.is_empty(),
        "there is nothing to enforce; give --policies PATH, or --cluster without --dev"
    );
    ensure!(
        reads_cluster || flags.role == Role::All,
        "--role needs --cluster, and does not go with --dev"
    );
    ensure!(flags.cluster || !flags.events, "--events needs --cluster");
    ensure!(
        reads_cluster || args.gatekeeper.mode == Mode::Off,
        "--gatekeeper needs --cluster, and does not go with --dev; --policies loads Gatekeeper's files without it"
    );
    ensure!(
        reads_cluster || args.kyverno.mode == Mode::Off,
        "--kyverno needs --cluster, and does not go with --dev; --policies loads Kyverno's files without it"
    );
    let _logs = logs::start(args.log_format, args.log_level)?;
    let runtime =
        Builder::new_multi_thread().thread_keep_alive(THREAD_KEEP_ALIVE).enable_all().build()?;
    let tracer = traces::start(runtime.handle().clone())?;
    let served = runtime.block_on(serve(args, handlers));
    tracer.inspect(|tracer| _ = tracer.shutdown_with_timeout(traces::FLUSH_TIMEOUT));
    runtime.shutdown_background();
    served.map(|()| ExitCode::SUCCESS)
}

async fn serve(args: &Args, handlers: Handlers) -> Result<()> {
    let metrics = Arc::new(Metrics::new()?);
    let joining =
        if args.cluster.cluster { Some(Joining::new(args, &metrics).await?) } else { None };
    let parts = Parts::load(args, handlers, joining.as_ref(), metrics)?;
    let joined = joining.map(|joining| joining.join(args, &parts)).transpose()?;
    let signals = parts.lifecycle.follow_signals(args.shutdown_delay)?;
    tokio::spawn(parts.lifecycle.clone().keep_pulse());
    let listeners = listeners::open(args, &parts, joined.as_ref())?;
    let serving = async { tokio::join!(listeners, signals).0 };
    match joined {
        Some(joined) => joined.run(&parts, serving).await?,
        None => serving.await?,
    }
    tracing::info!("stopped");
    Ok(())
}

impl Parts {
    fn load(
        args: &Args,
        handlers: Handlers,
        joining: Option<&Joining>,
        metrics: Arc<Metrics>,
    ) -> Result<Self> {
        let installation = joining.map(|joining| &joining.installation);
        let namespace = installation.map(|own| &own.namespace).or(args.cluster.namespace.as_ref());
        let has_cluster = joining.is_some();
        let compile_options = CompileOptions {
            handlers,
            namespace: namespace.cloned().unwrap_or_default(),
            trusted_roots: installation.filter(|own| !own.dev).map(Installation::trusted_roots),
            fail_open: args.cluster.dev,
            kyverno: args.kyverno.settings.options(has_cluster),
            gatekeeper: args
                .gatekeeper
                .options(args.constraints.operations(has_cluster), has_cluster),
        };
        let services = match joining {
            Some(joining) => joining.services(&metrics),
            None => Services::standalone(images::verifier(None, &metrics)),
        };
        let verifier = services.verifier.clone();
        let config = EngineConfig {
            exemptions: exemptions(args, namespace, installation)?,
            built_in: built_in_policies(&compile_options)
                .context("a handler is registered wrongly")?,
            executor: Executor::for_all_cores(),
            new_host: services.into_new_host(),
        };
        let ignore_label = ignore_label(args, &compile_options)?;
        let policy_store = Arc::new(PolicyStore::new(
            compile_options,
            config,
            ignore_label,
            has_cluster,
            metrics.clone(),
        ));
        if args.policies.is_empty() {
            policy_store.set_files(PolicySource::default());
        } else {
            files::follow(args.policies.clone(), policy_store.clone(), metrics.clone())?;
        }
        Ok(Self {
            policy_store,
            verifier,
            tls: certificates::load(args, metrics.clone())?,
            lifecycle: Arc::default(),
            metrics,
        })
    }
}

fn ignore_label(args: &Args, options: &CompileOptions) -> Result<IgnoreLabel> {
    let mut allowed = args.constraints.gatekeeper_exempt_namespaces.clone();
    allowed.push(args.gatekeeper.gatekeeper_namespace.clone().try_into()?);
    Ok(IgnoreLabel {
        guard: ignore_label_policy(&allowed, options)
            .context("--gatekeeper-exempt-namespaces")?
            .into(),
        is_enforcing: args.gatekeeper.mode == Mode::Enforce,
    })
}

fn exemptions(
    args: &Args,
    namespace: Option<&String>,
    installation: Option<&Installation>,
) -> Result<Exemptions> {
    let mut exemptions = args.exemptions.exemptions()?;
    match namespace {
        Some(namespace) if args.cluster.dev => exemptions.confine_to(namespace),
        Some(namespace) => {
            exemptions.add(namespace).map_err(|cause| anyhow!("--namespace: {cause}"))?
        }
        None => {}
    }
    if let Some(installation) = installation {
        exemptions.exempt_installation(&installation.name);
    }
    Ok(exemptions)
}
