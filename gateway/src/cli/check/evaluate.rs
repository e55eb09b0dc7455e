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
    admission::{Options, Origin, Phase, Review, synthetic, workloads::pod_of},
    engine::{Decision, Engine, PolicyOutcome},
    kubernetes::{mutation::Patch, resources::ResourceType},
    policy::Effect,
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

/// Evaluates items, all at the same `now()`.
pub(super) struct Checker {
    engine: Arc<Engine>,
    now: SystemTime,
}

impl Checker {
    pub(super) fn new(engine: Engine) -> Self {
        Self { engine: Arc::new(engine), now: SystemTime::now() }
    }

    pub(super) async fn check(
        &self,
        Item { file, line, mut review, made_up }: Item,
    ) -> Result<Outcome> {
        let text = |pointer| review.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let named = Outcome::new(
            text("/request/kind/kind"),
            text("/request/namespace"),
            text("/request/name"),
        );
        let mut outcome = Outcome { file, line, ..named };
        outcome.patch = self.admit(&mut review, None, &mut outcome).await?;
        if let Some((path, pod, controller)) =
            pod_of(&review["request"]["object"]).filter(|_| made_up)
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
        let mutated = self.phase(Phase::Mutate, review).await?;
        let patch = operations(&mutated);
        outcome.record(&mutated, via);
        if !patch.is_empty() {
            json_patch::patch(&mut review["request"]["object"], &patch)?;
            let again = self.phase(Phase::Mutate, review).await?;
            if let Some(change) = operations(&again).first() {
                let names: Vec<&str> =
                    again.changed_by.iter().map(|policy| policy.name.as_str()).collect();
                outcome.warnings.push(format!(
                    "{}: changes its own output when it runs again, at {}",
                    names.join(", "),
                    change.path()
                ));
            }
        }
        outcome.record(&self.phase(Phase::Validate, review).await?, via);
        Ok(patch)
    }

    async fn phase(&self, phase: Phase, review: &Value) -> Result<Decision> {
        let options = Options {
            origin: Origin::File,
            ..Options::new(phase, Instant::now() + TIME_PER_PHASE, self.now)
        };
        let admission = self.engine.clone().select(Review::from_value(review)?, options).await;
        Ok(Arc::new(admission).admit().await)
    }
}

fn operations(decision: &Decision) -> Vec<PatchOperation> {
    decision.patch().map(Patch::operations).unwrap_or_default()
}

impl Outcome {
    /// The outcome of an object about which no policy has said anything yet.
    pub(super) fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
            allowed: true,
            ..Self::default()
        }
    }

    pub(super) fn is_notable(&self) -> bool {
        !(self.violations.is_empty()
            && self.skipped.is_empty()
            && self.warnings.is_empty()
            && self.excepted.is_empty())
    }

    /// Adds one phase's decision. `via` is the path of the template whose Pod it is about.
    pub(super) fn record(&mut self, decision: &Decision, via: Option<&'static str>) {
        self.allowed &= decision.with_action(Action::Deny).next().is_none();
        self.violations.extend(decision.with_effect(Effect::Violation).map(|violation| {
            Violation {
                policy: violation.policy.name.clone(),
                action: violation.policy.enforcement.strongest_action(),
                code: violation.code(),
                message: violation.message().into(),
                via,
            }
        }));
        self.excepted.extend(decision.excepted.iter().map(|(policy, exception)| Excepted {
            policy: policy.name.clone(),
            exception: exception.name.clone(),
            via,
        }));
        // An expression that fails here would fail in the cluster too. Any other failure may not.
        let (errors, transient): (Vec<_>, Vec<_>) =
            decision.with_effect(Effect::FailedOpen).partition(|it| it.finding.is_error());
        let skipped =
            decision.with_effect(Effect::Skipped).chain(decision.with_effect(Effect::NotNow));
        self.skipped.extend(skipped.chain(transient).map(|skipped| Remark {
            policy: skipped.policy.name.clone(),
            reason: skipped.message().into(),
            via,
        }));
        let line =
            |outcome: &PolicyOutcome| format!("{}: {}", outcome.policy.name, outcome.message());
        self.warnings.extend(decision.with_effect(Effect::Warning).map(line));
        self.warnings
            .extend(errors.into_iter().map(|error| format!("not checked by {}", line(error))));
    }
}
