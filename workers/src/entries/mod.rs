//! Derives webhook entries from policies, so that with every replica dead the API server refuses
//! only what a policy that fails closed would have matched.

mod conditions;
mod rules;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::Serialize;
use usher_proto::{
    matching::{MatchPolicy, Requirement, Rule},
    policy::ReinvocationPolicy,
};

use crate::{Phase, Policy, fingerprint, matching::Exemptions};

/// What policies must agree on to share an entry.
#[derive(Clone, Debug, Serialize)]
pub struct Key {
    pub phase: Phase,
    pub fails_closed: bool,
    pub namespaces: Vec<Requirement>,
    pub objects: Vec<Requirement>,
    pub match_policy: MatchPolicy,
    pub reinvocation: ReinvocationPolicy,
    pub conditions: Vec<String>,
}

#[derive(Debug)]
pub struct Entry {
    /// Changes with the key and with the policies' names.
    pub id: String,
    /// Stays when policies come and go, since the API server labels its metrics with it.
    pub name: String,
    pub key: Key,
    pub rules: Vec<Rule>,
    /// The longest that any of its policies asks for.
    pub timeout: Option<Duration>,
    pub positions: Vec<usize>,
}

/// In the order of each entry's first policy, which keeps mutators in name order where it can.
pub(crate) fn derive(policies: &[Arc<Policy>], exemptions: &Exemptions) -> Vec<Entry> {
    let mut by_key: BTreeMap<String, Vec<Entry>> = BTreeMap::new();
    for (position, policy) in policies.iter().enumerate() {
        for phase in
            [Phase::Validate, Phase::Mutate].into_iter().filter(|phase| policy.runs_in(*phase))
        {
            let rules = rules::of(&policy.matcher, exemptions);
            let rules = if phase == Phase::Mutate && policy.images().is_some() {
                rules::within(&rules, &crate::images::pod_rule())
            } else {
                rules
            };
            if rules.is_empty() {
                continue;
            }
            let key = key(policy, phase, &rules, exemptions);
            let hash = fingerprint(&key);
            let entries = by_key.entry(hash.clone()).or_default();
            let at = entries
                .iter()
                .position(|entry| !rules::differ_in_version(&entry.rules, &rules))
                .unwrap_or(entries.len());
            if at == entries.len() {
                let name = format!(
                    "{}-{}-{at}",
                    if key.fails_closed { "fail" } else { "ignore" },
                    &hash[..8]
                );
                entries.push(Entry {
                    id: hash,
                    name,
                    key,
                    rules: Vec::new(),
                    timeout: None,
                    positions: Vec::new(),
                });
            }
            let entry = &mut entries[at];
            rules::extend(&mut entry.rules, rules);
            entry.timeout = entry.timeout.max(policy.timeout());
            entry.positions.push(position);
        }
    }
    let mut entries: Vec<Entry> = by_key.into_values().flatten().collect();
    for entry in &mut entries {
        let names: Vec<&str> =
            entry.positions.iter().map(|position| policies[*position].name.as_str()).collect();
        entry.id = fingerprint(&(&entry.id, &entry.name, names));
    }
    entries.sort_by_key(|entry| entry.positions.first().copied());
    entries
}

fn key(policy: &Policy, phase: Phase, rules: &[Rule], exemptions: &Exemptions) -> Key {
    let matcher = &policy.matcher;
    Key {
        phase,
        fails_closed: policy.fails_closed(),
        namespaces: matcher
            .namespaces
            .requirements()
            .iter()
            .cloned()
            .chain(exemptions.requirements())
            .collect(),
        objects: matcher.objects.requirements().to_vec(),
        match_policy: matcher.constraints.policy,
        reinvocation: policy.reinvocation().filter(|_| phase == Phase::Mutate).unwrap_or_default(),
        conditions: conditions::of(policy, rules, exemptions),
    }
}
