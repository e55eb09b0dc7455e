//! Rules that match no request.

use usher_proto::{
    matching::{Operation, Rule, RuleScope},
    policy::ParamKind,
};

use crate::{
    kubernetes::{
        field::{FieldPath, closest, did_you_mean},
        resources::{Endpoint, Resources, split_api_version},
    },
    matching::{Matcher, listed, split_resource},
    policy::{Lint, Policy, Warning, evaluator::Evaluator},
};

const MAX_WARNINGS: usize = 32;
/// How many of a rule's resources are looked at. A generated rule can list tens of thousands.
const MAX_PATTERNS: usize = 256;
/// How many groups, versions or operations one warning names.
const MAX_ALTERNATIVES: usize = 8;

/// The endpoints that one of a rule's `resources` matches.
pub(super) fn matched<'a>(
    rule: &'a Rule,
    pattern: &'a str,
    resources: &'a Resources,
) -> impl Iterator<Item = &'a Endpoint> {
    resources.endpoints.iter().filter(move |endpoint| {
        is_named(pattern, endpoint)
            && listed(&rule.api_groups, &endpoint.resource.group)
            && listed(&rule.api_versions, &endpoint.resource.version)
            && has_operation(rule, endpoint)
            && is_in_scope(rule, endpoint)
    })
}

/// A warning for each of the rules' `resources` that matches nothing. A group, a version or an
/// operation too many is no mistake, since one rule often lists several resources.
pub(super) fn unmatched(matcher: &Matcher, resources: &Resources) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for (field, list, rules) in [
        ("matchConstraints", "resourceRules", &matcher.constraints.include),
        ("matchConstraints", "excludeResourceRules", &matcher.constraints.exclude),
        ("matchResources", "resourceRules", &matcher.match_resources.include),
        ("matchResources", "excludeResourceRules", &matcher.match_resources.exclude),
    ] {
        for (index, rule) in rules.iter().enumerate() {
            let at = FieldPath::spec().field(field).field(list).item(index);
            let patterns = rule.resources.iter().take(MAX_PATTERNS);
            let dead = patterns.filter(|it| matched(rule, it, resources).next().is_none());
            for (field, why) in dead.filter_map(|it| why_unmatched(rule, it, resources)) {
                let warning = Warning::at(&at.field(field), Lint::NoSuchResource, why);
                warnings.extend((!warnings.contains(&warning)).then_some(warning));
                if warnings.len() == MAX_WARNINGS {
                    return warnings;
                }
            }
        }
    }
    warnings
}

/// The field of the rule that is wrong, and how. `None` if a cluster may serve more than is known.
fn why_unmatched(rule: &Rule, pattern: &str, all: &Resources) -> Option<(&'static str, String)> {
    let named = Vec::from_iter(all.endpoints.iter().filter(|it| is_named(pattern, it)));
    let mut in_group = named.clone();
    in_group.retain(|it| listed(&rule.api_groups, &it.resource.group));
    if in_group.is_empty() {
        return why_not_in_groups(rule, pattern, &named, all);
    }
    in_group.retain(|it| !it.operations.is_empty());
    let mut in_version = in_group.clone();
    in_version.retain(|it| listed(&rule.api_versions, &it.resource.version));
    Some(if in_group.is_empty() {
        ("resources", format!("no request for {pattern} reaches admission"))
    } else if in_version.is_empty() {
        let served = alternatives(in_group.iter().map(|it| it.resource.version.as_str()));
        let given = rule.api_versions.join(" or ");
        ("apiVersions", format!("{pattern} is not served in {given}; did you mean {served}?"))
    } else if !in_version.iter().any(|it| has_operation(rule, it)) {
        let operations = in_version.iter().flat_map(|it| &it.operations);
        let possible = alternatives(operations.map(|operation| operation.as_str()));
        let given = Vec::from_iter(rule.operations.iter().map(|it| it.as_str())).join(" or ");
        ("operations", format!("{pattern} has no operation {given}; did you mean {possible}?"))
    } else {
        let meant = if rule.scope == Some(RuleScope::Cluster) { "Namespaced" } else { "Cluster" };
        ("scope", format!("{pattern} has another scope; did you mean {meant:?}?"))
    })
}

