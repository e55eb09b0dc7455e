//! What a webhook's rules and selectors cannot say, as matchConditions. The API server pays for
//! each on every matching request, so none is added without need.

use serde_json::json;
use usher_proto::matching::{MatchPolicy, Operation, Operator, Requirement, Rule, RuleScope};

use super::{criteria, rules::covering};
use crate::{
    kubernetes::Selector,
    matching::{
        API_SERVER_USER, CLUSTER_CRITICAL_RESOURCES, Exemptions, OwnObjects, RuleSet,
        exclusion_policy, split_resource,
    },
    policy::Policy,
};

/// Kubernetes' limit on a webhook's conditions.
pub(super) const MAX_CONDITIONS: usize = 64;
pub(super) const NAME: &str = "request.?name.orValue('')";
const MAY_REGISTER_WEBHOOKS: &str = "authorizer.group('admissionregistration.k8s.io')\
    .resource('validatingwebhookconfigurations').check('create')";
pub(super) const NAMESPACE: &str = "request.?namespace.orValue('')";

/// The conditions that express a policy's exemptions and exclusions. None of them can fail.
pub(super) fn of(policy: &Policy, rules: &[Rule], exemptions: &Exemptions) -> Vec<String> {
    let mut conditions = Vec::from_iter(of_prefixes(exemptions));
    conditions.extend(none_of(exempted(rules, exemptions)));
    if policy.enforcement.fails_closed() {
        for RuleSet { include, exclude, policy } in
            [&policy.matcher.constraints, &policy.matcher.match_resources]
        {
            if include.iter().any(|rule| !rule.resource_names.is_empty()) {
                conditions.extend(any_of(include.iter().map(|rule| matches(rule, *policy))));
            }
            conditions.extend(none_of(
                exclude.iter().map(|rule| matches(rule, exclusion_policy(rule, *policy))),
            ));
        }
        conditions.extend(selected_by(&policy.matcher.more_objects));
        conditions.extend(policy.matcher.kinds.iter().flat_map(|kinds| criteria::of(kinds)));
    }
    conditions
}

/// The condition that leaves out the namespaces that are exempt by a prefix.
pub(super) fn of_prefixes(exemptions: &Exemptions) -> Option<String> {
    let prefixes = exemptions.prefixes().iter();
    none_of(prefixes.map(|prefix| format!("{NAMESPACE}.startsWith({})", json!(prefix))))
}

/// The condition that leaves out those of Usher's own objects that the first release did not have.
pub(super) fn of_later_objects(rules: &[Rule], exemptions: &Exemptions) -> Option<String> {
    none_of(own_objects(rules, exemptions).filter(|own| own.is_later).map(is_among))
}

fn own_objects<'a>(
    rules: &'a [Rule],
    exemptions: &'a Exemptions,
) -> impl Iterator<Item = &'a OwnObjects> {
    let all = exemptions.own_objects().iter();
    all.filter(|own| covering(rules, own.group, own.resource).next().is_some())
}

fn is_among(own: &OwnObjects) -> String {
    let mut terms = is_resource(own.group, own.resource);
    terms.extend((!own.names.is_empty()).then(|| format!("{NAME} in {}", json!(own.names))));
    terms.join(" && ")
}

/// What the rules cover, and must never wait for Usher.
fn exempted<'a>(rules: &'a [Rule], exemptions: &'a Exemptions) -> impl Iterator<Item = String> {
    let by_wildcard = |(group, resource): &&(&str, &str)| {
        covering(rules, group, resource).any(|(_, named)| !named)
    };
    let critical =
        CLUSTER_CRITICAL_RESOURCES.iter().filter(by_wildcard).map(|(group, resource)| {
            let naming = covering(rules, group, resource)
                .filter(|(_, named)| *named)
                .map(|(rule, _)| matches(rule, MatchPolicy::Equivalent));
            is_resource(group, resource)
                .into_iter()
                .chain(none_of(naming))
                .collect::<Vec<_>>()
                .join(" && ")
        });
    let (wildcards, named): (Vec<&Rule>, Vec<&Rule>) =
        rules.iter().partition(|rule| rule.resources.iter().any(|name| name.starts_with('*')));
    let by_api_server = (!wildcards.is_empty()).then(|| {
        let naming = named.into_iter().map(|rule| matches(rule, MatchPolicy::Equivalent));
        all_of([is("request.?userInfo.?username.orValue('')", API_SERVER_USER), none_of(naming)])
    });
    let own = own_objects(rules, exemptions).filter(|own| !own.is_later).map(is_among);
    critical.chain(by_api_server).chain(own_access_reviews(rules)).chain(own)
}

/// Usher's own access reviews, if a rule names that resource outright. Anyone can claim to be the
/// field manager, so the sender must also hold a right that Usher holds, and that would let anyone
/// else take over admission anyway.
fn own_access_reviews(rules: &[Rule]) -> Option<String> {
    let (group, resource) = ("authorization.k8s.io", "subjectaccessreviews");
    covering(rules, group, resource).find(|(_, named)| *named)?;
    let mut terms = is_resource(group, resource);
    terms.extend(is("request.?options.?fieldManager.orValue('')", "usher"));
    terms.push(format!("{MAY_REGISTER_WEBHOOKS}.allowed()"));
    Some(terms.join(" && "))
}

/// A webhook has room for one objectSelector only.
fn selected_by(selector: &Selector) -> Option<String> {
    let is_met_by = |object: &str| {
        let terms = selector.requirements().iter().map(|Requirement { key, operator, values }| {
            let label = format!("{object}.metadata.?labels[?{}]", json!(key));
            // No label's value is "?".
            let listed = format!("{label}.orValue('?') in {}", json!(values));
            match operator {
                Operator::In => listed,
                Operator::NotIn => format!("!({listed})"),
                Operator::Exists => format!("{label}.hasValue()"),
                Operator::DoesNotExist => format!("!{label}.hasValue()"),
            }
        });
        let exists = format!("{object} != null && has({object}.metadata)");
        terms.fold(exists, |all, term| format!("{all} && {term}"))
    };
    any_of(["object", "oldObject"].into_iter().filter(|_| !selector.is_empty()).map(is_met_by))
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

pub(super) fn any_of(terms: impl Iterator<Item = String>) -> Option<String> {
    terms.reduce(|any, term| format!("{any} || {term}"))
}

pub(super) fn none_of(terms: impl Iterator<Item = String>) -> Option<String> {
    any_of(terms).map(|any| format!("!({any})"))
}
