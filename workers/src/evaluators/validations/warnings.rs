//! What is valid in validations, yet often not what their author meant.

use usher_proto::{matching::Operation, policy::PolicySpec};

use crate::{
    matching::{Matcher, listed},
    policy::{Lint, Warning},
};

/// Fields that an ephemeral container cannot have.
const LASTING_FIELDS: [&str; 4] = ["resources", "Probe", "ports", "lifecycle"];
/// Some fields that an ephemeral container can have.
const EPHEMERAL_FIELDS: [&str; 6] =
    ["image", "securityContext", "command", "args", "env", "volume"];

/// The warning for a policy on containers that `kubectl debug` gets past.
pub(super) fn about_ephemeral_containers(spec: &PolicySpec, matcher: &Matcher) -> Option<Warning> {
    let matches = |patterns: &[&str], operation: Operation| {
        matcher.constraints.include.iter().any(|rule| {
            listed(&rule.api_groups, "")
                && rule.operations.iter().any(|op| [operation, Operation::Any].contains(op))
                && rule.resources.iter().any(|pattern| patterns.contains(&pattern.as_str()))
        })
    };
    let checks = spec.validations.iter().map(|check| &check.expression);
    let sources = Vec::from_iter(checks.chain(spec.variables.iter().map(|it| &it.expression)));
    let mention = |fields: &[&str]| {
        sources.iter().any(|source| fields.iter().any(|field| source.contains(field)))
    };
    let ephemeral = ["pods/ephemeralcontainers", "pods/*", "*/*", "*/ephemeralcontainers"];
    let is_bypassed = matches(&["pods"], Operation::Create)
        && !matches(&ephemeral, Operation::Update)
        && mention(&["spec.containers"])
        && (mention(&EPHEMERAL_FIELDS) || !mention(&LASTING_FIELDS));
    is_bypassed.then(|| {
        Warning::new(Lint::EphemeralContainers, "looks at containers but does not match UPDATE of pods/ephemeralcontainers, so kubectl debug gets past it")
    })
}
