//! An HTTP client that, like the API server, keeps connections alive and never repeats a request.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::Incoming,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

#[derive(Clone)]
pub struct Client {
    pub address: SocketAddr,
    tls: Option<ClientConfig>,
    token: Option<String>,
    idle: Arc<Mutex<Vec<http1::SendRequest<Full<Bytes>>>>>,
    dialled: Arc<AtomicUsize>,
}

#[derive(Debug)]
pub enum Failure {
    /// Nothing was listening, so nothing was sent.
    Refused,
    Lost(String),
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(self.is_success(), "{} {}", self.status, self.text);
        self.json()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    async fn read(response: Response<Incoming>) -> Result<Self, Failure> {
        let (head, body) = response.into_parts();
        let text =
            String::from_utf8_lossy(&body.collect().await.map_err(lost)?.to_bytes()).into_owned();
        Ok(Self { status: head.status.as_u16(), headers: head.headers, text })
    }
}

fn lost(error: impl std::fmt::Debug) -> Failure {
    Failure::Lost(format!("{error:?}"))
}

impl Client {
    pub fn plain(address: SocketAddr) -> Self {
        Self { address, tls: None, token: None, idle: Arc::default(), dialled: Arc::default() }
    }

    pub fn tls(address: SocketAddr, authority: &str, identity: Option<(String, String)>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_slice_iter(authority.as_bytes()).flatten(),
        );
        let builder = ClientConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots);
        let tls = match identity {
            None => builder.with_no_client_auth(),
            Some((chain, key)) => {
                let chain = vec![CertificateDer::from_pem_slice(chain.as_bytes()).unwrap()];
                builder
                    .with_client_auth_cert(
                        chain,
                        PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap(),
                    )
                    .unwrap()
            }
        };
        Self { tls: Some(tls), ..Self::plain(address) }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..self.clone() }
    }

    pub fn connections_made(&self) -> usize {
        self.dialled.load(Ordering::Relaxed)
    }

    async fn dial(&self) -> Result<TcpStream, Failure> {
        let stream = TcpStream::connect(self.address).await.map_err(|_| Failure::Refused)?;
        stream.set_nodelay(true).map_err(lost)?;
        self.dialled.fetch_add(1, Ordering::Relaxed);
        Ok(stream)
    }

    pub async fn connect(&self, protocol: &str) -> Result<TlsStream<TcpStream>, Failure> {
        let mut config = self.tls.clone().unwrap();
        config.alpn_protocols = vec![protocol.into()];
        let connecting = TlsConnector::from(Arc::new(config))
            .connect(self.address.ip().into(), self.dial().await?);
        connecting.await.map_err(lost)
    }

    async fn open(&self) -> Result<http1::SendRequest<Full<Bytes>>, Failure> {
        Ok(if self.tls.is_some() {
            let (sender, connection) =
                http1::handshake(TokioIo::new(self.connect("http/1.1").await?))
                    .await
                    .map_err(lost)?;
            tokio::spawn(connection);
            sender
        } else {
            let (sender, connection) =
                http1::handshake(TokioIo::new(self.dial().await?)).await.map_err(lost)?;
            tokio::spawn(connection);
            sender
        })
    }

    pub async fn send(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: impl Into<Bytes>,
    ) -> Result<Reply, Failure> {
        let mut request =
            Request::builder().method(method).uri(path).header("host", self.address.to_string());
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let request =
            request.header("content-type", content_type).body(Full::new(body.into())).unwrap();
        let mut sender = loop {
            let idle = self.idle.lock().pop();
            let Some(mut idle) = idle else { break self.open().await? };
            if idle.ready().await.is_ok() {
                break idle;
            }
        };
        let reply = Reply::read(sender.send_request(request).await.map_err(lost)?).await?;
        // The admin port closes an idle connection within seconds, perhaps just as it is used again.
        if reply.header("connection") != Some("close") && self.tls.is_some() {
            self.idle.lock().push(sender);
        }
        Ok(reply)
    }

    /// Passes a request on as it is.
    pub async fn forward(&self, request: Request<Bytes>) -> Response<Bytes> {
        let (head, body) = self.stream(request).await.into_parts();
        Response::from_parts(head, body.collect().await.unwrap().to_bytes())
    }

    /// The same, for an answer that may never end.
    pub async fn stream(&self, request: Request<Bytes>) -> Response<Incoming> {
        self.open().await.unwrap().send_request(request.map(Full::new)).await.unwrap()
    }

    pub async fn get(&self, path: &str) -> Result<Reply, Failure> {
        self.send("GET", path, "application/json", "").await
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Reply, Failure> {
        self.send("POST", path, "application/json", body.to_string()).await
    }

    pub async fn post_http2(&self, path: &str, body: &Value) -> Result<Reply, Failure> {
        let io = TokioIo::new(self.connect("h2").await?);
        let (mut sender, connection) =
            http2::handshake(TokioExecutor::new(), io).await.map_err(lost)?;
        tokio::spawn(connection);
        let request = Request::post(format!("https://{}{path}", self.address))
            .header("content-type", "application/json");
        let request = request.body(Full::<Bytes>::from(body.to_string())).unwrap();
        Reply::read(sender.send_request(request).await.map_err(lost)?).await
    }
}
