//! What the leader asks of a pool, to count the objects that are stored.

use usher_cel::json::Document;
use usher_proto::{capacity::Amount, matching::Rule};

use super::{Capacity, NodeSupply};
use crate::{
    admission::{Attributes, review::Resource},
    matching::{VersionMatch, split_resource},
};

impl Capacity {
    /// Each counted resource once: its group, its first version, and its plural.
    pub fn resources(&self) -> Vec<[&str; 3]> {
        let mut found: Vec<[&str; 3]> = Vec::new();
        for rule in &self.counted.constraints.include {
            for group in &rule.api_groups {
                for (plural, _) in rule.resources.iter().map(|pattern| split_resource(pattern)) {
                    if !found.iter().any(|[of, _, known]| of == group && *known == plural) {
                        found.extend(rule.api_versions.first().map(|it| [group, it, plural]));
                    }
                }
            }
        }
        found
    }

    /// A counted resource in every version that the rules name.
    pub fn versions<'a>(&'a self, [group, _, plural]: [&'a str; 3]) -> Vec<[&'a str; 3]> {
        let names_it = |rule: &&Rule| {
            rule.api_groups.iter().any(|named| named == group)
                && rule.resources.iter().any(|named| split_resource(named).0 == plural)
        };
        let rules = self.counted.constraints.include.iter().filter(names_it);
        rules.flat_map(|rule| &rule.api_versions).map(|version| [group, version, plural]).collect()
    }

    /// How much a stored object uses. `None` if `demand` fails on it.
    pub fn usage_of(&self, [group, version, name]: [&str; 3], object: &Document) -> Option<Amount> {
        let resource = Resource { group, version, name, subresource: "" };
        let text = |key: &str| object.root().at(&["metadata", key]).as_str().unwrap_or_default();
        let request =
            Attributes::creating(resource, text("namespace"), text("name"), object.root());
        let is_counted = self.counted.fit(&request, false) != VersionMatch::No
            && self.counted.selects_object(&request);
        if is_counted { self.demand.of_stored(object) } else { Some(Amount::ZERO) }
    }

    /// Whether the objects in a namespace count. Those in one that is not known yet do, to be safe.
    pub fn counts_namespace(&self, namespace: Option<&Document>) -> bool {
        namespace.is_none_or(|namespace| self.counted.namespaces.matches_object(namespace.root()))
    }
}

impl NodeSupply {
    /// How much a Node supplies. `None` if `supply` fails on it.
    pub fn of(&self, node: &Document) -> Option<Amount> {
        self.measure.of_stored(node)
    }
}
