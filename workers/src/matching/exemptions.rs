//! What no policy evaluates.

use usher_proto::{
    crd,
    matching::{Operator, Requirement},
};

use super::{API_SERVER_USER, CLUSTER_CRITICAL_RESOURCES};
use crate::{
    admission::Attributes,
    kubernetes::names::{self, NAME_LABEL},
};

/// The control plane must keep working whatever a policy says.
const SYSTEM_NAMESPACES: [&str; 3] = ["kube-system", "kube-public", "kube-node-lease"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Exemptions {
    names: Vec<String>,
    prefixes: Vec<String>,
    /// The objects that Usher needs in order to run. Empty unless it registers itself.
    own_objects: Vec<OwnObjects>,
    only_namespace: Option<String>,
    /// Whether it stands in for an installation, as `usher check` does.
    is_simulated: bool,
}

/// Objects that must stay writable for Usher to be repaired. By name: anyone can set a label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct OwnObjects {
    pub(crate) group: &'static str,
    pub(crate) resource: &'static str,
    /// The objects' names. Empty means all.
    pub(crate) names: Vec<String>,
    /// Whether the first release did not have them.
    pub(crate) is_later: bool,
}

/// A text that names no namespaces.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is neither a namespace's name nor a prefix with *")]
pub struct PatternError(String);

impl Exemptions {
    pub fn system() -> Self {
        Self { names: SYSTEM_NAMESPACES.map(String::from).into(), ..Self::default() }
    }

    /// Adds a name, or with a trailing `*` a prefix.
    pub fn add(&mut self, pattern: &str) -> Result<(), PatternError> {
        let (list, text) = match pattern.strip_suffix('*') {
            Some(prefix) if !prefix.is_empty() && names::is_namespace(&format!("{prefix}x")) => {
                (&mut self.prefixes, prefix)
            }
            None if names::is_namespace(pattern) => (&mut self.names, pattern),
            _ => return Err(PatternError(pattern.to_owned())),
        };
        list.push(text.to_owned());
        list.sort();
        list.dedup();
        Ok(())
    }

    /// Exempts the objects of an Usher that registers itself, as the installation `name`.
    pub fn exempt_installation(&mut self, name: &str) {
        let own = |group, resource, names: &[String]| OwnObjects {
            group,
            resource,
            names: names.into(),
            is_later: false,
        };
        let named = [name.to_owned(), format!("{name}-base")];
        let later = |group, resource, names: &[String]| OwnObjects {
            is_later: true,
            ..own(group, resource, names)
        };
        let team_roles =
            ["viewer", "policy-reader", "exception-writer"].map(|role| format!("{name}-{role}"));
        self.own_objects = vec![
            own(usher_proto::GROUP, "*", &[]),
            own(
                "apiextensions.k8s.io",
                "customresourcedefinitions",
                &[crd::POLICY, crd::EXCEPTION, crd::LEDGER].map(|kind| kind.definition_name()),
            ),
            own("rbac.authorization.k8s.io", "clusterroles", &named),
            own("rbac.authorization.k8s.io", "clusterrolebindings", &named),
            own("flowcontrol.apiserver.k8s.io", "flowschemas", &named[..1]),
            own("flowcontrol.apiserver.k8s.io", "prioritylevelconfigurations", &named[..1]),
            own("scheduling.k8s.io", "priorityclasses", &named[..1]),
            later(
                "apiextensions.k8s.io",
                "customresourcedefinitions",
                &[crd::NAMESPACED_EXCEPTION.definition_name()],
            ),
            later("rbac.authorization.k8s.io", "clusterroles", &team_roles),
        ];
    }

    /// Exempts what every Usher that registers itself does, whatever its name.
    pub fn simulate_installation(&mut self) {
        self.is_simulated = true;
    }

    /// Exempts everything else, cluster-scoped objects too.
    pub fn confine_to(&mut self, namespace: &str) {
        self.only_namespace = Some(namespace.to_owned());
    }

    pub(crate) fn is_registered(&self) -> bool {
        !self.own_objects.is_empty()
    }

    pub(crate) fn prefixes(&self) -> &[String] {
        &self.prefixes
    }

    pub(crate) fn own_objects(&self) -> &[OwnObjects] {
        &self.own_objects
    }

    pub(crate) fn only_namespace(&self) -> Option<&String> {
        self.only_namespace.as_ref()
    }

    /// The part of a namespaceSelector that leaves the exempt names out.
    pub(crate) fn requirements(&self) -> impl Iterator<Item = Requirement> {
        let lists = [
            (Operator::NotIn, self.names.as_slice()),
            (Operator::In, self.only_namespace.as_slice()),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        lists.map(|(operator, names)| Requirement {
            key: NAME_LABEL.into(),
            operator,
            values: names.into(),
        })
    }

    /// The namespaces that are exempt by name.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn has_namespace(&self, namespace: &str) -> bool {
        self.names.iter().any(|name| name == namespace)
            || self.prefixes.iter().any(|prefix| namespace.starts_with(prefix))
    }

    /// An exempt namespace's own Namespace object is exempt too.
    pub(crate) fn cover(&self, request: &Attributes<'_>) -> bool {
        let own = request.is_namespace() && request.namespace.is_empty();
        let namespace = if own { request.name } else { request.namespace };
        let is_own = |own: &OwnObjects| {
            own.group == request.resource.group
                && [request.resource.name, "*"].contains(&own.resource)
                && (own.names.is_empty() || own.names.iter().any(|name| name == request.name))
        };
        self.has_namespace(namespace)
            || self
                .only_namespace
                .as_ref()
                .is_some_and(|only| !request.is_namespaced() || only != namespace)
            || self.own_objects.iter().any(is_own)
            || (self.is_simulated && request.resource.group == usher_proto::GROUP)
    }

    /// Whether wildcards leave this request alone. Whoever registers Usher by hand decides for
    /// themselves what wildcards cover.
    pub(crate) fn is_cluster_critical(&self, request: &Attributes<'_>) -> bool {
        (self.is_registered() || self.is_simulated)
            && (CLUSTER_CRITICAL_RESOURCES
                .contains(&(request.resource.group, request.resource.name))
                || request.user() == API_SERVER_USER)
    }
}
