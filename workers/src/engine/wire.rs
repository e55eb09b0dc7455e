//! An admission and its decision, as they pass between a gateway and a worker.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use tokio::time::Instant;
use usher_proto::worker::{self, JudgeRequest, JudgeResponse, LiftedValidation, finding::Kind};

use super::{Admission, Decision, Engine, applies::Candidate, decision::Findings};
use crate::{
    admission::{Finding, Mismatch, Options, Phase, Review},
    kubernetes::mutation::Patch,
    policy::{
        Policy,
        evaluator::{EvaluateAsync, Evaluator},
    },
    runtime::{Context, Slice, TransientError},
};

/// The label of a warning that stands for `Finding::IgnoredError`. As a kind of its own, the first
/// release would take it for a transient error, and refuse the request.
const FAILED_OPEN: &str = "failed-open";

/// A gateway has asked for a version of a policy that this engine does not have.
#[derive(Debug, thiserror::Error)]
#[error("this worker lacks that version of the policy {0}")]
pub struct UnknownPolicy(pub String);

impl Admission {
    /// The admission for just the policies that a gateway has selected.
    pub fn from_wire(
        engine: Arc<Engine>,
        request: &JudgeRequest,
        review: Review,
        deadline: Instant,
    ) -> Result<Self, UnknownPolicy> {
        let candidates = request.policies.iter().map(|version| {
            let position = engine.set.position_of(version);
            let position = position.ok_or_else(|| UnknownPolicy(version.name.clone()))?;
            Ok(Candidate { position, doubt: None })
        });
        let candidates: Vec<Candidate> = candidates.collect::<Result<_, _>>()?;
        let mut lifted = BTreeMap::<usize, Vec<String>>::new();
        for LiftedValidation { policy, name } in &request.lifted {
            if let Some(candidate) = candidates.get(*policy as usize) {
                lifted.entry(candidate.position).or_default().push(name.clone());
            }
        }
        let phase = if request.mutate { Phase::Mutate } else { Phase::Validate };
        let now = UNIX_EPOCH + Duration::from_micros(request.now_micros);
        Ok(Self {
            candidates,
            lifted,
            ..Self::new(engine, review, Options::new(phase, deadline, now))
        })
    }

    /// The request that has a worker evaluate this admission's policies.
    pub async fn to_wire(self: &Arc<Self>) -> Result<JudgeRequest, TransientError> {
        let encode =
            |admission: &Self, context: &Context<'_>| Ok(admission.review.to_json(context)?);
        let mut slice = Slice::new(Instant::now());
        let review = self.compute(&mut slice, self.options.deadline, encode).await?;
        let since_epoch = self.options.now.duration_since(UNIX_EPOCH).unwrap_or_default();
        let lifted = self.candidates.iter().zip(0..).flat_map(|(candidate, policy)| {
            let names = self.lifted_of(candidate.position).iter().cloned();
            names.map(move |name| LiftedValidation { policy, name })
        });
        Ok(JudgeRequest {
            lifted: lifted.collect(),
            review: review.into(),
            mutate: self.options.phase == Phase::Mutate,
            policies: self.candidates.iter().map(|it| self.policy(it.position).version()).collect(),
            now_micros: since_epoch.as_micros() as u64,
        })
    }

    /// Whether a gateway should evaluate it itself: there is next to nothing to do, or a policy is
    /// in doubt or judges a template, which a worker would not be told.
    pub async fn needs_no_worker(self: &Arc<Self>) -> bool {
        self.template.is_some()
            || self.candidates.iter().any(|candidate| candidate.doubt.is_some())
            || self.has_nothing_to_reserve().await
    }

    /// Whether it may be given to a second worker when the first may have begun it.
    pub fn is_repeatable(&self) -> bool {
        self.async_evaluators().all(EvaluateAsync::is_idempotent)
    }

    /// Whether it may be slow through no fault of its worker's.
    pub fn waits_on_others(&self) -> bool {
        self.async_evaluators().next().is_some()
    }

    fn async_evaluators(&self) -> impl Iterator<Item = &dyn EvaluateAsync> {
        self.candidates.iter().filter_map(|candidate| {
            match self.policy(candidate.position).evaluator(self.options.phase)? {
                Evaluator::Async(evaluator) => Some(evaluator.as_ref()),
                Evaluator::Pure(_) | Evaluator::Commit(_) => None,
            }
        })
    }
}

