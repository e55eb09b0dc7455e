use std::{net::SocketAddr, process::Command};

use serde_json::Value;

use super::{
    Client, Folder, expect,
    process::{Process, Ran, isolated},
    until,
};

pub fn command() -> Command {
    isolated(env!("CARGO_BIN_EXE_usher").into())
}

pub fn example(name: &str) -> Result<Command, String> {
    let path =
        std::path::Path::new(env!("CARGO_BIN_EXE_usher")).with_file_name("examples").join(name);
    if path.exists() {
        Ok(isolated(path))
    } else {
        Err(format!("the example {name} is not built; run all of `cargo test`"))
    }
}

pub async fn usher(args: &[&str], input: impl AsRef<[u8]>) -> Ran {
    Ran::of(command(), args, input).await
}

/// A running `usher serve`.
pub struct Usher {
    pub process: Process,
    /// Its review port or, for a worker, its peer port.
    pub address: SocketAddr,
    pub admin: Client,
    files: Option<Folder>,
}

impl Usher {
    pub async fn with_policies(yaml: &str, args: &[&str]) -> Self {
        Self::in_environment(&[], yaml, args).await
    }

    pub async fn in_environment(variables: &[(&str, String)], yaml: &str, args: &[&str]) -> Self {
        let files = Folder::new();
        let mut command = command();
        command.envs(variables.iter().cloned());
        let policies = files.write("policies.yaml", yaml);
        let mut usher = Self::start(command, &[&["--policies", &policies], args].concat()).await;
        usher.files = Some(files);
        usher
    }

    pub async fn serve(args: &[&str]) -> Self {
        Self::start(command(), args).await
    }

    pub async fn start(mut command: Command, args: &[&str]) -> Self {
        let any = "127.0.0.1:0";
        command.envs([
            ("USHER_LISTEN", any),
            ("USHER_ADMIN_LISTEN", any),
            ("USHER_PEER_LISTEN", any),
            ("USHER_LOG_FORMAT", "json"),
        ]);
        let mut process = Process::start(command.arg("serve").args(args));
        let serving = until("usher to listen", async || {
            process.assert_running();
            entries(&process, "serving").pop().ok_or_else(|| process.log())
        })
        .await;
        let address = |key: &str| {
            serving[key].as_str().or(serving["peer"].as_str()).unwrap().parse().unwrap()
        };
        Self {
            process,
            address: address("listen"),
            admin: Client::plain(address("admin")),
            files: None,
        }
    }

    pub async fn authority(&self) -> String {
        self.admin.get("/ca.crt").await.unwrap().text
    }

    pub async fn client(&self) -> Client {
        Client::tls(self.address, &self.authority().await, None)
    }

    /// The `response` to a review, once it is shown to be for that review.
    pub async fn ask(&self, path: &str, review: &Value) -> Value {
        let answer = self.client().await.post(path, review).await.unwrap().ok();
        assert_eq!(
            (&answer["apiVersion"], &answer["kind"]),
            (&review["apiVersion"], &review["kind"])
        );
        assert_eq!(answer["response"]["uid"], review["request"]["uid"]);
        answer["response"].clone()
    }

    /// The sum of the series that start with `series`, which is 0 if none is exported yet.
    pub async fn metric(&self, series: &str) -> f64 {
        self.exported(series).await.unwrap_or_default()
    }

    /// The sum of the series that start with `series`, if there is any.
    pub async fn exported(&self, series: &str) -> Option<f64> {
        let name = series.split('{').next().unwrap();
        let name = name.trim_end_matches("_count").trim_end_matches("_sum");
        let reference = include_str!("../../../../docs/reference.md");
        assert!(reference.contains(name), "{name} is not a metric, so it would always read 0");
        let text = self.admin.get("/metrics").await.unwrap().text;
        let lines = text.lines().filter(|line| line.starts_with(series));
        let values = lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap());
        values.reduce(|sum, value| sum + value)
    }

    pub async fn until_metric(&self, series: &str, holds: impl Fn(f64) -> bool) {
        until(series, async || {
            let value = self.metric(series).await;
            expect(holds(value), value)
        })
        .await;
    }

    pub fn logged(&self, message: &str) -> Vec<Value> {
        entries(&self.process, message)
    }

    pub async fn until_logged(&self, message: &str) -> Value {
        until(message, async || self.logged(message).pop().ok_or_else(String::new)).await
    }
}

fn entries(process: &Process, message: &str) -> Vec<Value> {
    let log = process.log();
    let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    entries.filter(|entry| entry["message"] == message).collect()
}
