//! Probes and metrics, on a thread of their own so that they never wait behind reviews.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{net::TcpListener, sync::Semaphore};

use usher_workers::images::Verifier;

use super::{Lifecycle, accept, tls::Tls};
use crate::{catalog::Catalog, telemetry::Metrics};

const MAX_CONNECTIONS: usize = 256;
const HEADER_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Admin {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) tls: Arc<Tls>,
    pub(crate) lifecycle: Arc<Lifecycle>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) verifier: Arc<Verifier>,
}

impl Admin {
    pub(crate) fn start(self, listener: TcpListener) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let (listener, _inside) = (listener.into_std()?, runtime.enter());
            TcpListener::from_std(listener)?
        };
        let serve = move || runtime.block_on(Arc::new(self).serve(listener));
        std::thread::Builder::new()
            .name("admin".into())
            .spawn(serve)
            .context("cannot start a thread")?;
        Ok(())
    }

    async fn serve(self: Arc<Self>, listener: TcpListener) {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(place) = places.clone().acquire_owned().await {
            let (stream, admin) = (accept(&listener).await, self.clone());
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(admin.answer(&request)))
            });
            let mut builder = http1::Builder::new();
            builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
            let connection = builder.serve_connection(TokioIo::new(stream), service);
            tokio::spawn(async move { (connection.await, place) });
        }
    }

    fn answer<B>(&self, request: &Request<B>) -> Response<Full<Bytes>> {
        let missing = |text: &str| (StatusCode::NOT_FOUND, format!("{text}\n"));
        let outcome = match request.uri().path() {
            "/livez" => Ok("ok\n".to_owned()),
            "/readyz" => self.unready().map_or(Ok("ok\n".into()), |why| {
                Err((StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")))
            }),
            "/metrics" => self
                .scrape()
                .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
            "/ca.crt" => self
                .tls
                .authority()
                .ok_or_else(|| missing("the certificate's CA is not known; see --tls-ca")),
            _ => Err(missing("no such route; try /livez, /readyz or /metrics")),
        };
        let (status, text) = outcome.map_or_else(|failure| failure, |text| (StatusCode::OK, text));
        let mut response = Response::new(text.into());
        *response.status_mut() = status;
        response.headers_mut().insert(
            header::CONTENT_TYPE,
            HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"),
        );
        response
    }

    /// Some gauges are read only when they are asked for.
    fn scrape(&self) -> prometheus::Result<String> {
        self.metrics.image_entries.set(self.verifier.entries() as i64);
        self.metrics.open_circuits.reset();
        for policy in self.catalog.current().iter().flat_map(|set| set.policies()) {
            policy.open_circuits().inspect(|open| {
                self.metrics.open_circuits.with_label_values(&[&policy.name]).set(*open as i64)
            });
        }
        self.metrics.render()
    }

    fn unready(&self) -> Option<&'static str> {
        if self.lifecycle.is_draining() {
            Some("draining")
        } else if self.catalog.current().is_none() {
            Some("the policies are not loaded yet")
        } else if !self.tls.is_ready() {
            Some("there is no serving certificate yet")
        } else {
            None
        }
    }
}
