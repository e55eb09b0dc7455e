//! From a kind to its resource, which is what rules match on.

use std::collections::BTreeMap;

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceType {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

/// Plural and whether namespaced, by group and kind.
#[derive(Clone, Debug, Default)]
pub struct Resources(BTreeMap<(String, String), (String, bool)>);

impl Resources {
    pub(crate) fn add_definition(&mut self, definition: &Value) {
        let text = |pointer: &str| {
            definition.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
        };
        let resource = (text("/spec/names/plural"), text("/spec/scope") != "Cluster");
        if !resource.0.is_empty() {
            self.0.insert((text("/spec/group"), text("/spec/names/kind")), resource);
        }
    }

    pub fn find(&self, api_version: &str, kind: &str) -> Option<ResourceType> {
        let guess = ResourceType::guess(api_version, kind);
        let custom = || self.0.get(&(guess.group.clone(), kind.to_owned())).cloned();
        let (plural, namespaced) = built_in(&guess.group, kind).or_else(custom)?;
        Some(ResourceType { plural, namespaced, ..guess })
    }
}

/// Kubernetes' own kinds. A test keeps the file equal to what a real API server publishes.
fn built_in(group: &str, kind: &str) -> Option<(String, bool)> {
    include_str!("built-in-resources.txt").lines().find_map(|line| {
        let rest =
            line.strip_prefix(group)?.strip_prefix('/')?.strip_prefix(kind)?.strip_prefix(' ')?;
        let (plural, scope) = rest.split_once(' ')?;
        Some((plural.to_owned(), scope == "Namespaced"))
    })
}

impl ResourceType {
    /// The usual English plural, in a namespace.
    pub fn guess(api_version: &str, kind: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let singular = kind.to_lowercase();
        let plural = match singular.strip_suffix('y') {
            Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
            _ if ["s", "x", "z", "ch", "sh"].iter().any(|end| singular.ends_with(end)) => {
                format!("{singular}es")
            }
            _ => format!("{singular}s"),
        };
        Self {
            group: group.into(),
            version: version.into(),
            kind: kind.into(),
            plural,
            namespaced: true,
        }
    }
}
