//! The one exit: whatever happened below, the failure policies are applied and the uid is stamped.

use std::{convert::Infallible, sync::Arc};

use http::{HeaderValue, Response, header};
use usher_proto::{
    policy::Action,
    review::{AdmissionResponse, Answer, AnswerKind},
};
use usher_workers::{Call, Verdict, review::Review};

use super::{
    Answered, Judged, answer,
    measure::Outcome,
    refusal::Refusal,
    stage::{Next, Stage},
};
use crate::telemetry::Metrics;

pub(super) struct Reply {
    pub(super) metrics: Arc<Metrics>,
}

impl<N: Next<Arc<Call>, Judged>> Stage<Arc<Call>, N> for Reply {
    type Response = Answered;
    type Error = Infallible;

    async fn run(&self, call: Arc<Call>, next: &N) -> Result<Answered, Infallible> {
        let verdict = if call.matches_nothing() {
            Verdict::default()
        } else {
            Verdict::of(&call, next.send(call.clone()).await)
        };
        for lapse in &verdict.failed_open {
            self.metrics.fail_open.with_label_values(&[lapse.cause]).inc();
        }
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
