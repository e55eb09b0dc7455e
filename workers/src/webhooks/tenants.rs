//! The webhooks of namespaced policies. Their authors are not trusted, so nothing that they write
//! reaches a webhook but its resource and operation: one webhook serves every namespace that has a
//! policy for those. Their number does not grow with the namespaces, and none is sent a request from
//! a namespace that has not asked for it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use usher_proto::{
    matching::{MatchPolicy, Operation, Operator, Requirement, Rule, RuleScope},
    policy::ReinvocationPolicy,
};

use super::{Key, Member, Webhook, conditions};
use crate::{
    admission::Phase, kubernetes::names::NAME_LABEL, matching::Exemptions, policy::Policy,
    runtime::fingerprint,
};

/// What the policies of one webhook have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
struct Shared<'a> {
    phase: Phase,
    fails_closed: bool,
    is_reinvoked: bool,
    group: &'a str,
    resource: &'a str,
    /// Only one that fails closed needs to be so narrow. The others count against a write's time.
    operation: Option<&'static str>,
}

#[derive(Default)]
struct Members<'a> {
    namespaces: BTreeSet<&'a str>,
    /// The operations of each policy, by its position.
    operations: BTreeMap<usize, Vec<Operation>>,
}

/// The webhooks, which come after all others.
pub(super) fn webhooks(policies: &[Arc<Policy>], exemptions: &Exemptions) -> Vec<Webhook> {
    let mut all = BTreeMap::<Shared<'_>, Members<'_>>::new();
    for (position, policy) in policies.iter().enumerate().filter(|(_, it)| it.is_for_admission) {
        let Some(namespace) = &policy.tenant else { continue };
        for (shared, operation) in parts_of(policy) {
            let members = all.entry(shared).or_default();
            members.namespaces.insert(namespace);
            let operations = members.operations.entry(position).or_default();
            operations.extend((!operations.contains(&operation)).then_some(operation));
        }
    }
    all.into_iter()
        .map(|(shared, members)| webhook(&shared, members, policies, exemptions))
        .collect()
}

/// Each resource and operation that a policy is for.
fn parts_of(policy: &Policy) -> Vec<(Shared<'_>, Operation)> {
    use Operation::{Any, Connect, Create, Delete, Update};
    let phase = if policy.runs_in(Phase::Mutate) { Phase::Mutate } else { Phase::Validate };
    let fails_closed = policy.enforcement.fails_closed();
    let is_reinvoked = policy.enforcement.reinvocation == ReinvocationPolicy::IfNeeded;
    let mut parts = Vec::new();
    for rule in &policy.matcher.constraints.include {
        let is_wanted = |operation: &Operation| {
            (rule.operations.contains(operation) || rule.operations.contains(&Any))
                && (phase, *operation) != (Phase::Mutate, Delete)
        };
        for operation in [Create, Update, Delete, Connect].into_iter().filter(is_wanted) {
            for (group, resource) in rule.api_groups.iter().zip(&rule.resources) {
                let own = fails_closed.then(|| operation.as_str());
                let shared =
                    Shared { phase, fails_closed, is_reinvoked, group, resource, operation: own };
                parts.push((shared, operation));
            }
        }
    }
    parts
}

fn webhook(
    shared: &Shared<'_>,
    Members { namespaces, operations }: Members<'_>,
    policies: &[Arc<Policy>],
    exemptions: &Exemptions,
) -> Webhook {
    let member = |(position, operations): (usize, Vec<Operation>)| {
        let rule = |operation| Rule {
            api_groups: vec![shared.group.into()],
            api_versions: vec!["*".into()],
            operations: vec![operation],
            resources: vec![shared.resource.into()],
            resource_names: Vec::new(),
            scope: Some(RuleScope::Namespaced),
        };
        let rules = operations.into_iter().map(rule).collect();
        Member { position, name: policies[position].name.clone(), rules, guards: Vec::new() }
    };
    let listed = Requirement {
        key: NAME_LABEL.into(),
        operator: Operator::In,
        values: namespaces.into_iter().map(String::from).collect(),
    };
    let key = Key {
        phase: shared.phase,
        fails_closed: shared.fails_closed,
        namespaces: [listed].into_iter().chain(exemptions.requirements()).collect(),
        objects: Vec::new(),
        match_policy: MatchPolicy::Equivalent,
        reinvocation: match shared.is_reinvoked {
            true => ReinvocationPolicy::IfNeeded,
            false => ReinvocationPolicy::Never,
        },
        conditions: Vec::from_iter(conditions::of_prefixes(exemptions)),
        later_exemption: None,
        workloads: None,
    };
    // The path stays as policies come and go, so that one namespace's changes are nothing to another.
    let id = fingerprint(shared);
    Webhook {
        name: format!("namespaced-{}", &id[..8]),
        id,
        key,
        members: operations.into_iter().map(member).collect(),
        timeout: None,
        time_limit: None,
        is_widened: true,
    }
}
