//! Matching as Gatekeeper does it: by an object's own kind, whatever its resource. So a verdict never
//! depends on discovery. Only the rules that are registered do.

mod criteria;
mod glob;
mod rules;

use usher_cel::json::Json;
use usher_proto::matching::Operation;

use self::criteria::{has_operation, require};
pub use self::glob::{Glob, GlobError};
pub(crate) use self::{
    criteria::{ApplyTo, Criteria, Gvk, KindSet, MatchSpec, Matchable, Source, Unmet},
    glob::any_matches,
};
use crate::admission::{Attributes, Mismatch, Options, Origin};

/// The label that exempts a namespace from constraints and mutators, but not from the scan.
pub const IGNORE_LABEL: &str = "admission.gatekeeper.sh/ignore";

/// How the names of Gatekeeper's API groups end.
pub(crate) const GROUP_SUFFIX: &str = ".gatekeeper.sh";
/// How the names of the definitions of constraints end.
const DEFINITION_SUFFIX: &str = ".constraints.gatekeeper.sh";

/// The subresources that Gatekeeper's webhooks take, as (group, resource, subresource).
const SUBRESOURCES: [(&str, &str, &str); 16] = [
    ("", "pods", "ephemeralcontainers"),
    ("", "pods", "exec"),
    ("", "pods", "log"),
    ("", "pods", "eviction"),
    ("", "pods", "portforward"),
    ("", "pods", "proxy"),
    ("", "pods", "attach"),
    ("", "pods", "binding"),
    ("", "pods", "resize"),
    ("apps", "deployments", "scale"),
    ("apps", "replicasets", "scale"),
    ("apps", "statefulsets", "scale"),
    ("", "replicationcontrollers", "scale"),
    ("", "nodes", "proxy"),
    ("", "services", "proxy"),
    ("", "services", "status"),
];

/// One of the places where a constraint can be enforced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Point {
    Admission,
    Scan,
    Offline,
}

/// Which requests a constraint or a mutator is for.
#[derive(Clone, Debug)]
pub struct KindMatcher {
    pub(crate) criteria: Criteria,
    /// Whether it is a mutator's, and so is tested when others may have changed the object.
    pub(crate) mutates: bool,
    /// A mutator's `applyTo`. Empty means every kind.
    pub(crate) apply_to: Vec<ApplyTo>,
    /// Whether it is for a request's own object, and not only for those that are generated from it.
    pub(crate) is_for_originals: bool,
    /// The kinds from which objects are generated that it may be for.
    pub(crate) generators: Vec<ApplyTo>,
    pub(crate) points: Vec<Point>,
    /// The operations that the installation sends it. Empty means whatever comes.
    pub(crate) registered_operations: Vec<Operation>,
    /// The operations that it is written for. Empty means all.
    pub(crate) operations: Vec<Operation>,
    /// The namespaces that the Config excludes from admission, and Gatekeeper's own.
    pub(crate) excluded: Vec<Glob>,
    pub(crate) excluded_from_scan: Vec<Glob>,
    /// The user that Gatekeeper writes as, in a cluster.
    pub(crate) own_account: Option<String>,
}

/// What is known of a request when its policies are selected.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub(crate) point: Point,
    /// Whether it is a case of a gator suite, from which nothing is exempt.
    pub(crate) is_from_suite: bool,
    /// Whether it is one that wildcards never match.
    pub(crate) is_cluster_critical: bool,
}

impl Point {
    pub(crate) const ALL: [Self; 3] = [Self::Admission, Self::Scan, Self::Offline];

    pub(crate) fn of(options: &Options) -> Self {
        match options.origin {
            Origin::Webhook(_) => Self::Admission,
            Origin::Stored => Self::Scan,
            Origin::File => Self::Offline,
        }
    }
}

impl<'a> Matchable<'a> {
    /// A request's own object. That of a deletion is the old one.
    pub(crate) fn original(request: &Attributes<'a>, namespace_object: Option<Json<'a>>) -> Self {
        let object = if request.object.is_null() { request.old_object } else { request.object };
        let gvk = Some(Gvk::of(object)).filter(|own| !own.kind.is_empty()).unwrap_or_else(|| {
            let text = |key| request.whole.at(&["kind", key]).as_str().unwrap_or_default();
            Gvk { group: text("group"), version: text("version"), kind: text("kind") }
        });
        Self {
            object,
            gvk,
            namespace: request.namespace,
            namespace_object,
            source: Source::Original,
        }
    }
}

impl KindMatcher {
    pub fn is_at(&self, point: Point) -> bool {
        self.points.contains(&point)
    }

    /// Whether it may be for some object in this namespace, as far as its name says.
    pub fn reaches(&self, namespace: &str) -> bool {
        let Criteria { namespaces, excluded_namespaces, scope, .. } = &self.criteria;
        (namespaces.is_empty() || any_matches(namespaces, namespace))
            && !any_matches(excluded_namespaces, namespace)
            && !any_matches(&self.excluded, namespace)
            && (scope != "Cluster" || self.covers(Gvk::new("v1", "Namespace")))
    }