impl Decision {
    pub fn into_wire(self, admission: &Admission) -> JudgeResponse {
        let index_of = |position: usize| {
            let mut candidates = admission.candidates.iter();
            candidates.position(|it| it.position == position).unwrap_or_default() as u32
        };
        let index_of_policy = |policy: &Arc<Policy>| {
            let mut policies = admission.candidates.iter().map(|it| admission.policy(it.position));
            policies.position(|candidate| Arc::ptr_eq(candidate, policy)).map(|index| index as u32)
        };
        let excepted = self.excepted.iter().filter_map(|it| {
            let mut own = it.policy.own_exceptions.iter();
            Some((
                it.position,
                Finding::Excepted(own.position(|own| Arc::ptr_eq(own, &it.exception))?),
            ))
        });
        let findings =
            self.outcomes.into_iter().map(|it| (it.position, it.finding)).chain(excepted);
        JudgeResponse {
            findings: findings.map(|(position, it)| encode(index_of(position), it)).collect(),
            unmatched: self.mismatches.iter().map(|(position, _)| index_of(*position)).collect(),
            patch: self.patch.json().clone(),
            changed_by: self.changed_by.iter().filter_map(index_of_policy).collect(),
        }
    }

    /// A worker's decision. `None` if the response does not fit the admission.
    pub fn from_wire(response: JudgeResponse, admission: &Admission) -> Option<Self> {
        let position_of = |index: u32| Some(admission.candidates.get(index as usize)?.position);
        let mut findings = Findings {
            patch: Patch::from_json(response.patch)?,
            changed_by: response.changed_by.into_iter().map(position_of).collect::<Option<_>>()?,
            ..Findings::default()
        };
        for finding in response.findings {
            findings.add(position_of(finding.policy)?, [decode(finding)?]);
        }
        for index in response.unmatched {
            findings.add(position_of(index)?, [Finding::Mismatch(Mismatch::OnWorker)]);
        }
        Some(Self::new(admission, findings))
    }
}

/// A finding of the policy at this index of the request.
fn encode(policy: u32, finding: Finding) -> worker::Finding {
    let none = String::new;
    let validation = finding.validation().unwrap_or_default().to_owned();
    let (kind, text, label, number) = match finding {
        Finding::Violation { code, message, summary, .. } => {
            (Kind::Violation, message, summary.into_owned(), code.into())
        }
        Finding::Error(text) | Finding::ObjectError(text) => (Kind::Error, text, none(), 0),
        Finding::IgnoredError(text) => (Kind::Warning, text, FAILED_OPEN.into(), 0),
        Finding::Warning(text) => (Kind::Warning, text, none(), 0),
        Finding::Annotation { key, value } => (Kind::Annotation, value, key, 0),
        Finding::RetryAfter { message, seconds } => (Kind::Wait, message, none(), seconds),
        Finding::Transient(error) => match error {
            TransientError::Pending { cause, seconds } => (Kind::Later, cause, none(), seconds),
            TransientError::Overloaded => (Kind::Overloaded, none(), none(), 0),
            TransientError::OutOfTime => (Kind::OutOfTime, none(), none(), 0),
            TransientError::Panicked => (Kind::Panicked, none(), none(), 0),
            TransientError::Unavailable(text) => (Kind::Unavailable, text, none(), 0),
        },
        Finding::Excepted(index) => (Kind::Excepted, none(), none(), index as u32),
        Finding::Unsupported(_) | Finding::Mismatch(_) => {
            (Kind::Unavailable, finding.message().into_owned(), none(), 0)
        }
    };
    worker::Finding { policy, kind: kind.into(), text, label, number, validation }
}

fn decode(finding: worker::Finding) -> Option<Finding> {
    let kind = finding.kind();
    let worker::Finding { text, label, number, validation, .. } = finding;
    Some(match kind {
        Kind::Violation => Finding::Violation {
            code: number.try_into().ok()?,
            message: text,
            summary: label.into(),
            validation: Some(validation).filter(|name| !name.is_empty()),
        },
        Kind::Error => Finding::Error(text),
        Kind::Warning if label == FAILED_OPEN => Finding::IgnoredError(text),
        Kind::Warning => Finding::Warning(text),
        Kind::Annotation => Finding::Annotation { key: label, value: text },
        Kind::Wait => Finding::RetryAfter { message: text, seconds: number },
        Kind::Excepted => Finding::Excepted(number as usize),
        Kind::Later => TransientError::Pending { cause: text, seconds: number }.into(),
        Kind::Overloaded => TransientError::Overloaded.into(),
        Kind::OutOfTime => TransientError::OutOfTime.into(),
        Kind::Panicked => TransientError::Panicked.into(),
        Kind::Unavailable | Kind::Unspecified => TransientError::Unavailable(text).into(),
    })
}
