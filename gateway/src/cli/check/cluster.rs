//! `usher check --cluster`: what policies would make of the objects that are stored.

use std::{
    io::{IsTerminal, Write, stderr},
    sync::Arc,
};

use anyhow::{Result, anyhow};
use usher_proto::crd;
use usher_workers::{
    engine::{Engine, PolicySet},
    formats::Bundle,
};

use super::{Args, judge::Outcome, report::Report};
use crate::{
    api::{Api, Target},
    cluster::{Installation, exceptions, informers::Informers, namespaces::Namespaces},
    scan::{Scanned, Scanner, is_scanned},
};

const BAR_WIDTH: usize = 30;

pub(super) async fn check(
    args: &Args,
    api: &Api,
    installed: Option<Installation>,
    bundle: Bundle,
    report: &mut Report,
) -> Result<()> {
    let Bundle { policies, mut exceptions, objects, .. } = bundle;
    let mut exemptions = args.exemptions.exemptions()?;
    if let Some(installation) = installed {
        exemptions.add(&installation.namespace).map_err(|cause| anyhow!(cause))?;
        exemptions.exempt_installation(&installation.name);
    }
    match api.list(&Target::own(&crd::EXCEPTION)).await {
        Err(error) if error.code == 404 => {}
        stored => exceptions.extend(stored?.into_iter().filter_map(exceptions::read)),
    }
    let namespaces = Namespaces::new(api.clone());
    namespaces.read_once().await?;
    let mut feeds = Informers::new(api.clone(), namespaces.objects.clone());
    let stores = feeds.provide(policies.iter().flat_map(|policy| policy.watches()).collect()).await;
    for policy in policies.iter().filter(|policy| !is_scanned(policy)) {
        report.gap(&policy.name, "only what validates a CREATE can be judged on stored objects");
    }
    // The files come first: they may hold a parameter's next version.
    let set = Arc::new(PolicySet::new(
        policies,
        exceptions,
        exemptions,
        vec![objects, namespaces.objects.clone(), Arc::new(stores)],
    ));
    let scanner = Scanner { api, set: &set, engine: &Engine::new(1), per_second: args.scan_rate };
    let mut printed = Ok(());
    let gaps = scanner.run(|Scanned { resource, admission, decision, progress }| {
        let request = admission.review.attributes();
        let kind = resource.kind.clone();
        let namespace = request.namespace.to_owned();
        let name = request.name.to_owned();
        let mut outcome = Outcome { kind, namespace, name, allowed: true, ..Outcome::default() };
        outcome.record(decision, None);
        if outcome.is_notable() {
            show("");
        }
        printed = std::mem::replace(&mut printed, Ok(())).and_then(|()| report.add(&outcome));
        if progress.0 % 25 == 1 || outcome.is_notable() {
            let filled = BAR_WIDTH * progress.0 / progress.1.max(1);
            show(&format!(
                "[{:<BAR_WIDTH$}] {}/{} {}",
                "#".repeat(filled),
                progress.0,
                progress.1,
                resource.plural
            ));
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
