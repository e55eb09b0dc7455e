//! The Kubernetes API as JSON. Most of what Usher reads is of kinds that it learns of at run time.

use std::time::Duration;

use http::{HeaderMap, Method, Request};
use kube::client::Body;
use serde_json::{Value, json};

use super::Target;

/// The API server answers a list's page or a write well within this, or not at all.
const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub(crate) struct Api(pub(crate) kube::Client);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ApiError {
    /// The HTTP status, or 0 if there was no answer.
    pub(crate) code: u16,
    pub(crate) message: String,
}

pub(crate) type ApiResult<T = Value> = Result<T, ApiError>;

impl ApiError {
    pub(crate) fn local(message: impl ToString) -> Self {
        Self { code: 0, message: message.to_string() }
    }

    pub(crate) fn is_conflict(&self) -> bool {
        self.code == 409
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: status.code, message: status.message },
            other => {
                let cause = anyhow::Error::from(other);
                Self::local(format!("cannot reach the API server: {}", cause.root_cause()))
            }
        }
    }
}

impl Api {
    pub(crate) fn new(config: kube::Config) -> Result<Self, kube::Error> {
        kube::Client::try_from(config).map(Self)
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
        let exchange = async {
            let (head, body) =
                self.0.send(request.body(body).map_err(ApiError::local)?).await?.into_parts();
            let value = super::lenient::parse(&body.collect_bytes().await?);
            let message =
                || value["message"].as_str().map_or_else(|| head.status.to_string(), String::from);
            let failure = (!head.status.is_success() || !value.is_object())
                .then(|| ApiError { code: head.status.as_u16(), message: message() });
            Ok((head.headers, failure.map_or(Ok(value), Err)))
        };
        tokio::time::timeout(TIMEOUT, exchange)
            .await
            .map_err(|_| ApiError::local("the API server did not answer"))?
    }

    async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> ApiResult {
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

    /// One page of a consistent list. `from` is the last page's `metadata.continue`.
    pub(crate) async fn page(&self, target: &Target, size: usize, from: &str) -> ApiResult<Page> {
        let mut list = self
            .send(
                Method::GET,
                &target.url(&[("limit", &size.to_string()), ("continue", from)]),
                None,
            )
            .await?;
        let mut items =
            if let Value::Array(items) = list["items"].take() { items } else { Vec::new() };
        // Built-in kinds' items come without their type.
        let kind = text(&list, "/kind").trim_end_matches("List");
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.entry("kind").or_insert_with(|| kind.into());
            item.entry("apiVersion").or_insert_with(|| list["apiVersion"].clone());
        }
        Ok(Page {
            remaining: list["metadata"]["remainingItemCount"].as_u64().unwrap_or_default() as usize,
            items,
            version: version(&list),
            next: text(&list, "/metadata/continue").to_owned(),
        })
    }

    pub(crate) async fn list(&self, target: &Target) -> ApiResult<Vec<Value>> {
        let mut page = self.page(target, PAGE_SIZE, "").await?;
        let mut items = std::mem::take(&mut page.items);
        while !page.next.is_empty() {
            page = self.page(target, PAGE_SIZE, &page.next).await?;
            items.append(&mut page.items);
        }
        Ok(items)
    }
}

/// Small, since a page is held whole as a tree of JSON values.
pub(crate) const PAGE_SIZE: usize = 250;

pub(crate) struct Page {
    pub(crate) items: Vec<Value>,
    pub(crate) version: u64,
    /// Empty on the last page.
    pub(crate) next: String,
    /// After this page, if the API server says.
    pub(crate) remaining: usize,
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
