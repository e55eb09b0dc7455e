//! `usher check`: evaluates files with the engine that `serve` uses.

mod cluster;
mod files;
mod images;
mod input;
mod report;
mod text;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use clap::builder::FalseyValueParser;
use usher_workers::{
    engine::{EngineConfig, PolicySource},
    evaluators::{CompileOptions, handler::Handlers},
    formats::usher::built_in_policies,
    kubernetes::names,
    objects::Objects,
};

use self::report::Report;
use super::{
    connection::ClusterFlags,
    flags::{ExemptionFlags, GatekeeperFlags, KyvernoFlags, positive},
    output::note,
    reports::Format,
    stored::Cluster,
};
use crate::{
    disk,
    host::{Services, tenant_objects::TenantObjects},
    store,
};

const REFUSED: u8 = 1;
const SKIPPED: u8 = 3;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 all admitted, 1 something refused, 2 bad or empty input, \
                        3 nothing refused but a policy could not be evaluated offline.")]
pub(super) struct Args {
    /// A file or folder of policies; repeat the flag for more
    #[arg(long, env = "USHER_POLICIES", value_name = "PATH")]
    policies: Vec<PathBuf>,
    /// Manifests or AdmissionReviews, as files or folders; - is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The namespace of objects that name none; without files, the only one to check
    #[arg(short, long, env = "USHER_NAMESPACE", default_value = "default")]
    namespace: String,
    /// Whether `namespace` is from the command line. Its variable also names an installation for
    /// other commands, and must not narrow a check of the whole cluster.
    #[arg(skip)]
    pub(super) is_namespace_typed: bool,
    /// How to print the results
    #[arg(short, long, env = "USHER_OUTPUT", value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Say why each policy applied or not, which values failed it, and what it changed
    #[arg(long, env = "USHER_EXPLAIN", value_parser = FalseyValueParser::new())]
    explain: bool,
    /// Do not fill in what the API server would
    #[arg(long, env = "USHER_NO_DEFAULTS", value_parser = FalseyValueParser::new())]
    no_defaults: bool,
    /// Exit 3 when something had to be guessed, such as a Namespace's labels
    #[arg(long, env = "USHER_STRICT", value_parser = FalseyValueParser::new())]
    strict: bool,
    /// Exit 0, not 3, when a policy could not be evaluated offline
    #[arg(long, env = "USHER_ALLOW_SKIPPED", value_parser = FalseyValueParser::new())]
    allow_skipped: bool,
    /// Verify images in their registries, with the policies' logins and your Docker login
    #[arg(long, env = "USHER_VERIFY_IMAGES", value_parser = FalseyValueParser::new())]
    verify_images: bool,
    /// The user that manifests are taken to come from
    #[arg(long = "as", env = "USHER_AS", value_name = "USER", default_value = "usher-check")]
    user: String,
    /// That user's groups
    #[arg(
        long = "as-group",
        env = "USHER_AS_GROUP",
        value_name = "GROUPS",
        value_delimiter = ',',
        default_value = "system:authenticated"
    )]
    groups: Vec<String>,
    #[command(flatten)]
    exemptions: ExemptionFlags,
    /// Use the cluster's Namespaces, parameters and schemas; without --policies its policies, and
    /// without files its objects
    #[arg(long, env = "USHER_CLUSTER", value_parser = FalseyValueParser::new())]
    cluster: bool,
    /// With --cluster, the most objects to evaluate in a second
    #[arg(long, env = "USHER_SCAN_RATE", value_name = "N", default_value = "2000", value_parser = positive)]
    scan_rate: usize,
    #[command(flatten)]
    connection: ClusterFlags,
    #[command(flatten)]
    gatekeeper: GatekeeperFlags,
    #[command(flatten)]
    kyverno: KyvernoFlags,
}

