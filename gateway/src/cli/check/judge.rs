//! Takes one review through both phases, as the API server would.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Result, anyhow};
use json_patch::PatchOperation;
use serde::Serialize;
use serde_json::Value;
use tokio::time::Instant;
use usher_proto::policy::Action;
use usher_workers::{
    admission::{Phase, Review, synthetic},
    engine::{Admission, Decision, Engine, Options, PolicySet},
    kubernetes::resources::ResourceType,
};

use super::input::Item;

/// The longest that a webhook can be given.
const TIME_PER_PHASE: Duration = Duration::from_secs(30);

/// One line of `-o json`.
#[derive(Default, Serialize)]
pub(super) struct Outcome {
    pub(super) file: String,
    pub(super) line: usize,
    pub(super) kind: String,
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) allowed: bool,
    pub(super) violations: Vec<Violation>,
    pub(super) skipped: Vec<Remark>,
    pub(super) patch: Vec<PatchOperation>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) warnings: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) excepted: Vec<Excepted>,
}

#[derive(Serialize)]
pub(super) struct Excepted {
    pub(super) policy: String,
    pub(super) exception: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) via: Option<&'static str>,
}

#[derive(Serialize)]
pub(super) struct Violation {
    pub(super) policy: String,
    pub(super) action: Action,
    code: u16,
    pub(super) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) via: Option<&'static str>,
}

#[derive(Serialize)]
pub(super) struct Remark {
    pub(super) policy: String,
    pub(super) reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) via: Option<&'static str>,
}

pub(super) struct Judge {
    set: Arc<PolicySet>,
    engine: Engine,
    now: SystemTime,
}

impl Judge {
    pub(super) fn new(set: Arc<PolicySet>) -> Self {
        Self {
            set,
            engine: Engine::new(std::thread::available_parallelism().map_or(1, usize::from)),
            now: SystemTime::now(),
        }
    }

    pub(super) async fn item(
        &self,
        Item { file, line, mut review, made_up }: Item,
    ) -> Result<Outcome> {
        let text = |pointer: &str| {
            review.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
        };
        let kind = text("/request/kind/kind");
        let namespace = text("/request/namespace");
        let name = text("/request/name");
        let mut outcome =
            Outcome { file, line, kind, namespace, name, allowed: true, ..Outcome::default() };
        outcome.patch = self.admit(&mut review, None, &mut outcome).await?;
        if let Some((path, pod, controller)) =
            usher_workers::admission::workloads::pod_of(&review["request"]["object"])
                .filter(|_| made_up)
        {
            let review = synthetic::creation(
                pod,
                &ResourceType::guess("v1", "Pod"),
                &outcome.namespace,
                &controller,
            );
            let mut review = review.map_err(|cause| {
                anyhow!("{}:{line}: after mutation, {path}.{cause}", outcome.file)
            })?;
            self.admit(&mut review, Some(path), &mut outcome).await?;
        }
        Ok(outcome)
    }

    /// Leaves the mutated object in `review`, and returns the patch that made it.
    async fn admit(
        &self,
        review: &mut Value,
        via: Option<&'static str>,
        outcome: &mut Outcome,
    ) -> Result<Vec<PatchOperation>> {
        let mut mutated = self.phase(Phase::Mutate, review).await?;
        let patch = std::mem::take(&mut mutated.patch);
        outcome.record(mutated, via);
        if !patch.is_empty() {
            json_patch::patch(&mut review["request"]["object"], &patch)?;
            let again = self.phase(Phase::Mutate, review).await?;
            if let Some(change) = again.patch.first() {
                let names: Vec<&str> =
                    again.changed_by.iter().map(|policy| policy.name.as_str()).collect();
                outcome.warnings.push(format!(
                    "{}: changes its own output when it runs again, at {}",
                    names.join(", "),
                    change.path()
                ));
            }
        }
        outcome.record(self.phase(Phase::Validate, review).await?, via);
        Ok(patch)
    }

    async fn phase(&self, phase: Phase, review: &Value) -> Result<Decision> {
        let options = Options {
            offline: true,
            ..Options::new(phase, Instant::now() + TIME_PER_PHASE, self.now)
        };
        let admission =
            Arc::new(Admission::new(self.set.clone(), Review::from_value(review)?, options));
        Ok(Decision::of(&admission, Ok(self.engine.judge(&admission).await)))
    }
}

impl Outcome {
    pub(super) fn is_notable(&self) -> bool {
        !(self.violations.is_empty()
            && self.skipped.is_empty()
            && self.warnings.is_empty()
            && self.excepted.is_empty())
    }

    pub(super) fn record(&mut self, decision: Decision, via: Option<&'static str>) {
        self.allowed &= decision.with_action(Action::Deny).next().is_none();
        self.violations.extend(decision.violations.into_iter().map(|violation| Violation {
            policy: violation.policy.name.clone(),
            action: violation.policy.strongest_action(),
            code: violation.code,
            message: violation.message,
            via,
        }));
        self.excepted.extend(decision.excepted.into_iter().map(|(policy, exception)| Excepted {
            policy: policy.name.clone(),
            exception: exception.name.clone(),
            via,
        }));
        // An expression that fails would fail in the cluster too. Any other lapse says nothing of it.
        let (ignored, lapsed): (Vec<_>, Vec<_>) =
            decision.failed_open.into_iter().partition(|lapse| lapse.cause == "error");
        let unjudged = decision.skipped.into_iter().chain(decision.not_now).chain(lapsed);
        self.skipped.extend(unjudged.map(|lapse| Remark {
            policy: lapse.policy.name.clone(),
            reason: lapse.detail,
            via,
        }));
        self.warnings.extend(
            decision.warnings.into_iter().map(|(policy, text)| format!("{}: {text}", policy.name)),
        );

        self.warnings.extend(
            ignored
                .into_iter()
                .map(|lapse| format!("not checked by {}: {}", lapse.policy.name, lapse.detail)),
        );
    }
}
