//! A write has 34 seconds, and fails when they are spent even if every webhook fails open.
//! Mutating webhooks are called one after another, and then the validating ones together.

use std::{collections::BTreeMap, time::Duration};

use usher_proto::{matching::Rule, policy::ReinvocationPolicy};

use super::{Entry, Need, rules::ByResource};
use crate::{Phase, matching::Exemptions};

/// For all of the webhooks that fail open. The rest is left for the write itself.
const SECONDS: usize = 30;
/// With more calls in a row, each would get less than five seconds.
const UNCROWDED_CALLS: usize = 5;

/// Lets the mutators that fail open share webhooks whatever their selectors, where there are too
/// many for one resource. That only sends Usher more. True if there were any.
pub(super) fn widen_crowded(
    entries: &[Entry],
    needs: &mut [Need<'_>],
    exemptions: &Exemptions,
) -> bool {
    let mut calls = ByResource::default();
    for entry in entries.iter().filter(|entry| is_open(entry, Phase::Mutate)) {
        calls.change(rules(entry), |calls| *calls += calls_to(entry));
    }
    let crowded = needs.iter_mut().filter(|Need { key, member, .. }| {
        key.phase == Phase::Mutate
            && !key.fails_closed
            && calls.total(&member.rules) > UNCROWDED_CALLS
    });
    let mut any = false;
    for need in crowded {
        need.key.namespaces = exemptions.requirements().collect();
        need.key.objects.clear();
        need.is_widened = true;
        any = true;
    }
    any
}

/// Gives each webhook that fails open its share of the time. One whose share would be less than a
/// second is left out.
pub(super) fn share_out(entries: &mut Vec<Entry>, left_out: &mut BTreeMap<usize, String>) {
    let mut mutating = ByResource::default();
    entries.retain(|entry| {
        if !is_open(entry, Phase::Mutate) {
            return true;
        }
        let fits = mutating.total(rules(entry)) + calls_to(entry) < SECONDS;
        if fits {
            mutating.change(rules(entry), |calls| *calls += calls_to(entry));
        } else {
            left_out.extend(entry.members.iter().map(|member| (member.position, too_many())));
        }
        fits
    });
    let mut validating = ByResource::default();
    for entry in entries.iter().filter(|entry| is_open(entry, Phase::Validate)) {
        validating.change(rules(entry), |any| *any = 1);
    }
    for entry in entries.iter_mut().filter(|entry| !entry.key.fails_closed) {
        let calls = mutating.total(rules(entry)) + validating.highest(rules(entry));
        entry.time_limit = Some(Duration::from_secs((SECONDS / calls.max(1)) as u64));
    }
}

fn too_many() -> String {
    "so many webhooks that fail open come before its own that they would use up a write's time; \
     name the mutators that fail open so that they follow one another, and give them one reinvocationPolicy"
        .into()
}

fn is_open(entry: &Entry, phase: Phase) -> bool {
    entry.key.phase == phase && !entry.key.fails_closed
}

fn calls_to(entry: &Entry) -> usize {
    if entry.key.reinvocation == ReinvocationPolicy::IfNeeded { 2 } else { 1 }
}

fn rules(entry: &Entry) -> impl Iterator<Item = &Rule> {
    entry.members.iter().flat_map(|member| &member.rules)
}
