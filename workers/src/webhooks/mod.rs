//! Derives webhooks from policies. Registration never changes what a policy means, and with every
//! replica dead the API server refuses only what a policy that fails closed would have matched.

mod conditions; // Exemptions and exclusions, as match conditions.
mod criteria; // The `match` of a constraint, as match conditions.
mod guards; // Which of a policy's own conditions the API server may evaluate.
mod rules;
mod sharing; // Which policies share a webhook.
mod tenants; // The webhooks that namespaced policies share.
mod time; // How long webhooks that fail open may take together.
mod workloads; // The webhooks for the templates of workloads.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::Serialize;
use usher_proto::{
    matching::{MatchPolicy, Requirement, Rule},
    policy::{ReinvocationPolicy, Workloads},
};

use self::guards::Guard;
pub use self::{guards::without_policy_names, rules::MAX_BYTES};
use crate::{
    admission::Phase,
    kubernetes::{Selector, resources::Resources},
    matching::Exemptions,
    policy::{Exception, Policy},
};

/// What policies must agree on to share a webhook. Its JSON is hashed into the webhook's path,
/// which replicas of two releases must agree on.
#[derive(Clone, Debug, Serialize)]
pub struct Key {
    pub phase: Phase,
    pub fails_closed: bool,
    pub namespaces: Vec<Requirement>,
    pub objects: Vec<Requirement>,
    pub match_policy: MatchPolicy,
    pub reinvocation: ReinvocationPolicy,
    pub conditions: Vec<String>,
    /// The condition that exempts the objects of Usher's that the first release did not have. It
    /// follows from the others, and is not hashed.
    #[serde(skip)]
    later_exemption: Option<String>,
    /// Whether it is for the templates of workloads, and if so to warn or to enforce.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workloads: Option<Workloads>,
}

/// One webhook.
#[derive(Debug)]
pub struct Webhook {
    /// The end of its path. Changes with the key and with the policies' names.
    pub id: String,
    /// Stays when policies come and go, since the API server labels its metrics with it.
    pub name: String,
    pub key: Key,
    /// The webhook's policies, in name order.
    pub members: Vec<Member>,
    /// The longest that any of its policies asks for.
    pub timeout: Option<Duration>,
    /// The webhook's share of a write's time, if it fails open.
    pub time_limit: Option<Duration>,
    /// Whether its selectors match more than those of some of its policies.
    pub(crate) is_widened: bool,
}

/// One policy's part in a webhook.
#[derive(Clone, Debug)]
pub struct Member {
    pub position: usize,
    pub name: String,
    pub rules: Arc<[Rule]>,
    guards: Vec<Guard>,
}

#[derive(Debug, Default)]
pub(crate) struct Registration {
    /// The webhooks, in the order in which the API server is to call them.
    pub(crate) webhooks: Vec<Webhook>,
    /// Why a policy cannot be registered, by its position.
    pub(crate) left_out: BTreeMap<usize, String>,
}

/// What one policy needs of a webhook, in one phase.
#[derive(Clone)]
struct Need<'a> {
    policy: &'a Policy,
    /// What its webhook must be, without the member's guards.
    key: Key,
    member: Member,
    /// Whether it shares a webhook whatever its selectors.
    is_widened: bool,
}

/// The webhooks that `policies` need. `exceptions` are those to each policy, by position, and
/// `served` turns kinds into resources.
pub(crate) fn derive(
    policies: &[Arc<Policy>],
    exceptions: &[Vec<Arc<Exception>>],
    exemptions: &Exemptions,
    served: &Resources,
) -> Registration {
    let mut left_out = BTreeMap::new();
    let mut needs = Vec::new();
    let is_registered_alone = |policy: &Policy| policy.is_for_admission && policy.tenant.is_none();
    for (position, policy) in policies.iter().enumerate().filter(|(_, it)| is_registered_alone(it))
    {
        let phases = [Phase::Validate, Phase::Mutate].into_iter().filter(|at| policy.runs_in(*at));
        let own = phases.map(|phase| {
            let rules = rules::of(policy, phase, exemptions, served)?;
            Need::of(position, policy, phase, rules, &exceptions[position], exemptions)
        });
        match own.collect::<Option<Vec<_>>>() {
            Some(own) => needs.extend(own.into_iter().filter(|need| !need.member.rules.is_empty())),
            None => _ = left_out.insert(position, too_wide()),
        }
    }
    guards::pool(&mut needs);
    needs.extend(workloads::needs(policies, &left_out, exemptions));
    let mut webhooks = sharing::group(&needs, policies, exemptions);
    if time::widen_crowded(&webhooks, &mut needs, exemptions) {
        webhooks = sharing::group(&needs, policies, exemptions);
    }
    webhooks.extend(tenants::webhooks(policies, exemptions));
    time::share_out(&mut webhooks, &mut left_out);
    workloads::limit_time(&mut webhooks);
    Registration { webhooks, left_out }
}

fn too_wide() -> String {
    format!(
        "its rules and conditions would take more than {} KiB in a webhook; name fewer groups and resources, or split it",
        MAX_BYTES >> 10
    )
}

impl<'a> Need<'a> {
    /// What a policy needs of its webhook. `None` if that is too large to be stored.
    fn of(
        position: usize,
        policy: &'a Policy,
        phase: Phase,
        rules: Vec<Rule>,
        exceptions: &[Arc<Exception>],
        exemptions: &Exemptions,
    ) -> Option<Self> {
        let conditions = conditions::of(policy, &rules, exemptions);
        let later_exemption = conditions::of_later_objects(&rules, exemptions);
        let taken = conditions.len() + later_exemption.iter().len();
        let guards = guards::of(policy, phase, &rules, exceptions, taken);
        let key = Key {
            phase,
            fails_closed: policy.enforcement.fails_closed(),
            namespaces: with_exemptions(&policy.matcher.namespaces, exemptions),
            objects: policy.matcher.objects.requirements().to_vec(),
            match_policy: policy.matcher.constraints.policy,
            reinvocation: match phase {
                Phase::Mutate => policy.enforcement.reinvocation,
                Phase::Validate => ReinvocationPolicy::Never,
            },
            conditions,
            later_exemption,
            workloads: None,
        };
        let guard_bytes: usize = guards.iter().map(|guard| guard.expression.len()).sum();
        let bytes = rules::json_len(&(&key, &rules)) + guard_bytes;
        let member = Member { position, name: policy.name.clone(), rules: rules.into(), guards };
        (bytes <= MAX_BYTES).then_some(Self { policy, key, member, is_widened: false })
    }
}

fn with_exemptions(selector: &Selector, exemptions: &Exemptions) -> Vec<Requirement> {
    selector.requirements().iter().cloned().chain(exemptions.requirements()).collect()
}

impl Webhook {
    /// The rules of these members, each once.
    pub fn rules<'a>(members: &[&'a Member]) -> Vec<&'a Rule> {
        let mut seen = foldhash::HashSet::default();
        members
            .iter()
            .flat_map(|member| member.rules.iter())
            .filter(|rule| seen.insert(*rule))
            .collect()
    }

    /// The webhook's match conditions, less those that an API server has `refused` to compile.
    pub fn conditions(&self, members: &[&Member], refused: &[String]) -> Vec<String> {
        let conditions = self.key.conditions.iter().chain(&self.key.later_exemption);
        guards::render(&Vec::from_iter(conditions.cloned()), members, refused)
    }
}
