use std::{
    fs::File,
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicU32, Ordering},
};

use serde_json::Value;
use tokio::io::AsyncWriteExt;

use super::{project, until};

/// Looks on PATH, then among the programs that `make test` installs.
pub fn program(name: &str) -> Result<Command, String> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders =
        std::env::split_paths(&path).chain([".tools/bin", ".tools-python/bin"].map(project));
    let found = folders.find_map(|folder| Some(folder.join(name)).filter(|file| file.is_file()));
    found.map(isolated).ok_or_else(|| format!("{name} is not installed; `make test` says how"))
}

/// Never reaches the developer's own cluster, proxy or settings.
pub fn isolated(program: PathBuf) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.env("HOME", env!("CARGO_TARGET_TMPDIR")).env("KUBECONFIG", "/dev/null");
    command
}

/// Below the range that the kernel hands out, so that nothing takes it before its server starts.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    loop {
        let offset =
            std::process::id().wrapping_mul(997).wrapping_add(NEXT.fetch_add(1, Ordering::Relaxed));
        let port = 12_000 + (offset % 18_000) as u16;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

pub struct Process {
    child: Child,
    log: tempfile::NamedTempFile,
    name: String,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self::with_stderr(command, None)
    }

    pub fn with_stderr(command: &mut Command, stderr: Option<Stdio>) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let file = || File::options().append(true).open(log.path()).unwrap();
        let stderr = stderr.unwrap_or_else(|| file().into());
        let child = command.stdin(Stdio::null()).stdout(file()).stderr(stderr).spawn().unwrap();
        Self {
            child,
            log,
            name: Path::new(command.get_program()).file_name().unwrap().to_str().unwrap().into(),
        }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub fn signal(&self, name: &str) {
        let sent = Command::new("sh")
            .args(["-c", "kill -s $0 $1", name, &self.child.id().to_string()])
            .status();
        assert!(sent.unwrap().success());
    }

    pub fn peak_mebibytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
    }

    pub fn assert_running(&mut self) {
        assert_eq!(self.child.try_wait().unwrap(), None, "{} has exited", self.name);
    }

    pub async fn exit(&mut self) -> ExitStatus {
        until("the exit", async || {
            self.child.try_wait().unwrap().ok_or_else(|| "still running".into())
        })
        .await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let exit = self.child.try_wait().ok().flatten().map(|status| format!(", {status}"));
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let shown = if self.name.starts_with("kube")
                || ["etcd", "docker-registry"].contains(&self.name.as_str())
            {
                3
            } else {
                40
            };
            let lines: Vec<&str> = log.lines().collect();
            eprintln!(
                "--- {}{} ---\n{}",
                self.name,
                exit.unwrap_or_default(),
                lines[lines.len().saturating_sub(shown)..].join("\n")
            );
        }
    }
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub async fn of(command: Command, args: &[&str], input: impl AsRef<[u8]>) -> Self {
        let mut command = tokio::process::Command::from(command);
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let feed = async move { stdin.write_all(input.as_ref()).await };
        let output = tokio::join!(feed, child.wait_with_output()).1.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, 0, "{}{}", self.out, self.err);
        self
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
