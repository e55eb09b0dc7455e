//! Brings the stored configurations into line with the policies, with no gap in enforcement.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;
use usher_workers::engine::PolicySet;

use super::{
    layout::MAX_PART_BYTES,
    plan::{Draft, Plan, Planner},
    rejections::{Rejections, is_rejection},
    repairs::Repairs,
    stored::{OwnWrites, Place, Stored},
    webhooks::{Template, conditions_named_in, stored_in, tolerated},
    writer::{Trial, Writer},
};
use crate::{
    api::{ApiError, text},
    cluster::installation::configurations,
    cluster::tools::Mode,
    controllers::Leader,
};

/// The smallest size that configurations are cut down to, for an etcd whose limit is lower than the
/// default.
const MIN_PART_BYTES: usize = 64 << 10;
/// The pause before a write that has been refused is sent again unchanged.
const RETRY: Duration = Duration::from_secs(2);

pub(super) struct Configurations<'a> {
    leader: &'a Leader,
    pub(super) own_writes: OwnWrites,
    planned: Option<(Inputs, Arc<Plan>)>,
    /// What was last seen to be as planned.
    pub(super) settled: BTreeMap<Place, Settled>,
    /// The draft's id, when its write failed, and why.
    failed: BTreeMap<Place, (String, Instant, String)>,
    repairs: BTreeMap<Place, Repairs>,
    /// Conditions that this API server cannot compile.
    refused: Vec<String>,
    rejections: Rejections,
    max_part_bytes: usize,
}

/// What a plan is made from.
#[derive(Clone)]
pub(super) struct Inputs {
    pub(super) set: Arc<PolicySet>,
    pub(super) bundle: String,
    /// The API server has been seen to reach Usher.
    pub(super) is_verified: bool,
}

pub(super) struct Settled {
    id: String,
    version: u64,
    policies: BTreeSet<String>,
    /// The labels by which another writer has excluded namespaces.
    pub(super) exclusions: Vec<String>,
}

#[derive(Default)]
pub(super) struct Outcome {
    /// Whether something has been written, or will be in a moment.
    pub(super) is_changing: bool,
    /// Why a configuration cannot be written.
    pub(super) failure: Option<String>,
    /// Why a policy's webhook is not stored, by policy.
    pub(super) unregistered: BTreeMap<String, String>,
}

/// Why a configuration has not been written.
enum Unwritten {
    /// The next pass will do better.
    TryAgain,
    Failed(String),
}

impl<'a> Configurations<'a> {
    pub(super) fn new(leader: &'a Leader) -> Self {
        Self {
            leader,
            own_writes: OwnWrites::default(),
            planned: None,
            settled: BTreeMap::new(),
            failed: BTreeMap::new(),
            repairs: BTreeMap::new(),
            refused: Vec::new(),
            rejections: Rejections::default(),
            max_part_bytes: MAX_PART_BYTES,
        }
    }

    pub(super) async fn store(
        &mut self,
        stored: &BTreeMap<Place, Stored>,
        inputs: Inputs,
    ) -> Outcome {
        self.retry_rejected(stored, &inputs).await;
        let plan = self.plan(stored, &inputs);
        let nothing = Draft::default();
        let draft = |place: &Place| plan.drafts.get(place).unwrap_or(&nothing);
        self.settled
            .retain(|place, _| plan.drafts.contains_key(place) || stored.contains_key(place));
        let mut outdated: BTreeSet<Place> =
            plan.drafts.keys().chain(stored.keys()).copied().collect();
        outdated.retain(|place| !self.is_as_planned(*place, stored.get(place), draft(place)));
        self.failed.retain(|place, _| outdated.contains(place));

        let mut outcome = Outcome { unregistered: plan.left_out.clone(), ..Outcome::default() };
        let mut unwritten = BTreeSet::new();
        while !outdated.is_empty() {
            let waits_for = |place: &Place, others: &BTreeSet<Place>| {
                let mut others = others.iter().filter(|it| *it != place && it.phase == place.phase);
                let policies = self.settled.get(place).map(|settled| &settled.policies);
                others.any(|other| draft(other).takes_from(stored.get(place), policies))
            };
            let free = outdated.iter().find(|place| !waits_for(place, &outdated));
            let Some(place) = free.or(outdated.first()).copied() else { break };
            let written = match outcome.failure.clone().filter(|_| waits_for(&place, &unwritten)) {
                Some(failure) => Err(Unwritten::Failed(failure)),
                None => self.write(place, stored, draft(&place), &inputs).await,
            };
            outdated.remove(&place);
            match written {
                Ok(()) => outcome.is_changing = true,
                Err(Unwritten::TryAgain) => return Outcome { is_changing: true, ..outcome },
                Err(Unwritten::Failed(failure)) => {
                    let policies = draft(&place).policies.iter();
                    outcome
                        .unregistered
                        .extend(policies.map(|name| (name.clone(), failure.clone())));
                    outcome.failure = Some(failure);
                    unwritten.insert(place);
                }
            }
        }
        outcome
    }

    fn plan(&mut self, stored: &BTreeMap<Place, Stored>, inputs: &Inputs) -> Arc<Plan> {
        let Inputs { set, bundle, is_verified } = inputs;
        if let Some((before, plan)) = &self.planned
            && Arc::ptr_eq(&before.set, set)
            && (&before.bundle, &before.is_verified) == (bundle, is_verified)
        {
            return plan.clone();
        }
        self.refused
            .retain(|refused| set.webhooks().iter().any(|it| it.key.conditions.contains(refused)));
        let template = template(self.leader, bundle, &self.refused);
        let rejected = self.rejections.causes();
        let planner = Planner { template, set, rejected, max_part_bytes: self.max_part_bytes };
        let plan = match is_verified {
            true => tokio::task::block_in_place(|| planner.plan(stored)),
            false => Plan::probe_only(template),
        };
        self.planned.insert((inputs.clone(), Arc::new(plan))).1.clone()
    }

