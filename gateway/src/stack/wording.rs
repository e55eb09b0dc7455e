//! Violations, in the words that the user is shown.

use std::sync::Arc;

use usher_proto::policy::Action;
use usher_workers::{
    engine::{Decision, PolicyOutcome},
    policy::Wording,
};

use crate::text::{one_line, with_validation};

/// The length past which a denial only names the remaining policies.
pub(super) const MAX_DENIAL_BYTES: usize = 32 << 10;

/// The message of a denial: each violation as `policy: message [validation]`, and after a policy's
/// last what the policy says of itself. A constraint's violations follow, each on a line as
/// `[name] message`. Kyverno's policies speak in Kyverno's words. `None` if nothing is denied.
pub(super) fn denial(decision: &Decision) -> Option<String> {
    let violations = Vec::from_iter(decision.with_action(Action::Deny));
    let is_alike = |a: &&PolicyOutcome, b: &&PolicyOutcome| {
        Arc::ptr_eq(&a.policy, &b.policy) && a.via == b.via
    };
    let mut parts = Vec::new();
    let mut lines = Vec::new();
    let mut bytes = 0;
    for of_policy in violations.chunk_by(is_alike) {
        let mut own = Vec::new();
        for violation in of_policy {
            let message = message_of(violation);
            bytes += message.len();
            let is_first = parts.is_empty() && lines.is_empty() && own.is_empty();
            let message = if bytes > MAX_DENIAL_BYTES && !is_first { "..." } else { &message };
            own.push(attributed(violation, &one_line(message)));
        }
        own.dedup();
        let PolicyOutcome { policy, via, .. } = of_policy.first()?;
        if matches!(policy.wording, Wording::Gatekeeper(_)) {
            lines.extend(own);
            continue;
        }
        let mut part = own.join("; ");
        if let Some(path) = via {
            part = format!("the Pod of {path} would be refused by {part}");
        }
        if policy.wording == Wording::Usher && !policy.about.is_empty() && bytes <= MAX_DENIAL_BYTES
        {
            let about = one_line(&policy.about.to_string());
            bytes += about.len();
            part = format!("{part} ({about})");
        }
        parts.push(part);
    }
    parts.dedup();
    lines.splice(..0, (!parts.is_empty()).then(|| parts.join("; ")));
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// The warning for a violation that does not refuse the request, or for a policy's own warning.
pub(super) fn warning(outcome: &PolicyOutcome) -> String {
    let PolicyOutcome { policy, finding, via, .. } = outcome;
    let subject = match via {
        Some(path) if policy.enforcement.refuses(finding) => {
            format!("the Pod of {path} would be refused by ")
        }
        Some(path) => format!("in the Pod of {path}, "),
        None => String::new(),
    };
    let help =
        policy.about.help_url.as_ref().map(|url| format!(" (see {url})")).unwrap_or_default();
    format!("{subject}{}{help}", attributed(outcome, &message_of(outcome)))
}

fn attributed(PolicyOutcome { policy, finding, .. }: &PolicyOutcome, message: &str) -> String {
    match &policy.wording {
        Wording::Usher => format!("{}: {message}", policy.name),
        Wording::Gatekeeper(name) => format!("[{name}] {message}"),
        Wording::Kyverno(name) if finding.is_error() => format!("Policy {name} error: {message}"),
        Wording::Kyverno(name) => format!("Policy {name} failed: {message}"),
    }
}

fn message_of(outcome: &PolicyOutcome) -> String {
    with_validation(&outcome.message(), outcome.finding.validation())
}
