//! A policy's own match conditions, as the API server evaluates them for its webhook.
//!
//! There, a false condition outranks one that fails, and one that fails refuses the request before
//! Usher hears of it. So a condition that may fail is registered only if nothing that Usher alone
//! knows could have switched the policy off.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::json;
use usher_cel::InputName;
use usher_proto::matching::{Operation, Rule, RuleScope};

use super::{
    Member, Need,
    conditions::{MAX_CONDITIONS, NAMESPACE},
};
use crate::{
    admission::Phase,
    kubernetes::resources::is_built_in_and_namespaced,
    matching::split_resource,
    policy::{Exception, Policy, expression::Expression},
    runtime::fingerprint,
};

/// The API server quotes a failing expression, comments and all, and says nothing else of its source.
const NAMES_COMMENT: &str = "// A match condition of the Usher policy ";
const MAX_NAMES: usize = 10;
const MAX_EXCEPTED_NAMESPACES: usize = 500;
/// How many webhooks the same requests may have before their conditions are pooled. Past that, the
/// calls cost more than an unreadable condition.
const MAX_UNPOOLED: usize = 8;
/// The most policies in a pool: well within Kubernetes' limits on the length, depth and cost of one
/// expression.
const POOL_SIZE: usize = 32;
const MAX_POOLED_BYTES: usize = 2048;

#[derive(Clone, Debug)]
pub(super) struct Guard {
    pub(super) expression: String,
    may_fail: bool,
}

/// The policy's own conditions that can be registered. `taken` is the number of conditions that the
/// webhook has already.
pub(super) fn of(
    policy: &Policy,
    phase: Phase,
    rules: &[Rule],
    exceptions: &[Arc<Exception>],
    taken: usize,
) -> Vec<Guard> {
    if !policy.enforcement.fails_closed() {
        return Vec::new();
    }
    let portable =
        policy.conditions.expressions().iter().filter(|condition| is_portable(condition));
    let mut guards: Vec<Guard> = portable
        .take(MAX_CONDITIONS.saturating_sub(taken))
        .map(|condition| Guard {
            expression: condition.source.trim().to_owned(),
            may_fail: (condition.program.required_fields())
                .is_none_or(|mut fields| !fields.all(|field| is_present(field, phase, rules))),
        })
        .collect();
    let is_whole = guards.len() == policy.conditions.expressions().len()
        && policy.own_exceptions.is_empty()
        && policy.params.as_ref().is_none_or(|params| params.are_required);
    match excepted_namespaces(exceptions).filter(|_| is_whole) {
        None => guards.retain(|guard| !guard.may_fail),
        Some(names) if names.is_empty() => {}
        Some(names) => {
            for guard in guards.iter_mut().filter(|guard| guard.may_fail) {
                guard.expression =
                    format!("{NAMESPACE} in {} || (\n{}\n)", json!(names), guard.expression);
            }
        }
    }
    guards
}

fn is_portable(Expression { program, .. }: &Expression) -> bool {
    program.is_portable()
        && !program.reads(InputName::Params)
        && !program.reads(InputName::NamespaceObject)
}

/// The namespaces that the exceptions name. `None` if they may apply anywhere.
fn excepted_namespaces(exceptions: &[Arc<Exception>]) -> Option<Vec<&String>> {
    let lists: Option<Vec<_>> = exceptions.iter().map(|exception| exception.namespaces()).collect();
    let mut names: Vec<&String> = lists?.into_iter().flatten().collect();
    names.sort();
    names.dedup();
    (names.len() <= MAX_EXCEPTED_NAMESPACES).then_some(names)
}

