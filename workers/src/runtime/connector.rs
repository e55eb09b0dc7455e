//! Opens a TCP connection to a server, directly or through a proxy's tunnel.

use std::{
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

#[derive(Clone)]
pub(super) struct Connector {
    tcp: HttpConnector,
    proxies: Option<Arc<Matcher>>,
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
        Self { proxies: Some(Matcher::from_env().into()), ..Self::direct() }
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
                    .map_err(|cause| format!("the proxy {}: {cause}", proxy.uri()).into()),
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
        return Err("only an http:// proxy is supported".into());
    }
    let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
    if let Some(login) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    let opened = timeout(TUNNEL_TIMEOUT, tunnel.oneshot(server)).await;
    opened.map_err(|_| "it does not answer")?.map_err(|error| error.to_string())
}
