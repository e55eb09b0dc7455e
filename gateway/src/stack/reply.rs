//! The one exit: whatever happened below, the failure policies are applied and the uid is stamped.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{HeaderValue, Response, header};
use opentelemetry::{Context, KeyValue, trace::TraceContextExt};
use tokio::time::Instant;
use usher_proto::{
    policy::Action,
    review::{AdmissionResponse, Answer, AnswerKind},
};
use usher_workers::{Call, Verdict, review::Review};

use super::{
    Answered, Judged, Limits, answer,
    measure::Outcome,
    refusal::Refusal,
    stage::{Next, Stage},
};
use crate::telemetry::{Decisions, Metrics, traces};

pub(super) struct Reply {
    metrics: Arc<Metrics>,
    decisions: Decisions,
}

impl Reply {
    pub(super) fn new(limits: Limits, metrics: Arc<Metrics>) -> Self {
        Self {
            decisions: Decisions::new(
                limits.decisions_per_second,
                metrics.decisions_dropped.clone(),
            ),
            metrics,
        }
    }

    fn record(&self, call: &Call, verdict: &Verdict) {
        for lapse in &verdict.failed_open {
            self.metrics.fail_open.with_label_values(&[lapse.cause]).inc();
        }
        verdict.count(call);
        self.decisions.log(call, verdict);
        let (used, left) = (
            call.terms.now.elapsed().unwrap_or_default(),
            call.terms.deadline.saturating_duration_since(Instant::now()),
        );
        self.metrics
            .deadline_used
            .observe(used.div_duration_f64((used + left).max(Duration::from_nanos(1))));
        if traces::enabled() {
            let request = call.review.attributes();
            let facts = [
                ("usher.phase", call.terms.phase.as_str()),
                ("usher.operation", request.operation.as_str()),
                ("usher.resource", request.resource.name),
            ];
            let results = verdict.remarks().map(|(policy, standing, _)| {
                KeyValue::new(format!("usher.policy.{}", policy.name), standing.as_str())
            });
            Context::current().span().set_attributes(
                facts
                    .into_iter()
                    .map(|(key, value)| KeyValue::new(key, value.to_owned()))
                    .chain(results),
            );
        }
    }
}

impl<N: Next<Arc<Call>, Judged>> Stage<Arc<Call>, N> for Reply {
    type Response = Answered;
    type Error = Infallible;

    async fn run(&self, call: Arc<Call>, next: &N) -> Result<Answered, Infallible> {
        let judged = if call.matches_nothing() {
            Ok(Default::default())
        } else {
            next.send(call.clone()).await
        };
        let verdict = Verdict::of(&call, judged);
        self.record(&call, &verdict);
        let answered = answer::response(&verdict)
            .and_then(|response| encode(&call.review, response, outcome(&verdict)));
        Ok(answered.unwrap_or_else(|_| Refusal::Crashed.into_response()))
    }
}

pub(super) fn encode(
    review: &Review,
    mut response: AdmissionResponse,
    outcome: Outcome,
) -> serde_json::Result<Answered> {
    review.uid().clone_into(&mut response.uid);
    let answer =
        Answer { api_version: review.version(), kind: AnswerKind::AdmissionReview, response };
    let mut answered = Response::new(serde_json::to_vec(&answer)?.into());
    answered
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    answered.extensions_mut().insert(outcome);
    Ok(answered)
}

fn outcome(verdict: &Verdict) -> Outcome {
    if verdict.with_action(Action::Deny).next().is_some() {
        Outcome::Denied
    } else if !verdict.allowed() {
        Outcome::NotNow
    } else if !verdict.failed_open.is_empty() {
        Outcome::FailedOpen
    } else {
        Outcome::Allowed
    }
}
