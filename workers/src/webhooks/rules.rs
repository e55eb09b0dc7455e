//! A policy's rules as a webhook's rules.

use std::collections::BTreeSet;

use foldhash::HashMap;
use usher_proto::matching::{MatchPolicy, Operation, Rule, RuleScope};

use crate::{
    admission::Phase,
    kubernetes::resources::Resources,
    matching::{Exemptions, event_groups, kinds::Point, listed, split_resource},
    policy::{Policy, evaluator::Evaluator},
};

/// The most JSON for one policy. With its CAs, the webhook must fit in one of etcd's requests.
pub const MAX_BYTES: usize = 960 << 10;
/// A webhook whose rules are this large takes no further policy.
const SHARED_BYTES: usize = 128 << 10;

/// One resource a rule, since the API server refuses a rule whose wildcards overlap. `None` if
/// they are too many to be stored.
pub(super) fn of(
    policy: &Policy,
    phase: Phase,
    exemptions: &Exemptions,
    served: &Resources,
) -> Option<Vec<Rule>> {
    let matcher = &policy.matcher;
    let mut rules = match &matcher.kinds {
        Some(kinds) if kinds.is_at(Point::Admission) => bounded(kinds.rules(served).into_iter())?,
        Some(_) => Vec::new(),
        None => bounded(singly(&matcher.constraints.include))?,
    };
    if !matcher.match_resources.include.is_empty() {
        rules = within(&rules, &matcher.match_resources.include, matcher.match_resources.policy)?;
    }
    if let Some(bounds) = policy.mutation_rules.as_ref().filter(|_| phase == Phase::Mutate) {
        rules = within(&rules, bounds, MatchPolicy::Exact)?;
    } else if phase == Phase::Mutate && matches!(policy.mutate, Some(Evaluator::Pure(_))) {
        // A deletion has nothing to patch, so it must not wait for Usher or fail on a condition.
        let patchable = [Operation::Create, Operation::Update, Operation::Connect];
        rules.retain_mut(|rule| {
            let operations = common(&rule.operations, &patchable, &Operation::Any);
            operations.map(|operations| rule.operations = operations).is_some()
        });
    }
    if exemptions.only_namespace().is_some() {
        rules.retain(|rule| rule.scope != Some(RuleScope::Cluster));
        rules.iter_mut().for_each(|rule| rule.scope = Some(RuleScope::Namespaced));
    }
    Some(rules)
}

fn within(rules: &[Rule], bounds: &[Rule], policy: MatchPolicy) -> Option<Vec<Rule>> {
    let bounds = bounded(singly(bounds))?;
    let within = |rule| bounds.iter().filter_map(move |bound| intersect(rule, bound, policy));
    bounded(rules.iter().flat_map(within))
}

/// Rules multiply, so this stops as soon as they are too many.
fn bounded(rules: impl Iterator<Item = Rule>) -> Option<Vec<Rule>> {
    let mut bytes = 0;
    let counted = rules.map(|rule| {
        bytes += json_len(&rule);
        (bytes <= MAX_BYTES).then_some(rule)
    });
    counted.collect()
}

