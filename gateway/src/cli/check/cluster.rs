//! `usher check --cluster`: what policies would make of the objects that are stored.

use std::{
    collections::BTreeSet,
    io::{IsTerminal, Write, stderr},
    sync::Arc,
};

use anyhow::{Result, ensure};
use usher_workers::{
    admission::workloads::workload_of,
    engine::{EngineConfig, PolicySource},
    policy::{Policy, Wording},
};

use super::{Args, images, report::Report};
use crate::{
    cli::{output::note, stored::Cluster},
    host::{Services, access::AccessReviews, tenant_objects::TenantObjects},
    offline::{Explanation, Outcome},
    scan::{Scanned, Scanner, is_scanned},
};

const BAR_WIDTH: usize = 30;

/// Reports on every stored object that the policies match.
pub(super) async fn check(
    args: &Args,
    cluster: &Cluster,
    mut config: EngineConfig,
    source: PolicySource,
    report: &mut Report,
) -> Result<()> {
    let verifier = images::verifier(&source.policies, args.verify_images).await;
    let tenant_objects = Some(TenantObjects::new(cluster.api.clone()));
    let namespaces = Some(cluster.namespaces.clone());
    let access_reviews = Some(AccessReviews::new(cluster.api.clone(), |_| ()));
    config.new_host =
        Services { namespaces, access_reviews, tenant_objects, ..Services::standalone(verifier) }
            .into_new_host();
    let engine = &Arc::new(config.load(source));
    // Another enforcement point's part of a constraint is no gap, nor is what Kyverno would not scan.
    let is_left_out = |it: &&Arc<Policy>| !is_scanned(it) && it.wording == Wording::Usher;
    for policy in engine.set().policies().iter().filter(is_left_out) {
        report
            .gap(&policy.name, "only what validates a CREATE can be evaluated on stored objects")?;
    }
    let namespace = args.is_namespace_typed.then_some(args.namespace.as_str());
    if let Some(name) = namespace {
        ensure!(
            engine.host().objects().namespace(name).is_some(),
            "the cluster has no namespace {name:?}"
        );
    }
    let scanner = Scanner { api: &cluster.api, engine, per_second: args.scan_rate, namespace };
    let mut printed = Ok(());
    let gaps = scanner.run(|Scanned { resource, admission, decision, progress: (done, total) }| {
        let request = admission.review.attributes();
        let mut outcome = Outcome::new(&resource.kind, request.namespace, request.name);
        outcome.workload = workload_of(request.object);
        outcome.record(&decision, None);
        if args.explain {
            outcome.explain = Explanation::all(engine, &admission, &decision, None);
        }
        let is_notable = outcome.is_notable();
        if is_notable {
            show("");
        }
        printed = std::mem::replace(&mut printed, Ok(())).and_then(|()| report.add(outcome));
        if done % 25 == 1 || is_notable {
            let bar = "#".repeat(BAR_WIDTH * done / total.max(1));
            show(&format!("[{bar:<BAR_WIDTH$}] {done}/{total} {}", resource.plural));
        }
    });
    let gaps = gaps.await;
    show("");
    let (advisory, gaps): (Vec<_>, Vec<_>) = gaps?.into_iter().partition(|gap| gap.is_advisory);
    for cause in BTreeSet::from_iter(advisory.into_iter().map(|gap| gap.cause)) {
        note(format!("some workloads' templates were not checked: {cause}"));
    }
    gaps.iter().try_for_each(|gap| report.gap(&gap.policy, &gap.cause))?;
    Ok(printed?)
}

/// Replaces the progress line, on a terminal.
fn show(line: &str) {
    if stderr().is_terminal() {
        _ = write!(stderr(), "\r\x1b[2K{line}");
    }
}