pub(super) async fn run(args: &Args, handlers: Handlers) -> Result<ExitCode> {
    ensure!(
        names::is_namespace(&args.namespace),
        "--namespace: {:?} is not a namespace's name",
        args.namespace
    );
    ensure!(
        !args.policies.is_empty() || !handlers.is_empty() || args.cluster,
        "there is nothing to check against; give --policies PATH"
    );
    ensure!(
        !args.files.is_empty() || args.cluster,
        "give either files to check (- is standard input) or --cluster"
    );
    let cluster = if args.cluster { Some(Cluster::connect(&args.connection).await?) } else { None };
    let installed = match &cluster {
        Some(cluster) => cluster.installation().await,
        None => None,
    };
    let mut exemptions = args.exemptions.exemptions()?;
    if let Some(installation) = &installed {
        exemptions.add(&installation.namespace)?;
        exemptions.exempt_installation(&installation.name);
    } else if !args.files.is_empty() {
        exemptions.simulate_installation();
    }
    let namespace = installed.map(|installation| installation.namespace).unwrap_or_default();
    let gatekeeper = args.gatekeeper.options(Vec::new(), args.cluster);
    let kyverno = args.kyverno.settings.options(args.cluster);
    let options =
        CompileOptions { handlers, namespace, gatekeeper, kyverno, ..CompileOptions::default() };
    let mut config = EngineConfig {
        built_in: built_in_policies(&options)?,
        ..EngineConfig::offline(exemptions)
    };

    let mut report = Report::new(args.output, args.files.is_empty(), args.strict);
    let source = policies(args, cluster.as_ref(), &options, &mut report).await?;
    match &cluster {
        Some(cluster) if args.files.is_empty() => {
            cluster::check(args, cluster, config, source, &mut report).await?
        }
        cluster => {
            if args.verify_images {
                let verifier = images::verifier(&source.policies, true).await;
                let tenant_objects = cluster.as_ref().map(|it| TenantObjects::new(it.api.clone()));
                config.new_host =
                    Services { tenant_objects, ..Services::only_registries(verifier) }
                        .into_new_host();
            }
            files::check(args, cluster.as_ref(), &config, source, &mut report).await?
        }
    }
    let totals = report.finish()?;
    Ok(if totals.refused > 0 {
        REFUSED.into()
    } else if totals.guessed > 0 || (totals.skipped > 0 && !args.allow_skipped) {
        SKIPPED.into()
    } else {
        ExitCode::SUCCESS
    })
}

/// The policies to check against, with all that they look up.
async fn policies(
    args: &Args,
    cluster: Option<&Cluster>,
    options: &CompileOptions,
    report: &mut Report,
) -> Result<PolicySource> {
    let bundle = store::files::load(&disk::read(&args.policies)?, options, args.cluster)?;
    let mut source = bundle.source.clone();
    let mut broken = Vec::new();
    if let Some(cluster) = cluster {
        // A program's own handlers are what it checks stored objects against, unless told more.
        if args.policies.is_empty() && (options.handlers.is_empty() || !args.files.is_empty()) {
            let mut stored = cluster.policies(options).await?;
            let tools = [
                (args.gatekeeper.reader(), args.gatekeeper.mode),
                (args.kyverno.settings.reader(), args.kyverno.mode),
            ];
            for (reader, mode) in tools {
                cluster.add_of_tool(&reader, mode, options, &mut stored).await?;
            }
            source.policies = stored.enforced;
            broken = stored.broken;
        }
        cluster.read_schemas(&source.policies, []).await;
        // The files come first: they may hold a parameter's next version.
        let surroundings = cluster.surroundings(&source.policies, &args.namespace).await?;
        let watched = Objects::new(surroundings.caches.clone());
        for from_files in source.caches.iter().flat_map(|cache| cache.indexes.values()) {
            watched.index(&from_files.spec).into_iter().for_each(|index| index.put_all(from_files));
        }
        source = source.and(surroundings);
    }
    ensure!(
        !source.policies.is_empty() || !options.handlers.is_empty() || !broken.is_empty(),
        match args.policies.is_empty() {
            true =>
                "the cluster has no AdmissionPolicy; give --policies PATH, --gatekeeper enforce or --kyverno enforce",
            false => "none of the files of --policies holds a policy",
        }
    );
    let objects = Objects::new(source.caches.clone());
    store::files::notes(&bundle, &objects, options, args.cluster).for_each(note);
    broken.iter().try_for_each(|(name, error)| report.gap(name, error))?;
    Ok(source)
}
