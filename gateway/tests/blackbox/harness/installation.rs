//! Replicas of `usher serve --cluster` on loopback, with the chart's own account and permissions.

use std::time::Instant;

use serde_json::{Value, json};

use super::{
    ApiServer, Balancer, Load, Ran, Usher, expect, fixtures::*, program, project, until,
    usher::command,
};

pub const POLICIES: &str = "/apis/usher.dev/v1/admissionpolicies";
pub const LEDGERS: &str = "/apis/usher.dev/v1/capacityledgers";
pub const BASE_ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/usher-base";
pub const EXCEPTIONS: &str = "/apis/usher.dev/v1/admissionexceptions";
pub const VALIDATING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/usher";
pub const MUTATING: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/usher";

pub struct Installation {
    pub replicas: Vec<Usher>,
    pub balancer: Balancer,
    pub api: ApiServer,
    pub kubeconfig: String,
    flags: Vec<String>,
}

pub async fn render_chart(args: &[&str]) -> Result<Ran, String> {
    let chart = project("deploy/chart");
    let template = [
        "template",
        "usher",
        chart.to_str().unwrap(),
        "--namespace=usher",
        "--kube-version=1.34.3",
    ];
    Ok(Ran::of(program("helm")?, &[&template, args].concat(), "").await)
}

impl Installation {
    /// With no replica yet.
    pub async fn prepare(api: ApiServer, flags: &[&str]) -> Result<Self, String> {
        Self::prepare_with(api, flags, &[]).await
    }

    /// `chart` has more arguments for rendering the chart.
    pub async fn prepare_with(
        api: ApiServer,
        flags: &[&str],
        chart: &[&str],
    ) -> Result<Self, String> {
        let parts = [
            "-s",
            "templates/crds.yaml",
            "-s",
            "templates/rbac.yaml",
            "-s",
            "templates/flowschema.yaml",
        ];
        let manifests = render_chart(&[&parts, chart].concat()).await?.ok().out;
        api.create_namespace("usher", json!({})).await;
        api.apply(&manifests).await;
        until("the definitions", async || expect(api.get(POLICIES).await.is_success(), "absent"))
            .await;
        let kubeconfig = api.kubeconfig_with(&api.token_of("usher", "usher").await);
        let balancer = Balancer::start().await;
        // It reaches loopback, yet the API server speaks HTTP/1.1 to it as it does in production.
        let url = format!("--url=https://0.0.0.0:{}", balancer.port);
        let flags = ["--cluster", "--namespace=usher", &url]
            .iter()
            .chain(flags)
            .map(|flag| flag.to_string())
            .collect();
        Ok(Self { replicas: Vec::new(), balancer, api, kubeconfig, flags })
    }

    pub async fn start(replicas: usize, flags: &[&str]) -> Result<Self, String> {
        let mut installation = Self::prepare(ApiServer::start().await?, flags).await?;
        installation.add_replicas(replicas).await;
        installation.until_healthy().await;
        Ok(installation)
    }

    pub async fn launch(&self, mut program: std::process::Command, more_flags: &[&str]) -> Usher {
        // A busy machine must not make a call time out, nor the test wait out long delays.
        program.envs([
            ("KUBECONFIG", self.kubeconfig.as_str()),
            ("USHER_WEBHOOK_TIMEOUT", "30s"),
            ("USHER_READ_TIMEOUT", "15s"),
            ("USHER_LEASE_DURATION", "6s"),
            ("USHER_SHUTDOWN_DELAY", "1s"),
        ]);
        Usher::start(
            program,
            &self
                .flags
                .iter()
                .map(String::as_str)
                .chain(more_flags.iter().copied())
                .collect::<Vec<_>>(),
        )
        .await
    }

    pub async fn add_replicas(&mut self, count: usize) {
        let started =
            futures_util::future::join_all((0..count).map(|_| self.launch(command(), &[]))).await;
        self.replicas.extend(started);
        self.balancer.send_to(&self.replicas);
    }

    /// Killed when dropped.
    pub fn take_replica(&mut self, index: usize) -> Usher {
        let replica = self.replicas.remove(index);
        self.balancer.send_to(&self.replicas);
        replica
    }

    /// The position of the one replica that leads.
    pub async fn leader(&self) -> usize {
        until("one leader", async || {
            let leading = futures_util::future::join_all(
                self.replicas.iter().map(|replica| replica.metric("usher_leader")),
            )
            .await;
            expect(leading.iter().sum::<f64>() == 1.0, &leading)
                .map(|()| leading.iter().position(|leads| *leads == 1.0).unwrap())
        })
        .await
    }

    /// Waits until the leader exports that a policy is not ready, and returns the message of that.
    pub async fn until_unready(&self, policy: &str, reason: &str) -> String {
        let ready = self.api.until_reason(policy, reason).await;
        let series = format!(r#"usher_policy_not_ready{{policy="{policy}",reason="{reason}"}}"#);
        self.replicas[self.leader().await].until_metric(&series, |value| value == 1.0).await;
        self.api.until_problem(&format!("the policy {policy} is not ready")).await;
        ready["message"].as_str().unwrap().to_owned()
    }

    pub async fn until_healthy(&self) -> Value {
        self.api
            .until_status(|status| {
                status["healthy"] == true
                    && status["replicas"].as_array().unwrap().len() == self.replicas.len()
            })
            .await
    }
}

/// What any cluster with Usher in it can be asked.
impl ApiServer {
    pub async fn usher(&self, args: &[&str]) -> Ran {
        self.run(command(), args, "").await
    }

