//! A server in memory, for what the real registry cannot be made to do. It has no referrers API.

use std::{collections::HashMap, sync::Arc, time::Duration};

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use http::{Request, Response};
use parking_lot::Mutex;
use rcgen::{KeyPair, SigningKey};

use super::*;
use crate::harness::Stub;

pub const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
pub const LEGACY: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
pub const SIGNATURE: &str = "https://sigstore.dev/cosign/sign/v1";

pub type Reply = Option<Response<Bytes>>;
type Hook = Box<dyn FnMut(&Request<Bytes>) -> Reply + Send>;

pub struct Mock {
    pub stub: Stub,
    pub key: KeyPair,
    pub state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub store: HashMap<String, Bytes>,
    pub delay: Duration,
    hook: Option<Hook>,
    /// Each as `GET /path 200`.
    calls: Vec<String>,
}

/// A layer's type, content and annotations.
pub struct Layer(pub &'static str, pub Vec<u8>, pub Value);

impl Mock {
    pub async fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let stub = Stub::start(move |request: Request<Bytes>| {
            let mut state = shared.lock();
            let path = request.uri().path();
            let hooked = state.hook.as_mut().and_then(|hook| hook(&request));
            let stored = || {
                state.store.get(path).and_then(|it| {
                    reply(200, &[("docker-content-digest", &digest_of(it))], it.clone())
                })
            };
            let response = hooked.or_else(stored).or(status(404)).unwrap();
            state.calls.push(format!("{} {path} {}", request.method(), response.status().as_u16()));
            let delay = state.delay;
            async move {
                tokio::time::sleep(delay).await;
                response
            }
        });
        Self { stub: stub.await, key: KeyPair::generate().unwrap(), state }
    }

    /// Answers in the store's place, where `hook` gives a reply.
    pub fn hook(&self, hook: impl FnMut(&Request<Bytes>) -> Reply + Send + 'static) {
        self.state.lock().hook = Some(Box::new(hook));
    }

    /// Gives `reply` to each request whose path has this part.
    pub fn on(&self, part: &str, reply: impl Fn() -> Reply + Send + 'static) {
        let part = part.to_owned();
        self.hook(move |request| request.uri().path().contains(&part).then(&reply).flatten());
    }

    /// Takes only the login of [`ada`].
    pub fn require_login(&self) {
        self.hook(|request| {
            challenge(r#"Basic realm="x""#).filter(|_| authorization(request) != Some(LOGIN))
        });
    }

    /// The number of calls that have all these parts.
    pub fn calls(&self, parts: &[&str]) -> usize {
        self.state
            .lock()
            .calls
            .iter()
            .filter(|call| parts.iter().all(|part| call.contains(part)))
            .count()
    }

    pub fn host(&self) -> String {
        self.stub.address.to_string()
    }

    pub fn policy(&self) -> Value {
        signed_by(self.stub.address, &self.key.public_key_pem())
    }

    pub fn bearer(&self) -> String {
        format!(r#"Bearer realm="{}",service="test""#, self.stub.url("/token"))
    }

    fn put(&self, repository: &str, kind: &str, content: Vec<u8>, tag: Option<&str>) -> String {
        let (digest, content) = (digest_of(&content), Bytes::from(content));
        for name in [digest.as_str()].into_iter().chain(tag) {
            self.state
                .lock()
                .store
                .insert(format!("/v2/{repository}/{kind}/{name}"), content.clone());
        }
        digest
    }

    pub fn manifest(
        &self,
        repository: &str,
        tag: Option<&str>,
        layers: Vec<Layer>,
        more: Value,
    ) -> String {
        let describe = |Layer(kind, content, annotations)| json!({"mediaType": kind, "size": content.len(), "annotations": annotations, "digest": self.put(repository, "blobs", content, None)});
        let manifest =
            merged(json!({"layers": Value::from_iter(layers.into_iter().map(describe))}), more);
        self.put(repository, "manifests", manifest.to_string().into(), tag)
    }

    /// Pushes a new image as `repository:tag`, and returns its name by digest.
    pub fn unsigned(&self, name: &str) -> String {
        let (repository, tag) = name.split_once(':').unwrap();
        let content = Layer("layer", fastrand::u64(..).to_be_bytes().into(), Value::Null);
        format!(
            "{}/{repository}@{}",
            self.host(),
            self.manifest(repository, Some(tag), vec![content], json!({}))
        )
    }

    pub fn signed(&self, name: &str) -> String {
        let image = self.unsigned(name);
        self.attest(&image, SIGNATURE, json!({}));
        image
    }

    pub fn signed_in_legacy_form(&self, name: &str) -> String {
        let image = self.unsigned(name);
        self.put_legacy(&image, vec![legacy_layer(&self.key, payload_for(&image))]);
        image
    }

    pub fn put_legacy(&self, image: &str, layers: Vec<Layer>) {
        self.manifest(
            repository_of(image),
            Some(&format!("{}.sig", tag_of(image))),
            layers,
            json!({}),
        );
    }

    /// Attaches a statement, and returns its manifest's digest.
    pub fn attest(&self, image: &str, kind: &str, predicate: Value) -> String {
        let (algorithm, sum) = image.split_once('@').unwrap().1.split_once(':').unwrap();
        let statement = json!({"_type": "https://in-toto.io/Statement/v1", "predicateType": kind, "predicate": predicate,
                               "subject": [{"digest": {algorithm: sum}}]});
        let (statement, in_toto) = (statement.to_string(), "application/vnd.in-toto+json");
        let signed = format!("DSSEv1 {} {in_toto} {} {statement}", in_toto.len(), statement.len());
        let bundle = json!({"mediaType": BUNDLE, "dsseEnvelope": {"payload": BASE64_STANDARD.encode(statement), "payloadType": in_toto,
                            "signatures": [{"sig": sign(&self.key, signed.as_bytes())}]}});
        let about = json!({"artifactType": BUNDLE, "annotations": {"dev.sigstore.bundle.predicateType": kind}});
        self.refer(image, Layer(BUNDLE, bundle.to_string().into(), Value::Null), about)
    }

    /// Adds a referrer to the fallback index. As from cosign, its entry there says nothing of it.
    pub fn refer(&self, image: &str, layer: Layer, about: Value) -> String {
        let (repository, tag) = (repository_of(image), tag_of(image));
        let digest = self.manifest(repository, None, vec![layer], about);
        let stored =
            self.state.lock().store.get(&format!("/v2/{repository}/manifests/{tag}")).cloned();
        let mut index =
            stored.map_or(json!({"manifests": []}), |it| serde_json::from_slice(&it).unwrap());
        let entry = json!({"digest": digest, "artifactType": "application/vnd.oci.empty.v1+json"});
        index["manifests"].as_array_mut().unwrap().push(entry);
        self.put(repository, "manifests", index.to_string().into(), Some(&tag));
        digest
    }
}

fn repository_of(image: &str) -> &str {
    image.split_once('/').unwrap().1.split_once('@').unwrap().0
}

fn tag_of(image: &str) -> String {
    format!("{:.71}", image.split_once('@').unwrap().1.replace(':', "-"))
}

pub fn hex_of(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn digest_of(content: &[u8]) -> String {
    format!("sha256:{}", hex_of(digest(&SHA256, content).as_ref()))
}

fn sign(key: &KeyPair, message: &[u8]) -> String {
    BASE64_STANDARD.encode(key.sign(message).unwrap())
}

pub fn payload_for(image: &str) -> String {
    let image = json!({"docker-manifest-digest": image.split_once('@').unwrap().1});
    json!({"critical": {"type": "cosign container image signature", "image": image}}).to_string()
}

pub fn legacy_layer(key: &KeyPair, payload: String) -> Layer {
    let annotations = json!({"dev.cosignproject.cosign/signature": sign(key, payload.as_bytes())});
    Layer(LEGACY, payload.into(), annotations)
}

pub fn reply(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Reply {
    let response =
        headers.iter().fold(Response::builder(), |it, (name, value)| it.header(*name, *value));
    Some(response.status(status).body(body.into()).unwrap())
}

pub fn status(status: u16) -> Reply {
    reply(status, &[], "")
}

pub fn json_reply(body: Value) -> Reply {
    reply(200, &[("content-type", "application/json")], body.to_string())
}

pub fn challenge(text: &str) -> Reply {
    reply(401, &[("www-authenticate", text)], "")
}

pub fn authorization(request: &Request<Bytes>) -> Option<&str> {
    request.headers().get("authorization").map(|value| value.to_str().unwrap())
}

/// The fields of a form that has been posted.
pub fn form_in(request: &Request<Bytes>) -> HashMap<String, String> {
    let decode =
        |text: &str| percent_encoding::percent_decode_str(text).decode_utf8().unwrap().into_owned();
    let fields = str::from_utf8(request.body())
        .unwrap()
        .split('&')
        .filter_map(|field| field.split_once('='));
    fields.map(|(name, value)| (name.to_owned(), decode(value))).collect()
}
