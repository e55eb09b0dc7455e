//! The one exit: whatever happened below, the failure policies are applied and the uid is stamped.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{HeaderValue, Response, header};
use opentelemetry::{Context, KeyValue, trace::TraceContextExt};
use tokio::time::Instant;
use usher_proto::{
    policy::Action,
    review::{AdmissionResponse, Answer, AnswerKind},
};
use usher_workers::{
    admission::Review,
    engine::{Admission, Decision},
};

use super::{
    Answered, Judged, Limits, answer,
    measure::Outcome,
    rejection::Rejection,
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

    fn record(&self, admission: &Admission, decision: &Decision) {
        for lapse in &decision.failed_open {
            self.metrics.fail_open.with_label_values(&[lapse.cause]).inc();
        }
        decision.count(admission);
        self.decisions.log(admission, decision);
        let used = admission.options.now.elapsed().unwrap_or_default();
        let left = admission.options.deadline.saturating_duration_since(Instant::now());
        self.metrics
            .deadline_used
            .observe(used.div_duration_f64((used + left).max(Duration::from_nanos(1))));
        if traces::enabled() {
            let request = admission.review.attributes();
            let facts = [
                ("usher.phase", admission.options.phase.as_str()),
                ("usher.operation", request.operation.as_str()),
                ("usher.resource", request.resource.name),
            ];
            let results = decision.remarks().map(|(policy, result, _)| {
                KeyValue::new(format!("usher.policy.{}", policy.name), result.as_str())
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

impl<N: Next<Arc<Admission>, Judged>> Stage<Arc<Admission>, N> for Reply {
    type Response = Answered;
    type Error = Infallible;

    async fn run(&self, admission: Arc<Admission>, next: &N) -> Result<Answered, Infallible> {
        let judged = if admission.matches_nothing() {
            Ok(Default::default())
        } else {
            next.send(admission.clone()).await
        };
        let decision = Decision::of(&admission, judged);
        self.record(&admission, &decision);
        let answered = answer::response(&decision)
            .and_then(|response| encode(&admission.review, response, outcome(&decision)));
        Ok(answered.unwrap_or_else(|_| Rejection::Crashed.into_response()))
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

fn outcome(decision: &Decision) -> Outcome {
    if decision.with_action(Action::Deny).next().is_some() {
        Outcome::Denied
    } else if !decision.allowed() {
        Outcome::NotNow
    } else if !decision.failed_open.is_empty() {
        Outcome::FailedOpen
    } else {
        Outcome::Allowed
    }
}
