//! What an API server serves: from a kind to its resource, which is what rules match on.

use std::{collections::BTreeSet, fmt, sync::LazyLock};

use serde_json::Value;
use usher_proto::matching::Operation;

const OPERATIONS: [Operation; 4] =
    [Operation::Create, Operation::Update, Operation::Delete, Operation::Connect];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceType {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

/// A resource, with the versions that a policy names for it in order of preference.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NamedResource {
    pub group: String,
    pub plural: String,
    pub versions: Vec<String>,
}

impl NamedResource {
    /// The resource as `plural.group`.
    pub fn name(&self) -> String {
        resource_name(&self.group, &self.plural)
    }
}

/// A resource or one of its subresources, in one version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub resource: ResourceType,
    /// Empty for the resource itself.
    pub subresource: String,
    /// The apiVersion of the object in its reviews.
    pub object_api_version: String,
    /// The kind of the object in its reviews, such as `Scale`.
    pub object_kind: String,
    /// The operations that reach admission.
    pub operations: Vec<Operation>,
}

/// The endpoints that one source knows of.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    pub endpoints: Vec<Endpoint>,
    /// Whether they are a cluster's, so that no others are served.
    pub is_complete: bool,
    /// The groups of a cluster whose own API servers are away.
    pub unreadable_groups: BTreeSet<String>,
}

impl Resources {
    /// Kubernetes' own. A test keeps the file equal to what a real API server publishes.
    pub fn built_in() -> &'static Self {
        static BUILT_IN: LazyLock<Resources> = LazyLock::new(|| Resources {
            endpoints: include_str!("built-in-resources.txt").lines().filter_map(read).collect(),
            ..Resources::default()
        });
        &BUILT_IN
    }

    /// Adds what a CustomResourceDefinition serves, in place of what an earlier version of it did.
    pub(crate) fn add_definition(&mut self, definition: &Value) {
        let spec = &definition["spec"];
        let group = text(&spec["group"]);
        let plural = text(&spec["names"]["plural"]);
        self.endpoints.retain(|it| (&it.resource.group, &it.resource.plural) != (&group, &plural));
        for version in items(&spec["versions"]).filter(|_| !plural.is_empty()) {
            let resource = ResourceType {
                group: group.clone(),
                version: text(&version["name"]),
                kind: text(&spec["names"]["kind"]),
                plural: plural.clone(),
                namespaced: spec["scope"] != "Cluster",
            };
            let is_served = version["served"] != false;
            let endpoint = |subresource: &str, operations: &[Operation]| {
                Endpoint::new(&resource, subresource, if is_served { operations } else { &[] })
            };
            self.endpoints.push(endpoint("", &OPERATIONS[..3]));
            if version["subresources"]["status"].is_object() {
                self.endpoints.push(endpoint("status", &[Operation::Update]));
            }
            if version["subresources"]["scale"].is_object() {
                self.endpoints.push(Endpoint {
                    object_api_version: "autoscaling/v1".into(),
                    object_kind: "Scale".into(),
                    ..endpoint("scale", &[Operation::Update])
                });
            }
        }
    }

    /// Adds what an APIGroupDiscoveryList says is served.
    pub fn add_discovered(&mut self, list: &Value) {
        for group in items(&list["items"]) {
            let name = text(&group["metadata"]["name"]);
            for version in items(&group["versions"]) {
                if version["freshness"] == "Stale" {
                    self.unreadable_groups.insert(name.clone());
                }
                for served in items(&version["resources"]) {
                    let resource = ResourceType {
                        group: name.clone(),
                        version: text(&version["version"]),
                        kind: text(&served["responseKind"]["kind"]),
                        plural: text(&served["resource"]),
                        namespaced: served["scope"] == "Namespaced",
                    };
                    let parts = [served].into_iter().chain(items(&served["subresources"]));
                    self.endpoints.extend(parts.map(|part| Endpoint::discovered(&resource, part)));
                }
            }
        }
    }

    /// The resource of a kind, whether or not this version of it is served.
    pub fn find(&self, api_version: &str, kind: &str) -> Option<ResourceType> {
        let (group, version) = split_api_version(api_version);
        let all = Self::built_in().endpoints.iter().chain(&self.endpoints);
        let found = all.map(|it| &it.resource).find(|it| it.kind == kind && it.group == group)?;
        Some(ResourceType { version: version.into(), ..found.clone() })
    }
}

