//! What `usher status` says of Gatekeeper's objects.

use super::RIVAL_WEBHOOK;
use crate::{
    cluster::{gatekeeper::Listings, members::GatekeeperReport},
    controllers::{Leader, readiness::PENDING},
    text::clipped,
};

/// These keep the leader's Lease small.
const MAX_LINES: usize = 8;
const MAX_LINE_BYTES: usize = 1024;

/// `has_rival` says whether Gatekeeper's webhook is registered, if that has been looked for.
pub(super) fn report(
    leader: &Leader,
    objects: &Listings,
    has_rival: Option<bool>,
    failures: impl Iterator<Item = String>,
) {
    let gatekeeper = &leader.replica.gatekeeper;
    let readiness = leader.gatekeeper_readiness.borrow().clone();
    let blocker = leader.registration.borrow().blocker.clone();
    let unready = |is_pending: bool| {
        let all =
            objects.all().filter_map(|it| Some((it, readiness.get(&it.source)?.as_ref().err()?)));
        let blocker = blocker.as_ref();
        all.filter(move |(_, (reason, message))| {
            (*reason == PENDING) == is_pending && blocker != Some(message)
        })
        .map(|(stored, (_, message))| format!("{} is not ready: {message}", stored.name))
    };
    let refusal = objects
        .refusals()
        .next()
        .map(|it| format!("some of Gatekeeper's objects cannot be read: {it}"));
    let problems = bounded(refusal.into_iter().chain(failures).chain(unready(false)));
    leader.report("gatekeeper", (!problems.is_empty()).then(|| problems.join(". ")));

    let assembly = gatekeeper.assembly.borrow().clone().unwrap_or_default();
    let warnings = objects.all().flat_map(|stored| {
        let warnings =
            assembly.outcome_of(stored).into_iter().flat_map(|outcome| &outcome.warnings);
        warnings.map(|warning| warning.about(&stored.name))
    });
    let beside_rival = (has_rival == Some(true)).then(|| {
        format!("Gatekeeper's own webhook {RIVAL_WEBHOOK} is registered, so Usher enforces its objects but writes none of them: no status, and no definition for a new template")
    });
    let summary = GatekeeperReport {
        mode: gatekeeper.mode,
        objects: objects.all().count(),
        ready: objects
            .all()
            .filter(|it| readiness.get(&it.source).is_some_and(Result::is_ok))
            .count(),
        writes_objects: has_rival == Some(false),
        pending: unready(true).next(),
        notes: bounded(beside_rival.into_iter().chain(warnings)),
    };
    leader.replica.membership.change(|record| {
        if let Some(report) = &mut record.report {
            report.gatekeeper = Some(summary);
        }
    });
}

fn bounded(mut lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut shown =
        Vec::from_iter(lines.by_ref().take(MAX_LINES).map(|it| clipped(it, MAX_LINE_BYTES)));
    let more = lines.count();
    shown.extend((more > 0).then(|| format!("and {more} more of Gatekeeper's objects")));
    shown
}
