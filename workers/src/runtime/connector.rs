//! Opens a TCP connection to a server, directly or through a proxy's tunnel.

use std::{
    env,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::BoxFuture;
use http::{Uri, uri::Scheme};
use hyper_util::{
    client::{
        legacy::connect::{HttpConnector, proxy::Tunnel},
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use tokio::{net::TcpStream, time::timeout};
use tower::{BoxError, Service, ServiceExt};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const TUNNEL_TIMEOUT: Duration = Duration::from_secs(10);

const UNSUPPORTED: &str = "only an http:// proxy is supported";

#[derive(Clone)]
pub(super) struct Connector {
    tcp: HttpConnector,
    proxies: Option<Arc<Proxies>>,
}

/// `HTTPS_PROXY` and `NO_PROXY`.
struct Proxies {
    matcher: Matcher,
    /// The entries of `NO_PROXY`, for the two forms that the matcher lacks: `host:port`, and `*` for
    /// an address.
    exceptions: Vec<String>,
}

/// Why there is no tunnel through a proxy.
#[derive(Debug, thiserror::Error)]
#[error("the proxy {proxy}: {cause}")]
pub(super) struct ProxyError {
    proxy: Uri,
    cause: String,
}

impl ProxyError {
    /// Whether the proxy is set up wrongly, so that trying again would not help.
    pub(super) fn is_lasting(&self) -> bool {
        // The tunnel's error has no public type.
        self.cause == UNSUPPORTED || self.cause.contains("authorization required")
    }
}

impl Proxies {
    fn from_environment() -> Self {
        let read = |name: &str| {
            let value = env::var(name).or_else(|_| env::var(name.to_lowercase()));
            value.unwrap_or_default().trim().to_owned()
        };
        let exceptions = read("NO_PROXY");
        Self {
            matcher: Matcher::builder().https(read("HTTPS_PROXY")).no(exceptions.clone()).build(),
            exceptions: exceptions.split(',').map(|entry| entry.trim().to_owned()).collect(),
        }
    }

    fn intercept(&self, server: &Uri) -> Option<Intercept> {
        let address = format!("{}:{}", server.host()?, server.port_u16().unwrap_or(443));
        let is_excepted =
            self.exceptions.iter().any(|it| it == "*" || it.eq_ignore_ascii_case(&address));
        self.matcher.intercept(server).filter(|_| !is_excepted)
    }
}

impl Connector {
    pub(super) fn direct() -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        Self { tcp, proxies: None }
    }

    pub(super) fn from_environment() -> Self {
        Self { proxies: Some(Proxies::from_environment().into()), ..Self::direct() }
    }
}

impl Service<Uri> for Connector {
    type Response = TokioIo<TcpStream>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        // A server without TLS is a near one, and few proxies would open a tunnel to it.
        let proxies = self.proxies.as_ref().filter(|_| server.scheme() == Some(&Scheme::HTTPS));
        let proxy = proxies.and_then(|proxies| proxies.intercept(&server));
        let tcp = self.tcp.clone();
        Box::pin(async move {
            match proxy {
                None => Ok(tcp.oneshot(server).await?),
                Some(proxy) => (tunnel(tcp, &proxy, server).await)
                    .map_err(|cause| ProxyError { proxy: proxy.uri().clone(), cause }.into()),
            }
        })
    }
}

async fn tunnel(
    tcp: HttpConnector,
    proxy: &Intercept,
    server: Uri,
) -> Result<TokioIo<TcpStream>, String> {
    if proxy.uri().scheme() != Some(&Scheme::HTTP) {
        return Err(UNSUPPORTED.into());
    }
    let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
    if let Some(login) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    let opened = timeout(TUNNEL_TIMEOUT, tunnel.oneshot(server)).await;
    opened.map_err(|_| "it does not answer")?.map_err(|error| error.to_string())
}
