//! Probes and metrics, on a thread of their own so that they never wait behind reviews.

use std::{collections::VecDeque, convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use usher_workers::registry::Verifier;

use super::{Lifecycle, accept};
use crate::{
    api::views::Views,
    store::{PolicyStore, SyncState},
    telemetry::{Metrics, logs},
    tls::Tls,
};

pub(super) const MAX_CONNECTIONS: usize = 128;
const HEADER_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Admin {
    pub(crate) policy_store: Arc<PolicyStore>,
    pub(crate) tls: Arc<Tls>,
    pub(crate) lifecycle: Arc<Lifecycle>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) verifier: Arc<Verifier>,
    /// The replica's watches. Empty without a cluster.
    pub(crate) views: Arc<Views>,
}

impl Admin {
    pub(crate) fn start(self, listener: TcpListener) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let listener = listener.into_std()?;
            let _inside = runtime.enter();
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
        let mut connections = VecDeque::<AbortOnDropHandle<_>>::new();
        loop {
            let stream = accept(&listener).await;
            let admin = self.clone();
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(admin.answer(&request)))
            });
            let mut builder = http1::Builder::new();
            builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
            let connection = builder.serve_connection(TokioIo::new(stream), service);
            connections.retain(|connection| !connection.is_finished());
            // The oldest makes way, so that idle connections never keep a probe waiting.
            if connections.len() >= MAX_CONNECTIONS {
                connections.pop_front();
            }
            connections.push_back(AbortOnDropHandle::new(tokio::spawn(connection)));
            tokio::task::yield_now().await;
        }
    }

    fn answer<B>(&self, request: &Request<B>) -> Response<Full<Bytes>> {
        let missing = |text: &str| (StatusCode::NOT_FOUND, format!("{text}\n"));
        let outcome = match request.uri().path() {
            "/livez" | "/readyz" if self.lifecycle.is_stuck() => Err((
                StatusCode::SERVICE_UNAVAILABLE,
                "the threads that answer reviews are stuck\n".into(),
            )),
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

    /// The metrics as text. Some gauges are read only when they are asked for.
    fn scrape(&self) -> prometheus::Result<String> {
        self.metrics.image_entries.set(self.verifier.entries() as i64);
        self.metrics.open_circuits.reset();
        for policy in self.policy_store.current().iter().flat_map(|set| set.policies()) {
            policy.open_circuits().inspect(|open| {
                self.metrics.open_circuits.with_label_values(&[&policy.name]).set(*open as i64)
            });
        }
        self.metrics.view_age.reset();
        for (resource, age) in self.views.by_resource() {
            self.metrics.view_age.with_label_values(&[resource]).set(age.as_secs_f64());
        }
        let dropped = &self.metrics.log_lines_dropped;
        dropped.inc_by(logs::dropped_lines().saturating_sub(dropped.get()));
        self.metrics.render()
    }

    fn unready(&self) -> Option<&'static str> {
        if self.lifecycle.is_draining() {
            Some("draining")
        } else if self.policy_store.current().is_none() {
            Some("the policies are not loaded yet")
        } else if self.policy_store.sync_state() == SyncState::Behind {
            Some("cut off from the API server, while other replicas are not")
        } else if !self.tls.is_ready() {
            Some("there is no serving certificate yet")
        } else {
            None
        }
    }
}
