//! Groups policies into as few webhooks as keeps their meaning.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    Entry, Key, Need,
    rules::{ByResource, Coverage},
    with_exemptions,
};
use crate::{
    Phase, Policy, fingerprint,
    matching::{Exemptions, Selector},
};

/// `needs` are in name order, and so are the entries' first policies.
pub(super) fn group(
    needs: &[Need<'_>],
    policies: &[Arc<Policy>],
    exemptions: &Exemptions,
) -> Vec<Entry> {
    let mut entries: Vec<(Entry, Coverage)> = Vec::new();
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
            Phase::Mutate => last_mutator.highest(&member.rules),
        };
        let alike = by_key.entry(hash.clone()).or_default();
        let candidates = &alike[alike.partition_point(|index| *index < earliest)..];
        let shared = candidates.iter().find(|index| entries[**index].1.can_take(&member.rules));
        let index = shared.copied().unwrap_or_else(|| {
            let number = namesakes.entry(hash[..8].to_owned()).or_default();
            entries.push((empty(key, hash, *number, *is_widened), Coverage::default()));
            *number += 1;
            alike.push(entries.len() - 1);
            entries.len() - 1
        });
        let (entry, coverage) = &mut entries[index];
        coverage.add(&member.rules);
        entry.timeout = entry.timeout.max(policy.timeout());
        entry.members.push(member.clone());
        if entry.key.phase == Phase::Mutate {
            last_mutator.change(&member.rules, |last| *last = index.max(*last));
        }
    }
    entries.into_iter().map(|(entry, _)| finish(entry, policies, exemptions)).collect()
}

/// Its id is the key's hash until it is finished.
fn empty(key: Key, hash: String, number: usize, is_widened: bool) -> Entry {
    Entry {
        name: format!("policies-{}-{number}", &hash[..8]),
        id: hash,
        key,
        members: Vec::new(),
        timeout: None,
        time_limit: None,
        is_widened,
    }
}

fn finish(mut entry: Entry, policies: &[Arc<Policy>], exemptions: &Exemptions) -> Entry {
    let names: Vec<&str> = entry.members.iter().map(|member| member.name.as_str()).collect();
    // The first release hashed its own name for the webhook, and its replicas must know the path.
    let released_name =
        entry.name.replace("policies", if entry.key.fails_closed { "fail" } else { "ignore" });
    entry.id = fingerprint(&(&entry.id, released_name, names));
    if entry.is_widened {
        let matchers = || entry.members.iter().map(|member| &policies[member.position].matcher);
        let namespaces = any_of(matchers().map(|matcher| &matcher.namespaces).collect());
        let objects = any_of(matchers().map(|matcher| &matcher.objects).collect());
        entry.key.namespaces = with_exemptions(&namespaces, exemptions);
        entry.key.objects = objects.requirements().to_vec();
    }
    entry
}

/// By halves, since each union copies all the values so far.
fn any_of(mut selectors: Vec<&Selector>) -> Selector {
    if selectors.len() <= 1 {
        return selectors.pop().cloned().unwrap_or_default();
    }
    let second_half = selectors.split_off(selectors.len() / 2);
    any_of(selectors).or(&any_of(second_half))
}
