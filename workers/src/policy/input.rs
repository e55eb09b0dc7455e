//! What an evaluator is given.

use std::{any::Any, sync::Arc};

use parking_lot::Mutex;
use tokio::time::Instant;
use usher_cel::{
    Cluster, Inputs,
    json::{Document, Json},
};

use super::{Policy, evaluator::Stop};
use crate::{
    admission::{Attributes, Options, Review},
    host::{Answers, Host, Query},
    runtime::{Context, Executor, Interrupted, Slice, TransientError},
};

/// A request as a policy that only computes sees it.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    /// The review, with its object as earlier mutators have left it.
    pub(crate) review: &'a Review,
    pub(crate) request: Attributes<'a>,
    pub(crate) options: &'a Options,
    /// The parameter object of this run, or null.
    pub(crate) params: Json<'a>,
    /// The request's Namespace if the policy needs it, or null.
    pub(crate) namespace: Json<'a>,
    /// The names of the policy's validations that exceptions lift.
    pub(crate) lifted: &'a [String],
    pub(crate) host: &'a dyn Host,
    pub(crate) answers: &'a Answers,
    pub(crate) memo: &'a Memo,
    /// What `lookups` and `authorizer` ask, if the policy uses either.
    pub(crate) cluster: Option<&'a (dyn Cluster + Sync)>,
}

impl<'a> Input<'a> {
    /// The host's answer to a query. If that is not at hand, the evaluation stops, the engine
    /// fetches it, and the evaluation runs again.
    pub(crate) fn ask(&self, query: Query) -> Result<Option<Arc<Document>>, Stop> {
        match self.answers.get(self.host, &query) {
            Some(answer) => answer.map_err(Stop::Failed),
            None => Err(Stop::Needs(query)),
        }
    }

    /// The variables that CEL expressions see.
    pub(crate) fn for_cel(&self) -> Inputs<'a> {
        Inputs {
            object: self.request.object,
            old_object: self.request.old_object,
            request: self.request.whole,
            params: self.params,
            namespace_object: self.namespace,
            now: self.options.now,
            cluster: self.cluster.map(|cluster| cluster as _),
            ..Inputs::default()
        }
    }
}

/// What policies have worked out about one review, and need not work out again.
#[derive(Default)]
pub(crate) struct Memo(Mutex<Vec<(usize, Arc<dyn Any + Send + Sync>)>>);

impl Memo {
    /// What `work` has given for this `owner`, which must outlive the review.
    pub(crate) fn get_or_try<O, T: Any + Send + Sync>(
        &self,
        owner: &Arc<O>,
        work: impl FnOnce() -> Result<T, Stop>,
    ) -> Result<Arc<T>, Stop> {
        let key = Arc::as_ptr(owner).addr();
        let known = self.0.lock().iter().find(|(of, _)| *of == key).map(|(_, it)| it.clone());
        if let Some(known) = known.and_then(|known| known.downcast().ok()) {
            return Ok(known);
        }
        let result = Arc::new(work()?);
        self.0.lock().push((key, result.clone()));
        Ok(result)
    }
}

/// A request as a policy that waits sees it. It owns its parts, so that they can go to a thread.
pub(crate) struct AsyncInput {
    /// The review, with its object as earlier mutators have left it.
    pub(crate) review: Review,
    /// The review's options, with the policy's own deadline.
    pub(crate) options: Options,
    pub(crate) policy: Arc<Policy>,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) executor: Executor,
}

impl AsyncInput {
    pub(crate) fn deadline(&self) -> Instant {
        self.options.deadline
    }

    /// Runs work that grows with the review or with an answer, off the async thread if it takes long.
    pub(crate) async fn compute<T: Send + 'static>(
        &self,
        work: impl Fn(&Review, &Context<'_>) -> Result<T, Interrupted> + Send + 'static,
    ) -> Result<T, TransientError> {
        let mut slice = Slice::new(Instant::now());
        let tenant = || self.review.tenant();
        self.executor.run(&mut slice, tenant, self.deadline(), &self.review, work).await
    }
}