fn why_not_in_groups(
    rule: &Rule,
    pattern: &str,
    elsewhere: &[&Endpoint],
    all: &Resources,
) -> Option<(&'static str, String)> {
    let groups = Vec::from_iter(all.endpoints.iter().map(|it| it.resource.group.as_str()));
    let in_groups = all.endpoints.iter().filter(|it| listed(&rule.api_groups, &it.resource.group));
    let names = Vec::from_iter(in_groups.clone().map(Endpoint::name));
    let by_kind = in_groups.clone().find(|it| it.resource.kind.eq_ignore_ascii_case(pattern));
    let meant_name = (by_kind.map(|it| it.resource.plural.as_str()))
        .or_else(|| closest(pattern, &Vec::from_iter(names.iter().map(String::as_str))));
    let may_have_more = |group: &String| {
        let is_misspelt = || {
            let mut known = elsewhere.iter().map(|it| it.resource.group.as_str());
            known.any(|known| known != group && strsim::osa_distance(group, known) <= 2)
        };
        // Files may define only some of a custom group's kinds.
        let is_custom = group.contains('.') && !is_built_in(group) && !is_misspelt();
        let is_open = group == "*" || is_custom;
        all.unreadable_groups.contains(group)
            || (is_open && !all.is_complete && !is_near(pattern, meant_name))
    };
    if rule.api_groups.iter().any(may_have_more) {
        return None;
    }
    let given = alternatives(rule.api_groups.iter().map(String::as_str));
    Some(match meant_name {
        _ if !elsewhere.is_empty() && pattern != "*" => {
            let meant = alternatives(elsewhere.iter().map(|it| it.resource.group.as_str()));
            ("apiGroups", format!("{pattern} is not in the group {given}; did you mean {meant}?"))
        }
        _ if names.is_empty() => {
            let meant = rule.api_groups.iter().find_map(|group| closest(group, &groups));
            ("apiGroups", format!("there is no group {given}{}", did_you_mean(meant)))
        }
        meant => (
            "resources",
            format!("there is no resource {pattern:?} in {given}{}", did_you_mean(meant)),
        ),
    })
}

/// Whether a name is too like a known one to be that of a custom resource.
fn is_near(name: &str, known: Option<&str>) -> bool {
    known.is_some_and(|known| strsim::osa_distance(name, known) <= 1)
}

fn is_built_in(group: &str) -> bool {
    Resources::built_in().endpoints.iter().any(|endpoint| endpoint.resource.group == group)
}

/// The warning for mutations whose rules match only deletions, which have no object to change.
pub(super) fn only_deletions(policy: &Policy) -> Option<Warning> {
    let mut rules = policy.matcher.constraints.include.iter();
    let at = FieldPath::spec().field("matchConstraints").field("resourceRules");
    let message = "a DELETE has no object to mutate; did you mean CREATE or UPDATE?";
    (matches!(policy.mutate, Some(Evaluator::Pure(_)))
        && rules.all(|rule| rule.operations == [Operation::Delete]))
    .then(|| Warning::at(&at, Lint::NeverApplies, message))
}

/// The warning for a kind that is a slip for one of its group's.
pub(super) fn unknown_kind(
    given: &ParamKind,
    at: &FieldPath,
    resources: &Resources,
) -> Option<Warning> {
    let (group, _) = split_api_version(&given.api_version);
    let in_group = resources.endpoints.iter().filter(|it| it.resource.group == group);
    let kinds = Vec::from_iter(in_group.map(|it| it.resource.kind.as_str()));
    let meant = closest(&given.kind, &kinds);
    let has_no_more = !group.contains('.') || is_near(&given.kind, meant);
    (has_no_more && !kinds.contains(&given.kind.as_str())).then(|| {
        let at = at.field("kind");
        let message = format!("there is no kind {:?} in {:?}", given.kind, given.api_version);
        Warning::at(&at, Lint::NoSuchResource, message + &did_you_mean(meant))
    })
}

fn is_named(pattern: &str, endpoint: &Endpoint) -> bool {
    let (name, subresource) = split_resource(pattern);
    [endpoint.resource.plural.as_str(), "*"].contains(&name)
        && [endpoint.subresource.as_str(), "*"].contains(&subresource)
}

fn has_operation(rule: &Rule, endpoint: &Endpoint) -> bool {
    let is_listed =
        |operation| rule.operations.iter().any(|it| [operation, &Operation::Any].contains(&it));
    endpoint.operations.iter().any(is_listed)
}

fn is_in_scope(rule: &Rule, endpoint: &Endpoint) -> bool {
    let other =
        if endpoint.resource.namespaced { RuleScope::Cluster } else { RuleScope::Namespaced };
    rule.scope != Some(other)
}

/// Some words in quotes, each once: `"a" or "b"`.
fn alternatives<'a>(words: impl Iterator<Item = &'a str>) -> String {
    let mut quoted = Vec::new();
    for word in words.map(|word| format!("{word:?}")) {
        quoted.extend((quoted.len() < MAX_ALTERNATIVES && !quoted.contains(&word)).then_some(word));
    }
    quoted.join(" or ")
}
