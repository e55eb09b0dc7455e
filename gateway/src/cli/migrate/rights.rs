//! What Usher must be allowed to read, for the inventory and for the scan.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use usher_proto::policy::ParamKind;
use usher_workers::{
    kubernetes::resources::ResourceType,
    objects::{Objects, index::Source},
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
const FOR_INVENTORY: &[&str] = &["list", "watch"];

pub(super) fn needed(objects: &[Verdict], known: &Objects) -> Vec<PolicyRule> {
    let served = known.resources();
    let mut verbs_by_resource = BTreeMap::new();
    for policy in objects.iter().flat_map(|object| &object.policies) {
        let scanned = policy.matcher.kinds.as_ref().filter(|_| is_scanned(policy));
        for rule in scanned.into_iter().flat_map(|kinds| kinds.rules(&served)) {
            let both = rule.api_groups.into_iter().zip(rule.resources);
            for resource in both.filter(|(_, name)| !name.contains('/')) {
                verbs_by_resource.entry(resource).or_insert(FOR_SCAN);
            }
        }
        for spec in policy.lookups() {
            let Source::Kind(query) = &spec.source else { continue };
            let ParamKind { api_version, kind } = &query.kind;
            let resource = known
                .resource(api_version, kind)
                .unwrap_or_else(|| ResourceType::guess(api_version, kind));
            verbs_by_resource.insert((resource.group, resource.plural), FOR_INVENTORY);
        }
    }
    let mut rules = BTreeMap::<_, BTreeSet<String>>::new();
    for ((group, resource), verbs) in verbs_by_resource {
        rules.entry((group, verbs)).or_default().insert(resource);
    }
    let rule = |((group, verbs), resources)| PolicyRule { api_groups: [group], resources, verbs };
    rules.into_iter().map(rule).collect()
}
