use std::{collections::BTreeSet, convert::Infallible, sync::Arc};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest, trace::v1::Span,
};
use parking_lot::Mutex;
use prost::Message;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::harness::{
    ApiServer, Folder, Installation, Stub, Usher, command, expect, fixtures::*, until,
};

/// Each span, with its resource as text.
#[derive(Clone, Default)]
struct Receiver(Arc<Mutex<Vec<(String, Span)>>>);

impl Receiver {
    fn take(&self, export: &[u8]) {
        for batch in ExportTraceServiceRequest::decode(export).unwrap().resource_spans {
            let spans = batch.scope_spans.into_iter().flat_map(|scope| scope.spans);
            self.0.lock().extend(spans.map(|span| (format!("{:?}", batch.resource), span)));
        }
    }

    /// The API server exports only by gRPC.
    async fn serve_grpc(self, listener: TcpListener) {
        while let Ok((stream, _)) = listener.accept().await {
            let receiver = self.clone();
            let service = service_fn(move |request: Request<Incoming>| {
                let receiver = receiver.clone();
                async move {
                    receiver.take(&request.into_body().collect().await.unwrap().to_bytes()[5..]);
                    let status = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
                    let body = Full::new(Bytes::from_static(&[0; 5]))
                        .with_trailers(std::future::ready(Some(Ok(status))));
                    Ok::<_, Infallible>(
                        Response::builder()
                            .header("content-type", "application/grpc")
                            .body(body)
                            .unwrap(),
                    )
                }
            });
            tokio::spawn(
                http2::Builder::new(TokioExecutor::new())
                    .serve_connection(TokioIo::new(stream), service),
            );
        }
    }
}

#[tokio::test]
async fn one_trace_spans_the_api_server_a_gateway_a_worker_and_a_remote() {
    let receiver = Receiver::default();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let files = Folder::new();
    let tracing = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "TracingConfiguration",
                         "endpoint": listener.local_addr().unwrap().to_string(), "samplingRatePerMillion": 1_000_000});
    tokio::spawn(receiver.clone().serve_grpc(listener));
    let taking = receiver.clone();
    let collector = Stub::start(move |request| {
        std::future::ready((taking.take(request.body()), Response::default()).1)
    })
    .await;
    let parent = Arc::new(Mutex::new(String::new()));
    let seen = parent.clone();
    let remote = Stub::start(move |request: Request<Bytes>| {
        *seen.lock() = request.headers()["traceparent"].to_str().unwrap().to_owned();
        let review: Value = serde_json::from_slice(request.body()).unwrap();
        std::future::ready(Response::new(admitting(&review).to_string().into()))
    })
    .await;
    let api = need!(
        ApiServer::with_flags(&[
            "--tracing-config-file",
            &files.write("tracing.json", tracing.to_string())
        ])
        .await
    );
    let mut usher = need!(Installation::prepare(api, &["--scan-interval=0"]).await);
    for role in ["gateway", "worker"] {
        let mut program = command();
        program.envs([
            ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url("").as_str()),
            ("OTEL_SERVICE_NAME", &format!("the-{role}")),
            ("OTEL_BSP_SCHEDULE_DELAY", "100"),
        ]);
        usher.replicas.push(usher.launch(program, &["--role", role]).await);
    }
    usher.balancer.send_to(&usher.replicas[..1]);
    usher.until_healthy().await;
    usher
        .api
        .enforce(&policy(
            "remote",
            json!({"remote": {"urls": [remote.url("/")], "sideEffects": "None"}}),
        ))
        .await;
    usher.api.until_pod_gets(201, "default", &good_pod()).await;

    let hex = |id: &[u8]| id.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let lineage = until("the whole trace", async || {
        let spans = receiver.0.lock().clone();
        let mut lineage = Vec::new();
        let mut id = parent.lock().split('-').nth(2).unwrap().to_owned();
        while !id.is_empty() {
            let (resource, span) = spans
                .iter()
                .find(|(_, span)| hex(&span.span_id) == id)
                .ok_or(format!("only {lineage:?}"))?;
            lineage.push((
                ["the-worker", "the-gateway", "apiserver"]
                    .into_iter()
                    .find(|name| resource.contains(name))
                    .unwrap(),
                span.name.clone(),
                hex(&span.trace_id),
            ));
            id = hex(&span.parent_span_id);
        }
        Ok(lineage)
    })
    .await;
    let ours: Vec<_> =
        lineage.iter().take(4).map(|(service, name, _)| format!("{service} {name}")).collect();
    assert_eq!(
        ours,
        ["the-worker remote", "the-worker worker", "the-gateway worker call", "the-gateway review"]
    );
    assert_eq!(
        (
            lineage.last().unwrap().0,
            lineage.iter().map(|(.., trace)| trace).collect::<BTreeSet<_>>().len()
        ),
        ("apiserver", 1)
    );
}

#[tokio::test]
async fn a_collector_that_hangs_holds_up_neither_reviews_nor_the_exit() {
    let collector = Stub::start(|_| std::future::pending()).await;
    let files = Folder::new();
    let mut program = command();
    program.envs([
        ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url("").as_str()),
        ("OTEL_BSP_SCHEDULE_DELAY", "10"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "16"),
    ]);
    let mut usher =
        Usher::start(program, &["--policies", &files.write("p.yaml", shipped("team-label"))]).await;
    let load = crate::lifecycle::violations(&usher.client().await);
    until("an export", async || expect(collector.requests() > 0, "none")).await;
    load.let_run(500).await;
    load.finish().await;
    // Reviews that waited for room in the queue would have seen over thirty exports give up.
    assert!(collector.requests() < 15, "{} exports", collector.requests());
    usher.process.signal("INT");
    assert_eq!(usher.process.exit().await.code(), Some(0));
}
