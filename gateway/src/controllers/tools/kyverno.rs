//! The status of one of Kyverno's policies, in the form that Kyverno gives it.

use serde_json::{Value, json};
use usher_workers::formats::kyverno::Kind;

use super::StatusFacts;
use crate::{
    api::text, cluster::tools::Stored, controllers::readiness::PENDING, scan::is_scanned,
    text::clipped,
};

const WEBHOOK: &str = "WebhookConfigured";
const RIGHTS: &str = "RBACPermissionsGranted";
const MAX_MESSAGE_BYTES: usize = 4096;

impl StatusFacts<'_> {
    /// The status of one of Kyverno's objects. `None` if it has none, or is to keep what it has.
    pub(super) fn of_kyvernos(&self, stored: &Stored, now: jiff::Timestamp) -> Option<Value> {
        let object = &stored.object;
        Kind::of(text(object, "/apiVersion"), text(object, "/kind"))
            .ok()
            .filter(|it| it.is_policy())?;
        let generation = &object["metadata"]["generation"];
        let earlier = |kind: &str| {
            let all = object["status"]["conditionStatus"]["conditions"].as_array()?;
            all.iter().find(|condition| condition["type"] == kind)
        };
        let enforced = match self.readiness.get(&stored.source)? {
            // A new leader has yet to see what the last one saw. Only a change is reason to doubt.
            Err((PENDING, _)) if earlier(WEBHOOK)?["observedGeneration"] == *generation => {
                return None;
            }
            Err((_, message)) => Err(message.clone()),
            Ok(()) => Ok("Webhook configured."),
        };
        let condition = |kind: &str, state: Result<&str, String>| {
            let (status, reason) =
                if state.is_ok() { ("True", "Succeeded") } else { ("False", "Failed") };
            let unchanged = earlier(kind).filter(|it| it["status"] == status);
            json!({
                "type": kind, "status": status, "reason": reason, "observedGeneration": generation,
                "message": state.map_or_else(|why| clipped(why, MAX_MESSAGE_BYTES), String::from),
                "lastTransitionTime": unchanged.map_or_else(|| json!(format!("{now:.0}")), |it| it["lastTransitionTime"].clone()),
            })
        };
        let is_ready = enforced.is_ok();
        let rights = self
            .rights_of(stored)
            .map(|it| condition(RIGHTS, it))
            .or_else(|| earlier(RIGHTS).cloned());
        let conditions = Vec::from_iter([condition(WEBHOOK, enforced)].into_iter().chain(rights));
        Some(json!({"conditionStatus": {"ready": is_ready, "conditions": conditions}}))
    }

    /// Whether the scan could list all that the policy is for. `None` until one has tried.
    fn rights_of(&self, stored: &Stored) -> Option<Result<&'static str, String>> {
        let policies = &self.assembly.outcome_of(stored)?.policies;
        for policy in policies.iter().filter(|policy| self.is_scanning && is_scanned(policy)) {
            if let Some(gap) = &self.scans.get(&policy.version())?.message {
                return Some(Err(format!("Policy is not ready for reporting: {gap}.")));
            }
        }
        Some(Ok("Policy is ready for reporting."))
    }
}
