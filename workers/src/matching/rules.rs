//! Resource rules, matched as the API server matches them.

use usher_cel::same_text;
use usher_proto::matching::{MatchPolicy, Operation, Rule, RuleScope};

use crate::{
    admission::{Attributes, review::Resource},
    kubernetes::field::{FieldError, FieldPath},
};

/// How well a request fits, the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum VersionMatch {
    No,
    /// The rule names another version of the resource. The API server would convert the object.
    Equivalent,
    Exact,
}

/// What wildcards never match, as (group, resource): a cluster cannot start or heal while writes
/// to these are held up. A rule that names one of them outright does match it.
pub const CLUSTER_CRITICAL_RESOURCES: &[(&str, &str)] = &[
    ("", "nodes"),
    ("storage.k8s.io", "csinodes"),
    ("coordination.k8s.io", "leases"),
    ("certificates.k8s.io", "certificatesigningrequests"),
    ("networking.k8s.io", "ipaddresses"),
    ("authentication.k8s.io", "tokenreviews"),
    ("authentication.k8s.io", "selfsubjectreviews"),
    ("authorization.k8s.io", "subjectaccessreviews"),
    ("authorization.k8s.io", "localsubjectaccessreviews"),
    ("authorization.k8s.io", "selfsubjectaccessreviews"),
    ("authorization.k8s.io", "selfsubjectrulesreviews"),
];

/// The API server's own user. Wildcards do not match what it writes: it does not start until it
/// has.
pub(crate) const API_SERVER_USER: &str = "system:apiserver";

pub(super) fn best_fit(
    rules: &[Rule],
    policy: MatchPolicy,
    request: &Attributes<'_>,
    wildcards: bool,
) -> VersionMatch {
    let mut best = VersionMatch::No;
    for rule in rules.iter().filter(|rule| covers_request(rule, request)) {
        let covers = |resource: &Resource<'_>| covers_resource(rule, resource, wildcards);
        let in_version = |resource: &Resource<'_>| listed(&rule.api_versions, resource.version);
        let sent = &request.resource;
        let original = &request.original;
        let fit = match policy {
            MatchPolicy::Exact if !covers(original) || !in_version(original) => VersionMatch::No,
            _ if covers(sent) && in_version(sent) => return VersionMatch::Exact,
            _ if covers(sent) || covers(original) => VersionMatch::Equivalent,
            _ => VersionMatch::No,
        };
        best = best.max(fit);
    }
    best
}

/// The match policy that an exclusion has in effect. Only a version that is served has
/// equivalents, so excluding `configmaps` in `v1beta1` excludes nothing.
pub(crate) fn exclusion_policy(rule: &Rule, policy: MatchPolicy) -> MatchPolicy {
    let may_be_served = |group: &str, version: &str| {
        !crate::kubernetes::resources::has_only_stable_versions(group)
            || ["*", "v1"].contains(&version)
            || (group, version) == ("autoscaling", "v2")
    };
    let mut groups = rule.api_groups.iter();
    if groups.any(|group| rule.api_versions.iter().any(|version| may_be_served(group, version))) {
        policy
    } else {
        MatchPolicy::Exact
    }
}

/// Events are one resource in two API groups.
pub(crate) const EVENT_GROUPS: [&str; 2] = ["", "events.k8s.io"];

/// Which of the two groups' Events a rule covers.
pub(crate) fn event_groups(rule: &Rule) -> [bool; 2] {
    let has_events =
        rule.resources.iter().any(|name| ["events", "*"].contains(&split_resource(name).0));
    EVENT_GROUPS.map(|group| has_events && listed(&rule.api_groups, group))
}

/// The same rule on the other group's Events, for a rule on one group's.
pub(super) fn equivalent_for_events(rule: &Rule) -> Option<Rule> {
    let group = match event_groups(rule) {
        [true, false] => EVENT_GROUPS[1],
        [false, true] => EVENT_GROUPS[0],
        _ => return None,
    };
    Some(Rule { api_groups: vec![group.into()], resources: vec!["events".into()], ..rule.clone() })
}

fn covers_request(rule: &Rule, request: &Attributes<'_>) -> bool {
    let in_scope = match rule.scope {
        Some(RuleScope::Cluster) => !request.is_namespaced(),
        Some(RuleScope::Namespaced) => request.is_namespaced(),
        Some(RuleScope::Any) | None => true,
    };
    in_scope
        && rule.operations.iter().any(|&op| op == request.operation || op == Operation::Any)
        && (rule.resource_names.is_empty() || rule.resource_names.iter().any(|n| n == request.name))
}

fn covers_resource(rule: &Rule, resource: &Resource<'_>, wildcards: bool) -> bool {
    listed(&rule.api_groups, resource.group)
        && rule.resources.iter().any(|pattern| {
            let (name, subresource) = split_resource(pattern);
            (same_text(name, resource.name) || (name == "*" && wildcards))
                && (same_text(subresource, resource.subresource) || subresource == "*")
        })
}

pub fn listed(patterns: &[String], value: &str) -> bool {
    patterns.iter().any(|pattern| same_text(pattern, value) || pattern == "*")
}

/// Splits `pods/exec` into its resource and subresource.
pub fn split_resource(pattern: &str) -> (&str, &str) {
    // Quicker than `split_once` on texts this short, and it runs for each rule of each review.
    pattern
        .bytes()
        .position(|byte| byte == b'/')
        .map_or((pattern, ""), |slash| (&pattern[..slash], &pattern[slash + 1..]))
}

/// Refuses rules that the API server would refuse, or that could never match.
pub(crate) fn check(rules: &[Rule], at: &FieldPath) -> Result<(), FieldError> {
    for (index, rule) in rules.iter().enumerate() {
        let at = at.item(index);
        let operations: Vec<String> = rule.operations.iter().map(|op| op.as_str().into()).collect();
        for (name, values) in [
            ("apiGroups", &rule.api_groups),
            ("apiVersions", &rule.api_versions),
            ("operations", &operations),
        ] {
            at.field(name).require(!values.is_empty(), "needs at least one entry")?;
            let alone = values.len() == 1 || values.iter().all(|value| value != "*");
            at.field(name).require(alone, "* must be the only entry")?;
        }
        let plain = |name: &str| name == "*" || crate::kubernetes::names::is_subdomain(name);
        if let Some(group) = rule.api_groups.iter().find(|g| !g.is_empty() && !plain(g)) {
            let cause = format!("{group:?} is not an API group, such as apps or \"\"");
            return Err(at.field("apiGroups").error(cause));
        }
        if let Some(version) = rule.api_versions.iter().find(|version| !plain(version)) {
            let cause = format!("{version:?} is not a version, such as v1");
            return Err(at.field("apiVersions").error(cause));
        }
        at.field("resources").require(!rule.resources.is_empty(), "needs at least one entry")?;
        for (index, pattern) in rule.resources.iter().enumerate() {
            let (name, subresource) = split_resource(pattern);
            if !plain(name) || subresource.contains('/') || pattern.ends_with('/') {
                let cause =
                    format!("{pattern:?} is not a lower-case plural, such as pods or pods/exec");
                return Err(at.field("resources").item(index).error(cause));
            }
        }
    }
    Ok(())
}