    /// Whether it is for every kind of some group.
    pub fn has_wildcard(&self) -> bool {
        self.kind_sets().iter().any(KindSet::has_any_kind)
    }

    /// The operations that it is written for. Empty means all.
    pub fn operations(&self) -> &[Operation] {
        &self.operations
    }

    /// Whether it may be for objects of this kind, or for those that are generated from them.
    pub(crate) fn covers(&self, gvk: Gvk<'_>) -> bool {
        self.expands(gvk) || (self.is_for_originals && self.criteria.has_kind(gvk))
    }

    pub(crate) fn expands(&self, gvk: Gvk<'_>) -> bool {
        self.generators.iter().any(|generator| generator.includes(gvk))
    }

    /// Whether a mutator's `applyTo` has this kind and operation.
    pub(crate) fn applies_to(&self, gvk: Gvk<'_>, operation: Operation) -> bool {
        let has_both = |it: &ApplyTo| it.includes(gvk) && it.has_operation(operation);
        self.apply_to.is_empty() || self.apply_to.iter().any(has_both)
    }

    /// The sets of kinds that it may be for, or for what is generated from them.
    pub(crate) fn kind_sets(&self) -> Vec<KindSet> {
        let mut sets = match (self.is_for_originals, &self.apply_to[..], &self.criteria.kinds[..]) {
            (false, ..) => Vec::new(),
            (true, [], []) => vec![KindSet::default()],
            (true, [], kinds) => kinds.to_vec(),
            (true, apply_to, _) => apply_to.iter().map(KindSet::from).collect(),
        };
        sets.extend(self.generators.iter().map(KindSet::from));
        sets
    }

    /// Rules a request out if it can. What is left is for the evaluator to test again.
    pub(crate) fn select(
        &self,
        request: &Attributes<'_>,
        object: &Matchable<'_>,
        arrival: &Arrival,
    ) -> Result<(), Mismatch> {
        if !self.is_at(arrival.point) {
            return Err(Mismatch::EnforcementPoint);
        } else if !arrival.is_from_suite {
            self.test_operation(request, arrival.point)?;
            self.test_exemptions(object, arrival.point)?;
            self.test_self_management(request, arrival.point)?;
        }
        if self.expands(object.gvk) {
            return Ok(());
        }
        require(self.is_for_originals, "ExpansionTemplate")?;
        require(self.applies_to(object.gvk, request.operation), "applyTo")?;
        require(!arrival.is_cluster_critical || self.names(object.gvk), "match.kinds")?;
        if self.mutates {
            return self.criteria.test_identity(object);
        }
        match self.criteria.test_either(object, request.old_object) {
            Err(Unmet::Mismatch(mismatch)) => Err(mismatch),
            Ok(()) | Err(Unmet::UnknownNamespace) => Ok(()),
        }
    }

    fn names(&self, gvk: Gvk<'_>) -> bool {
        let mut sets = self.criteria.kinds.iter();
        !self.apply_to.is_empty() || sets.any(|set| !set.has_any_kind() && set.includes(gvk))
    }

    fn test_operation(&self, request: &Attributes<'_>, point: Point) -> Result<(), Mismatch> {
        let resource = request.resource;
        let is_sent = point != Point::Admission
            || has_operation(&self.registered_operations, request.operation);
        let is_wanted = point == Point::Scan || has_operation(&self.operations, request.operation);
        let is_taken = resource.subresource.is_empty()
            || SUBRESOURCES.contains(&(resource.group, resource.name, resource.subresource));
        if is_sent && is_wanted && is_taken { Ok(()) } else { Err(Mismatch::Rules) }
    }

    /// Gatekeeper judges none of its own writes, and mutates none of its own kinds. Of those writes,
    /// Usher has taken over the definitions of constraints.
    fn test_self_management(&self, request: &Attributes<'_>, point: Point) -> Result<(), Mismatch> {
        let is_own_kind = self.mutates && request.resource.group.ends_with(GROUP_SUFFIX);
        let is_own_write = point == Point::Admission
            && self.own_account.as_ref().is_some_and(|account| {
                let is_definition = request.resource.name == "customresourcedefinitions";
                request.user() == account
                    || (is_definition && request.name.ends_with(DEFINITION_SUFFIX))
            });
        if is_own_kind || is_own_write { Err(Mismatch::SelfManagement) } else { Ok(()) }
    }

    fn test_exemptions(&self, it: &Matchable<'_>, point: Point) -> Result<(), Mismatch> {
        let (name, namespace) = match it.gvk.is_namespace() {
            true => (it.object.at(&["metadata", "name"]).as_str().unwrap_or_default(), it.object),
            false if it.namespace.is_empty() => return Ok(()),
            false => (it.namespace, it.namespace_object.unwrap_or(Json::null())),
        };
        let is_scan = point == Point::Scan;
        if any_matches(if is_scan { &self.excluded_from_scan } else { &self.excluded }, name) {
            Err(Mismatch::Excluded)
        } else if !is_scan && namespace.at(&["metadata", "labels"]).get(IGNORE_LABEL).is_some() {
            Err(Mismatch::IgnoreLabel)
        } else {
            Ok(())
        }
    }
}
