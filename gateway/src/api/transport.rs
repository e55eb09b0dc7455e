//! Connections to the API server. kube's own builder keeps dead connections for reuse, ignores
//! `NO_PROXY`, and refuses client certificates that kubectl takes.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::{
        legacy::{
            Client,
            connect::{
                HttpConnector,
                proxy::{SocksV5, Tunnel},
            },
        },
        proxy::matcher::Intercept,
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use kube::{Config, client::ConfigExt};
use rustls::{
    ClientConfig,
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

use crate::pki::{self, Identity};

/// How long an idle connection is kept. It is shorter than any request's timeout, so when a request
/// finds its connection dead, the idle ones that died with it have all expired, and the next try
/// dials afresh.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

type Dialler = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// Where the API server is, and how it is reached.
#[derive(Clone)]
pub(crate) struct Transport {
    pub(crate) config: Config,
    pub(crate) proxy: Option<Intercept>,
}

impl Transport {
    /// A client with a pool of its own.
    pub(super) fn client(&self) -> Result<kube::Client> {
        let config = &self.config;
        let tls = self.tls()?;
        let mut secured = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
        if let Some(name) = config.tls_server_name.clone() {
            let name = name.try_into().context("tls-server-name is not a host's name")?;
            secured = secured.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let pool = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build(secured.enable_http1().wrap_connector(self.dialler(tls)));
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .map_err(BoxError::from)
            .service(pool);
        Ok(kube::Client::new(service, &config.default_namespace))
    }

    fn dialler(&self, tls: ClientConfig) -> Dialler {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let Some(proxy) = &self.proxy else {
            return Dialler::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from));
        };
        if matches!(proxy.uri().scheme_str(), Some("socks5" | "socks5h")) {
            let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            return Dialler::new(
                socks.map_response(MaybeHttpsStream::Http).map_err(BoxError::from),
            );
        }
        let secured = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        let mut tunnel =
            Tunnel::new(proxy.uri().clone(), secured.enable_http1().wrap_connector(tcp));
        if let Some(login) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(login.clone());
        }
        Dialler::new(tunnel.map_err(BoxError::from))
    }

    /// The client certificate is sent unread, since rustls cannot read one of X.509 version 1.
    fn tls(&self) -> Result<ClientConfig> {
        let Some(identity) = self.identity()? else {
            return Ok(self.config.rustls_client_config()?);
        };
        let mut anonymous = self.config.clone();
        anonymous.auth_info = Default::default();
        let mut tls = anonymous.rustls_client_config()?;
        let (chain, key) =
            identity.to_der().context("cannot use the kubeconfig's client certificate")?;
        let key = pki::provider().key_provider.load_private_key(key)?;
        tls.client_auth_cert_resolver =
            Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
        Ok(tls)
    }

    /// The client certificate that the kubeconfig holds or names.
    fn identity(&self) -> Result<Option<Identity>> {
        let user = serde_json::to_value(&self.config.auth_info)?;
        let read = |field: &str| -> Result<Option<String>> {
            let pem = match (user[format!("{field}-data")].as_str(), user[field].as_str()) {
                (Some(data), _) => BASE64_STANDARD
                    .decode(data.split_whitespace().collect::<String>())
                    .with_context(|| format!("the kubeconfig's {field}-data is not base64"))?,
                (None, Some(path)) => {
                    std::fs::read(path).with_context(|| format!("cannot read {path}"))?
                }
                (None, None) => return Ok(None),
            };
            Ok(Some(String::from_utf8_lossy(&pem).into_owned()))
        };
        let pair = read("client-certificate")?.zip(read("client-key")?);
        Ok(pair.map(|(chain, key)| Identity { chain, key }))
    }
}
