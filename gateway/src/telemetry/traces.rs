//! OTLP export, set up by the standard `OTEL_*` variables. Spans go through a bounded queue to a
//! thread of their own, so a dead collector costs admission nothing.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use http::{Request, Response};
use opentelemetry::global;
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use tokio::runtime::Handle;
use usher_workers::runtime::{client::Client, trust::Trust};

const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static ENABLED: AtomicBool = AtomicBool::new(false);

pub(crate) fn enabled() -> bool {
    ENABLED.load(Relaxed)
}

/// Starts exporting. `None` unless an endpoint is set.
pub(crate) fn start(runtime: Handle) -> Result<Option<SdkTracerProvider>> {
    let variable =
        |name: &str| std::env::var(format!("OTEL_{name}")).ok().filter(|value| !value.is_empty());
    let exporter = |name: &str| {
        variable(&format!("EXPORTER_OTLP_TRACES_{name}"))
            .or_else(|| variable(&format!("EXPORTER_OTLP_{name}")))
    };
    let disabled = variable("SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
        || variable("TRACES_EXPORTER").as_deref() == Some("none");
    if disabled || exporter("ENDPOINT").is_none() {
        return Ok(None);
    }
    ensure!(
        exporter("PROTOCOL").is_none_or(|protocol| protocol == "http/protobuf"),
        "OTEL_EXPORTER_OTLP_PROTOCOL: only http/protobuf is supported, usually on port 4318"
    );
    let authority = exporter("CERTIFICATE")
        .map(std::fs::read)
        .transpose()
        .context("OTEL_EXPORTER_OTLP_CERTIFICATE")?;
    let client =
        Client::new("export", authority.as_deref().map_or(Trust::System, Trust::Only), None)
            .map_err(|cause| anyhow!("OTEL_EXPORTER_OTLP_CERTIFICATE {cause}"))?;
    let exporter = SpanExporter::builder()
        .with_http()
        .with_http_client(Transport { client, runtime })
        .build()?;
    let named = variable("SERVICE_NAME").is_some()
        || variable("RESOURCE_ATTRIBUTES").is_some_and(|all| all.contains("service.name="));
    let resource =
        if named { Resource::builder() } else { Resource::builder().with_service_name("usher") };
    let provider = SdkTracerProvider::builder()
        .with_resource(resource.build())
        .with_batch_exporter(exporter)
        .build();
    global::set_text_map_propagator(TraceContextPropagator::new());
    global::set_tracer_provider(provider.clone());
    ENABLED.store(true, Relaxed);
    Ok(Some(provider))
}

struct Transport {
    client: Client,
    /// The exporter's thread has no runtime of its own.
    runtime: Handle,
}

#[tonic::async_trait]
impl HttpClient for Transport {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let client = self.client.clone();
        Ok(self
            .runtime
            .spawn(async move {
                tokio::time::timeout(EXPORT_TIMEOUT, client.fetch(request, 1 << 16)).await
            })
            .await???)
    }
}

impl std::fmt::Debug for Transport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Transport")
    }
}
