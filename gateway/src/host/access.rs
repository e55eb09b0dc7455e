//! Puts policies' access checks to the API server, as SubjectAccessReviews.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use moka::{policy::EvictionPolicy, sync::Cache};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};
use usher_cel::json::Document;
use usher_workers::{host::Answer, runtime::TransientError};

use crate::api::{Api, ApiError, ApiResult, Target, text};

/// How long an answer is used, and so how long a change of rights may take to count.
const CACHE_TIME: Duration = Duration::from_secs(5);
const CACHE_BYTES: u64 = 8 << 20;
/// What a cached answer takes beside the texts of its question and its reason.
const BYTES_PER_ANSWER: usize = 1024;
const CALLS_AT_ONCE: usize = 32;
/// The room for questions that are being asked or wait to be. Each takes at least `MIN_QUESTION_BYTES`.
const WAITING_BYTES: usize = 16 << 20;
const MIN_QUESTION_BYTES: usize = 16 << 10;
/// How long a question may take, with its wait for a turn.
const CALL_TIME: Duration = Duration::from_secs(5);

pub(crate) struct AccessReviews {
    api: Api,
    /// Each answer, by the JSON of its whole question.
    cache: Cache<Arc<str>, Arc<Document>>,
    in_flight: Mutex<HashMap<Arc<str>, Shared<BoxFuture<'static, Answer>>>>,
    turns: Semaphore,
    room: Arc<Semaphore>,
    count: Box<dyn Fn(&'static str) + Send + Sync>,
}

impl AccessReviews {
    /// `count` is told of each cached answer, each call, and each call that fails.
    pub(crate) fn new(api: Api, count: impl Fn(&'static str) + Send + Sync + 'static) -> Arc<Self> {
        let weigh = |question: &Arc<str>, status: &Arc<Document>| {
            let reason = status.root().at(&["reason"]).as_str().unwrap_or_default();
            u32::try_from(BYTES_PER_ANSWER + question.len() + reason.len()).unwrap_or(u32::MAX)
        };
        let cache =
            Cache::builder().max_capacity(CACHE_BYTES).weigher(weigh).time_to_live(CACHE_TIME);
        Arc::new(Self {
            api,
            cache: cache.eviction_policy(EvictionPolicy::lru()).build(),
            in_flight: Mutex::default(),
            turns: Semaphore::new(CALLS_AT_ONCE),
            room: Arc::new(Semaphore::new(WAITING_BYTES)),
            count: Box::new(count),
        })
    }

    pub(super) fn cached(&self, question: &Arc<str>) -> Option<Answer> {
        let status = self.cache.get(question)?;
        (self.count)("cached");
        Some(Ok(Some(status)))
    }

    /// The `status` of the review with this `spec`. Equal questions in flight share one call.
    pub(super) async fn fetch(self: &Arc<Self>, question: &Arc<str>, deadline: Instant) -> Answer {
        let call = {
            let mut in_flight = self.in_flight.lock();
            // A call that has ended since the caller looked has left its answer here.
            if let Some(answer) = self.cached(question) {
                return answer;
            }
            match in_flight.get(question) {
                Some(call) => call.clone(),
                None => in_flight
                    .entry(question.clone())
                    .insert_entry(self.start(question)?)
                    .get()
                    .clone(),
            }
        };
        let patience = deadline.saturating_duration_since(Instant::now()) / 2;
        timeout(patience, call).await.unwrap_or_else(|_| Err(failure(&ApiError::silence())))
    }

    /// Makes one review, to find out whether Usher may.
    pub(crate) async fn probe(&self) -> ApiResult<()> {
        let spec = json!({"user": "system:usher:probe", "nonResourceAttributes": {"path": "/", "verb": "get"}});
        self.review(spec).await.map(drop)
    }

    /// The call has a task of its own, so that it ends even if all of its callers have left.
    fn start(
        self: &Arc<Self>,
        question: &Arc<str>,
    ) -> Result<Shared<BoxFuture<'static, Answer>>, TransientError> {
        let bytes = u32::try_from(question.len().max(MIN_QUESTION_BYTES)).unwrap_or(u32::MAX);
        let place = self
            .room
            .clone()
            .try_acquire_many_owned(bytes)
            .map_err(|_| TransientError::Overloaded)?;
        let this = self.clone();
        let question = question.clone();
        let task = tokio::spawn(async move {
            let answer = timeout(CALL_TIME, this.ask(&question)).await;
            let answer = answer.unwrap_or_else(|_| Err(ApiError::silence()));
            (this.count)(if answer.is_ok() { "asked" } else { "failed" });
            this.in_flight.lock().remove(&question);
            drop(place);
            answer.map(Some).map_err(|error| failure(&error))
        });
        Ok(task.map(|ended| ended.unwrap_or(Err(TransientError::Panicked))).boxed().shared())
    }

    async fn ask(&self, question: &Arc<str>) -> ApiResult<Arc<Document>> {
        let _turn = self.turns.acquire().await;
        let status = self.review(serde_json::from_str(question).map_err(ApiError::local)?).await?;
        let document = Arc::new(Document::from_value(&status).map_err(ApiError::local)?);
        // The authorizer's own error may have passed by the next try.
        if text(&status, "/evaluationError").is_empty() {
            self.cache.insert(question.clone(), document.clone());
        }
        Ok(document)
    }

    async fn review(&self, spec: Value) -> ApiResult {
        const API_VERSION: &str = "authorization.k8s.io/v1";
        let review =
            json!({"apiVersion": API_VERSION, "kind": "SubjectAccessReview", "spec": spec});
        let mut answer =
            self.api.create(&Target::new(API_VERSION, "subjectaccessreviews"), &review).await?;
        let status = answer["status"].take();
        let is_decision = status["allowed"].is_boolean();
        is_decision.then_some(status).ok_or_else(|| ApiError::local("the answer holds no decision"))
    }
}

fn failure(error: &ApiError) -> TransientError {
    TransientError::Unavailable(describe(error))
}

/// A failure of an access review, with the fix if Usher may not make any.
pub(crate) fn describe(error: &ApiError) -> String {
    let advice = match error.code {
        403 => {
            "; grant Usher create on subjectaccessreviews.authorization.k8s.io, as the chart does"
        }
        _ => "",
    };
    format!("cannot make an access check: {error}{advice}")
}
