//! What `usher status` says of another tool's objects.

use crate::{
    cluster::{
        members::ToolReport,
        tools::{Listings, Mode, Tool},
    },
    controllers::{
        Leader,
        readiness::{PENDING, UNSUPPORTED},
    },
    text::clipped,
};

/// These keep the leader's Lease small.
const MAX_LINES: usize = 8;
const MAX_LINE_BYTES: usize = 1024;

pub(super) fn report(
    leader: &Leader,
    tool: Tool,
    objects: &Listings,
    failures: impl Iterator<Item = String>,
) {
    let follower = leader.replica.tool(tool);
    let is_running = *leader.tool(tool).is_running.borrow();
    let readiness = leader.tool(tool).readiness.borrow().clone();
    let blocker = leader.registration.borrow().blocker.clone();
    let mut pending = Vec::new();
    let mut left_to_tool = Vec::new();
    let mut unready = Vec::new();
    for stored in objects.all() {
        let name = &stored.name;
        match readiness.get(&stored.source) {
            Some(Err((_, message))) if blocker.as_ref() == Some(message) => {}
            Some(Err((PENDING, message))) => {
                pending.push(format!("{name} is not ready: {message}"))
            }
            Some(Err((UNSUPPORTED, _))) if is_running != Some(false) => left_to_tool.push(format!(
                "{name} is left to {tool}: {}",
                stored.error.as_deref().unwrap_or_default()
            )),
            Some(Err((_, message))) => unready.push(format!("{name} is not ready: {message}")),
            Some(Ok(())) | None => {}
        }
    }
    let refusal = objects
        .refusals()
        .next()
        .map(|it| format!("some of {tool}'s objects cannot be read: {it}"));
    let problems = bounded(refusal.into_iter().chain(failures).chain(unready), tool);
    leader.report(tool.key(), (!problems.is_empty()).then(|| problems.join(". ")));

    let assembly = follower.assembly.borrow().clone().unwrap_or_default();
    let warnings = objects.all().flat_map(|stored| {
        let warnings =
            assembly.outcome_of(stored).into_iter().flat_map(|outcome| &outcome.warnings);
        warnings.map(|warning| warning.about(&stored.name))
    });
    let is_enforcing = follower.mode == Mode::Enforce;
    let beside_tool = (is_enforcing && is_running == Some(true)).then(|| beside(tool));
    let summary = ToolReport {
        mode: follower.mode,
        objects: objects.all().count(),
        ready: objects
            .all()
            .filter(|it| readiness.get(&it.source).is_some_and(Result::is_ok))
            .count(),
        writes_objects: is_enforcing && is_running == Some(false),
        pending: pending.into_iter().next(),
        notes: bounded(beside_tool.into_iter().chain(left_to_tool).chain(warnings), tool),
    };
    leader.replica.membership.change(|record| match (&mut record.report, tool) {
        (Some(report), Tool::Gatekeeper) => report.gatekeeper = Some(summary),
        (Some(report), Tool::Kyverno) => report.kyverno = Some(summary),
        (None, _) => {}
    });
}

/// The note that Usher enforces beside the tool itself.
fn beside(tool: Tool) -> String {
    match tool {
        Tool::Gatekeeper => format!(
            "Gatekeeper's own webhook {} is registered, so Usher enforces its objects but writes none of them: no status, and no definition for a new template",
            Tool::GATEKEEPER_WEBHOOK
        ),
        Tool::Kyverno => {
            "Kyverno's own webhooks are registered, so Usher enforces its policies but writes no status. Each mutation is made by both".into()
        }
    }
}

fn bounded(mut lines: impl Iterator<Item = String>, tool: Tool) -> Vec<String> {
    let mut shown =
        Vec::from_iter(lines.by_ref().take(MAX_LINES).map(|it| clipped(it, MAX_LINE_BYTES)));
    let more = lines.count();
    shown.extend((more > 0).then(|| format!("and {more} more of {tool}'s objects")));
    shown
}
