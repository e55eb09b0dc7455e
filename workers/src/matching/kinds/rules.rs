//! From kinds to the rules and selectors of a webhook.

use std::{collections::BTreeSet, sync::Arc};

use usher_proto::matching::{MatchPolicy, Operation, Operator, Requirement, Rule, RuleScope};

use super::{Gvk, IGNORE_LABEL, KindMatcher, KindSet, SUBRESOURCES, has_operation};
use crate::{
    kubernetes::{
        Selector,
        names::{self, NAME_LABEL},
        resources::{Endpoint, ResourceType, Resources},
    },
    matching::{Glob, Matcher, RuleSet},
};

/// The operations of Gatekeeper's webhooks, unless the installation says otherwise.
const USUAL_OPERATIONS: [Operation; 2] = [Operation::Create, Operation::Update];

impl KindMatcher {
    /// The matcher that holds it. Its rules take every resource of its groups, and its selectors are
    /// those of its webhook. All that fail open share one webhook, so only what `fails_closed` has
    /// selectors of its own.
    pub(crate) fn to_matcher(self: &Arc<Self>, fails_closed: bool) -> Matcher {
        let rule = |set: &KindSet| Rule {
            api_groups: if set.has_any_group() { vec!["*".into()] } else { set.api_groups.clone() },
            api_versions: vec!["*".into()],
            operations: vec![Operation::Any],
            resources: vec!["*".into()],
            ..Rule::default()
        };
        let include = self.kind_sets().iter().map(rule).collect();
        let mut namespaces = self.unexempt_namespaces();
        let mut objects = Selector::default();
        // Gatekeeper also tries a Namespace's old labels, which a namespaceSelector does not.
        if fails_closed && !self.covers(Gvk::new("v1", "Namespace")) {
            namespaces = namespaces.and(self.criteria.namespace_labels.clone());
        }
        // Neither a generated object's labels nor those that a mutator adds are in the request.
        if fails_closed && self.generators.is_empty() && !self.mutates {
            objects = self.criteria.labels.clone();
        }
        Matcher {
            constraints: RuleSet { include, exclude: Vec::new(), policy: MatchPolicy::Exact },
            match_resources: RuleSet::default(),
            namespaces,
            objects,
            more_objects: Selector::default(),
            kinds: Some(self.clone()),
        }
    }

    fn unexempt_namespaces(&self) -> Selector {
        let excluded = self.excluded.iter().filter_map(Glob::exact);
        let excluded = BTreeSet::from_iter(excluded.filter(|name| names::is_namespace(name)));
        let unlabelled = (IGNORE_LABEL, Operator::DoesNotExist, BTreeSet::new());
        let unlisted = (!excluded.is_empty()).then_some((NAME_LABEL, Operator::NotIn, excluded));
        let requirements =
            [unlabelled].into_iter().chain(unlisted).map(|(key, operator, values)| Requirement {
                key: key.into(),
                operator,
                values: values.into_iter().map(Into::into).collect(),
            });
        requirements.collect()
    }

    /// The rules to register, one resource each.
    pub fn rules(&self, served: &Resources) -> Vec<Rule> {
        let registered = match &self.registered_operations[..] {
            [] => &USUAL_OPERATIONS,
            given => given,
        };
        let mut operations = registered.to_vec();
        operations.retain(|operation| has_operation(&self.operations, *operation));
        let scope = match self.criteria.scope.as_str() {
            "Cluster" => RuleScope::Cluster,
            "Namespaced" => RuleScope::Namespaced,
            _ => RuleScope::Any,
        };
        let sets = self.kind_sets();
        let resources = sets.iter().flat_map(|set| resources_of(set, &operations, served));
        let rule = |(group, resource): (String, String)| Rule {
            api_groups: vec![group],
            api_versions: vec!["*".into()],
            operations: operations.clone(),
            resources: vec![resource],
            resource_names: Vec::new(),
            scope: Some(scope),
        };
        let resources = resources.filter(|_| !operations.is_empty());
        BTreeSet::from_iter(resources).into_iter().map(rule).collect()
    }
}

impl KindSet {
    /// The endpoints whose reviews hold one of its kinds, of those that Gatekeeper is sent.
    pub(crate) fn endpoints<'a>(
        &'a self,
        served: &'a Resources,
    ) -> impl Iterator<Item = &'a Endpoint> {
        served.endpoints.iter().filter(|endpoint| {
            let Endpoint { resource, subresource, object_api_version, object_kind, .. } = endpoint;
            self.includes(Gvk::new(object_api_version, object_kind))
                && (subresource.is_empty()
                    || SUBRESOURCES.contains(&(&resource.group, &resource.plural, subresource)))
        })
    }
}

/// The group and the name of each resource through which objects of these kinds are written.
fn resources_of(
    set: &KindSet,
    operations: &[Operation],
    served: &Resources,
) -> Vec<(String, String)> {
    let is_written = |it: &&Endpoint| operations.iter().any(|one| it.operations.contains(one));
    // A wildcard covers the resources themselves, and no subresource.
    let is_named = |it: &&Endpoint| !set.has_any_kind() || !it.subresource.is_empty();
    let known = set.endpoints(served).filter(is_written).filter(is_named);
    let mut resources = Vec::from_iter(known.map(|it| (it.resource.group.clone(), it.name())));
    let any = ["*".to_owned()];
    for group in if set.has_any_group() { &any } else { &set.api_groups[..] } {
        let is_group = group.is_empty() || group == "*" || names::is_subdomain(group);
        let more = if set.has_any_kind() { any.to_vec() } else { guesses(set, group, served) };
        resources.extend(more.into_iter().filter(|_| is_group).map(|name| (group.clone(), name)));
    }
    resources
}

/// The likely plurals of the kinds that a definition may yet add to a group. With these registered,
/// the first objects of a new kind do not have to wait for discovery.
fn guesses(set: &KindSet, group: &str, served: &Resources) -> Vec<String> {
    let is_custom = group == "*" || group.contains('.');
    let is_known = |kind: &str| {
        let mut endpoints = served.endpoints.iter();
        endpoints.any(|it| it.object_kind == kind && (group == "*" || it.resource.group == group))
    };
    let unknown = set.kinds.iter().filter(|kind| is_custom && !is_known(kind));
    let plurals = unknown.map(|kind| ResourceType::guess("", kind).plural);
    plurals.filter(|plural| names::is_subdomain(plural)).collect()
}