    pub async fn until_status(&self, holds: impl Fn(&Value) -> bool) -> Value {
        until("usher status", async || {
            let ran = self.usher(&["status", "-ojson"]).await;
            serde_json::from_str(&ran.out).ok().filter(&holds).ok_or(ran.out + &ran.err)
        })
        .await
    }

    pub async fn until_problem(&self, part: &str) -> Value {
        self.until_status(|status| status["problems"].to_string().contains(part)).await
    }

    pub async fn put(&self, collection: &str, object: &Value) -> super::client::Reply {
        let path = format!(
            "{collection}/{}?fieldManager=test&force=true",
            object["metadata"]["name"].as_str().unwrap()
        );
        self.client
            .send("PATCH", &path, "application/apply-patch+yaml", object.to_string())
            .await
            .unwrap()
    }

    /// Stores an object, once its kind is served. Returns the warnings.
    pub async fn store(&self, collection: &str, object: &Value) -> String {
        let reply = until("its kind", async || {
            let reply = self.put(collection, object).await;
            expect(reply.status != 404, &reply).map(|()| reply)
        })
        .await;
        reply.ok();
        Vec::from_iter(reply.headers.get_all("warning").iter().map(|it| it.to_str().unwrap()))
            .join("\n")
    }

    /// Stores a policy, and returns the seconds until it is Ready.
    pub async fn enforce(&self, policy: &Value) -> f64 {
        let start = Instant::now();
        self.put(POLICIES, policy).await.ok();
        self.until_reason(policy["metadata"]["name"].as_str().unwrap(), "Enforced").await;
        start.elapsed().as_secs_f64()
    }

    /// Takes Usher's right to write its webhooks. Returns the patch of `BASE_ROLE` that undoes it.
    pub async fn forbid_registration(&self) -> Value {
        let before = json!({"rules": self.get(BASE_ROLE).await.ok()["rules"]});
        let mut reduced = before.clone();
        for rule in reduced["rules"].as_array_mut().unwrap() {
            if rule["apiGroups"] == json!(["admissionregistration.k8s.io"]) {
                rule["verbs"] = json!(["list", "watch"]);
            }
        }
        self.patch(BASE_ROLE, &reduced).await.ok();
        let question = [
            "auth",
            "can-i",
            "update",
            "validatingwebhookconfigurations/usher",
            "--as=system:serviceaccount:usher:usher",
        ];
        until("the right to go", async || {
            expect(self.kubectl(&question, "").await.code == 1, "yes")
        })
        .await;
        before
    }

    pub async fn until_ledger(&self, policy: &str, used: u32) {
        until("the ledger", async || {
            let ledger = self.get(&format!("{LEDGERS}/{policy}")).await.json();
            let status = &ledger["status"];
            let is_settled = status["reservations"] == json!([]) && status["recovering"] == false;
            expect(status["used"] == used && is_settled, status)
        })
        .await;
    }

    /// Also the exceptions. Returns once their webhooks are gone.
    pub async fn delete_policies(&self) {
        self.delete(POLICIES).await.ok();
        self.delete(EXCEPTIONS).await.ok();
        until("the webhooks to go", async || {
            let left = self.webhooks(VALIDATING).await.len() + self.webhooks(MUTATING).await.len();
            expect(left <= 2, left)
        })
        .await;
    }

    /// The policy's Ready condition, once it has this reason for the stored generation.
    pub async fn until_reason(&self, policy: &str, reason: &str) -> Value {
        until(reason, async || {
            let stored = self.get(&format!("{POLICIES}/{policy}")).await.ok();
            let ready = &stored["status"]["conditions"][0];
            expect(
                ready["reason"] == reason
                    && ready["observedGeneration"] == stored["metadata"]["generation"],
                ready,
            )
            .map(|()| ready.clone())
        })
        .await
    }

    /// The policy, once its status has a scan's results.
    pub async fn until_scanned(&self, policy: &str) -> Value {
        until("a scan", async || {
            let stored = self.get(&format!("{POLICIES}/{policy}")).await.ok();
            expect(stored["status"]["scan"].is_object(), &stored).map(|()| stored)
        })
        .await
    }

    pub async fn webhooks(&self, path: &str) -> Vec<Value> {
        self.get(path).await.json()["webhooks"].as_array().cloned().unwrap_or_default()
    }

    /// Good Pods, each of which must be admitted, and bad ones, each of which must be refused.
    pub fn continuous_writes(&self) -> Load {
        let client = self.client.clone();
        Load::start(4, move |serial| {
            let client = client.clone();
            let (pod, status) = if serial % 2 == 0 { (good_pod(), 201) } else { (bad_pod(), 422) };
            async move {
                let reply = client
                    .post("/api/v1/namespaces/default/pods?dryRun=All", &pod)
                    .await
                    .map_err(|lost| format!("{lost:?}"))?;
                // Paced, to leave the machine some time for what is being tested.
                tokio::time::sleep(std::time::Duration::from_millis(50)).await;
                expect(reply.status == status, reply).map(|()| true)
            }
        })
    }
}
