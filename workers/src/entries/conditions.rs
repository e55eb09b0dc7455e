//! What a webhook's rules and selectors cannot say, as matchConditions. The API server pays for
//! each on every matching request, so none is added without need.

use serde_json::json;
use usher_proto::matching::{MatchPolicy, Operation, Rule, RuleScope};

use super::rules::covering;
use crate::{
    Policy,
    matching::{Exemptions, RuleSet, VITAL_RESOURCES, split_resource},
};

/// Kubernetes' limit. Leaving a condition out only sends Usher more than it needs.
const MAX_CONDITIONS: usize = 64;
const NAME: &str = "request.?name.orValue('')";
const NAMESPACE: &str = "request.?namespace.orValue('')";

pub(super) fn of(policy: &Policy, rules: &[Rule], exemptions: &Exemptions) -> Vec<String> {
    let prefixes = exemptions
        .prefixes()
        .iter()
        .map(|prefix| format!("{NAMESPACE}.startsWith({})", json!(prefix)));
    let mut conditions: Vec<String> =
        [none_of(prefixes), none_of(spared(rules, exemptions))].into_iter().flatten().collect();
    if policy.fails_closed() {
        for RuleSet { include, exclude, policy } in
            [&policy.matcher.constraints, &policy.matcher.narrowing]
        {
            if include.iter().any(|rule| !rule.resource_names.is_empty()) {
                conditions.extend(any_of(include.iter().map(|rule| matches(rule, *policy))));
            }
            conditions.extend(none_of(exclude.iter().map(|rule| matches(rule, *policy))));
        }
        conditions.extend(policy.portable_conditions().map(String::from));
    }
    conditions.truncate(MAX_CONDITIONS);
    conditions
}

/// What the rules cover, and must never wait for Usher.
fn spared(rules: &[Rule], exemptions: &Exemptions) -> impl Iterator<Item = String> {
    let by_wildcard = |(group, resource): &&(&str, &str)| {
        covering(rules, group, resource).any(|(_, named)| !named)
    };
    let vital = VITAL_RESOURCES.iter().filter(by_wildcard).map(|(group, resource)| {
        let naming = covering(rules, group, resource)
            .filter(|(_, named)| *named)
            .map(|(rule, _)| matches(rule, MatchPolicy::Equivalent));
        is_resource(group, resource)
            .into_iter()
            .chain(none_of(naming))
            .collect::<Vec<_>>()
            .join(" && ")
    });
    let own = exemptions
        .own_objects()
        .iter()
        .filter(|own| covering(rules, own.group, own.resource).next().is_some());
    vital.chain(own.map(|own| {
        let named = (!own.names.is_empty()).then(|| format!("{NAME} in {}", json!(own.names)));
        is_resource(own.group, own.resource)
            .into_iter()
            .chain(named)
            .collect::<Vec<_>>()
            .join(" && ")
    }))
}

fn is_resource(group: &str, resource: &str) -> Vec<String> {
    [is("request.resource.resource", resource), is("request.resource.group", group)]
        .into_iter()
        .flatten()
        .collect()
}

/// A JSON string is also a CEL string, so users' text stays text.
fn is(field: &str, value: &str) -> Option<String> {
    (value != "*").then(|| format!("{field} == {}", json!(value)))
}

fn is_in(field: &str, values: &[String]) -> Option<String> {
    (!values.is_empty() && values != ["*"]).then(|| format!("{field} in {}", json!(values)))
}

fn matches(rule: &Rule, policy: MatchPolicy) -> String {
    let resources = rule.resources.iter().map(|pattern| {
        let (name, subresource) = split_resource(pattern);
        all_of([
            is("request.resource.resource", name),
            is("request.?subResource.orValue('')", subresource),
        ])
    });
    let namespaced =
        format!("({NAMESPACE} != '' && !({}))", is_resource("", "namespaces").join(" && "));
    let operations: Vec<String> =
        rule.operations.iter().copied().map(Operation::as_str).map(String::from).collect();
    all_of([
        any_of(resources).map(|resources| format!("({resources})")),
        is_in("request.resource.group", &rule.api_groups),
        is_in("request.resource.version", &rule.api_versions)
            .filter(|_| policy == MatchPolicy::Exact),
        is_in("request.operation", &operations),
        match rule.resource_names.as_slice() {
            [] => None,
            names => Some(format!("{NAME} in {}", json!(names))),
        },
        match rule.scope {
            Some(RuleScope::Namespaced) => Some(namespaced),
            Some(RuleScope::Cluster) => Some(format!("!{namespaced}")),
            Some(RuleScope::Any) | None => None,
        },
    ])
}

fn all_of<const N: usize>(terms: [Option<String>; N]) -> String {
    terms
        .into_iter()
        .flatten()
        .reduce(|all, term| format!("{all} && {term}"))
        .unwrap_or_else(|| "true".into())
}

fn any_of(terms: impl Iterator<Item = String>) -> Option<String> {
    terms.reduce(|any, term| format!("{any} || {term}"))
}

fn none_of(terms: impl Iterator<Item = String>) -> Option<String> {
    any_of(terms).map(|any| format!("!({any})"))
}
