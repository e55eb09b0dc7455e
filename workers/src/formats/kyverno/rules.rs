//! From a policy's resource rules to those that are in effect.

use usher_proto::matching::{Operation, Rule};

use super::{GROUP, spec::RuleSpec};
use crate::{
    formats::reading::Reading,
    kubernetes::field::FieldPath,
    matching::{check_rules, listed, split_resource},
    policy::Lint,
};

/// The rules as the API server takes them. What could never match is left out, with a warning.
pub(super) fn read(specs: &[RuleSpec], at: &FieldPath, reading: &mut Reading) -> Vec<Rule> {
    let mut rules = Vec::new();
    for (index, spec) in specs.iter().enumerate() {
        let any = "*".to_owned();
        let whole = Rule {
            api_groups: alone_if_any(&spec.api_groups, &any),
            api_versions: alone_if_any(&spec.api_versions, &any),
            operations: alone_if_any(&spec.operations, &Operation::Any),
            resources: spec.resources.clone(),
            resource_names: spec.resource_names.clone(),
            scope: spec.scope,
        };
        if let Err(error) = check_rules(std::slice::from_ref(&whole), &FieldPath::default()) {
            let field = error.path.to_string();
            let field = field.split(['.', '[']).nth(2).unwrap_or_default();
            let message = format!("{}, and matches nothing", error.cause);
            reading.warn(&at.item(index).field(field), Lint::NeverApplies, message);
        }
        rules.extend(valid_part(whole));
    }
    rules
}

fn alone_if_any<T: Clone + PartialEq>(list: &[T], any: &T) -> Vec<T> {
    if list.contains(any) { vec![any.clone()] } else { list.to_vec() }
}

/// The rule without those of its names that nothing can have. `None` if that leaves nothing.
fn valid_part(mut rule: Rule) -> Option<Rule> {
    let is_valid =
        |rule: &Rule| check_rules(std::slice::from_ref(rule), &FieldPath::default()).is_ok();
    let any = || vec!["*".to_owned()];
    let all = Rule {
        api_groups: any(),
        api_versions: any(),
        operations: vec![Operation::Any],
        resources: any(),
        ..Rule::default()
    };
    rule.api_groups.retain(|it| is_valid(&Rule { api_groups: vec![it.clone()], ..all.clone() }));
    rule.api_versions
        .retain(|it| is_valid(&Rule { api_versions: vec![it.clone()], ..all.clone() }));
    rule.resources.retain(|it| is_valid(&Rule { resources: vec![it.clone()], ..all.clone() }));
    is_valid(&rule).then_some(rule)
}

/// Takes the `ignored` resources out of the rules that name them, and returns those.
pub(super) fn remove_ignored(rules: &mut Vec<Rule>, ignored: &[String]) -> Vec<String> {
    let is_ignored = |pattern: &mut String| {
        ignored.iter().any(|it| it == pattern || it == split_resource(pattern).0)
    };
    let removed =
        rules.iter_mut().flat_map(|rule| Vec::from_iter(rule.resources.extract_if(.., is_ignored)));
    let removed = Vec::from_iter(removed);
    rules.retain(|rule| !rule.resources.is_empty());
    removed
}

/// The rule that excludes those of the `ignored` resources that wildcards match.
pub(super) fn excluding_ignored(rules: &[Rule], ignored: &[String]) -> Option<Rule> {
    let is_matched = |resource: &&String| {
        let (name, subresource) = split_resource(resource);
        rules.iter().flat_map(|rule| &rule.resources).any(|pattern| {
            let (own_name, own_subresource) = split_resource(pattern);
            listed(&[own_name.to_owned()], name)
                && (subresource.is_empty() || listed(&[own_subresource.to_owned()], subresource))
        })
    };
    let with_subresources = |resource: &String| {
        if resource.contains('/') { resource.clone() } else { format!("{resource}/*") }
    };
    let resources = Vec::from_iter(ignored.iter().filter(is_matched).map(with_subresources));
    (!resources.is_empty()).then(|| Rule {
        api_groups: vec!["*".into()],
        api_versions: vec!["*".into()],
        operations: vec![Operation::Any],
        resources,
        ..Rule::default()
    })
}

/// The rule that keeps a wildcard from Kyverno's own kinds, so that a policy cannot refuse its own
/// repair. `None` if none reaches them, or if the policy names their group.
pub(super) fn excluding_policies(rules: &[Rule]) -> Option<Rule> {
    let is_wildcard = |rule: &Rule| {
        rule.api_groups == ["*"] && rule.resources.iter().any(|it| it.starts_with('*'))
    };
    let is_named = rules.iter().flat_map(|rule| &rule.api_groups).any(|group| group == GROUP);
    (rules.iter().any(is_wildcard) && !is_named).then(|| Rule {
        api_groups: vec![GROUP.into()],
        api_versions: vec!["*".into()],
        operations: vec![Operation::Any],
        resources: vec!["*/*".into()],
        ..Rule::default()
    })
}
