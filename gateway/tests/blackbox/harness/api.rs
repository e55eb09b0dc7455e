//! A real etcd and kube-apiserver.

use std::process::Command;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    Authority, Client, Folder, Ran,
    client::Reply,
    expect,
    process::{Process, free_port},
    program, until,
};

pub const TOKEN: &str = "admin-token";

/// The flag that leaves every default admission plugin on.
pub const ALL_PLUGINS: &str = "--enable-admission-plugins=ServiceAccount";

pub struct ApiServer {
    /// `None` while it is stopped, and on a node, where it is not ours.
    server: Option<Process>,
    command: Option<Command>,
    etcd: Option<(Process, Command)>,
    pub client: Client,
    pub kubeconfig: String,
    pub files: Folder,
    authority: String,
}

impl ApiServer {
    pub async fn start() -> Result<Self, String> {
        Self::with_flags(&[]).await
    }

    pub async fn with_flags(flags: &[&str]) -> Result<Self, String> {
        let mut etcd = program("etcd")?;
        let mut command = program("kube-apiserver")?;
        let _ = program("kubectl")?;
        let files = Folder::new();
        let authority = Authority::new();
        let port = free_port();
        let [store, peers] =
            [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        etcd.args([
            "--data-dir",
            &files.path("etcd"),
            "--unsafe-no-fsync",
            "--listen-peer-urls",
            &peers,
        ]);
        etcd.args(["--listen-client-urls", &store, "--advertise-client-urls", &store]);
        let (certificate, key) = authority.issue(&[]);
        let certificate = files.write("api.crt", certificate);
        let key = files.write("api.key", key);
        command.args([
            format!("--etcd-servers={store}"),
            format!("--secure-port={port}"),
            format!("--tls-cert-file={certificate}"),
            format!("--tls-private-key-file={key}"),
            format!("--service-account-key-file={certificate}"),
            format!("--service-account-signing-key-file={key}"),
            format!(
                "--token-auth-file={}",
                files.write("tokens.csv", format!("{TOKEN},admin,1,system:masters\n"))
            ),
        ]);
        if !flags.contains(&ALL_PLUGINS) {
            // No controller runs to make the ServiceAccounts that this plugin asks for.
            command.arg("--disable-admission-plugins=ServiceAccount");
        }
        command.args(FLAGS).args(flags).env("GOGC", "400");
        // Several run at once, and with one thread each none spins while it waits for work.
        command.env("GOMAXPROCS", "1");
        etcd.env("GOMAXPROCS", "1").env("GOGC", "400");
        let client =
            Client::tls(([127, 0, 0, 1], port).into(), &authority.pem(), None).with_token(TOKEN);
        let etcd = Some((Process::start(&mut etcd), etcd));
        let authority = authority.pem();
        let mut api = Self {
            server: None,
            command: Some(command),
            etcd,
            client,
            kubeconfig: String::new(),
            files,
            authority,
        };
        api.kubeconfig = api.kubeconfig_with(TOKEN);
        api.resume().await;
        Ok(api)
    }

    pub(super) fn of_node(folder: &str) -> Self {
        let read = |name: &str| std::fs::read_to_string(format!("{folder}/{name}")).unwrap();
        let authority = read("ca.crt");
        let tokens = read("tokens.csv");
        let client = Client::tls(([10, 77, 0, 1], 6443).into(), &authority, None)
            .with_token(tokens.split(',').next().unwrap());
        Self {
            server: None,
            command: None,
            etcd: None,
            client,
            kubeconfig: format!("{folder}/kubeconfig"),
            files: Folder::new(),
            authority,
        }
    }

    pub fn stop(&mut self) {
        self.server = None;
    }

    pub async fn resume(&mut self) {
        let server = self.server.insert(Process::start(self.command.as_mut().unwrap()));
        for path in ["/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"] {
            until(path, async || {
                server.assert_running();
                let reply = self.client.get(path).await;
                expect(reply.as_ref().is_ok_and(Reply::is_success), reply)
            })
            .await;
        }
    }

    pub async fn back_up_etcd(&self) {
        let (etcd, _) = self.etcd.as_ref().unwrap();
        let data = self.files.path("etcd");
        let backup = self.files.path("backup");
        etcd.signal("STOP");
        Ran::of(Command::new("cp"), &["-a", &data, &backup], "").await.ok();
        etcd.signal("CONT");
    }

    /// Goes back to the backup, revision and all.
    pub async fn restore_etcd(&mut self) {
        self.stop();
        let (etcd, mut command) = self.etcd.take().unwrap();
        drop(etcd);
        std::fs::remove_dir_all(self.files.path("etcd")).unwrap();
        std::fs::rename(self.files.path("backup"), self.files.path("etcd")).unwrap();
        self.etcd = Some((Process::start(&mut command), command));
        self.resume().await;
    }

    /// The sum of its own series of this name that have all of these labels.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let text = self.get("/metrics").await.text;
        let is_wanted =
            |line: &&str| line.starts_with(name) && labels.iter().all(|label| line.contains(label));
        let value = |line: &str| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap();
        text.lines().filter(is_wanted).map(value).sum()
    }

