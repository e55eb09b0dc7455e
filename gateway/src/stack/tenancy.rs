//! Refuses a NamespacedAdmissionException that would lift less than it says. Its author may not be
//! able to read the policies, so this answer is how they learn.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio::time::{Instant, timeout_at};
use usher_proto::matching::Operation;
use usher_workers::{admission::Review, engine::Engine, lint::Linter, policy::Exception};

use super::{BlockingLimit, rejection::Rejection};
use crate::cluster::{Replica, changed, exceptions::MAX_PER_NAMESPACE};

/// How long a policy that was applied together with the exception is given to arrive.
const PATIENCE: Duration = Duration::from_secs(1);

/// Why the exception in `review` is refused, if it is.
pub(super) async fn refusal(
    review: &Review,
    exception: &Arc<Exception>,
    replica: &Replica,
    compiler: &BlockingLimit,
) -> Result<Option<String>, Rejection> {
    let request = review.attributes();
    let is_neighbour = |(namespace, name): &&(String, String)| {
        namespace == request.namespace && name != request.name
    };
    let neighbours = replica
        .namespaced_exceptions
        .borrow()
        .iter()
        .flat_map(|all| all.keys())
        .filter(is_neighbour)
        .count();
    if request.operation == Operation::Create && neighbours >= MAX_PER_NAMESPACE {
        return Ok(Some(format!(
            "the namespace {} already has {MAX_PER_NAMESPACE} exceptions; delete those that have expired, or merge some",
            request.namespace
        )));
    }
    let deadline = Instant::now() + PATIENCE;
    let mut changes = replica.policy_store.changes();
    loop {
        let engine = replica.policy_store.engine().ok_or(Rejection::NotLoaded)?;
        let exception = exception.clone();
        let mistakes = compiler.run(move || mistakes(&exception, &engine)).await?;
        if mistakes.is_none() || timeout_at(deadline, changed(&mut changes)).await.is_err() {
            return Ok(mistakes);
        }
    }
}

fn mistakes(exception: &Exception, engine: &Engine) -> Option<String> {
    let linter = Linter::new(engine.host().objects());
    let warnings =
        linter.exception(exception, engine.set().policies(), Some(&[]), SystemTime::now());
    let refusing = warnings.iter().filter(|warning| warning.lint.refuses_namespaced_exception());
    refusing.map(ToString::to_string).reduce(|all, next| format!("{all}; {next}"))
}
