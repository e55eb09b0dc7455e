//! From a kind to its resource, which is what rules match on.

use std::{collections::BTreeMap, sync::LazyLock};

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceType {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

/// Each kind's plural and whether it is namespaced, by group and kind.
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

/// Kubernetes' own kinds: group, kind, plural and whether namespaced. A test keeps the file equal
/// to what a real API server publishes.
fn built_in_resources()
-> impl Iterator<Item = &'static (&'static str, &'static str, &'static str, bool)> {
    static ALL: LazyLock<Vec<(&str, &str, &str, bool)>> = LazyLock::new(|| {
        let read = |line: &'static str| {
            let (group, rest) = line.split_once('/')?;
            let (kind, rest) = rest.split_once(' ')?;
            let (plural, scope) = rest.split_once(' ')?;
            Some((group, kind, plural, scope == "Namespaced"))
        };
        include_str!("built-in-resources.txt").lines().filter_map(read).collect()
    });
    ALL.iter()
}

fn built_in(group: &str, kind: &str) -> Option<(String, bool)> {
    let found = built_in_resources().find(|(own, name, ..)| (*own, *name) == (group, kind));
    found.map(|(_, _, plural, namespaced)| ((*plural).to_owned(), *namespaced))
}

/// Whether `group` is Kubernetes' own, and serves no alpha or beta version by default.
pub(crate) fn has_only_stable_versions(group: &str) -> bool {
    const WITH_BETAS: [&str; 2] = ["flowcontrol.apiserver.k8s.io", "resource.k8s.io"];
    !WITH_BETAS.contains(&group) && built_in_resources().any(|(own, ..)| *own == group)
}

/// Whether this is a resource of Kubernetes' own whose objects are in namespaces.
pub(crate) fn is_built_in_and_namespaced(group: &str, plural: &str) -> bool {
    built_in_resources()
        .any(|(own, _, name, namespaced)| *namespaced && (*own, *name) == (group, plural))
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

/// A resource's name as kubectl writes it: `plural.group`.
pub fn resource_name(group: &str, plural: &str) -> String {
    if group.is_empty() { plural.to_owned() } else { format!("{plural}.{group}") }
}
