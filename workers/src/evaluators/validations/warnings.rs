//! What is valid in a policy, yet often not what its author meant.

use usher_proto::matching::Operation;

use crate::{
    matching::{CLUSTER_CRITICAL_RESOURCES, listed, split_resource},
    policy::{Body, Policy},
};

/// Fields that an ephemeral container cannot have, and some that it can.
const LASTING_FIELDS: [&str; 4] = ["resources", "Probe", "ports", "lifecycle"];
const EPHEMERAL_FIELDS: [&str; 6] =
    ["image", "securityContext", "command", "args", "env", "volume"];

impl Policy {
    pub fn warnings(&self) -> Vec<String> {
        let rules = &self.matcher.constraints.include;
        let mut warnings = Vec::new();
        for (group, resource) in CLUSTER_CRITICAL_RESOURCES.iter().filter(|_| self.fails_closed()) {
            let mut patterns =
                rules.iter().filter(|r| listed(&r.api_groups, group)).flat_map(|r| &r.resources);
            if patterns.any(|pattern| split_resource(pattern).0 == *resource) {
                warnings.push(format!(
                    "fails closed on {resource}, so the cluster may not recover while Usher is down"
                ));
            }
        }
        if self.misses_ephemeral_containers() {
            warnings.push("looks at containers but does not match UPDATE of pods/ephemeralcontainers, so kubectl debug gets past it".into());
        }
        warnings
    }

    fn misses_ephemeral_containers(&self) -> bool {
        let matches = |patterns: &[&str], operation: Operation| {
            self.matcher.constraints.include.iter().any(|rule| {
                listed(&rule.api_groups, "")
                    && rule.operations.iter().any(|op| [operation, Operation::Any].contains(op))
                    && rule.resources.iter().any(|pattern| patterns.contains(&pattern.as_str()))
            })
        };
        let checks = self.spec.validations.iter().map(|check| &check.expression);
        let sources: Vec<&String> =
            checks.chain(self.spec.variables.iter().map(|variable| &variable.expression)).collect();
        let mention = |fields: &[&str]| {
            sources.iter().any(|source| fields.iter().any(|field| source.contains(field)))
        };
        matches!(self.body, Body::Validations(_))
            && matches(&["pods"], Operation::Create)
            && !matches(
                &["pods/ephemeralcontainers", "pods/*", "*/*", "*/ephemeralcontainers"],
                Operation::Update,
            )
            && sources.iter().any(|source| source.contains("spec.containers"))
            && (mention(&EPHEMERAL_FIELDS) || !mention(&LASTING_FIELDS))
    }
}
