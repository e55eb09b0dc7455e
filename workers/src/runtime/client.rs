//! The HTTP client for webhooks, registries and the trace collector.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy,
    rt::{TokioExecutor, TokioTimer},
};
use moka::{policy::EvictionPolicy, sync::Cache};
use rustls::InvalidMessage::InvalidContentType;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    connector::{Connector, ProxyError},
    trust::{Trust, TrustError},
};

/// How long an idle connection is kept: shorter than by most servers, so that Usher rarely writes
/// to one that is being closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_IDLE_CONNECTIONS: usize = 64;
const MAX_CLIENTS: u64 = 1024;
/// A body up to this size takes nothing from a [`ByteBudget`].
const SMALL_BODY_BYTES: usize = 64 << 10;

/// A pool of connections that trust the same servers.
#[derive(Clone)]
pub struct Client {
    pool: legacy::Client<HttpsConnector<Connector>, Full<Bytes>>,
    /// The name of its calls in traces.
    span: &'static str,
}

/// The clients that policies share, so that connections outlive a change of policy.
pub struct Clients(Cache<ClientKey, Client>);

/// A client's span name, its CA bundle, and the name that it expects in certificates.
type ClientKey = (&'static str, Option<Vec<u8>>, Option<String>);

/// A limit on the memory of the large bodies that several calls hold at once.
pub(crate) struct ByteBudget(Arc<Semaphore>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NetError {
    /// The connection failed, and nothing was sent.
    #[error("cannot connect: {0}")]
    Connect(String),
    /// The server's certificate is not trusted, or the proxy is set up wrongly. Nothing was sent.
    #[error("cannot connect: {0}")]
    Misconfigured(String),
    /// The server has answered the TLS handshake with something else. Nothing was sent.
    #[error("cannot connect: it does not speak TLS")]
    NotTls,
    #[error("the connection broke: {0}")]
    Broken(String),
    #[error("the answer is larger than {0} bytes")]
    TooLarge(usize),
}

/// A body, with its part of a budget.
#[derive(Default)]
struct HeldBody {
    bytes: Vec<u8>,
    permit: Option<OwnedSemaphorePermit>,
}

impl Client {
    /// A client for servers that `trust` covers. With `server_name`, certificates are checked
    /// against that and not against the URL's host.
    pub fn new(
        span: &'static str,
        trust: Trust<'_>,
        server_name: Option<&str>,
    ) -> Result<Self, TrustError> {
        Self::over(Connector::direct(), span, trust, server_name)
    }

    /// A client for servers outside the cluster, which follows `HTTPS_PROXY` and `NO_PROXY`.
    pub(crate) fn with_proxy(span: &'static str, trust: Trust<'_>) -> Result<Self, TrustError> {
        Self::over(Connector::from_environment(), span, trust, None)
    }

    fn over(
        tcp: Connector,
        span: &'static str,
        trust: Trust<'_>,
        server_name: Option<&str>,
    ) -> Result<Self, TrustError> {
        let mut tls = HttpsConnectorBuilder::new().with_tls_config(trust.config()?).https_or_http();
        if let Some(name) = server_name {
            let name = name.to_owned().try_into().map_err(|_| TrustError::Name(name.to_owned()))?;
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        builder
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS);
        Ok(Self { pool: builder.build(tls.enable_http1().wrap_connector(tcp)), span })
    }

    /// Sends a request, and reads a body of at most `max_bytes`.
    pub async fn fetch(
        &self,
        request: Request<Bytes>,
        max_bytes: usize,
    ) -> Result<Response<Bytes>, NetError> {
        self.fetch_within(request, max_bytes, None).await
    }

    /// Fetches as [`Self::fetch`] does. A large body waits for room in `budget`, and keeps it until
    /// it is dropped.
    pub(crate) async fn fetch_within(
        &self,
        mut request: Request<Bytes>,
        max_bytes: usize,
        budget: Option<&ByteBudget>,
    ) -> Result<Response<Bytes>, NetError> {
        let _span = super::trace::calling(self.span, &mut request);
        let response = self.pool.request(request.map(Full::new)).await.map_err(|error| {
            let cause = root_cause(&error);
            match find_cause(&error) {
                _ if !error.is_connect() => NetError::Broken(cause),
                Some(rustls::Error::InvalidCertificate(_)) => NetError::Misconfigured(cause),
                Some(rustls::Error::InvalidMessage(InvalidContentType)) => NetError::NotTls,
                _ if find_cause(&error).is_some_and(ProxyError::is_lasting) => {
                    NetError::Misconfigured(cause)
                }
                _ => NetError::Connect(cause),
            }
        })?;
        let (head, mut body) = response.into_parts();
        let mut held = HeldBody::default();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| NetError::Broken(root_cause(&error)))?;
            let data = frame.into_data().unwrap_or_default();
            let size = held.bytes.len() + data.len();
            if size > max_bytes {
                return Err(NetError::TooLarge(max_bytes));
            }
            // All at once: bodies that each grew by steps could hold one another up for good.
            if let Some(budget) =
                budget.filter(|_| size > SMALL_BODY_BYTES && held.permit.is_none())
            {
                held.permit = budget.0.clone().acquire_many_owned(max_bytes as u32).await.ok();
            }
            held.bytes.extend_from_slice(&data);
        }
        if let Some(permit) = &mut held.permit {
            drop(permit.split(max_bytes - held.bytes.len()));
        }
        Ok(Response::from_parts(head, Bytes::from_owner(held)))
    }
}

impl Default for Clients {
    fn default() -> Self {
        Self(
            Cache::builder()
                .max_capacity(MAX_CLIENTS)
                .eviction_policy(EvictionPolicy::lru())
                .build(),
        )
    }
}

impl Clients {
    /// The client that trusts the CAs in `pem`, or else the system's.
    pub(crate) fn get(
        &self,
        span: &'static str,
        pem: Option<Vec<u8>>,
        server_name: Option<&str>,
    ) -> Result<Client, TrustError> {
        let key = (span, pem, server_name.map(String::from));
        let trust = key.1.as_deref().map_or(Trust::System, Trust::Only);
        let client = self.0.try_get_with_by_ref(&key, || Client::new(span, trust, server_name));
        client.map_err(Arc::unwrap_or_clone)
    }
}

impl ByteBudget {
    pub(crate) fn new(bytes: usize) -> Self {
        Self(Arc::new(Semaphore::new(bytes)))
    }
}

impl AsRef<[u8]> for HeldBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// The error of this type that `error` is, or has as a cause.
fn find_cause<'a, E: std::error::Error + 'static>(
    error: &'a (dyn std::error::Error + 'static),
) -> Option<&'a E> {
    // An I/O error's `source` passes over the error that it wraps.
    let wrapped = error.downcast_ref::<std::io::Error>().and_then(|it| it.get_ref());
    error.downcast_ref().or_else(|| find_cause(wrapped.map(|it| it as _).or(error.source())?))
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
