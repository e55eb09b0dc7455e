//! Groups policies into as few webhooks as keeps their meaning.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    Key, Need, Webhook,
    rules::{ByResource, Coverage},
    with_exemptions,
};
use crate::{
    admission::Phase, kubernetes::Selector, matching::Exemptions, policy::Policy,
    runtime::fingerprint,
};

/// Groups policies into webhooks. `needs` are in name order, and so are the webhooks' first
/// policies.
pub(super) fn group(
    needs: &[Need<'_>],
    policies: &[Arc<Policy>],
    exemptions: &Exemptions,
) -> Vec<Webhook> {
    let mut webhooks: Vec<(Webhook, Coverage)> = Vec::new();
    let mut by_key = HashMap::<String, Vec<usize>>::default();
    let mut namesakes = HashMap::<String, usize>::default();
    let mut last_mutator = ByResource::default();
    for Need { policy, key, member, is_widened } in needs {
        let mut key = key.clone();
        key.conditions.extend(member.guards.iter().map(|guard| guard.expression.clone()));
        let hash = if *is_widened { fingerprint(&(&key, "widened")) } else { fingerprint(&key) };
        // A mutator must not move ahead of one that precedes it by name and may see the same object.
        let earliest = match key.phase {
            Phase::Validate => 0,
            Phase::Mutate => last_mutator.highest(member.rules.iter()),
        };
        let alike = by_key.entry(hash.clone()).or_default();
        let candidates = &alike[alike.partition_point(|index| *index < earliest)..];
        let shared = candidates.iter().find(|index| webhooks[**index].1.can_take(&member.rules));
        let index = shared.copied().unwrap_or_else(|| {
            let number = namesakes.entry(hash[..8].to_owned()).or_default();
            webhooks.push((empty(key, hash, *number, *is_widened), Coverage::default()));
            *number += 1;
            alike.push(webhooks.len() - 1);
            webhooks.len() - 1
        });
        let (webhook, coverage) = &mut webhooks[index];
        coverage.add(&member.rules);
        webhook.timeout = webhook.timeout.max(policy.enforcement.timeout);
        webhook.members.push(member.clone());
        if webhook.key.phase == Phase::Mutate {
            last_mutator.change(member.rules.iter(), |last| *last = index.max(*last));
        }
    }
    webhooks.into_iter().map(|(webhook, _)| finish(webhook, policies, exemptions)).collect()
}

/// A webhook with no policies. Its id is the key's hash until it is finished.
fn empty(key: Key, hash: String, number: usize, is_widened: bool) -> Webhook {
    Webhook {
        name: format!("policies-{}-{number}", &hash[..8]),
        id: hash,
        key,
        members: Vec::new(),
        timeout: None,
        time_limit: None,
        is_widened,
    }
}

fn finish(mut webhook: Webhook, policies: &[Arc<Policy>], exemptions: &Exemptions) -> Webhook {
    let names: Vec<&str> = webhook.members.iter().map(|member| member.name.as_str()).collect();
    // The first release hashed its own name for the webhook, and its replicas must know the path.
    let released_name =
        webhook.name.replace("policies", if webhook.key.fails_closed { "fail" } else { "ignore" });
    webhook.id = fingerprint(&(&webhook.id, released_name, names));
    if webhook.is_widened {
        let matchers = || webhook.members.iter().map(|member| &policies[member.position].matcher);
        let namespaces = any_of(matchers().map(|matcher| &matcher.namespaces).collect());
        let objects = any_of(matchers().map(|matcher| &matcher.objects).collect());
        webhook.key.namespaces = with_exemptions(&namespaces, exemptions);
        // A Pod's labels are not its workload's.
        if webhook.key.workloads.is_none() {
            webhook.key.objects = objects.requirements().to_vec();
        }
    }
    webhook
}

/// A selector that matches what any of these does. It is made by halves, since each union copies
/// all the values so far.
fn any_of(mut selectors: Vec<&Selector>) -> Selector {
    if selectors.len() <= 1 {
        return selectors.pop().cloned().unwrap_or_default();
    }
    let second_half = selectors.split_off(selectors.len() / 2);
    any_of(selectors).or(&any_of(second_half))
}
