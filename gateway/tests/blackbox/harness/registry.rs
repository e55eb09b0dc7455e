//! A real registry, with images that real cosign has signed.

use std::{net::SocketAddr, process::Command, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response};
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpStream;

use super::{Authority, Client, Folder, Process, Ran, Stub, expect, free_port, program, until};

pub struct Registry {
    _process: Process,
    pub client: Client,
    pub files: Folder,
}

impl Registry {
    pub async fn start() -> Result<Self, String> {
        let mut command = program("docker-registry")?;
        let _ = program("cosign")?;
        let _ = program("crane")?;
        let files = Folder::new();
        let client = Client::plain(([127, 0, 0, 1], free_port()).into());
        let config = json!({"version": "0.1", "log": {"level": "error"}, "http": {"addr": client.address.to_string()},
                            "storage": {"filesystem": {"rootdirectory": files.path("storage")}}});
        let _process =
            Process::start(command.args(["serve", &files.write("config.yml", config.to_string())]));
        until("the registry", async || expect(client.get("/v2/").await.is_ok(), "silent")).await;
        Ok(Self { _process, client, files })
    }

    /// A second server of the same images, over TLS.
    pub async fn with_tls(&self, authority: &Authority) -> (Process, SocketAddr) {
        let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
        let (certificate, key) = authority.issue(&[]);
        let mut command = program("docker-registry").unwrap();
        command.args(["serve", &self.files.path("config.yml")]).envs([
            ("REGISTRY_HTTP_ADDR", address.to_string()),
            ("REGISTRY_HTTP_TLS_CERTIFICATE", self.files.write("tls.crt", certificate)),
            ("REGISTRY_HTTP_TLS_KEY", self.files.write("tls.key", key)),
        ]);
        let process = Process::start(&mut command);
        until("the registry", async || expect(TcpStream::connect(address).await.is_ok(), address))
            .await;
        (process, address)
    }

    pub fn name(&self, image: &str) -> String {
        format!("{}/{image}", self.client.address)
    }

    pub async fn tool(&self, name: &str, args: &[&str]) -> String {
        self.run(program(name).unwrap(), args).await
    }

    /// Has cosign sign or attest an image with a key, and with no public service.
    pub async fn cosign(&self, variables: &[(&str, &str)], key: &str, args: &[&str]) {
        let mut command = program("cosign").unwrap();
        command.envs(variables.iter().copied());
        let key = format!("--key={key}.key");
        self.run(
            command,
            &[args, &["-y", &key, "--use-signing-config=false", "--tlog-upload=false"]].concat(),
        )
        .await;
    }

    async fn run(&self, mut command: Command, args: &[&str]) -> String {
        command
            .current_dir(self.files.path(""))
            .envs([("COSIGN_PASSWORD", ""), ("HOME", &self.files.path(""))]);
        Ran::of(command, args, "").await.ok().out.trim().to_owned()
    }

    /// Pushes a new image as `repository:tag`, and returns its digest.
    pub async fn push(&self, image: &str) -> String {
        self.files.write("content", fastrand::u64(..).to_string());
        self.tool("tar", &["-cf", "layer.tar", "content"]).await;
        self.tool(
            "crane",
            &["append", "--oci-empty-base", "-f", "layer.tar", "-t", &self.name(image)],
        )
        .await
        .split_once('@')
        .unwrap()
        .1
        .to_owned()
    }

    /// The public key, as PEM.
    pub async fn key(&self, name: &str) -> String {
        self.tool("cosign", &["generate-key-pair", "--output-key-prefix", name]).await;
        std::fs::read_to_string(self.files.path(&format!("{name}.pub"))).unwrap()
    }

    pub async fn sign(&self, key: &str, repository: &str, digest: &str, bundle: bool) {
        let image = self.name(&format!("{repository}@{digest}"));
        self.cosign(&[], key, &["sign", &format!("--new-bundle-format={bundle}"), &image]).await;
    }

    pub async fn push_signed(&self, key: &str, image: &str) -> String {
        let digest = self.push(image).await;
        self.sign(key, image.split(':').next().unwrap(), &digest, true).await;
        digest
    }
}

type Intercept = Box<dyn Fn(&Request<Bytes>) -> Option<Response<Bytes>> + Send>;

/// Before a registry, to count its calls, slow them down or answer in its place.
pub struct Proxy {
    pub stub: Stub,
    pub state: Arc<Mutex<ProxyState>>,
}

#[derive(Default)]
pub struct ProxyState {
    pub paths: Vec<String>,
    pub delay: Duration,
    pub intercept: Option<Intercept>,
}

impl Proxy {
    pub async fn start(registry: &Registry) -> Self {
        let state = Arc::<Mutex<ProxyState>>::default();
        let shared = state.clone();
        let client = registry.client.clone();
        let stub = Stub::start(move |request: Request<Bytes>| {
            let mut state = shared.lock();
            let client = client.clone();
            state.paths.push(request.uri().path().to_owned());
            let delay = state.delay;
            let intercepted = state.intercept.as_ref().and_then(|intercept| intercept(&request));
            async move {
                tokio::time::sleep(delay).await;
                match intercepted {
                    Some(response) => response,
                    None => client.forward(request).await,
                }
            }
        });
        Self { stub: stub.await, state }
    }

    pub fn name(&self, image: &str) -> String {
        format!("{}/{image}", self.stub.address)
    }

    pub fn calls(&self, part: &str) -> usize {
        self.state.lock().paths.iter().filter(|path| path.contains(part)).count()
    }

    pub fn intercept(
        &self,
        intercept: impl Fn(&Request<Bytes>) -> Option<Response<Bytes>> + Send + 'static,
    ) {
        self.state.lock().intercept = Some(Box::new(intercept));
    }
}
