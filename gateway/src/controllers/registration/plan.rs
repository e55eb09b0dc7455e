//! The configurations that should be stored.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;
use usher_workers::{admission::Phase, engine::PolicySet, webhooks::Member};

use super::{
    layout::{Item, lay_out},
    stored::{Place, Stored},
    webhooks::{Template, id_of, stored_in},
};
use crate::{
    api::text,
    cluster::installation::{MAX_PARTS, PHASES},
    stack::{own::OWN_KINDS, tools::checked_by},
};

#[derive(Default)]
pub(super) struct Plan {
    pub(super) drafts: BTreeMap<Place, Draft>,
    /// Why a policy has no webhook, by policy.
    pub(super) left_out: BTreeMap<String, String>,
}

/// One configuration.
#[derive(Default)]
pub(super) struct Draft {
    pub(super) webhooks: Vec<Value>,
    /// The indices of its policies' webhooks in the policy set.
    pub(super) indices: Vec<usize>,
    pub(super) policies: BTreeSet<String>,
}

pub(super) struct Planner<'a> {
    pub(super) template: Template<'a>,
    pub(super) set: &'a PolicySet,
    /// Why the API server will not store a policy's rules, by policy.
    pub(super) rejected: BTreeMap<String, String>,
    pub(super) max_part_bytes: usize,
}

const FIRST: Place = Place { phase: Phase::Validate, part: 0 };

impl Plan {
    /// The plan until the API server has been seen to reach Usher: the probe's webhook alone.
    pub(super) fn probe_only(template: Template<'_>) -> Self {
        let webhooks = template.with_probe(Phase::Validate, Vec::new());
        Self { drafts: [(FIRST, Draft { webhooks, ..Draft::default() })].into(), ..Self::default() }
    }
}

impl Draft {
    /// The id of the plan's probe, which changes with any of the plan's contents.
    pub(super) fn id(&self) -> &str {
        self.webhooks.first().map_or("", id_of)
    }

    /// Whether a webhook or a policy moves here from another configuration, which must then be
    /// written after this one. `policies` are the other's, if this leader has known them.
    pub(super) fn takes_from(
        &self,
        other: Option<&Stored>,
        policies: Option<&BTreeSet<String>>,
    ) -> bool {
        if let Some(policies) = policies {
            return !policies.is_disjoint(&self.policies);
        }
        let held = other.map_or(&[][..], |other| stored_in(&other.object));
        let held = policy_webhook_names(held);
        let own = policy_webhook_names(&self.webhooks);
        // The first release had other names for its webhooks, so they could be moving anywhere.
        held.iter().any(|name| own.contains(name) || !name.starts_with("policies-"))
    }
}

impl Planner<'_> {
    pub(super) fn plan(self, stored: &BTreeMap<Place, Stored>) -> Plan {
        let mut plan = Plan::default();
        for phase in PHASES {
            self.add_webhooks(phase, stored, &mut plan);
        }
        plan.drafts.entry(FIRST).or_default().webhooks.extend(self.template.for_policy_kinds());
        for (place, draft) in &mut plan.drafts {
            draft.webhooks =
                self.template.with_probe(place.phase, std::mem::take(&mut draft.webhooks));
        }
        plan.left_out.extend(self.rejected);
        plan
    }

    fn add_webhooks(&self, phase: Phase, stored: &BTreeMap<Place, Stored>, plan: &mut Plan) {
        let mut parts_now = HashMap::new();
        for (place, stored) in stored.iter().filter(|(place, _)| place.phase == phase) {
            parts_now
                .extend(stored_in(&stored.object).iter().map(|it| (text(it, "/name"), place.part)));
        }
        let mut wanted = Vec::new();
        let mut items = Vec::new();
        for (index, webhook) in self.set.webhooks().iter().enumerate() {
            let accepted =
                webhook.members.iter().filter(|it| !self.rejected.contains_key(&it.name));
            let members: Vec<&Member> = accepted.collect();
            if webhook.key.phase == phase && !members.is_empty() {
                let rendered = self.template.webhook(webhook, &members);
                let stored_in = parts_now.get(text(&rendered, "/name")).copied();
                items.push(Item { bytes: self.template.stored_bytes(&rendered), stored_in });
                wanted.push((index, members, rendered));
            }
        }
        let parts = lay_out(&items, self.max_part_bytes);
        for ((index, members, webhook), part) in wanted.into_iter().zip(parts) {
            let names = members.iter().map(|member| member.name.clone());
            if part >= MAX_PARTS {
                plan.left_out.extend(names.map(|name| (name, no_room())));
                continue;
            }
            let draft = plan.drafts.entry(Place { phase, part }).or_default();
            draft.webhooks.push(webhook);
            draft.indices.push(index);
            // A template's webhook has policies of every configuration, and none moves through it.
            draft
                .policies
                .extend(names.filter(|_| self.set.webhooks()[index].key.workloads.is_none()));
        }
    }
}

fn policy_webhook_names(webhooks: &[Value]) -> BTreeSet<&str> {
    let webhooks = webhooks
        .iter()
        .skip(1)
        .filter(|it| id_of(it) != OWN_KINDS && checked_by(id_of(it)).is_none());
    webhooks.map(|webhook| text(webhook, "/name")).collect()
}

fn no_room() -> String {
    format!(
        "all {MAX_PARTS} webhook configurations are full; let policies share selectors and match conditions, or use a smaller CA bundle"
    )
}