impl Endpoint {
    /// An endpoint whose reviews hold an object of the resource's own kind.
    pub fn new(resource: &ResourceType, subresource: &str, operations: &[Operation]) -> Self {
        Self {
            resource: resource.clone(),
            subresource: subresource.into(),
            object_api_version: resource.api_version(),
            object_kind: resource.kind.clone(),
            operations: operations.into(),
        }
    }

    fn discovered(resource: &ResourceType, served: &Value) -> Self {
        let has = |verb: &str| items(&served["verbs"]).any(|it| it == verb);
        let answer = &served["responseKind"];
        let kind = text(&answer["kind"]);
        let is_connect = kind.ends_with("Options");
        let is_done = |operation: &Operation| match operation {
            _ if is_connect => *operation == Operation::Connect,
            Operation::Create => has("create"),
            Operation::Update => has("update") || has("patch"),
            Operation::Delete => has("delete"),
            _ => false,
        };
        let operations = Vec::from_iter(OPERATIONS.into_iter().filter(is_done));
        let mut endpoint = Self::new(resource, &text(&served["subresource"]), &operations);
        // The version is left out where it is the resource's own.
        if !text(&answer["version"]).is_empty() {
            endpoint.object_api_version =
                join_api_version(&text(&answer["group"]), &text(&answer["version"]));
        }
        Self { object_kind: kind, ..endpoint }
    }

    /// Its name in a rule: `pods`, or `pods/exec`.
    pub fn name(&self) -> String {
        let slash = if self.subresource.is_empty() { "" } else { "/" };
        format!("{}{slash}{}", self.resource.plural, self.subresource)
    }
}

/// A line of the built-in table.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resource, object_api_version, object_kind, .. } = self;
        let scope = if resource.namespaced { "Namespaced" } else { "Cluster" };
        write!(f, "{} {} {} {scope}", resource.api_version(), self.name(), resource.kind)?;
        write!(f, " {object_api_version} {object_kind}")?;
        self.operations.iter().try_for_each(|operation| write!(f, " {}", operation.as_str()))
    }
}

fn read(line: &str) -> Option<Endpoint> {
    let words = Vec::from_iter(line.split(' '));
    let [api_version, name, kind, scope, object_api_version, object_kind, operations @ ..] =
        &words[..]
    else {
        return None;
    };
    let (plural, subresource) = name.split_once('/').unwrap_or((name, ""));
    let namespaced = *scope == "Namespaced";
    Some(Endpoint {
        resource: ResourceType {
            plural: plural.into(),
            namespaced,
            ..ResourceType::guess(api_version, kind)
        },
        subresource: subresource.into(),
        object_api_version: (*object_api_version).into(),
        object_kind: (*object_kind).into(),
        operations: OPERATIONS.into_iter().filter(|it| operations.contains(&it.as_str())).collect(),
    })
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn built_in_resources() -> impl Iterator<Item = &'static ResourceType> {
    Resources::built_in().endpoints.iter().map(|endpoint| &endpoint.resource)
}

/// Whether `group` is Kubernetes' own, and serves no alpha or beta version by default.
pub(crate) fn has_only_stable_versions(group: &str) -> bool {
    const WITH_BETAS: [&str; 2] = ["flowcontrol.apiserver.k8s.io", "resource.k8s.io"];
    !WITH_BETAS.contains(&group) && built_in_resources().any(|own| own.group == group)
}

/// Whether this is a resource of Kubernetes' own whose objects are in namespaces.
pub(crate) fn is_built_in_and_namespaced(group: &str, plural: &str) -> bool {
    built_in_resources().any(|own| own.namespaced && own.plural == plural && own.group == group)
}

impl ResourceType {
    /// The usual English plural, in a namespace.
    pub fn guess(api_version: &str, kind: &str) -> Self {
        let (group, version) = split_api_version(api_version);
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

    pub fn api_version(&self) -> String {
        join_api_version(&self.group, &self.version)
    }
}

/// The group and the version in an apiVersion.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

pub fn join_api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") }
}

/// A resource's name as kubectl writes it: `plural.group`.
pub fn resource_name(group: &str, plural: &str) -> String {
    if group.is_empty() { plural.to_owned() } else { format!("{plural}.{group}") }
}
