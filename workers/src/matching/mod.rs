//! Whether a policy is for a request, as far as that can be said without CEL.

mod counted;
mod exemptions;
mod index;
pub mod kinds;
mod rules;

use std::sync::Arc;

use usher_cel::json::Json;
use usher_proto::matching::{MatchPolicy, MatchResources, Operation, Operator, Rule};

use self::kinds::{Glob, Gvk, KindMatcher};
pub use self::{
    counted::Counted,
    exemptions::{Exemptions, PatternError},
    rules::{CLUSTER_CRITICAL_RESOURCES, VersionMatch, listed, split_resource},
};
pub(crate) use self::{
    exemptions::OwnObjects,
    index::Index,
    rules::{API_SERVER_USER, check as check_rules, event_groups, exclusion_policy},
};
use crate::{
    admission::{Attributes, review::Resource},
    kubernetes::{
        Selector,
        field::{FieldError, FieldPath},
        names::NAME_LABEL,
        resources::ResourceType,
    },
};

/// Which requests a policy is for: its `matchConstraints` and `matchResources` together.
#[derive(Clone, Debug, Default)]
pub struct Matcher {
    pub constraints: RuleSet,
    pub match_resources: RuleSet,
    pub namespaces: Selector,
    pub objects: Selector,
    /// The second of two objectSelectors. Each may be met by the old object or by the new.
    pub(crate) more_objects: Selector,
    /// What decides in place of all the above, for a policy of Gatekeeper's.
    pub kinds: Option<Arc<KindMatcher>>,
}

/// The rules of a `matchConstraints` or a `matchResources`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RuleSet {
    /// The rules of which a request must match one. Empty means every request.
    pub include: Vec<Rule>,
    pub exclude: Vec<Rule>,
    pub policy: MatchPolicy,
}

impl RuleSet {
    pub(crate) fn excludes(&self, request: &Attributes<'_>) -> bool {
        self.exclude.iter().any(|rule| {
            let fit = |policy| rules::best_fit(std::slice::from_ref(rule), policy, request, true);
            fit(self.policy) != VersionMatch::No
                && fit(exclusion_policy(rule, self.policy)) != VersionMatch::No
        })
    }

    fn fit(&self, request: &Attributes<'_>, wildcards: bool) -> VersionMatch {
        if self.excludes(request) {
            VersionMatch::No
        } else if self.include.is_empty() {
            VersionMatch::Exact
        } else {
            rules::best_fit(&self.include, self.policy, request, wildcards)
        }
    }
}

impl Matcher {
    pub(crate) fn compile(
        constraints: Option<&MatchResources>,
        match_resources: Option<&MatchResources>,
    ) -> Result<Self, FieldError> {
        let (constraints, namespaces, objects) = parts(constraints, "matchConstraints")?;
        let (match_resources, more_namespaces, more_objects) =
            parts(match_resources, "matchResources")?;
        let namespaces = namespaces.and(more_namespaces);
        let (objects, more_objects) =
            if objects.is_empty() { (more_objects, objects) } else { (objects, more_objects) };
        Ok(Self { constraints, match_resources, namespaces, objects, more_objects, kinds: None })
    }

    /// Makes it match both creates and updates, whichever its rules name, and the resizing of a Pod.
    pub(crate) fn widen_to_writes(&mut self) {
        for rule in self.constraints.include.iter_mut().chain(&mut self.match_resources.include) {
            rule.operations = vec![Operation::Create, Operation::Update];
            if listed(&rule.api_groups, "") && rule.resources.iter().any(|name| name == "pods") {
                rule.resources.push("pods/resize".into());
            }
        }
    }

