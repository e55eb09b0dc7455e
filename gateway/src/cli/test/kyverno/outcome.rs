//! What a test's policies make of one resource, in the request that Kyverno's CLI would make of it.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use serde_json::{Value, json};
use tokio::time::Instant;
use usher_proto::matching::Operation;
use usher_workers::{
    admission::{
        Finding, Mismatch, Options, Origin, Phase, Review,
        synthetic::{Request, User},
    },
    engine::{Admission, Decision, Engine, EngineConfig, PolicySource},
    formats::kyverno::test::Verdict,
    kubernetes::{mutation::Patch, resources::Endpoint},
    matching::Exemptions,
    policy::{Effect, Policy},
};

use super::namespace_of;
use crate::{api::text, offline::patched};

const TIME_PER_PHASE: Duration = Duration::from_secs(30);

/// The policies that see a resource at once.
pub(super) struct Stage {
    phase: Phase,
    engine: Arc<Engine>,
}

pub(super) struct Outcome {
    /// One for each policy that matches the resource.
    pub(super) verdicts: Vec<PolicyVerdict>,
    /// The resource after all the mutations.
    pub(super) object: Value,
    /// What its resource is taken to be called, if nothing defines its kind.
    pub(super) guessed_plural: Option<String>,
}

pub(super) struct PolicyVerdict {
    pub(super) policy: String,
    /// `None` if the policy could not be evaluated.
    pub(super) verdict: Option<Verdict>,
    pub(super) message: String,
}

impl Stage {
    /// Each mutating policy in the order of the files, and then the validating ones together.
    pub(super) fn all(source: &PolicySource) -> Vec<Self> {
        let config = EngineConfig::offline(Exemptions::default());
        let stage = |phase, policies: &[Arc<Policy>]| {
            let source = PolicySource { policies: policies.to_vec(), ..source.clone() };
            Self { phase, engine: config.load(source).into() }
        };
        let (mutating, validating): (Vec<_>, Vec<_>) =
            source.policies.iter().cloned().partition(|policy| policy.runs_in(Phase::Mutate));
        let mutating =
            mutating.chunk_by(|a, b| a.name == b.name).map(|it| stage(Phase::Mutate, it));
        mutating.chain([stage(Phase::Validate, &validating)]).collect()
    }
}

impl Outcome {
    pub(super) async fn of(
        resource: &Value,
        operation: Operation,
        user: &Value,
        stages: &[Stage],
    ) -> Result<Self> {
        let kinds = stages.last().map(|it| it.engine.host().objects().clone()).unwrap_or_default();
        let resource_type = kinds.resource_of(resource);
        let is_known = kinds.resource(&resource_type.api_version(), &resource_type.kind).is_some();
        let mut object = resource.clone();
        // Even a cluster-scoped one is given a namespace there.
        let namespace = namespace_of(resource);
        if object["metadata"].is_object() {
            object["metadata"]["namespace"] = namespace.into();
        }
        let request = Request {
            operation,
            endpoint: Endpoint::new(&resource_type, "", &[]),
            namespace: namespace.to_owned(),
            name: text(resource, "/metadata/name").to_owned(),
            user: User { name: String::new(), groups: Vec::new() },
        };
        let old_object = match operation {
            Operation::Update | Operation::Delete => object.clone(),
            // Tests that were written for Kyverno's CLI rest on this.
            _ => json!({}),
        };
        let mut verdicts = Vec::new();
        for Stage { phase, engine } in stages {
            let sent = if operation == Operation::Delete { Value::Null } else { object.clone() };
            let mut review = request.review(sent, old_object.clone());
            review["request"]["userInfo"] = user.clone();
            review["request"]["dryRun"] = false.into();
            review["request"]["options"] = Value::Null;
            let deadline = Instant::now() + TIME_PER_PHASE;
            let options = Options {
                origin: Origin::File,
                traces_changes: true,
                ..Options::new(*phase, deadline, SystemTime::now())
            };
            let admission =
                Arc::new(engine.clone().select(Review::from_value(&review)?, options).await);
            let decision = admission.admit().await;
            // Each by itself, since one policy's error withholds the decision's whole patch.
            for operations in decision.changes.iter().map(|(_, patch)| Patch::operations(patch)) {
                object = patched(&object, &operations)?;
            }
            let policies = engine.set().policies().iter().enumerate();
            verdicts
                .extend(policies.filter_map(|(at, it)| verdict_of(at, it, &admission, &decision)));
        }
        Ok(Self { verdicts, object, guessed_plural: (!is_known).then_some(resource_type.plural) })
    }
}

/// `None` if the rules or the selectors of the policy at this position do not match.
fn verdict_of(
    position: usize,
    policy: &Arc<Policy>,
    admission: &Admission,
    decision: &Decision,
) -> Option<PolicyVerdict> {
    let found = |verdict, message: &str| {
        Some(PolicyVerdict { policy: policy.name.clone(), verdict, message: message.to_owned() })
    };
    if let Some(mismatch @ Mismatch::Condition(_)) = decision.mismatch(position) {
        return found(Some(Verdict::Skip), &mismatch.to_string());
    }
    decision.results(admission).find(|(it, _)| Arc::ptr_eq(it, policy))?;
    if let Some(excepted) = decision.excepted.iter().find(|it| Arc::ptr_eq(&it.policy, policy)) {
        let verdict = if excepted.exception.reports_pass { Verdict::Pass } else { Verdict::Skip };
        return found(
            Some(verdict),
            &format!("the exception {} lifts it", excepted.exception.name),
        );
    }
    let effects = [Effect::Violation, Effect::NotNow, Effect::FailedOpen, Effect::Skipped];
    let mut outcomes = effects.into_iter().flat_map(|effect| decision.with_effect(effect));
    let Some(outcome) = outcomes.find(|it| Arc::ptr_eq(&it.policy, policy)) else {
        return found(Some(Verdict::Pass), "");
    };
    let verdict = match outcome.finding {
        Finding::Violation { .. } => Some(Verdict::Fail),
        Finding::IgnoredError(_) if policy.runs_in(Phase::Validate) => Some(Verdict::Skip),
        _ => outcome.finding.is_error().then_some(Verdict::Error),
    };
    found(verdict, &outcome.message())
}
