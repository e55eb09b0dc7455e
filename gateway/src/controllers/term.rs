//! The leader's only way to write.
//!
//! Each write swaps a version that was read earlier, and is sent only while the term surely holds.
//! So that version predates every write of a successor, and a deposed leader can undo none of them.

use http::Method;
use serde_json::{Value, json};
use tokio::{sync::watch, time::Instant};

use crate::api::{Api, ApiError, ApiResult, Target, text};

/// A second fence, for a machine whose clock stood still: `<the lease's uid>/<term>`.
const TERM_ANNOTATION: &str = "usher.dev/term";

#[derive(Clone)]
pub(crate) struct Term {
    api: Api,
    lease: String,
    number: i32,
    /// Until when no other replica can lead. `None` for an instance that has no rivals.
    safe_until: Option<watch::Receiver<Instant>>,
}

impl Term {
    pub(super) fn new(
        api: Api,
        (lease, number): (String, i32),
        safe_until: watch::Receiver<Instant>,
    ) -> Self {
        Self { api, lease, number, safe_until: Some(safe_until) }
    }

    pub(super) fn unopposed(api: Api) -> Self {
        Self { api, lease: String::new(), number: 0, safe_until: None }
    }

    fn check(&self, seen: Option<&Value>) -> ApiResult<()> {
        let stamp = seen.and_then(|object| {
            object["metadata"]["annotations"][TERM_ANNOTATION].as_str()?.split_once('/')
        });
        let succeeded = stamp.is_some_and(|(lease, term)| {
            lease == self.lease && term.parse().is_ok_and(|term: i32| term > self.number)
        });
        let ended = self
            .safe_until
            .as_ref()
            .is_some_and(|until| until.has_changed().is_err() || Instant::now() >= *until.borrow());
        if succeeded || ended {
            Err(ApiError::local("this replica is no longer the leader"))
        } else {
            Ok(())
        }
    }

    /// Creates `object`, or swaps it for `seen`, whose other labels and annotations stay.
    pub(super) async fn write(
        &self,
        target: &Target,
        seen: Option<&Value>,
        mut object: Value,
    ) -> ApiResult {
        self.check(seen)?;
        object["metadata"]["annotations"][TERM_ANNOTATION] =
            json!(format!("{}/{}", self.lease, self.number));
        let Some(seen) = seen else { return self.api.create(target, &object).await };
        let mut metadata = seen["metadata"].clone();
        json_patch::merge(&mut metadata, &object["metadata"]);
        object["metadata"] = metadata;
        self.api.replace(&target.path_of(text(seen, "/metadata/name")), &object).await
    }

    /// What `write` would be answered. Nothing is stored.
    pub(super) async fn dry_run(
        &self,
        target: &Target,
        seen: Option<&Value>,
        mut object: Value,
    ) -> ApiResult {
        let (method, path) = match seen {
            Some(seen) => {
                object["metadata"]["resourceVersion"] = seen["metadata"]["resourceVersion"].clone();
                (Method::PUT, target.path_of(text(seen, "/metadata/name")))
            }
            None => (Method::POST, target.path()),
        };
        self.api.send(method, &format!("{path}?dryRun=All"), Some(&object)).await
    }

    /// Writes an object's status. `object` carries the resourceVersion that its status was made
    /// from.
    pub(super) async fn write_status(&self, target: &Target, object: &Value) -> ApiResult {
        self.check(None)?;
        self.api
            .replace(&format!("{}/status", target.path_of(text(object, "/metadata/name"))), object)
            .await
    }

    pub(super) async fn delete(&self, target: &Target, seen: &Value) -> ApiResult<bool> {
        self.check(Some(seen))?;
        self.api.delete(&target.path_of(text(seen, "/metadata/name")), Some(seen)).await
    }
}
