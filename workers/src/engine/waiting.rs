//! Bodies that wait for something outside. Each has its own concurrency limit, so that one that is
//! stuck cannot starve the rest.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use tokio::time::{Instant, timeout_at};
use usher_cel::json::Document;

use super::{Admission, Engine, executor::QuickLane};
use crate::{
    admission::{Finding, Outcome, Phase, TransientError},
    evaluators::{
        handler,
        images::{self, Check},
    },
    policy::{
        Body,
        expression::{Context, Interrupted},
    },
};

impl Engine {
    /// `None` if the policy turns out not to apply.
    pub(super) async fn wait_for(
        &self,
        admission: &Arc<Admission>,
        position: usize,
        object: Option<Arc<Document>>,
    ) -> Option<Outcome> {
        let deadline = admission.deadline_of(position);
        let work = AssertUnwindSafe(self.apply_waiting(admission, position, object, deadline))
            .catch_unwind();
        let outcome =
            timeout_at(deadline, work).await.map_or(Err(TransientError::OutOfTime), |ended| {
                ended.unwrap_or(Err(TransientError::Panicked))
            });
        outcome.unwrap_or_else(|fault| Some(Finding::TransientError(fault).into()))
    }

    /// Runs CEL here if it is quick, and on a thread if not.
    pub(super) async fn evaluate<T: Send + 'static>(
        &self,
        admission: &Arc<Admission>,
        deadline: Instant,
        job: impl Fn(&Admission, Context<'_>) -> Result<T, Interrupted> + Send + 'static,
    ) -> Result<T, TransientError> {
        let quick = QuickLane::default().run(|context| job(admission, context));
        match quick {
            Some(outcome) => outcome,
            None => self.slow_lane.run(admission, deadline, job).await,
        }
    }

    async fn apply_waiting(
        &self,
        admission: &Arc<Admission>,
        position: usize,
        object: Option<Arc<Document>>,
        deadline: Instant,
    ) -> Result<Option<Outcome>, TransientError> {
        let policy = admission.policy(position);
        let shown = object.clone();
        let conditions = self.evaluate(admission, deadline, move |admission, context| {
            let policy = admission.policy(position);
            let input = admission.input(shown.as_deref());
            let mut failed = Vec::new();
            let hold = policy.matcher.selects_object(&input.request)
                && policy.conditions_hold(&input.inputs, context, &mut failed)?;
            Ok((hold, failed))
        });
        if let (false, mut failed) = conditions.await? {
            return Ok(failed.pop().map(Outcome::from));
        }
        let turn = || policy.queue().enter(|| admission.review.tenant(), deadline);
        Ok(Some(match &policy.body {
            Body::Remote(_) if admission.options.offline => {
                Finding::Skipped("it asks a remote webhook".into()).into()
            }
            Body::Remote(remote) => {
                let _permit = turn().await?;
                remote.ask(admission, object.as_deref(), deadline).await?
            }
            Body::Images(images) => {
                let check = Check { verifier: &self.verifier, admission, policy, images, deadline };
                match admission.options.phase {
                    Phase::Validate => images::validate(check).await,
                    Phase::Mutate => {
                        images::pin(check, admission.input(object.as_deref()).request.object).await
                    }
                }
            }
            Body::Handler(handler) => {
                handler::call(handler.clone(), admission.clone(), object, turn().await?).await?
            }
            Body::Validations(_) | Body::Mutations(_) | Body::Capacity(_) => return Ok(None),
        }))
    }
}
