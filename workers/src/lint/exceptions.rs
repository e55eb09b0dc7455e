//! Exceptions that lift less than they say.

use std::sync::Arc;

use usher_proto::duration::GoDuration;

use crate::{
    admission::review::Resource,
    kubernetes::{
        field::{FieldPath, closest, did_you_mean, suggest},
        resources::Resources,
    },
    matching::{listed, split_resource},
    policy::{Exception, Lint, Policy, Warning},
};

const PODS: Resource<'_> = Resource { group: "", version: "v1", name: "pods", subresource: "" };

pub(super) fn mistakes(
    exception: &Exception,
    policies: &[Arc<Policy>],
    other_policies: Option<&[&str]>,
    resources: &Resources,
) -> Vec<Warning> {
    let mut warnings = beyond_its_namespace(exception, resources);
    let mut named = Vec::new();
    let mut knows_all = true;
    for (index, name) in exception.policy_names.iter().enumerate() {
        let at = FieldPath::spec().field("policyNames").item(index);
        if let Some(policy) = policies.iter().find(|policy| policy.name == *name) {
            warnings.extend(not_allowed(exception, policy, &at));
            named.push(policy.as_ref());
            continue;
        }
        knows_all = false;
        if let Some(others) = other_policies.filter(|others| !others.contains(&name.as_str())) {
            let names = policies.iter().map(|policy| policy.name.as_str());
            let names = Vec::from_iter(names.chain(others.iter().copied()));
            let message =
                format!("there is no policy {name:?}{}", did_you_mean(closest(name, &names)));
            warnings.push(Warning::at(&at, Lint::NoSuchPolicy, message));
        }
    }
    if knows_all {
        warnings.extend(unknown_validations(exception, &named));
    }
    warnings.extend(pods_not_included(exception, &named));
    warnings
}

/// The warning for a cluster-scoped exception that singles out some Pods or workloads, in every
/// namespace. kubectl drops its `metadata.namespace`, so at admission only this shows that it had one.
pub fn may_have_lost_namespace(exception: &Exception) -> Option<Warning> {
    let Exception { matcher, conditions, .. } = exception;
    let has_names =
        matcher.match_resources.include.iter().any(|rule| !rule.resource_names.is_empty());
    let is_suspect = exception.namespace().is_none()
        && matcher.namespaces.is_empty()
        && conditions.expressions().is_empty()
        && (has_names || !matcher.objects.is_empty())
        && (matcher.covers_writing(PODS) || exception.covers_workloads());
    is_suspect.then(|| {
        let message = "holds in every namespace, whatever its metadata.namespace; to confine it, \
                       give it a namespaceSelector or make it a NamespacedAdmissionException";
        Warning::new(Lint::IgnoredNamespace, message)
    })
}

fn not_allowed(exception: &Exception, policy: &Policy, at: &FieldPath) -> Option<Warning> {
    let name = &policy.name;
    let end = match exception.allowed_end(policy) {
        Ok(end) => jiff::Timestamp::try_from(end).ok().filter(|_| end < exception.expires_at)?,
        Err(why) => {
            let message = format!(
                "the policy {name} {why}; ask the cluster's admins for an AdmissionException"
            );
            return Some(Warning::at(at, Lint::NotAllowed, message));
        }
    };
    let longest = GoDuration(policy.max_exception_duration?);
    let message = format!(
        "the policy {name} lets an exception last {longest} from its creation, which is until {end:.0}"
    );
    Some(Warning::at(&FieldPath::spec().field("expiresAt"), Lint::NotAllowed, message))
}

fn unknown_validations(exception: &Exception, policies: &[&Policy]) -> Vec<Warning> {
    let known = Vec::from_iter(policies.iter().flat_map(|policy| policy.validation_names()));
    let listed = exception.validation_names.iter().enumerate();
    let warning = |(index, name): (usize, &String)| {
        let hint = if known.is_empty() { "they name none".into() } else { suggest(name, &known) };
        let message = format!("its policies have no validation {name:?}; {hint}");
        Warning::at(
            &FieldPath::spec().field("validationNames").item(index),
            Lint::NoSuchValidation,
            message,
        )
    };
    listed.filter(|(_, name)| !known.contains(&name.as_str())).map(warning).collect()
}

fn pods_not_included(exception: &Exception, policies: &[&Policy]) -> Option<Warning> {
    let is_for_workloads_alone = exception.covers_workloads()
        && !exception.includes_pods
        && !exception.matcher.covers_writing(PODS);
    let on_pods =
        policies.iter().find(|it| is_for_workloads_alone && it.matcher.covers_writing(PODS))?;
    let message = format!(
        "covers workloads, and {} still judges their Pods; set includePods: true to cover those too",
        on_pods.name
    );
    Some(Warning::new(Lint::PodsNotIncluded, message))
}

/// The warnings for what a namespaced exception names outside its namespace.
fn beyond_its_namespace(exception: &Exception, resources: &Resources) -> Vec<Warning> {
    let Some(namespace) = exception.namespace() else { return Vec::new() };
    let at = FieldPath::spec().field("matchResources");
    let warning = |at: FieldPath, what: String| {
        let message =
            format!("{what}, and the exception covers only what is in the namespace {namespace}");
        Warning::at(&at, Lint::NotAllowed, message)
    };
    let mut warnings = Vec::new();
    if exception.matcher.rules_out_by_name(namespace) {
        warnings.push(warning(at.field("namespaceSelector"), "selects other namespaces".into()));
    }
    for (index, rule) in exception.matcher.match_resources.include.iter().enumerate() {
        let mut in_groups = resources
            .endpoints
            .iter()
            .map(|endpoint| &endpoint.resource)
            .filter(|it| listed(&rule.api_groups, &it.group));
        let is_named =
            |plural: &str| rule.resources.iter().any(|it| split_resource(it).0 == plural);
        if let Some(resource) = in_groups.find(|it| !it.namespaced && is_named(&it.plural)) {
            let what = format!("{} are cluster-scoped", resource.plural);
            warnings.push(warning(at.field("resourceRules").item(index), what));
        }
    }
    warnings
}
