//! Finds the policies whose rules the API server will not store, as where a platform forbids
//! wildcards, so that the others can be registered without them.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;
use tokio::time::Instant;
use usher_proto::worker::PolicyVersion;
use usher_workers::{
    admission::Phase,
    engine::PolicySet,
    webhooks::{Member, Webhook},
};

use super::{webhooks::Template, writer::Trial};
use crate::{api::ApiError, text::clipped};

/// The most dry runs in one search. The next search goes on from what this one has found.
const MAX_DRY_RUNS: usize = 64;
const RETRY: Duration = Duration::from_secs(30);
const MAX_CAUSE_BYTES: usize = 1024;

type Suspect<'a> = (&'a Webhook, &'a Member);

/// The policies whose rules the API server has refused to store, by name.
#[derive(Default)]
pub(super) struct Rejections(BTreeMap<String, Rejection>);

struct Rejection {
    version: PolicyVersion,
    phase: Phase,
    cause: String,
    tried: Instant,
}

/// Whether the contents may be at fault.
pub(super) fn is_rejection(error: &ApiError) -> bool {
    [400, 403, 422].contains(&error.code)
}

impl Rejections {
    /// Why each policy is left out, by name.
    pub(super) fn causes(&self) -> BTreeMap<String, String> {
        let describe = |cause| {
            format!(
                "the API server will not store its webhook ({cause}); change its rules or selectors"
            )
        };
        self.0.iter().map(|(name, found)| (name.clone(), describe(&found.cause))).collect()
    }

    /// Halves the webhooks at `indices` until single policies are left. True if any was found.
    pub(super) async fn search(
        &mut self,
        trial: &Trial<'_>,
        template: Template<'_>,
        set: &PolicySet,
        phase: Phase,
        indices: &[usize],
    ) -> bool {
        let webhooks = indices.iter().filter_map(|index| set.webhooks().get(*index));
        let suspects: Vec<Suspect<'_>> =
            members(webhooks).filter(|(_, member)| !self.0.contains_key(&member.name)).collect();
        if trial.dry_run(phase, render(template, phase, &[])).await.is_err() {
            return false;
        }
        let before = self.0.len();
        let mut groups = vec![suspects.as_slice()];
        for _ in 0..MAX_DRY_RUNS {
            let Some(group) = groups.pop() else { break };
            match (trial.dry_run(phase, render(template, phase, group)).await, group) {
                (Ok(_), _) => {}
                (Err(error), _) if !is_rejection(&error) => break,
                (Err(error), [(_, member)]) => {
                    let version = set.policies()[member.position].version();
                    let cause = clipped(error.message, MAX_CAUSE_BYTES);
                    let found = Rejection { version, phase, cause, tried: Instant::now() };
                    self.0.insert(member.name.clone(), found);
                }
                (Err(_), _) => groups.extend(<[_; 2]>::from(group.split_at(group.len() / 2))),
            }
        }
        self.0.len() > before
    }

    /// Forgets the policies that have changed since they were refused. True if there were any.
    pub(super) fn forget_edited(&mut self, set: &PolicySet) -> bool {
        let edited = self.0.extract_if(.., |_, found| set.position_of(&found.version).is_none());
        edited.count() > 0
    }

    pub(super) fn is_any_due(&self) -> bool {
        self.0.values().any(|found| found.tried.elapsed() > RETRY)
    }

    /// Tries the policy that has waited longest. True if it would now be stored.
    pub(super) async fn retry(
        &mut self,
        trial: &Trial<'_>,
        template: Template<'_>,
        set: &PolicySet,
    ) -> bool {
        let Some((name, found)) = self.0.iter_mut().min_by_key(|(_, found)| found.tried) else {
            return false;
        };
        found.tried = Instant::now();
        let webhooks = set.webhooks().iter().filter(|webhook| webhook.key.phase == found.phase);
        let own: Vec<Suspect<'_>> =
            members(webhooks).filter(|(_, member)| member.name == *name).collect();
        let tried = trial.dry_run(found.phase, render(template, found.phase, &own)).await;
        let name = name.clone();
        tried.is_ok() && self.0.remove(&name).is_some()
    }
}

fn members<'a>(webhooks: impl Iterator<Item = &'a Webhook>) -> impl Iterator<Item = Suspect<'a>> {
    webhooks.flat_map(|webhook| webhook.members.iter().map(move |member| (webhook, member)))
}

fn render(template: Template<'_>, phase: Phase, suspects: &[Suspect<'_>]) -> Vec<Value> {
    let by_webhook = suspects.chunk_by(|a, b| a.0.name == b.0.name).filter_map(|sharing| {
        let members: Vec<&Member> = sharing.iter().map(|(_, member)| *member).collect();
        Some(template.webhook(sharing.first()?.0, &members))
    });
    template.with_probe(phase, by_webhook.collect())
}
