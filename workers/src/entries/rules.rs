//! A policy's rules as a webhook's rules.

use usher_proto::matching::{MatchPolicy, Operation, Rule, RuleScope};

use crate::matching::{Exemptions, Matcher, listed, split_resource};

/// One resource a rule, since the API server refuses a rule whose wildcards overlap.
pub(super) fn of(matcher: &Matcher, exemptions: &Exemptions) -> Vec<Rule> {
    let narrowing = singly(&matcher.narrowing.include);
    let mut rules = Vec::new();
    for rule in singly(&matcher.constraints.include) {
        if narrowing.is_empty() {
            rules.push(rule);
        } else {
            rules.extend(
                narrowing
                    .iter()
                    .filter_map(|other| intersect(&rule, other, matcher.narrowing.policy)),
            );
        }
    }
    if exemptions.only_namespace().is_some() {
        rules.retain(|rule| rule.scope != Some(RuleScope::Cluster));
        rules.iter_mut().for_each(|rule| rule.scope = Some(RuleScope::Namespaced));
    }
    rules
}

pub(super) fn within(rules: &[Rule], bound: &Rule) -> Vec<Rule> {
    let bounds = singly(std::slice::from_ref(bound));
    rules
        .iter()
        .flat_map(|rule| {
            bounds.iter().filter_map(|bound| intersect(rule, bound, MatchPolicy::Exact))
        })
        .collect()
}

fn singly(rules: &[Rule]) -> Vec<Rule> {
    let split = |rule: &Rule| -> Vec<Rule> {
        let bare = Rule {
            resource_names: Vec::new(),
            scope: rule.scope.or(Some(RuleScope::Any)),
            ..rule.clone()
        };
        rule.resources
            .iter()
            .map(|pattern| Rule { resources: vec![pattern.clone()], ..bare.clone() })
            .collect()
    };
    rules.iter().flat_map(split).collect()
}

fn intersect(rule: &Rule, other: &Rule, others_policy: MatchPolicy) -> Option<Rule> {
    let any = "*".to_owned();
    Some(Rule {
        api_groups: common(&rule.api_groups, &other.api_groups, &any)?,
        // The object must still come in the version that the expressions were written for.
        api_versions: match others_policy {
            MatchPolicy::Exact if rule.api_versions == ["*"] => other.api_versions.clone(),
            _ => rule.api_versions.clone(),
        },
        operations: common(&rule.operations, &other.operations, &Operation::Any)?,
        resources: vec![common_resource(rule, other)?],
        resource_names: Vec::new(),
        scope: common(rule.scope.as_slice(), other.scope.as_slice(), &RuleScope::Any)?.pop(),
    })
}

fn common<T: Clone + PartialEq>(a: &[T], b: &[T], any: &T) -> Option<Vec<T>> {
    let both = if a.contains(any) {
        b.to_vec()
    } else {
        a.iter().filter(|item| b.contains(item) || b.contains(any)).cloned().collect()
    };
    (!both.is_empty()).then_some(both)
}

fn common_resource(a: &Rule, b: &Rule) -> Option<String> {
    let (a, b) = (split_resource(a.resources.first()?), split_resource(b.resources.first()?));
    match (common(&[a.0], &[b.0], &"*")?.pop()?, common(&[a.1], &[b.1], &"*")?.pop()?) {
        (name, "") => Some(name.to_owned()),
        (name, subresource) => Some(format!("{name}/{subresource}")),
    }
}

/// An entry is sent one version of an object, which would be the wrong one for one of the two.
pub(super) fn differ_in_version(these: &[Rule], those: &[Rule]) -> bool {
    these.iter().any(|this| {
        those.iter().any(|that| {
            this.api_versions != that.api_versions
                && common(&this.api_groups, &that.api_groups, &"*".to_owned()).is_some()
                && common_resource(this, that).is_some()
        })
    })
}

pub(super) fn extend(rules: &mut Vec<Rule>, more: Vec<Rule>) {
    for rule in more {
        if !rules.contains(&rule) {
            rules.push(rule);
        }
    }
}

/// The rules that cover a resource, each with whether it does so by name.
pub(super) fn covering<'a>(
    rules: &'a [Rule],
    group: &'a str,
    resource: &'a str,
) -> impl Iterator<Item = (&'a Rule, bool)> {
    rules.iter().filter(move |rule| listed(&rule.api_groups, group)).filter_map(move |rule| {
        let name = split_resource(rule.resources.first()?).0;
        (name == resource || name == "*" || resource == "*").then_some((rule, name != "*"))
    })
}
