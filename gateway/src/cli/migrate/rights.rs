//! What Usher must be allowed to read, for its policies and for the scan.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use usher_proto::{matching::Rule, policy::ParamKind};
use usher_workers::{
    kubernetes::resources::{ResourceType, Resources},
    objects::{ObjectQuery, Objects, index::Source},
};

use super::objects::Verdict;
use crate::scan::is_scanned;

/// A rule of a ClusterRole.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PolicyRule {
    api_groups: [String; 1],
    resources: BTreeSet<String>,
    verbs: &'static [&'static str],
}

const FOR_SCAN: &[&str] = &["list"];
const FOR_WATCH: &[&str] = &["list", "watch"];

pub(super) fn needed(objects: &[Verdict], known: &Objects) -> Vec<PolicyRule> {
    let served = known.resources();
    let mut verbs_by_resource = BTreeMap::new();
    for policy in objects.iter().flat_map(|object| &object.policies) {
        let rules = match &policy.matcher.kinds {
            _ if !is_scanned(policy) => Vec::new(),
            Some(kinds) => kinds.rules(&served),
            None => policy.matcher.constraints.include.clone(),
        };
        for resource in rules.iter().flat_map(|rule| resources_of(rule, &served)) {
            verbs_by_resource.entry(resource).or_insert(FOR_SCAN);
        }
        for spec in policy.lookups() {
            let resource = match &spec.source {
                Source::Resource(named) => (named.group.clone(), named.plural.clone()),
                Source::Kind(ObjectQuery { kind: ParamKind { api_version, kind }, .. }) => {
                    let found = known.resource(api_version, kind);
                    let resource = found.unwrap_or_else(|| ResourceType::guess(api_version, kind));
                    (resource.group, resource.plural)
                }
            };
            verbs_by_resource.insert(resource, FOR_WATCH);
        }
    }
    let mut rules = BTreeMap::<_, BTreeSet<String>>::new();
    for ((group, resource), verbs) in verbs_by_resource {
        rules.entry((group, verbs)).or_default().insert(resource);
    }
    let rule = |((group, verbs), resources)| PolicyRule { api_groups: [group], resources, verbs };
    rules.into_iter().map(rule).collect()
}

/// The group and the plural of each resource that a rule names. Of several groups, only those that
/// have the resource count, if any is known to.
fn resources_of(rule: &Rule, served: &Resources) -> Vec<(String, String)> {
    let mut all = Vec::new();
    for plural in rule.resources.iter().filter(|name| !name.contains('/')) {
        let is_served = |group: &&String| {
            served
                .endpoints
                .iter()
                .any(|it| it.resource.group == **group && it.resource.plural == *plural)
        };
        let is_known = rule.api_groups.iter().any(|group| is_served(&group));
        let groups = rule.api_groups.iter().filter(|group| !is_known || is_served(group));
        all.extend(groups.map(|group| (group.clone(), plural.clone())));
    }
    all
}
