//! Finds likely mistakes in policies and exceptions that load. Nothing here refuses any.

mod exceptions;
mod expressions;
mod images;
mod kinds;
mod lookups;
mod rules;

use std::{sync::Arc, time::SystemTime};

pub use self::exceptions::may_have_lost_namespace;
use crate::{
    kubernetes::{
        field::{FieldPath, suggest},
        resources::Resources,
    },
    objects::Objects,
    policy::{Exception, Lint, Policy, Warning, Wording},
};

/// The annotation that lists the warnings to leave out.
pub const IGNORE_ANNOTATION: &str = "usher.dev/ignore-warnings";

/// What is known of the kinds that policies are written for.
pub struct Linter {
    objects: Objects,
    resources: Resources,
}

impl Linter {
    pub fn new(objects: &Objects) -> Self {
        Self { objects: objects.clone(), resources: objects.resources() }
    }

    /// The warnings about a policy. This compiles its expressions again.
    pub fn policy(&self, policy: &Policy) -> Vec<Warning> {
        if let Some(matcher) = &policy.matcher.kinds {
            return kinds::unmatched(matcher, &self.resources);
        }
        let mut warnings = policy.warnings.clone();
        let mut written = policy.matcher.clone();
        if matches!(policy.wording, Wording::Kyverno(_)) {
            // It has no such field. Those rules are Usher's own.
            written.match_resources = Default::default();
        }
        warnings.extend(rules::unmatched(&written, &self.resources));
        warnings.extend(rules::only_deletions(policy));
        let param_kind = policy.params().map(|query| &query.kind);
        let at = FieldPath::spec().field("paramKind");
        warnings.extend(param_kind.and_then(|it| rules::unknown_kind(it, &at, &self.resources)));
        warnings.extend(lookups::mistakes(policy, &self.objects, &self.resources));
        warnings.extend(expressions::of_policy(policy, &self.objects, &self.resources));
        warnings.extend(images::mistakes(policy));
        warnings
    }

    /// The warnings about a policy that is in force together with `all`.
    pub fn policy_among(&self, policy: &Policy, all: &[Arc<Policy>]) -> Vec<Warning> {
        let mut warnings = self.policy(policy);
        warnings.extend(images::conflict(policy, all));
        warnings
    }

    /// The warnings about an exception to some of `policies`. `other_policies` names those that
    /// exist besides, and is `None` if there may be any.
    pub fn exception(
        &self,
        exception: &Exception,
        policies: &[Arc<Policy>],
        other_policies: Option<&[&str]>,
        now: SystemTime,
    ) -> Vec<Warning> {
        let mut warnings = exception.warnings.clone();
        warnings.extend(exceptions::mistakes(exception, policies, other_policies, &self.resources));
        if exception.has_expired(now) {
            warnings.push(Warning::new(Lint::Expired, "has already expired"));
        }
        warnings.extend(rules::unmatched(&exception.matcher, &self.resources));
        warnings.extend(expressions::of_exception(exception, &self.objects, &self.resources));
        warnings
    }
}

/// The warnings that the value of [`IGNORE_ANNOTATION`] leaves. It lists names, each perhaps for
/// one field only: `type-name, unknown-field=spec.validations[2]`.
pub fn unless_ignored(mut warnings: Vec<Warning>, ignored: &str) -> Vec<Warning> {
    let names = Lint::ALL.map(Lint::name);
    let entries = ignored.split([',', ' ', '\n', '\t']).filter(|entry| !entry.is_empty());
    let entries = Vec::from_iter(entries.map(|entry| entry.split_once('=').unwrap_or((entry, ""))));
    let at = FieldPath::default().field("metadata").field("annotations").field(IGNORE_ANNOTATION);
    for (name, _) in entries.iter().filter(|(name, _)| !names.contains(name)) {
        let message = format!("there is no warning {name:?}; {}", suggest(name, &names));
        warnings.push(Warning::at(&at, Lint::UnknownWarning, message));
    }
    warnings.retain(|warning| {
        let at = warning.at.to_string();
        !entries.iter().any(|(name, field)| *name == warning.lint.name() && at.starts_with(field))
    });
    warnings
}
