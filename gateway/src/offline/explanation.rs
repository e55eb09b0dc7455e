//! Why each policy came to what it did.

use std::{collections::HashMap, sync::Arc};

use futures_util::FutureExt;
use json_patch::PatchOperation;
use serde::Serialize;
use usher_workers::{
    admission::{Mismatch, Phase},
    engine::{Admission, Decision, Engine, PolicyResult},
    kubernetes::resources::join_api_version,
    policy::{Effect, Policy},
};

use crate::text::clipped;

const MAX_VALUE_BYTES: usize = 200;

/// What one policy made of a request in one phase.
#[derive(Serialize)]
pub(crate) struct Explanation {
    pub(crate) policy: String,
    pub(crate) result: Verdict,
    /// Why it does not apply, was lifted, or has no result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) validations: Vec<FalseValidation>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) changes: Vec<PatchOperation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) via: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Unmatched,
    Excepted,
    Skipped,
    Passed,
    Changed,
    Violated,
}

#[derive(Serialize)]
pub(crate) struct FalseValidation {
    pub(crate) index: usize,
    pub(crate) expression: String,
    pub(crate) values: Vec<ValueRead>,
}

#[derive(Serialize)]
pub(crate) struct ValueRead {
    pub(crate) path: String,
    /// The value as JSON text, cut short. `None` if it is absent.
    pub(crate) value: Option<String>,
}

impl Explanation {
    /// One for each policy that runs in the admission's phase.
    pub(crate) fn all(
        engine: &Engine,
        admission: &Admission,
        decision: &Decision,
        via: Option<&'static str>,
    ) -> Vec<Self> {
        let results: HashMap<_, _> = decision
            .results(admission)
            .map(|(policy, result)| (Arc::as_ptr(policy), result))
            .collect();
        let policies = engine.set().policies().iter().enumerate();
        let explain = |(position, policy): (usize, &Arc<Policy>)| {
            let (result, reason) = match results.get(&Arc::as_ptr(policy)) {
                Some(result) => applied(policy, *result, decision),
                None => (Verdict::Unmatched, why_not(position, policy, admission, decision)),
            };
            let own = decision.changes.iter().filter(|(by, _)| Arc::ptr_eq(by, policy));
            let changes = Vec::from_iter(own.flat_map(|(_, patch)| patch.operations()));
            let is_false =
                result == Verdict::Violated && admission.options.phase == Phase::Validate;
            Self {
                policy: policy.name.clone(),
                result: if result == Verdict::Passed && !changes.is_empty() {
                    Verdict::Changed
                } else {
                    result
                },
                reason,
                validations: if is_false {
                    false_validations(policy, admission)
                } else {
                    Vec::new()
                },
                changes,
                via,
            }
        };
        policies
            .filter(|(_, policy)| policy.runs_in(admission.options.phase))
            .map(explain)
            .collect()
    }
}

fn applied(
    policy: &Arc<Policy>,
    result: PolicyResult,
    decision: &Decision,
) -> (Verdict, Option<String>) {
    let message = |effect: Effect| {
        let own = decision.with_effect(effect).find(|it| Arc::ptr_eq(&it.policy, policy));
        own.map(|outcome| outcome.message().into_owned())
    };
    if result == PolicyResult::Excepted {
        let lifting = decision.excepted.iter().find(|it| Arc::ptr_eq(&it.policy, policy));
        let reason = lifting.map(|it| {
            let names = it.exception.validation_names.join(", ");
            format!(
                "the exception {} lifts {}",
                it.exception.name,
                if names.is_empty() { "it" } else { &names }
            )
        });
        (Verdict::Excepted, reason)
    } else if message(Effect::Violation).is_some() {
        (Verdict::Violated, None)
    } else {
        let failure =
            [Effect::Skipped, Effect::NotNow, Effect::FailedOpen].into_iter().find_map(message);
        (if failure.is_some() { Verdict::Skipped } else { Verdict::Passed }, failure)
    }
}

fn why_not(
    position: usize,
    policy: &Policy,
    admission: &Admission,
    decision: &Decision,
) -> Option<String> {
    // The Namespace has been read by now, so this does not wait.
    let mismatch =
        decision.mismatch(position).or_else(|| admission.mismatch(policy).now_or_never()?)?;
    let request = admission.review.attributes();
    Some(match mismatch {
        Mismatch::Rules => {
            let sent = request.resource;
            let slash = if sent.subresource.is_empty() { "" } else { "/" };
            let api_version = join_api_version(sent.group, sent.version);
            let operation = request.operation.as_str();
            format!(
                "{mismatch} {operation} of {}{slash}{} in {api_version}",
                sent.name, sent.subresource
            )
        }
        Mismatch::NamespaceSelector => {
            format!("{mismatch} {}: {}", request.namespace, policy.matcher.namespaces)
        }
        Mismatch::ObjectSelector => format!("{mismatch}: {}", policy.matcher.objects),
        Mismatch::Condition(index) => format!("{mismatch}: {}", policy.condition(index)?.trim()),
        _ => mismatch.to_string(),
    })
}

fn false_validations(policy: &Policy, admission: &Admission) -> Vec<FalseValidation> {
    let sources = policy.validations();
    let found = admission.false_validations(policy).into_iter();
    let described = found.map(|validation| {
        let values = validation.readings.into_iter().map(|reading| ValueRead {
            path: clipped(reading.path, MAX_VALUE_BYTES),
            value: reading.value.map(|value| clipped(value, MAX_VALUE_BYTES)),
        });
        FalseValidation {
            index: validation.index,
            expression: sources.get(validation.index).map_or("", |it| it.trim()).to_owned(),
            values: values.collect(),
        }
    });
    described.collect()
}