    /// The cluster-critical resources that its rules name outright.
    pub(crate) fn cluster_critical_resources(&self) -> impl Iterator<Item = &'static str> {
        let is_named = |(group, resource): &&(&str, &str)| {
            let rules = self.constraints.include.iter().filter(|it| listed(&it.api_groups, group));
            rules.flat_map(|rule| &rule.resources).any(|it| split_resource(it).0 == *resource)
        };
        CLUSTER_CRITICAL_RESOURCES.iter().filter(is_named).map(|(_, resource)| *resource)
    }

    /// Tests a request against the rules. `is_critical` says that the request is one that wildcards
    /// never match.
    pub(crate) fn fit(&self, request: &Attributes<'_>, is_critical: bool) -> VersionMatch {
        let named = || {
            !self.match_resources.include.is_empty()
                && self.match_resources.fit(request, false) != VersionMatch::No
        };
        match self.match_resources.fit(request, true) {
            VersionMatch::No => VersionMatch::No,
            _ => self.constraints.fit(request, !is_critical || named()),
        }
    }

    /// `Equivalent` if the request is for an Event that the API server would convert to the other
    /// group of Events, for these rules.
    pub(crate) fn fit_as_other_event(&self, request: &Attributes<'_>) -> VersionMatch {
        let Resource { group, name, .. } = request.resource;
        let is_event = name == "events" && rules::EVENT_GROUPS.contains(&group);
        let Some(other) = rules::EVENT_GROUPS.into_iter().find(|it| is_event && *it != group)
        else {
            return VersionMatch::No;
        };
        let converted =
            Attributes { resource: Resource { group: other, ..request.resource }, ..*request };
        self.fit(&converted, false).min(VersionMatch::Equivalent)
    }

    /// Whether its rules match the creation of some object of this resource, in this version.
    pub fn covers_creating(&self, resource: &ResourceType) -> bool {
        if let Some(kinds) = &self.kinds {
            return kinds.covers(Gvk::new(&resource.api_version(), &resource.kind));
        }
        let sent = Resource {
            group: &resource.group,
            version: &resource.version,
            name: &resource.plural,
            subresource: "",
        };
        let namespace = if resource.namespaced { "any" } else { "" };
        self.best_fit(Attributes::creating(sent, namespace, "", Json::null()))
            == VersionMatch::Exact
    }

    /// Whether its rules match the creation or the update of some object of a namespaced resource.
    pub(crate) fn covers_writing(&self, resource: Resource<'_>) -> bool {
        let creating = Attributes::creating(resource, "any", "", Json::null());
        let updating = Attributes { operation: Operation::Update, ..creating };
        [creating, updating].into_iter().any(|request| self.best_fit(request) != VersionMatch::No)
    }

    /// How well its rules fit a request, under the name that suits them best.
    fn best_fit(&self, request: Attributes<'_>) -> VersionMatch {
        let rules = self.constraints.include.iter().chain(&self.match_resources.include);
        let names = rules.flat_map(|rule| &rule.resource_names).map(String::as_str).chain([""]);
        let fits = names.map(|name| self.fit(&Attributes { name, ..request }, false));
        fits.max().unwrap_or(VersionMatch::No)
    }

    /// Whether it matches every request.
    pub(crate) fn is_empty(&self) -> bool {
        [&self.constraints, &self.match_resources]
            .iter()
            .all(|rules| rules.include.is_empty() && rules.exclude.is_empty())
            && self.namespaces.is_empty()
            && self.objects.is_empty()
    }

    pub(crate) fn selects_object(&self, request: &Attributes<'_>) -> bool {
        let is_met = |selector: &Selector| {
            // The options of a CONNECT have no metadata, and so match no selector.
            let by = |object: Json<'_>| {
                object.get("metadata").is_some() && selector.matches_object(object)
            };
            selector.is_empty() || by(request.object) || by(request.old_object)
        };
        is_met(&self.objects) && is_met(&self.more_objects)
    }

    pub(crate) fn selects_labels_of(&self, object: Json<'_>) -> bool {
        self.objects.matches_object(object) && self.more_objects.matches_object(object)
    }

    /// Whether the namespaceSelector matches the request. `namespace` is the stored Namespace, or
    /// null if it is unknown.
    pub(crate) fn selects_namespace(&self, request: &Attributes<'_>, namespace: Json<'_>) -> bool {
        if self.namespaces.is_empty() {
            return true;
        }
        let (described, name) = match request.operation {
            _ if request.is_namespaced() => (namespace, request.namespace),
            _ if !request.is_namespace() => return true,
            // Only a write to the Namespace itself is matched on its new labels.
            Operation::Delete => (request.old_object, request.name),
            _ if !request.resource.subresource.is_empty() => (request.old_object, request.name),
            _ => (request.object, request.name),
        };
        let labels = described.at(&["metadata", "labels"]);
        self.namespaces.matches(|key| match key {
            NAME_LABEL => Some(name),
            _ => labels.get(key).and_then(Json::as_str),
        })
    }

    /// The `plural.group` of each resource that it names and that may have a
    /// CustomResourceDefinition.
    pub(crate) fn custom_resources(&self) -> impl Iterator<Item = String> {
        self.constraints.include.iter().flat_map(|rule| {
            let plurals = rule
                .resources
                .iter()
                .map(|pattern| split_resource(pattern).0)
                .filter(|name| *name != "*");
            plurals.flat_map(|plural| {
                rule.api_groups
                    .iter()
                    .filter(|group| group.contains('.'))
                    .map(move |group| format!("{plural}.{group}"))
            })
        })
    }

    /// Whether its namespaceSelector leaves this namespace out, whatever its labels.
    pub fn rules_out_by_name(&self, namespace: &str) -> bool {
        let mut on_name = self.namespaces.requirements().iter().filter(|it| it.key == NAME_LABEL);
        on_name.any(|requirement| {
            let is_listed = requirement.values.iter().any(|name| name == namespace);
            requirement.operator == if is_listed { Operator::NotIn } else { Operator::In }
        })
    }

    /// Whether the namespace's name alone is not enough to match on.
    pub fn reads_namespace_labels(&self) -> bool {
        self.namespaces.requirements().iter().any(|requirement| requirement.key != NAME_LABEL)
    }
}

fn parts(
    spec: Option<&MatchResources>,
    field: &str,
) -> Result<(RuleSet, Selector, Selector), FieldError> {
    let Some(spec) = spec else { return Ok(Default::default()) };
    let at = FieldPath::spec().field(field);
    rules::check(&spec.resource_rules, &at.field("resourceRules"))?;
    rules::check(&spec.exclude_resource_rules, &at.field("excludeResourceRules"))?;
    let mut rules = RuleSet {
        include: spec.resource_rules.clone(),
        exclude: spec.exclude_resource_rules.clone(),
        policy: spec.match_policy.unwrap_or_default(),
    };
    if rules.policy == MatchPolicy::Equivalent {
        rules
            .exclude
            .extend(spec.exclude_resource_rules.iter().filter_map(rules::equivalent_for_events));
    }
    Ok((
        rules,
        Selector::compile(spec.namespace_selector.as_ref(), &at.field("namespaceSelector"))?,
        Selector::compile(spec.object_selector.as_ref(), &at.field("objectSelector"))?,
    ))
}
