//! Which resources to list, and for which policies.

use std::collections::BTreeSet;

use usher_proto::matching::{Operation, Rule};
use usher_workers::{
    admission::workloads,
    engine::PolicySet,
    kubernetes::resources::{ResourceType, join_api_version},
    matching::{listed, split_resource},
    policy::Policy,
};

use super::Gap;
use crate::api::{Api, ApiResult};

/// One resource to scan, and the policies for it, by their positions in ascending order.
pub(super) struct Step {
    pub(super) resource: ResourceType,
    /// The policies that are written for this version of it.
    pub(super) own: Vec<usize>,
    /// The policies on Pods that judge its templates.
    pub(super) for_templates: Vec<usize>,
}

/// What to scan.
pub(super) async fn plan(api: &Api, set: &PolicySet, gaps: &mut Vec<Gap>) -> ApiResult<Vec<Step>> {
    let mut plan = Vec::new();
    let mut planned = BTreeSet::new();
    for (group, version) in api.served_versions().await? {
        let rules = rules_for(set, &group, &version);
        if rules.is_empty() {
            continue;
        }
        // An aggregated API that is away must not stop the rest.
        let api_version = join_api_version(&group, &version);
        let discovered = api.resources(&api_version).await.unwrap_or_else(|error| {
            gaps.extend(rules.iter().map(|(at, _)| {
                Gap::new(&set.policies()[*at], format!("cannot read {api_version}: {error}"))
            }));
            Vec::new()
        });
        for resource in discovered.iter().filter(|it| it.verbs.iter().any(|verb| verb == "list")) {
            let kind = ResourceType {
                plural: resource.name.clone(),
                namespaced: resource.namespaced,
                ..ResourceType::guess(&api_version, &resource.kind)
            };
            let naming = rules.iter().filter(|(_, rule)| names(rule, &kind.plural));
            let positions: Vec<usize> = naming
                .map(|(position, _)| *position)
                .filter(|position| set.policies()[*position].matcher.covers_creating(&kind))
                .filter(|position| planned.insert((*position, group.clone(), kind.plural.clone())))
                .collect();
            if !positions.is_empty() {
                plan.push(Step { resource: kind, own: positions, for_templates: Vec::new() });
            }
        }
    }
    add_workloads(&mut plan, set);
    Ok(plan)
}

fn add_workloads(plan: &mut Vec<Step>, set: &PolicySet) {
    // A stored workload's own Pods hold whatever its template would reserve.
    let judges_templates = |policy: &Policy| {
        super::is_scanned(policy) && policy.judges_templates() && !policy.reserves()
    };
    let positions = Vec::from_iter(
        (0..set.policies().len()).filter(|at| judges_templates(&set.policies()[*at])),
    );
    for resource in workloads::resource_types().filter(|_| !positions.is_empty()) {
        let for_templates = positions.clone();
        match plan.iter_mut().find(|step| step.resource == resource) {
            Some(step) => step.for_templates = for_templates,
            None => plan.push(Step { resource, own: Vec::new(), for_templates }),
        }
    }
}

fn rules_for<'a>(set: &'a PolicySet, group: &str, version: &str) -> Vec<(usize, &'a Rule)> {
    let policies =
        set.policies().iter().enumerate().filter(|(_, policy)| super::is_scanned(policy));
    let rules = policies.flat_map(|(position, policy)| {
        policy.matcher.constraints.include.iter().map(move |rule| (position, rule))
    });
    rules
        .filter(|(_, rule)| {
            is_for_creating(rule)
                && listed(&rule.api_groups, group)
                && listed(&rule.api_versions, version)
        })
        .collect()
}

fn names(rule: &Rule, plural: &str) -> bool {
    rule.resources
        .iter()
        .map(|pattern| split_resource(pattern))
        .any(|(name, part)| [plural, "*"].contains(&name) && ["", "*"].contains(&part))
}

pub(super) fn is_for_creating(rule: &Rule) -> bool {
    rule.operations.iter().any(|operation| [Operation::Create, Operation::Any].contains(operation))
}
