//! The webhooks that are sent workloads, for the policies on their Pods. All policies under
//! `workloads: Warn` share one, which fails open and is given little time.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use usher_proto::{
    matching::{MatchPolicy, Rule},
    policy::{ReinvocationPolicy, Workloads},
};

use super::{Key, Member, Need, Webhook, conditions, with_exemptions};
use crate::{
    admission::{Phase, workloads},
    matching::Exemptions,
    policy::Policy,
};

/// The longest that a write waits for warnings, even if Usher hangs.
const WARNING_TIME: Duration = Duration::from_secs(2);

/// What the policies that judge templates need, but for those that are `left_out` altogether.
pub(super) fn needs<'a>(
    policies: &'a [Arc<Policy>],
    left_out: &BTreeMap<usize, String>,
    exemptions: &Exemptions,
) -> Vec<Need<'a>> {
    let rules: Arc<[Rule]> = workloads::rules().into();
    let conditions = Vec::from_iter(
        conditions::of_prefixes(exemptions).into_iter().chain(workloads::match_conditions()),
    );
    let need = |(position, policy): (usize, &'a Arc<Policy>)| {
        let fails_closed = policy.fails_closed_on_workloads();
        let key = Key {
            phase: Phase::Validate,
            fails_closed,
            namespaces: match fails_closed {
                true => with_exemptions(&policy.matcher.namespaces, exemptions),
                false => exemptions.requirements().collect(),
            },
            objects: Vec::new(),
            match_policy: MatchPolicy::Equivalent,
            reinvocation: ReinvocationPolicy::Never,
            conditions: conditions.clone(),
            later_exemption: None,
            workloads: Some(if policy.enforces_on_workloads() {
                Workloads::Enforce
            } else {
                Workloads::Warn
            }),
        };
        let member = Member {
            position,
            name: policy.name.clone(),
            rules: rules.clone(),
            guards: Vec::new(),
        };
        Need { policy, key, member, is_widened: !fails_closed }
    };
    let registered = policies.iter().enumerate().filter(|(at, _)| !left_out.contains_key(at));
    registered.filter(|(_, policy)| policy.judges_templates()).map(need).collect()
}

pub(super) fn limit_time(webhooks: &mut [Webhook]) {
    for webhook in webhooks.iter_mut().filter(|it| it.key.workloads == Some(Workloads::Warn)) {
        webhook.time_limit = Some(webhook.time_limit.unwrap_or(WARNING_TIME).min(WARNING_TIME));
    }
}
