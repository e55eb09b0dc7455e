//! Listening: TLS, connections and their orderly end.

pub(crate) mod admin;
mod connection;
pub(crate) mod descriptors;
mod lifecycle;
mod traffic;
pub(crate) mod worker;

use std::{
    convert::Infallible,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use http::{Request, Response};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::Semaphore,
};
use tokio_util::task::TaskTracker;
use tower::Service;

pub(crate) use self::lifecycle::Lifecycle;
use crate::{stack::ResponseBody, tls::Tls};

/// The API server opens a connection for each concurrent call, so bursts are bursts of these.
const BACKLOG: u32 = 4096;
/// An accept fails when file descriptors have run out, and trying at once would only spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const WARNING_PAUSE: Duration = Duration::from_secs(10);

pub(crate) trait Responder:
    Service<Request<Incoming>, Response = Response<ResponseBody>, Error = Infallible, Future: Send>
    + Clone
    + Send
    + Sync
    + 'static
{
}

impl<S> Responder for S where
    S: Service<
            Request<Incoming>,
            Response = Response<ResponseBody>,
            Error = Infallible,
            Future: Send,
        > + Clone
        + Send
        + Sync
        + 'static
{
}

pub(crate) struct Server {
    pub(crate) tls: Arc<Tls>,
    pub(crate) lifecycle: Arc<Lifecycle>,
    /// The time allowed for the handshake, and for a request's headers.
    pub(crate) read_timeout: Duration,
    pub(crate) max_age: Duration,
    pub(crate) max_connections: usize,
    /// Whether the connection limit is reached. While it is, idle connections make way for new
    /// ones.
    pub(crate) is_full: AtomicBool,
}

pub(crate) fn bind(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    let listen = |address: SocketAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    // [::] means every address, also on a machine without IPv6.
    let listener = listen(address).or_else(|error| match address.ip() {
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => listen((Ipv4Addr::UNSPECIFIED, address.port()).into()),
        _ => Err(error),
    });
    listener.with_context(|| format!("cannot listen on {address} ({flag})"))
}

pub(crate) async fn accept(listener: &TcpListener) -> TcpStream {
    static WARNED: Mutex<Option<Instant>> = Mutex::new(None);
    loop {
        let error = match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) => error,
        };
        if WARNED.lock().is_none_or(|warned| warned.elapsed() > WARNING_PAUSE) {
            *WARNED.lock() = Some(Instant::now());
            tracing::warn!(error = error.to_string(), "cannot accept a connection");
        }
        tokio::time::sleep(ACCEPT_PAUSE).await;
    }
}

impl Server {
    /// Returns once the lifecycle has closed and every connection has ended.
    pub(crate) async fn run(self, listener: TcpListener, service: impl Responder) -> Result<()> {
        let server = Arc::new(self);
        let connections = TaskTracker::new();
        let places = Arc::new(Semaphore::new(server.max_connections));
        let start = |stream, place| {
            let serving = connection::serve(stream, server.clone(), service.clone());
            connections.spawn(async move { (serving.await, place) });
        };
        let accepting = async {
            while let Ok(place) = places.clone().acquire_owned().await {
                server.is_full.store(false, Relaxed);
                start(accept(&listener).await, Some(place));
                server.is_full.store(places.available_permits() == 0, Relaxed);
            }
        };
        server.lifecycle.closing().run_until_cancelled(accepting).await;
        // What the kernel has accepted for us would be reset when the listener closes.
        let listener = listener.into_std()?;
        for stream in listener.incoming().map_while(Result::ok).take(BACKLOG as usize) {
            stream.set_nonblocking(true)?;
            start(TcpStream::from_std(stream)?, None);
        }
        drop(listener);
        connections.close();
        connections.wait().await;
        Ok(())
    }
}
