//! Two webhooks that admit everything, and remember what a real API server has sent them.

use std::{convert::Infallible, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};

use super::{ApiServer, Authority, client::Reply, expect, fixtures::*, until};

/// Each phase's name, with the objects that it has been sent.
type Seen = Arc<Mutex<Vec<(String, Value)>>>;

pub struct Recorder {
    seen: Seen,
    _task: JoinSet<()>,
}

/// What became of one object.
pub struct Recorded {
    pub mutating: Option<Value>,
    pub validating: Option<Value>,
    pub reply: Reply,
}

impl Recorder {
    /// Records each CREATE that is a dry run or is of a Pod.
    pub async fn register(api: &ApiServer) -> Self {
        let authority = Authority::new();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let seen = Seen::default();
        let mut task = JoinSet::new();
        task.spawn(serve(listener, authority.issue(&[]), seen.clone()));
        for kind in ["Mutating", "Validating"] {
            let path = format!(
                "/apis/admissionregistration.k8s.io/v1/{}webhookconfigurations",
                kind.to_lowercase()
            );
            let webhook = json!({
                "name": "recorder.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 30,
                "clientConfig": {"url": format!("https://{address}/{kind}"), "caBundle": BASE64_STANDARD.encode(authority.pem())},
                "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["*"]}],
                "matchConditions": [{"name": "recorded", "expression": "request.dryRun || request.resource.resource == 'pods'"}],
            });
            api.create(&path, &json!({"metadata": {"name": "recorder"}, "webhooks": [webhook]}))
                .await
                .ok();
        }
        let recorder = Self { seen, _task: task };
        until("the recorder's webhooks", async || {
            let recorded = recorder.create(api, CONFIG_MAPS, &config_map("probe", json!({}))).await;
            expect(recorded.mutating.and(recorded.validating).is_some(), recorded.reply.text)
        })
        .await;
        recorder
    }

    /// Creates an object in a dry run. Nothing else may be creating objects meanwhile.
    pub async fn create(&self, api: &ApiServer, collection: &str, object: &Value) -> Recorded {
        self.seen.lock().clear();
        let reply = api.create(&format!("{collection}?dryRun=All"), object).await;
        Recorded {
            mutating: self.first("Mutating", |_| true),
            validating: self.first("Validating", |_| true),
            reply,
        }
    }

    /// The first object that a phase has been sent, of those that are wanted.
    pub fn first(&self, phase: &str, is_wanted: impl Fn(&Value) -> bool) -> Option<Value> {
        let seen = self.seen.lock();
        seen.iter()
            .find(|(of, object)| of == phase && is_wanted(object))
            .map(|(_, object)| object.clone())
    }
}

async fn serve(listener: TcpListener, (certificate, key): (String, String), seen: Seen) {
    let certificate = CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    )
    .with_safe_default_protocol_versions()
    .unwrap()
    .with_no_client_auth()
    .with_single_cert(vec![certificate], key);
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
    let service = service_fn(move |request: Request<Incoming>| {
        let seen = seen.clone();
        async move {
            let phase = request.uri().path()[1..].to_owned();
            let review: Value =
                serde_json::from_slice(&request.collect().await.unwrap().to_bytes()).unwrap();
            seen.lock().push((phase, review["request"]["object"].clone()));
            let body = Full::new(Bytes::from(admitting(&review).to_string()));
            Ok::<_, Infallible>(
                Response::builder().header("content-type", "application/json").body(body).unwrap(),
            )
        }
    });
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        stream.set_nodelay(true).unwrap();
        if let Ok(stream) = acceptor.accept(stream).await {
            connections.spawn(
                http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()),
            );
        }
    }
}
