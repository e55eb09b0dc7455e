//! The connection to one worker.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use http::{Request, Response};
use hyper::{body::Incoming, client::conn::http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::ClientConfig;
use tokio::{
    net::TcpStream,
    sync::{Mutex, watch},
    time::{Instant, sleep, timeout},
};
use tokio_rustls::TlsConnector;
use tonic::body::Body;
use tower::{service_fn, util::BoxCloneSyncService};
use usher_proto::worker::{PingRequest, PingResponse, worker_client::WorkerClient};

use crate::{cluster::secret::Certificates, pki};

/// A worker that is paused or cut off still seems to accept connections. These tell it from one
/// that is only busy with slow work, which answers pings.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const PING_AFTER: Duration = Duration::from_millis(250);
const PING_TIMEOUT: Duration = Duration::from_secs(1);
const RECHECK: Duration = Duration::from_millis(500);

pub(crate) type Client =
    WorkerClient<BoxCloneSyncService<Request<Body>, Response<Incoming>, hyper::Error>>;

type Dialled = Result<http2::SendRequest<Body>, DialError>;

/// Why a worker cannot be reached. Every caller that waited for the dial gets a copy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot connect: {0:#}")]
pub(super) struct DialError(Arc<anyhow::Error>);

pub(super) struct Peer {
    pub(super) id: String,
    pub(super) address: String,
    pub(super) in_flight: AtomicUsize,
    /// Whether it is ranked last, as it is from a failure until it has answered a ping.
    pub(super) is_unhealthy: AtomicBool,
    dialler: Arc<Dialler>,
    /// The last dial's result, and when it came.
    connection: Mutex<Option<(Dialled, Instant)>>,
}

/// Makes connections to workers.
pub(crate) struct Dialler {
    pub(crate) certificates: watch::Receiver<Option<Certificates>>,
    /// The name in every replica's certificate.
    pub(crate) name: String,
    pub(crate) max_message_bytes: usize,
}

impl Peer {
    pub(super) fn new(id: String, address: String, dialler: Arc<Dialler>) -> Self {
        Self {
            id,
            address,
            dialler,
            in_flight: AtomicUsize::new(0),
            is_unhealthy: AtomicBool::new(false),
            connection: Mutex::new(None),
        }
    }

    /// Callers that wait for one dial share its failure too, and do not each try again.
    pub(super) async fn client(&self) -> Result<Client, DialError> {
        let asked = Instant::now();
        let mut connection = self.connection.lock().await;
        let sender = match &*connection {
            Some((Ok(sender), _)) if !sender.is_closed() => sender.clone(),
            Some((Err(cause), when)) if *when >= asked => return Err(cause.clone()),
            _ => {
                let dialled = timeout(CONNECT_TIMEOUT, self.dialler.dial(&self.address))
                    .await
                    .context("timed out")
                    .flatten();
                connection
                    .insert((dialled.map_err(|error| DialError(Arc::new(error))), Instant::now()))
                    .0
                    .clone()?
            }
        };
        let service = BoxCloneSyncService::new(service_fn(move |mut request| {
            let span = usher_workers::runtime::trace::calling("worker call", &mut request);
            let sent = sender.clone().send_request(request);
            async move {
                let _span = span;
                sent.await
            }
        }));
        Ok(WorkerClient::with_origin(service, http::Uri::from_static("https://worker"))
            .max_decoding_message_size(self.dialler.max_message_bytes))
    }

    pub(super) async fn ping(&self) -> Option<PingResponse> {
        let ping = async { self.client().await.ok()?.ping(PingRequest {}).await.ok() };
        Some(timeout(CONNECT_TIMEOUT + PING_TIMEOUT / 2, ping).await.ok()??.into_inner())
    }

    pub(super) fn mark_unhealthy(self: &Arc<Self>, cause: &str) {
        if self.is_unhealthy.swap(true, Relaxed) {
            return;
        }
        tracing::warn!(worker = self.id, cause, "passing a worker over");
        let watched = Arc::downgrade(self);
        tokio::spawn(async move {
            // Ends too when the worker leaves the roster.
            while let Some(peer) = watched.upgrade() {
                if peer.ping().await.is_some() {
                    return peer.is_unhealthy.store(false, Relaxed);
                }
                drop(peer);
                sleep(RECHECK).await;
            }
        });
    }
}

impl Dialler {
    async fn dial(&self, address: &str) -> Result<http2::SendRequest<Body>> {
        let certificates =
            self.certificates.borrow().clone().context("there is no certificate yet")?;
        let (chain, key) = certificates.leaf.context("there is no certificate yet")?.to_der()?;
        let config = ClientConfig::builder_with_provider(pki::provider())
            .with_safe_default_protocol_versions()?;
        let mut config = config
            .with_root_certificates(pki::roots(&certificates.trusted)?)
            .with_client_auth_cert(chain, key)?;
        config.alpn_protocols = vec![b"h2".into()];
        let tcp = TcpStream::connect(address).await?;
        tcp.set_nodelay(true)?;
        let stream = TlsConnector::from(Arc::new(config))
            .connect(self.name.clone().try_into()?, tcp)
            .await?;
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_AFTER)
            .keep_alive_timeout(PING_TIMEOUT);
        let (sender, connection) = builder.handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(sender)
    }
}
