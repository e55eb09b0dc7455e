//! The Kubernetes API as JSON. Most of what Usher reads is of kinds that it learns of at run time.

mod lenient;
mod pager;
pub(crate) mod proxy;
pub(crate) mod reflector;
mod target;
#[cfg(test)]
pub(crate) mod testing;
mod transport;
pub(crate) mod versions;
pub(crate) mod views;
pub(crate) mod watch;

pub(crate) use self::{target::Target, transport::Transport};

use std::{sync::Arc, time::Duration};

use http::{HeaderMap, Method, Request, Response, header::RETRY_AFTER, response::Parts};
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::time::timeout;

use self::views::Views;
use crate::text::{clipped, one_line};

/// A connection that says nothing for this long is taken for dead.
pub(crate) const SILENCE: Duration = Duration::from_secs(12);
/// The limit on one object's JSON: several times the largest that etcd stores.
pub(crate) const MAX_OBJECT_BYTES: usize = 32 << 20;
const MAX_MESSAGE_BYTES: usize = 4096;
/// How long Usher trusts its own write over what a watch shows. After that the watch is believed
/// even if its version is lower: etcd may have been restored.
pub(crate) const WATCH_LAG: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) client: kube::Client,
    /// How current each watch through this client is.
    pub(crate) views: Arc<Views>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ApiError {
    /// The HTTP status, or 0 if there was no answer.
    pub(crate) code: u16,
    pub(crate) message: String,
    /// How long the API server has asked us to wait.
    pub(crate) retry_after: Duration,
}

pub(crate) type ApiResult<T = Value> = Result<T, ApiError>;

impl ApiError {
    pub(crate) fn local(message: impl ToString) -> Self {
        Self { code: 0, message: message.to_string(), retry_after: Duration::ZERO }
    }

    pub(crate) fn silence() -> Self {
        Self::local("the API server did not answer")
    }

    /// The error that a Status object describes.
    pub(super) fn of_status(status: &Value) -> Self {
        let seconds = status["details"]["retryAfterSeconds"].as_u64().unwrap_or_default();
        Self {
            code: status["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500),
            message: clipped(one_line(text(status, "/message")), MAX_MESSAGE_BYTES),
            retry_after: Duration::from_secs(seconds),
        }
    }

    /// The HTTP status decides: a proxy, or a path that is gone, answers with no Status object.
    fn of_response(head: &Parts, body: &Value) -> Self {
        let mut error = Self { code: head.status.as_u16(), ..Self::of_status(body) };
        if error.message.is_empty() {
            error.message = head.status.to_string();
        }
        let header =
            head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        error.retry_after = header.map_or(error.retry_after, Duration::from_secs);
        error
    }

    pub(crate) fn is_conflict(&self) -> bool {
        self.code == 409
    }

    /// The message, with the fix if Usher may not read something.
    pub(crate) fn with_advice(&self) -> String {
        match self.code {
            403 => format!(
                "{self}; grant Usher list and watch, with the chart's rbac.extraRules or a ClusterRole labelled usher.dev/aggregate-to"
            ),
            _ => self.message.clone(),
        }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let cause = anyhow::Error::from(error);
        Self::local(format!("cannot reach the API server: {}", cause.root_cause()))
    }
}

impl Api {
    pub(crate) fn new(transport: &Transport) -> anyhow::Result<Self> {
        Ok(Self { client: transport.client()?, views: Arc::default() })
    }

    async fn call(&self, request: http::Result<Request<Body>>) -> ApiResult<Response<Body>> {
        let response = timeout(SILENCE, self.client.send(request.map_err(ApiError::local)?)).await;
        Ok(response.map_err(|_| ApiError::silence())??)
    }

    /// The body of a GET that succeeds, unread.
    pub(super) async fn open(&self, request: Request<Vec<u8>>) -> ApiResult<Body> {
        let (head, body) = self.call(Ok(request.map(Body::from))).await?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let body = collect(body, MAX_OBJECT_BYTES).await?.unwrap_or_default();
        Err(ApiError::of_response(&head, &lenient::parse(&body)))
    }

    /// Sends the request and reads the body. `None` if the body is larger than `max_bytes`.
    pub(crate) async fn read(
        &self,
        request: Request<Vec<u8>>,
        max_bytes: usize,
    ) -> ApiResult<Option<Vec<u8>>> {
        collect(self.open(request).await?, max_bytes).await
    }

    /// The headers come with an error too, since they hold the warnings.
    pub(crate) async fn exchange(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> ApiResult<(HeaderMap, ApiResult)> {
        let request =
            Request::builder().method(method).uri(path).header("content-type", content_type);
        let body = body.map_or_else(Body::empty, |body| body.to_string().into_bytes().into());
        let (head, body) = self.call(request.body(body)).await?.into_parts();
        let value = lenient::parse(&collect(body, MAX_OBJECT_BYTES).await?.unwrap_or_default());
        let outcome = if head.status.is_success() && value.is_object() {
            Ok(value)
        } else {
            Err(ApiError::of_response(&head, &value))
        };
        Ok((head.headers, outcome))
    }

    pub(crate) async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> ApiResult {
        self.exchange(method, path, "application/json", body).await?.1
    }

    pub(crate) async fn get(&self, path: &str) -> ApiResult<Option<Value>> {
        absent_if_missing(self.send(Method::GET, path, None).await)
    }

    pub(crate) async fn create(&self, target: &Target, object: &Value) -> ApiResult {
        self.send(Method::POST, &format!("{}?fieldManager=usher", target.path()), Some(object))
            .await
    }

    /// A compare-and-swap on the object's resourceVersion.
    pub(crate) async fn replace(&self, path: &str, object: &Value) -> ApiResult {
        self.send(Method::PUT, &format!("{path}?fieldManager=usher"), Some(object)).await
    }

    /// Creates the object, or sets the fields that it has.
    pub(crate) async fn apply(&self, path: &str, object: &Value) -> ApiResult {
        let path = format!("{path}?fieldManager=usher&force=true");
        self.exchange(Method::PATCH, &path, "application/apply-patch+yaml", Some(object)).await?.1
    }

    /// Deletes this very version of an object. True if it was still there.
    pub(crate) async fn delete(&self, path: &str, seen: Option<&Value>) -> ApiResult<bool> {
        let options = seen.map(|object| json!({"preconditions": {"resourceVersion": object["metadata"]["resourceVersion"]}}));
        Ok(absent_if_missing(self.send(Method::DELETE, path, options.as_ref()).await)?.is_some())
    }
}

/// The whole body. `None` if it is larger than `max_bytes`.
async fn collect(mut body: Body, max_bytes: usize) -> ApiResult<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    while let Some(frame) = timeout(SILENCE, body.frame()).await.map_err(|_| ApiError::silence())? {
        bytes.extend_from_slice(&frame?.into_data().unwrap_or_default());
        if bytes.len() > max_bytes {
            return Ok(None);
        }
    }
    Ok(Some(bytes))
}

fn absent_if_missing(outcome: ApiResult) -> ApiResult<Option<Value>> {
    outcome.map(Some).or_else(|error| if error.code == 404 { Ok(None) } else { Err(error) })
}

/// A string by JSON pointer, empty if there is none.
pub(crate) fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// Versions of one resource are ordered as numbers.
pub(crate) fn version(object: &Value) -> u64 {
    text(object, "/metadata/resourceVersion").parse().unwrap_or_default()
}