    async fn retry_rejected(&mut self, stored: &BTreeMap<Place, Stored>, inputs: &Inputs) {
        let mut has_changed = self.rejections.forget_edited(&inputs.set);
        if self.rejections.is_any_due()
            && let Ok(Some(writer)) = Writer::open(self.leader).await
        {
            let trial = Trial { writer: &writer, part: 0, stored };
            let template = template(self.leader, &inputs.bundle, &self.refused);
            has_changed |= self.rejections.retry(&trial, template, &inputs.set).await;
        }
        self.planned.take_if(|_| has_changed);
    }

    fn is_as_planned(&mut self, place: Place, stored: Option<&Stored>, draft: &Draft) -> bool {
        let Some(stored) = stored else { return false };
        let is_known = |it: &Settled| it.version == stored.version && it.id == draft.id();
        if self.settled.get(&place).is_some_and(is_known) {
            return true;
        }
        let owner = text(&stored.object, "/metadata/ownerReferences/0/name");
        let is_owned = self.leader.settings.owner.as_ref().is_none_or(|wanted| wanted == owner);
        let exclusions = tolerated(&draft.webhooks, stored_in(&stored.object));
        let Some(exclusions) = exclusions.filter(|_| is_owned && !draft.webhooks.is_empty()) else {
            return false;
        };
        let id = draft.id().to_owned();
        let policies = draft.policies.clone();
        self.settled.insert(place, Settled { id, version: stored.version, policies, exclusions });
        true
    }

    async fn write(
        &mut self,
        place: Place,
        stored: &BTreeMap<Place, Stored>,
        draft: &Draft,
        inputs: &Inputs,
    ) -> Result<(), Unwritten> {
        if let Some((id, at, cause)) = self.failed.get(&place)
            && id == draft.id()
            && at.elapsed() < RETRY
        {
            return Err(Unwritten::Failed(cause.clone()));
        }
        let name = self.leader.replica.installation.configuration(place.part);
        let plural = configurations(place.phase).plural;
        let failed =
            |error: &ApiError| format!("cannot write the webhook configuration {name}: {error}");
        let writer =
            Writer::open(self.leader).await.map_err(|error| Unwritten::Failed(failed(&error)))?;
        let writer = writer.ok_or(Unwritten::TryAgain)?;
        let before = stored.get(&place);
        let is_repair = self.settled.get(&place).is_some_and(|settled| {
            settled.id == draft.id() && before.is_none_or(|stored| stored.version > settled.version)
        });
        if is_repair && !self.repairs.entry(place).or_default().allow(Instant::now()) {
            return Err(Unwritten::Failed(format!(
                "another writer keeps changing the webhook configuration {name}, so it is repaired less and less often; \
                 `kubectl get {plural} {name} -o yaml --show-managed-fields` shows who"
            )));
        }
        match writer.write(place, before, &draft.webhooks).await {
            Ok(written) => {
                let id = draft.id().to_owned();
                let policies = draft.policies.clone();
                let version = written.as_ref().map_or(0, |written| written.version);
                self.settled
                    .insert(place, Settled { id, version, policies, exclusions: Vec::new() });
                self.own_writes.note(place, before, written);
                Ok(())
            }
            Err(error) if error.is_conflict() => Err(Unwritten::TryAgain),
            Err(error) => {
                let trial = Trial { writer: &writer, part: place.part, stored };
                if self.learn_from(&error, &trial, place, draft, inputs).await {
                    self.planned = None;
                    return Err(Unwritten::TryAgain);
                }
                self.failed.insert(place, (draft.id().to_owned(), Instant::now(), failed(&error)));
                Err(Unwritten::Failed(failed(&error)))
            }
        }
    }

    /// Adapts to a write that the API server has refused. True if another plan would not meet this
    /// refusal.
    async fn learn_from(
        &mut self,
        error: &ApiError,
        trial: &Trial<'_>,
        place: Place,
        draft: &Draft,
        inputs: &Inputs,
    ) -> bool {
        let mut conditions = conditions_named_in(&error.message, &draft.webhooks);
        conditions.retain(|condition| !self.refused.contains(condition));
        let is_too_large = error.code == 413
            || error.message.contains("request is too large")
            || error.message.contains("larger than max");
        if !conditions.is_empty() {
            self.refused.extend(conditions);
            true
        } else if is_too_large && draft.webhooks.len() > 1 && self.max_part_bytes > MIN_PART_BYTES {
            self.max_part_bytes /= 2;
            true
        } else if is_rejection(error) {
            let template = template(self.leader, &inputs.bundle, &self.refused);
            self.rejections.search(trial, template, &inputs.set, place.phase, &draft.indices).await
        } else {
            false
        }
    }
}

fn template<'a>(leader: &'a Leader, bundle: &'a str, refused: &'a [String]) -> Template<'a> {
    Template {
        checks_tools: leader.replica.tools.each_ref().map(|it| it.mode == Mode::Enforce),
        installation: &leader.replica.installation,
        endpoint: &leader.settings.endpoint,
        bundle,
        timeout: leader.settings.webhook_timeout,
        refused,
    }
}
