//! `usher check --cluster`: what policies would make of the objects that are stored.

use std::{
    io::{IsTerminal, Write, stderr},
    sync::Arc,
};

use anyhow::Result;
use usher_proto::crd;
use usher_workers::{
    engine::{Engine, EngineConfig, PolicySource},
    registry::Verifier,
};

use super::{Args, evaluate::Outcome, report::Report};
use crate::{
    api::{Api, Target},
    cluster::{Installation, exceptions, informers::Informers, namespaces::Namespaces},
    host::Services,
    scan::{Scanned, Scanner, is_scanned},
};

const BAR_WIDTH: usize = 30;

/// Reports on every stored object that the policies from `files` match.
pub(super) async fn check(
    args: &Args,
    api: &Api,
    installed: Option<Installation>,
    mut config: EngineConfig,
    files: PolicySource,
    report: &mut Report,
) -> Result<()> {
    if let Some(installation) = installed {
        config.exemptions.add(&installation.namespace)?;
        config.exemptions.exempt_installation(&installation.name);
    }
    let namespaces = Arc::new(Namespaces::new(api.clone()));
    namespaces.read_once().await?;
    let mut informers = Informers::new(api.clone(), namespaces.objects.clone());
    let caches = vec![namespaces.objects.clone(), informers.provide(&files.policies).await];
    let exceptions = match api.list(&Target::own(&crd::EXCEPTION)).await {
        Err(error) if error.code == 404 => Vec::new(),
        stored => stored?.into_iter().filter_map(exceptions::read).collect(),
    };
    let verifier = Verifier::new(None, |_| ());
    let services = Services { namespaces: Some(namespaces), ..Services::standalone(verifier) };
    config.new_host = services.into_new_host();
    // The files come first: they may hold a parameter's next version.
    let source = files.and(PolicySource { exceptions, caches, ..PolicySource::default() });
    scan(args, api, &Arc::new(config.load(source)), report).await
}

async fn scan(args: &Args, api: &Api, engine: &Arc<Engine>, report: &mut Report) -> Result<()> {
    for policy in engine.set().policies().iter().filter(|policy| !is_scanned(policy)) {
        report.gap(&policy.name, "only what validates a CREATE can be evaluated on stored objects");
    }
    let scanner = Scanner { api, engine, per_second: args.scan_rate };
    let mut printed = Ok(());
    let gaps = scanner.run(|Scanned { resource, admission, decision, progress: (done, total) }| {
        let request = admission.review.attributes();
        let mut outcome = Outcome::new(&resource.kind, request.namespace, request.name);
        outcome.record(&decision, None);
        if outcome.is_notable() {
            show("");
        }
        printed = std::mem::replace(&mut printed, Ok(())).and_then(|()| report.add(&outcome));
        if done % 25 == 1 || outcome.is_notable() {
            let bar = "#".repeat(BAR_WIDTH * done / total.max(1));
            show(&format!("[{bar:<BAR_WIDTH$}] {done}/{total} {}", resource.plural));
        }
    });
    let gaps = gaps.await;
    show("");
    gaps?.iter().for_each(|(policy, gap)| report.gap(policy, gap));
    Ok(printed?)
}

/// Replaces the progress line, on a terminal.
fn show(line: &str) {
    if stderr().is_terminal() {
        _ = write!(stderr(), "\r\x1b[2K{line}");
    }
}