    pub fn kubeconfig_with(&self, token: &str) -> String {
        self.kubeconfig_for(json!({}), json!({"token": token}))
    }

    /// `cluster` has the fields to add or replace.
    pub fn kubeconfig_for(&self, mut cluster: Value, user: Value) -> String {
        cluster["certificate-authority-data"] = BASE64_STANDARD.encode(&self.authority).into();
        if cluster["server"].is_null() {
            cluster["server"] = format!("https://{}", self.client.address).into();
        }
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        self.files.write(&format!("kubeconfig-{}", fastrand::u32(..)), config.to_string())
    }

    /// Runs a program that finds its cluster as kubectl does.
    pub async fn run(&self, mut command: Command, args: &[&str], input: &str) -> Ran {
        command.env("KUBECONFIG", &self.kubeconfig).env("HOME", self.files.path(""));
        Ran::of(command, args, input).await
    }

    pub async fn kubectl(&self, args: &[&str], input: &str) -> Ran {
        self.run(program("kubectl").unwrap(), args, input).await
    }

    pub async fn apply(&self, yaml: &str) {
        self.kubectl(&["apply", "--server-side", "--force-conflicts", "-f", "-"], yaml).await.ok();
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.client.get(path).await.unwrap()
    }

    pub async fn create(&self, path: &str, object: &Value) -> Reply {
        self.client.post(path, object).await.unwrap()
    }

    pub async fn patch(&self, path: &str, change: &Value) -> Reply {
        self.client
            .send("PATCH", path, "application/merge-patch+json", change.to_string())
            .await
            .unwrap()
    }

    pub async fn delete(&self, path: &str) -> Reply {
        self.client.send("DELETE", path, "application/json", "").await.unwrap()
    }

    pub async fn create_namespace(&self, name: &str, labels: Value) {
        self.create("/api/v1/namespaces", &json!({"metadata": {"name": name, "labels": labels}}))
            .await
            .ok();
    }

    pub async fn token_of(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        self.create(&path, &json!({"spec": {}})).await.ok()["status"]["token"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// As the controller that aggregates ClusterRoles would.
    pub async fn let_usher_read(&self, group: &str, resource: &str) {
        let rule = json!({"apiGroups": [group], "resources": [resource], "verbs": ["get", "list", "watch"]});
        self.patch(
            "/apis/rbac.authorization.k8s.io/v1/clusterroles/usher",
            &json!({"rules": [rule]}),
        )
        .await
        .ok();
    }

    pub async fn try_pod(&self, namespace: &str, pod: &Value) -> Reply {
        self.create(&format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), pod).await
    }

    pub async fn until_pod_gets(&self, status: u16, namespace: &str, pod: &Value) -> Reply {
        self.until_gets(status, &format!("/api/v1/namespaces/{namespace}/pods"), pod).await
    }

    /// Nothing tells when the API server has taken up a configuration, except trying it.
    pub async fn until_gets(&self, status: u16, collection: &str, object: &Value) -> Reply {
        until(&format!("a dry run in {collection} to get {status}"), async || {
            let reply = self.create(&format!("{collection}?dryRun=All"), object).await;
            if reply.status == status { Ok(reply) } else { Err(reply.text) }
        })
        .await
    }
}

const FLAGS: [&str; 9] = [
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=10.96.0.0/24",
    "--service-account-issuer=https://kubernetes.default.svc",
    "--authorization-mode=RBAC",
    "--allow-privileged",
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
];
