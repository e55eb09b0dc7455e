//! The requests that an `images` policy must see.

use usher_proto::{
    matching::{Operation, Rule},
    policy::PolicySpec,
};

use crate::{
    evaluators::CompileOptions,
    kubernetes::field::FieldError,
    matching::{listed, split_resource},
};

/// The rule for every way that a Pod gets an image.
pub(super) fn for_pods() -> Rule {
    rule("", &["pods", "pods/ephemeralcontainers"])
}

/// Gives a spec without rules those for Pods and workloads, and completes its rules for Pods.
pub(super) fn complete(spec: &mut PolicySpec, _: &CompileOptions) -> Result<(), FieldError> {
    let constraints = &mut spec.match_constraints.get_or_insert_default().resource_rules;
    if constraints.is_empty() {
        constraints.extend([
            for_pods(),
            rule("", &["replicationcontrollers"]),
            rule("apps", &["deployments", "replicasets", "statefulsets", "daemonsets"]),
            rule("batch", &["jobs", "cronjobs"]),
        ]);
    }
    let is_for_pods = |rule: &&Rule| {
        listed(&rule.api_groups, "")
            && rule.resources.iter().any(|name| ["pods", "*"].contains(&split_resource(name).0))
    };
    let completion =
        |rule: &Rule| Rule { resource_names: rule.resource_names.clone(), ..for_pods() };
    for matched in [&mut spec.match_constraints, &mut spec.match_resources].into_iter().flatten() {
        let rules = &mut matched.resource_rules;
        rules.extend(Vec::from_iter(rules.iter().filter(is_for_pods).map(completion)));
    }
    Ok(())
}

fn rule(group: &str, resources: &[&str]) -> Rule {
    Rule {
        api_groups: vec![group.into()],
        api_versions: vec!["v1".into()],
        operations: vec![Operation::Create, Operation::Update],
        resources: resources.iter().map(|name| (*name).into()).collect(),
        ..Rule::default()
    }
}
