//! A write has 34 seconds, and fails when they are spent even if every webhook fails open.
//! Mutating webhooks are called one after another, and then the validating ones together.

use std::{collections::BTreeMap, time::Duration};

use usher_proto::{matching::Rule, policy::ReinvocationPolicy};

use super::{Need, Webhook, rules::ByResource};
use crate::{admission::Phase, matching::Exemptions};

/// The seconds that all the fail-open webhooks share. The rest is left for the write itself.
const SECONDS: usize = 30;
/// The most fail-open calls in a row. With more, each would get less than five seconds.
const UNCROWDED_CALLS: usize = 5;

/// Lets the mutators that fail open share webhooks whatever their selectors, where there are too
/// many for one resource. That only sends Usher more. True if there were any.
pub(super) fn widen_crowded(
    webhooks: &[Webhook],
    needs: &mut [Need<'_>],
    exemptions: &Exemptions,
) -> bool {
    let mut calls = ByResource::default();
    for webhook in webhooks.iter().filter(|webhook| is_open(webhook, Phase::Mutate)) {
        calls.change(rules(webhook), |calls| *calls += calls_to(webhook));
    }
    let crowded = needs.iter_mut().filter(|Need { key, member, .. }| {
        key.phase == Phase::Mutate
            && !key.fails_closed
            && calls.total(member.rules.iter()) > UNCROWDED_CALLS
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
pub(super) fn share_out(webhooks: &mut Vec<Webhook>, left_out: &mut BTreeMap<usize, String>) {
    let mut mutating = ByResource::default();
    webhooks.retain(|webhook| {
        if !is_open(webhook, Phase::Mutate) {
            return true;
        }
        let fits = mutating.total(rules(webhook)) + calls_to(webhook) < SECONDS;
        if fits {
            mutating.change(rules(webhook), |calls| *calls += calls_to(webhook));
        } else {
            left_out.extend(webhook.members.iter().map(|member| (member.position, too_many())));
        }
        fits
    });
    let mut validating = ByResource::default();
    for webhook in webhooks.iter().filter(|webhook| is_open(webhook, Phase::Validate)) {
        validating.change(rules(webhook), |any| *any = 1);
    }
    for webhook in webhooks.iter_mut().filter(|webhook| !webhook.key.fails_closed) {
        let calls = mutating.total(rules(webhook)) + validating.highest(rules(webhook));
        webhook.time_limit = Some(Duration::from_secs((SECONDS / calls.max(1)) as u64));
    }
}

fn too_many() -> String {
    "so many webhooks that fail open come before its own that they would use up a write's time; \
     name the mutators that fail open so that they follow one another, and give them one reinvocationPolicy"
        .into()
}

fn is_open(webhook: &Webhook, phase: Phase) -> bool {
    webhook.key.phase == phase && !webhook.key.fails_closed
}

fn calls_to(webhook: &Webhook) -> usize {
    if webhook.key.reinvocation == ReinvocationPolicy::IfNeeded { 2 } else { 1 }
}

fn rules(webhook: &Webhook) -> impl Iterator<Item = &Rule> {
    webhook.members.iter().flat_map(|member| member.rules.iter())
}
