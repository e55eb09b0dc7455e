//! Bodies that wait for something outside. Each has its own concurrency limit, so that one that is
//! stuck cannot starve the rest.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use tokio::time::{Instant, timeout_at};
use usher_cel::json::Document;

use super::{Engine, lanes::QuickLane};
use crate::{
    Call, Fault, Phase,
    finding::{Finding, Outcome},
    handlers,
    images::{self, Check},
    policy::{
        Body,
        expression::{Interrupted, Pace},
    },
};

impl Engine {
    /// `None` if the policy turns out not to apply.
    pub(super) async fn wait_for(
        &self,
        call: &Arc<Call>,
        position: usize,
        object: Option<Arc<Document>>,
    ) -> Option<Outcome> {
        let deadline = call.deadline_of(position);
        let work =
            AssertUnwindSafe(self.apply_waiting(call, position, object, deadline)).catch_unwind();
        let outcome = timeout_at(deadline, work)
            .await
            .map_or(Err(Fault::OutOfTime), |ended| ended.unwrap_or(Err(Fault::Panicked)));
        outcome.unwrap_or_else(|fault| Some(Finding::Fault(fault).into()))
    }

    /// Runs CEL here if it is quick, and on a thread if not.
    pub(super) async fn evaluate<T: Send + 'static>(
        &self,
        call: &Arc<Call>,
        deadline: Instant,
        job: impl Fn(&Call, Pace<'_>) -> Result<T, Interrupted> + Send + 'static,
    ) -> Result<T, Fault> {
        let quick = QuickLane::default().run(|pace| job(call, pace));
        match quick {
            Some(outcome) => outcome,
            None => self.slow_lane.run(call, deadline, job).await,
        }
    }

    async fn apply_waiting(
        &self,
        call: &Arc<Call>,
        position: usize,
        object: Option<Arc<Document>>,
        deadline: Instant,
    ) -> Result<Option<Outcome>, Fault> {
        let (policy, shown) = (call.policy(position), object.clone());
        let conditions = self.evaluate(call, deadline, move |call, pace| {
            let (policy, subject, mut failed) =
                (call.policy(position), call.subject(shown.as_deref()), Vec::new());
            let hold = policy.matcher.selects_object(&subject.request)
                && policy.conditions_hold(&subject.inputs, pace, &mut failed)?;
            Ok((hold, failed))
        });
        if let (false, mut failed) = conditions.await? {
            return Ok(failed.pop().map(Outcome::from));
        }
        let turn = || policy.gate().enter(|| call.review.tenant(), deadline);
        Ok(Some(match &policy.body {
            Body::Remote(_) if call.terms.offline => {
                Finding::Skipped("it asks a remote webhook".into()).into()
            }
            Body::Remote(remote) => {
                let _permit = turn().await?;
                remote.ask(call, object.as_deref(), deadline).await?
            }
            Body::Images(images) => {
                let check = Check { verifier: &self.verifier, call, policy, images, deadline };
                match call.terms.phase {
                    Phase::Validate => images::validate(check).await,
                    Phase::Mutate => {
                        images::pin(check, call.subject(object.as_deref()).request.object).await
                    }
                }
            }
            Body::Handler(handler) => {
                handlers::call(handler.clone(), call.clone(), object, turn().await?).await?
            }
            Body::Validations(_) | Body::Mutations(_) | Body::Capacity(_) => return Ok(None),
        }))
    }
}
