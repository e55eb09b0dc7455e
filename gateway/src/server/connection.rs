//! One connection, from the handshake to the close.
//!
//! The API server does not repeat a call whose connection broke. So a connection in use is ended
//! only by an answer that says so, never from under a request that may be on its way.

use std::{
    convert::Infallible,
    pin::{Pin, pin},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use http::{HeaderValue, Request, header};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    io::AsyncWriteExt,
    net::TcpStream,
    time::{Instant, MissedTickBehavior, timeout},
};
use tower::ServiceExt;

use super::{
    Responder, Server,
    traffic::{Activity, Traffic, Watched},
};

/// How long an idle connection is kept: longer than the API server's 90 s, so that it is the one to
/// close.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);
const TICK: Duration = Duration::from_millis(250);
/// How long a quiet connection is given at shutdown to bring one more request.
const LAST_CALL: Duration = Duration::from_millis(500);
/// How long unread input is drained before closing. Closing with unread bytes resets the
/// connection, and the caller would lose our refusal.
const LINGER: Duration = Duration::from_secs(1);
/// The limit on a connection's buffer, which hyper would let grow to 400 KiB.
const BUFFER_BYTES: usize = 64 << 10;
/// One connection carries all of a gateway's calls to a worker.
const MAX_STREAMS: u32 = 2048;
const STALLED: &[u8] = b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-length: 27\r\n\r\nthe headers stopped coming\n";

pub(super) async fn serve(tcp: TcpStream, server: Arc<Server>, responder: impl Responder) {
    _ = tcp.set_nodelay(true);
    let Some(mut stream) = server.tls.accept(tcp, server.read_timeout).await else { return };
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    let traffic = Arc::new(Traffic::default());
    // With jitter, so that connections made together do not all come back together.
    let too_old = Instant::now() + server.max_age.mul_f64(0.75 + fastrand::f64() / 2.0);
    let service = service_fn(|request: Request<Incoming>| {
        let answering = traffic.begin();
        let lifecycle = server.lifecycle.clone();
        let responding = responder.clone().oneshot(request);
        async move {
            let mut response = responding.await?;
            let closes = response.headers_mut().remove(header::CONNECTION).is_some();
            if closes || lifecycle.is_draining() || Instant::now() >= too_old {
                answering.0.dismissed.store(true, Relaxed);
                if !is_http2 {
                    response
                        .headers_mut()
                        .insert(header::CONNECTION, HeaderValue::from_static("close"));
                }
            }
            Ok::<_, Infallible>(response)
        }
    });
    let io = TokioIo::new(Watched { stream: &mut stream, traffic: &traffic });
    let watchdog = Watchdog { server: &server, traffic: &traffic, is_http2 };
    let ending = if is_http2 {
        let connection = http2::Builder::new(TokioExecutor::new())
            .max_concurrent_streams(MAX_STREAMS)
            .serve_connection(io, service);
        watchdog.drive(connection, |connection| connection.graceful_shutdown()).await
    } else {
        let connection =
            http1::Builder::new().max_buf_size(BUFFER_BYTES).serve_connection(io, service);
        watchdog.drive(connection, |connection| connection.graceful_shutdown()).await
    };
    let close = async {
        if ending == Ending::Stalled {
            stream.write_all(STALLED).await?;
        }
        stream.shutdown().await?;
        tokio::io::copy(stream.get_mut().0, &mut tokio::io::sink()).await
    };
    _ = timeout(LINGER, close).await;
}

#[derive(PartialEq, Eq)]
enum Ending {
    Closed,
    Stalled,
}

struct Watchdog<'a> {
    server: &'a Server,
    traffic: &'a Traffic,
    is_http2: bool,
}

impl Watchdog<'_> {
    /// Runs a connection until it ends or has to be closed. hyper's own header timeout also runs
    /// while a connection is idle, so it cannot be short.
    async fn drive<C: Future>(self, connection: C, wind_down: impl Fn(Pin<&mut C>)) -> Ending {
        let mut connection = pin!(connection);
        let mut ticks = tokio::time::interval_at(Instant::now() + TICK, TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // Counted in ticks: time for which this process was paused is not the caller's silence.
        let mut activity = Activity::Idle(0);
        let mut unchanged = Duration::ZERO;
        let mut winding_down = false;
        loop {
            tokio::select! {
                biased;
                _ = &mut connection => return Ending::Closed,
                _ = ticks.tick() => {}
            }
            let before = std::mem::replace(&mut activity, self.traffic.activity());
            unchanged = if activity == before && activity != Activity::Answering {
                unchanged + TICK
            } else {
                Duration::ZERO
            };
            let mid_request = !self.is_http2 && matches!(activity, Activity::Reading(_));
            let patience = if self.server.lifecycle.closing().is_cancelled() {
                LAST_CALL
            } else if self.server.is_full.load(Relaxed) {
                self.server.read_timeout
            } else {
                IDLE_TIMEOUT
            };
            if (mid_request || winding_down) && unchanged >= self.server.read_timeout {
                return if mid_request { Ending::Stalled } else { Ending::Closed };
            }
            if !winding_down
                && (self.traffic.dismissed.load(Relaxed) || (!mid_request && unchanged >= patience))
            {
                wind_down(connection.as_mut());
                winding_down = true;
                unchanged = Duration::ZERO;
            }
        }
    }
}
