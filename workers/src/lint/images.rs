//! An `images` policy that covers less, or refuses more, than it seems to.

use std::sync::Arc;

use usher_proto::images::Unmatched;

use crate::{
    kubernetes::{field::FieldPath, image},
    matching::split_resource,
    policy::{Lint, Policy, Warning},
    registry::ImageRules,
};

/// The resources that are known to have a Pod spec where images are looked for.
const WITH_POD_SPEC: [&str; 12] = [
    "*",
    "pods",
    "podtemplates",
    "replicationcontrollers",
    "deployments",
    "replicasets",
    "statefulsets",
    "daemonsets",
    "jobs",
    "cronjobs",
    "rollouts",
    "deploymentconfigs",
];
const MAX_WARNINGS: usize = 16;

pub(super) fn mistakes(policy: &Policy) -> Vec<Warning> {
    let Some(rules) = &policy.needs.images else { return Vec::new() };
    let patterns = rules.rules.iter().enumerate().flat_map(|(position, rule)| {
        rule.patterns.iter().enumerate().filter_map(move |(index, pattern)| {
            let why = why_surprising(rules, position, pattern)?;
            Some(Warning::at(&rule.at.field("patterns").item(index), Lint::ImagePattern, why))
        })
    });
    patterns.chain(without_pod_spec(policy)).take(MAX_WARNINGS).collect()
}

/// The warning for a policy whose images another refuses, when each is meant to allow only its own.
pub(super) fn conflict(policy: &Policy, all: &[Arc<Policy>]) -> Option<Warning> {
    let denying =
        |it: &Policy| it.needs.images.clone().filter(|rules| rules.unmatched == Unmatched::Deny);
    let own = denying(policy)?;
    let is_for_same_pods = |other: &&Arc<Policy>| {
        other.name != policy.name
            && (&other.matcher.namespaces, &other.matcher.objects)
                == (&policy.matcher.namespaces, &policy.matcher.objects)
    };
    all.iter().filter(is_for_same_pods).find_map(|other| {
        let others = denying(other)?;
        let mut patterns = own.rules.iter().flat_map(|rule| &rule.patterns);
        let pattern = patterns.find(|it| !others.rules.iter().any(|rule| rule.matches(&widest(it))))?;
        let message = format!(
            "the policy {} also has unmatched: Deny, so it refuses images of {pattern}; put both in one policy's rules",
            other.name
        );
        Some(Warning::at(&FieldPath::spec().field("images").field("unmatched"), Lint::Conflict, message))
    })
}

/// Why a pattern of the rule at `position` does not do what it seems to.
fn why_surprising(rules: &ImageRules, position: usize, pattern: &str) -> Option<String> {
    let (earlier, rest) = rules.rules.split_at(position);
    if let Some(first) = earlier.iter().position(|rule| rule.matches(&widest(pattern))) {
        return Some(format!("is never reached, since rules[{first}] matches all that it does"));
    }
    let (missed, fix) = if pattern.ends_with('*') && !pattern.ends_with("**") {
        (
            format!("{pattern}/x"),
            format!("* stays within one segment, so write {pattern}* for all below"),
        )
    } else {
        let direct = pattern.contains("/**/").then(|| pattern.replacen("/**/", "/", 1))?;
        (direct.clone(), format!("/**/ stands for at least one segment, so list {direct} too"))
    };
    let missed = missed.replace("**", "x").replace('*', "x");
    // What it misses is no surprise if that is refused, or if this rule or an earlier one has it.
    let is_let_in = match earlier.iter().chain(rest).position(|rule| rule.matches(&missed)) {
        Some(matched) => matched > position && !rules.rules[matched].needs_evidence(),
        None => rules.unmatched == Unmatched::Allow,
    };
    let is_guarded = rest.first().is_some_and(|rule| rule.needs_evidence());
    (is_let_in && is_guarded && !image::matches(pattern, &missed))
        .then(|| format!("does not match {missed}, which is admitted unverified; {fix}"))
}

/// A name that only a pattern at least as wide as this one matches.
fn widest(pattern: &str) -> String {
    pattern.replace("**", "?/?/?/?/?/?/?/?").replace('*', "?")
}

fn without_pod_spec(policy: &Policy) -> impl Iterator<Item = Warning> {
    let at = FieldPath::spec().field("matchConstraints").field("resourceRules");
    policy.matcher.constraints.include.iter().enumerate().filter_map(move |(index, rule)| {
        let other = rule.resources.iter().find(|it| !WITH_POD_SPEC.contains(&split_resource(it).0))?;
        let message = format!(
            "images are found only in a Pod spec at spec, spec.template.spec or spec.jobTemplate.spec.template.spec; any other image in {other} is admitted unverified, and its Pods need a rule for pods"
        );
        Some(Warning::at(&at.item(index).field("resources"), Lint::NoImages, message))
    })
}