/// Whether every request that the rules match has this field.
fn is_present(field: &str, phase: Phase, rules: &[Rule]) -> bool {
    use Operation::{Create, Delete, Update};
    let only = |allowed: &[Operation]| {
        rules.iter().flat_map(|rule| &rule.operations).all(|operation| allowed.contains(operation))
    };
    // A name is generated between the two phases.
    let is_named = || only(&[Update]) || (phase == Phase::Validate && only(&[Create, Update]));
    match field {
        "request.operation" | "request.dryRun" => true,
        "request.userInfo" | "request.userInfo.username" | "request.userInfo.groups" => true,
        "request.kind" | "request.kind.group" | "request.kind.version" | "request.kind.kind" => {
            true
        }
        "request.resource" | "request.resource.group" | "request.resource.version" => true,
        "request.resource.resource" => true,
        "request.name" | "object.metadata.name" => is_named(),
        "request.namespace" => rules.iter().all(is_namespaced),
        "object.metadata" | "object.kind" | "object.apiVersion" => only(&[Create, Update]),
        "object.metadata.namespace" => only(&[Create, Update]) && rules.iter().all(is_namespaced),
        "oldObject.metadata" | "oldObject.metadata.name" => only(&[Update, Delete]),
        _ => false,
    }
}

fn is_namespaced(rule: &Rule) -> bool {
    let is_built_in = |group: &String| {
        rule.resources.iter().all(|name| is_built_in_and_namespaced(group, split_resource(name).0))
    };
    rule.scope == Some(RuleScope::Namespaced) || rule.api_groups.iter().all(is_built_in)
}

/// Lets validating policies that differ only in conditions that cannot fail share webhooks, under
/// one condition that holds when any policy's do.
pub(super) fn pool(needs: &mut [Need<'_>]) {
    let mut alike = BTreeMap::<String, BTreeMap<String, Vec<usize>>>::new();
    for (index, Need { key, member, .. }) in needs.iter().enumerate() {
        if key.phase != Phase::Validate || member.guards.iter().any(|guard| guard.may_fail) {
            continue;
        }
        let terms = member.guards.iter().map(|guard| format!("(\n{}\n)", guard.expression));
        let all = terms.collect::<Vec<_>>().join(" && ");
        if (1..=MAX_POOLED_BYTES).contains(&all.len()) {
            let group = alike.entry(fingerprint(&(key, &*member.rules))).or_default();
            group.entry(all).or_default().push(index);
        }
    }
    for group in alike.into_values().filter(|group| group.len() > MAX_UNPOOLED) {
        for pool in Vec::from_iter(group).chunks(POOL_SIZE) {
            let alternatives: Vec<&str> = pool.iter().map(|(all, _)| all.as_str()).collect();
            let guard = Guard { expression: alternatives.join(" || "), may_fail: false };
            for index in pool.iter().flat_map(|(_, indices)| indices) {
                needs[*index].member.guards = vec![guard.clone()];
            }
        }
    }
}

/// The conditions to store. Those that may fail name their policies, and go if any other has to.
pub(super) fn render(
    conditions: &[String],
    members: &[&Member],
    refused: &[String],
) -> Vec<String> {
    let is_whole = !conditions.iter().any(|condition| refused.contains(condition));
    let render = |condition: &String| {
        let may_fail = |guard: &Guard| guard.may_fail && guard.expression == *condition;
        let at_fault = members.iter().filter(|member| member.guards.iter().any(may_fail));
        let names: Vec<&str> = at_fault.map(|member| member.name.as_str()).collect();
        if names.is_empty() {
            return Some(condition.clone());
        }
        let more = if names.len() > MAX_NAMES { " and more" } else { "" };
        let names = names[..names.len().min(MAX_NAMES)].join(", ");
        is_whole.then(|| format!("{NAMES_COMMENT}{names}{more}\n{condition}"))
    };
    conditions.iter().filter(|condition| !refused.contains(condition)).filter_map(render).collect()
}

/// A stored condition as it was before it was rendered.
pub fn without_policy_names(condition: &str) -> &str {
    let commented = condition.strip_prefix(NAMES_COMMENT).and_then(|rest| rest.split_once('\n'));
    commented.map_or(condition, |(_, expression)| expression)
}
