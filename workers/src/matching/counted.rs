//! The stored objects that count for a policy which reserves. Exemptions, exceptions and match
//! conditions skip enforcement, never counting, so they have no part here.

use usher_cel::json::{Document, Json};
use usher_proto::{matching::Rule, policy::PolicySpec};

use super::{Matcher, VersionMatch, split_resource};
use crate::{
    admission::{Attributes, review::Resource},
    kubernetes::{
        Selector,
        field::{FieldError, FieldPath},
        resources::{NamedResource, split_api_version},
    },
};

/// The objects that a policy's rules and selectors match.
pub struct Counted(Matcher);

impl Counted {
    pub(crate) fn compile(spec: &PolicySpec) -> Result<Self, FieldError> {
        let mut matcher =
            Matcher::compile(spec.match_constraints.as_ref(), spec.match_resources.as_ref())?;
        matcher.widen_to_writes();
        let has_no_wildcard = |rule: &Rule| {
            let mut names = rule.api_groups.iter().chain(&rule.api_versions).chain(&rule.resources);
            names.all(|name| !name.starts_with('*'))
        };
        FieldPath::spec().field("matchConstraints").field("resourceRules").require(
            matcher.constraints.include.iter().all(has_no_wildcard),
            "must name what is counted, with no *",
        )?;
        Ok(Self(matcher))
    }

    /// Each counted resource once.
    pub fn resources(&self) -> Vec<NamedResource> {
        let mut found: Vec<NamedResource> = Vec::new();
        for rule in &self.0.constraints.include {
            for group in &rule.api_groups {
                for (plural, _) in rule.resources.iter().map(|pattern| split_resource(pattern)) {
                    let known =
                        found.iter().position(|it| it.group == *group && it.plural == plural);
                    let position = known.unwrap_or_else(|| {
                        let (group, plural) = (group.clone(), plural.to_owned());
                        found.push(NamedResource { group, plural, versions: Vec::new() });
                        found.len() - 1
                    });
                    let versions = &mut found[position].versions;
                    let new = rule.api_versions.iter().filter(|it| !versions.contains(it));
                    versions.extend(Vec::from_iter(new.cloned()));
                }
            }
        }
        found
    }

    /// Whether the rules match a request.
    pub(crate) fn covers(&self, request: &Attributes<'_>) -> bool {
        self.0.fit(request, false) != VersionMatch::No
    }

    /// Whether one of a request's two objects is there, and has the selected labels.
    pub(crate) fn selects(&self, object: Json<'_>) -> bool {
        !object.is_null() && self.0.selects_labels_of(object)
    }

    /// Whether a stored object of the resource `plural` counts, if its namespace does.
    pub(crate) fn includes(&self, plural: &str, object: Json<'_>) -> bool {
        let text = |path: &[&str]| object.at(path).as_str().unwrap_or_default();
        let (group, version) = split_api_version(text(&["apiVersion"]));
        let resource = Resource { group, version, name: plural, subresource: "" };
        let namespace = text(&["metadata", "namespace"]);
        let request =
            Attributes::creating(resource, namespace, text(&["metadata", "name"]), object);
        self.covers(&request) && self.0.selects_object(&request)
    }

    pub(crate) fn namespaces(&self) -> &Selector {
        &self.0.namespaces
    }

    /// Whether the objects in a namespace count. Those in one that is not known yet do, to be safe.
    pub fn includes_namespace(&self, namespace: Option<&Document>) -> bool {
        namespace.is_none_or(|namespace| self.namespaces().matches_object(namespace.root()))
    }
}
