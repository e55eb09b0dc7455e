//! An API server in memory, for stepping controllers on a paused clock.

use std::{convert::Infallible, sync::Arc};

use http::{Method, Request, Response, Uri};
use kube::client::Body;
use serde_json::Value;
use tower::service_fn;

use super::Api;

/// A client whose requests `respond` answers. It is given the method, the URI and the body.
pub(crate) fn api<F>(respond: impl Fn(Method, Uri, Value) -> F + Send + Sync + 'static) -> Api
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let respond = Arc::new(respond);
    let service = service_fn(move |request: Request<Body>| {
        let respond = respond.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = serde_json::from_slice(&body.collect_bytes().await.unwrap());
            Ok::<_, Infallible>(respond(head.method, head.uri, body.unwrap_or_default()).await)
        }
    });
    Api { client: kube::Client::new(service, "default"), views: Arc::default() }
}

pub(crate) fn reply(status: u16, body: &Value) -> Response<Body> {
    Response::builder().status(status).body(body.to_string().into_bytes().into()).unwrap()
}