pub(super) fn json_len(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

fn singly(rules: &[Rule]) -> impl Iterator<Item = Rule> {
    rules.iter().flat_map(|rule| {
        rule.resources.iter().map(|pattern| Rule {
            api_groups: rule.api_groups.clone(),
            api_versions: rule.api_versions.clone(),
            operations: rule.operations.clone(),
            resources: vec![pattern.clone()],
            resource_names: Vec::new(),
            scope: rule.scope.or(Some(RuleScope::Any)),
        })
    })
}

fn intersect(rule: &Rule, other: &Rule, others_policy: MatchPolicy) -> Option<Rule> {
    let resource = common_resource(rule, other)?;
    let any = "*".to_owned();
    Some(Rule {
        api_groups: common(&rule.api_groups, &other.api_groups, &any)?,
        // The object must still come in the version that the expressions were written for.
        api_versions: match others_policy {
            MatchPolicy::Exact if rule.api_versions == ["*"] => other.api_versions.clone(),
            _ => rule.api_versions.clone(),
        },
        operations: common(&rule.operations, &other.operations, &Operation::Any)?,
        resources: vec![resource],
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
    let a = split_resource(a.resources.first()?);
    let b = split_resource(b.resources.first()?);
    match (common(&[a.0], &[b.0], &"*")?.pop()?, common(&[a.1], &[b.1], &"*")?.pop()?) {
        (name, "") => Some(name.to_owned()),
        (name, subresource) => Some(format!("{name}/{subresource}")),
    }
}

/// The plural that a single rule names, or `*`.
fn plural(rule: &Rule) -> &str {
    rule.resources.first().map_or("*", |pattern| split_resource(pattern).0)
}

/// A webhook is sent one version of an object, which would be the wrong one for one of the two.
fn differ_in_version(this: &Rule, that: &Rule) -> bool {
    let events = [this, that].map(event_groups);
    let differ_in_events = events[0] != events[1] && !events.contains(&[false; 2]);
    let differ = this.api_versions != that.api_versions
        && common(&this.api_groups, &that.api_groups, &"*".to_owned()).is_some();
    (differ || differ_in_events) && common_resource(this, that).is_some()
}

/// The distinct rules of one webhook, by plural.
#[derive(Default)]
pub(super) struct Coverage {
    rules: HashMap<String, Vec<Rule>>,
    bytes: usize,
}

impl Coverage {
    pub(super) fn can_take(&self, rules: &[Rule]) -> bool {
        let conflicts = |rule: &Rule| {
            let any_differs =
                |known: &Vec<Rule>| known.iter().any(|own| differ_in_version(own, rule));
            match plural(rule) {
                "*" => self.rules.values().any(any_differs),
                name => {
                    [name, "*"].iter().filter_map(|name| self.rules.get(*name)).any(any_differs)
                }
            }
        };
        let added: usize = rules.iter().filter(|rule| !self.has(rule)).map(json_len).sum();
        (added == 0 || self.bytes + added <= SHARED_BYTES) && !rules.iter().any(conflicts)
    }

    fn has(&self, rule: &Rule) -> bool {
        self.rules.get(plural(rule)).is_some_and(|known| known.contains(rule))
    }

    pub(super) fn add(&mut self, rules: &[Rule]) {
        for rule in rules {
            if !self.has(rule) {
                self.bytes += json_len(rule);
                self.rules.entry(plural(rule).to_owned()).or_default().push(rule.clone());
            }
        }
    }
}

/// A number for each plural, and one for `*`. Rules that share neither never match one request.
#[derive(Default)]
pub(super) struct ByResource {
    named: HashMap<String, usize>,
    wildcard: usize,
    highest_named: usize,
}

impl ByResource {
    /// Changes the number of each plural of `rules` once. Numbers may only grow.
    pub(super) fn change<'a>(
        &mut self,
        rules: impl IntoIterator<Item = &'a Rule>,
        change: impl Fn(&mut usize),
    ) {
        let plurals: BTreeSet<&str> = rules.into_iter().map(plural).collect();
        if plurals.contains("*") {
            return change(&mut self.wildcard);
        }
        for plural in plurals {
            let number = self.named.entry(plural.to_owned()).or_default();
            change(number);
            self.highest_named = self.highest_named.max(*number);
        }
    }

    /// The highest number that a request for one of `rules` can meet.
    pub(super) fn highest<'a>(&self, rules: impl IntoIterator<Item = &'a Rule>) -> usize {
        self.named_for(rules).max(self.wildcard)
    }

    /// The highest sum of the numbers that a request for one of `rules` can meet.
    pub(super) fn total<'a>(&self, rules: impl IntoIterator<Item = &'a Rule>) -> usize {
        self.named_for(rules) + self.wildcard
    }

    fn named_for<'a>(&self, rules: impl IntoIterator<Item = &'a Rule>) -> usize {
        let number = |rule| match plural(rule) {
            "*" => self.highest_named,
            name => self.named.get(name).copied().unwrap_or_default(),
        };
        rules.into_iter().map(number).max().unwrap_or_default()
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
