//! The HTTP client for remotes, registries and the trace collector.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};

use super::trust::Trust;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Shorter than most servers', so that we rarely write to a connection that is being closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_IDLE: usize = 64;

#[derive(Clone)]
pub struct Client(legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>, &'static str);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NetError {
    /// Nothing was sent.
    #[error("cannot connect: {0}")]
    Connect(String),
    #[error("the connection broke: {0}")]
    Broken(String),
    #[error("the answer is larger than {0} bytes")]
    TooLarge(usize),
}

impl Client {
    /// `span` names its calls in traces. With `server_name`, certificates are checked against it and not against the URL's host.
    pub fn new(
        span: &'static str,
        trust: Trust<'_>,
        server_name: Option<&str>,
    ) -> Result<Self, String> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let mut tls = HttpsConnectorBuilder::new().with_tls_config(trust.config()?).https_or_http();
        if let Some(name) = server_name {
            let name =
                name.to_owned().try_into().map_err(|_| format!("{name:?} is not a host name"))?;
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        builder
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(MAX_IDLE);
        Ok(Self(builder.build(tls.enable_http1().wrap_connector(tcp)), span))
    }

    pub async fn fetch(
        &self,
        mut request: Request<Bytes>,
        max_bytes: usize,
    ) -> Result<Response<Bytes>, NetError> {
        let _span = super::trace::calling(self.1, &mut request);
        let response = self.0.request(request.map(Full::new)).await.map_err(|error| {
            if error.is_connect() {
                NetError::Connect(root_cause(&error))
            } else {
                NetError::Broken(root_cause(&error))
            }
        })?;
        let (head, body) = response.into_parts();
        let body = Limited::new(body, max_bytes).collect().await.map_err(|error| {
            if error.is::<LengthLimitError>() {
                NetError::TooLarge(max_bytes)
            } else {
                NetError::Broken(root_cause(&*error))
            }
        })?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
