//! Real programs on loopback, each ended when its handle is dropped.

mod api;
mod balancer;
mod certificates;
mod client;
pub mod fixtures;
mod installation;
mod load;
pub mod node;
mod process;
mod recorder;
mod registry;
mod relay;
mod stub;
mod usher;

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

pub use api::{ALL_PLUGINS, ApiServer, TOKEN};
pub use balancer::Balancer;
pub use certificates::Authority;
pub use client::{Client, Failure};
pub use installation::{
    BASE_ROLE, EXCEPTIONS, Installation, LEDGERS, MUTATING, POLICIES, VALIDATING, render_chart,
};
pub use load::Load;
pub use process::{Process, Ran, free_port, isolated, program};
pub use recorder::Recorder;
pub use registry::{Proxy, Registry};
pub use relay::{Greeting, Relay};
pub use stub::Stub;
pub use usher::{Usher, command, example, usher};

/// Far longer than anything takes, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// Leaves the test, by name, if this machine lacks something that it needs.
macro_rules! need {
    ($thing:expr) => {
        match $thing {
            Ok(thing) => thing,
            Err(why) => return crate::harness::skip(&why),
        }
    };
}

/// Runs several tests on one installation, which takes seconds to start, and names all that fail.
macro_rules! in_turn {
    ($usher:expr, $($test:ident),+ $(,)?) => {{
        let mut failed: Vec<&str> = Vec::new();
        $(
            if crate::harness::fails($test(&$usher)).await {
                failed.push(stringify!($test));
            }
            $usher.api.delete_policies().await;
        )+
        assert!(failed.is_empty(), "failed: {failed:?}");
    }};
}

/// Runs several tests at once on one API server, each in a new namespace, and names all that fail.
macro_rules! side_by_side {
    ($api:expr, $($test:ident),+ $(,)?) => {{
        let failed = tokio::join!($(async {
            let namespace = stringify!($test).replace('_', "-");
            $api.create_namespace(&namespace, serde_json::json!({})).await;
            crate::harness::fails($test(&$api, &namespace)).await.then_some(stringify!($test))
        }),+);
        let failed: Vec<&str> = <[Option<&str>; _]>::from(failed).into_iter().flatten().collect();
        assert!(failed.is_empty(), "failed: {failed:?}");
    }};
}

pub async fn fails(test: impl Future<Output = ()>) -> bool {
    futures_util::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(test)).await.is_err()
}

/// Outside data, which is kept beside the project. A clone may be without it.
const SHARED: &str = "../shared";

/// Says that a test did not run, in the form that `make test` counts. CI installs every program, so
/// there only outside data may be missing.
pub fn skip(why: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let is_ci = std::env::var("CI").as_deref() == Ok("true");
    assert!(!is_ci || why.starts_with(SHARED), "{test} cannot run: {why}");
    say(&format!("SKIPPED {test}: {why}"));
}

/// Shown even when the test passes, which `eprintln!` would not be.
pub fn say(line: &str) {
    std::io::stderr().write_all(format!("{line}\n").as_bytes()).unwrap();
}

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

pub fn shared(path: &str) -> Result<PathBuf, String> {
    project(SHARED).join(path).canonicalize().map_err(|_| format!("{SHARED}/{path} is absent"))
}

/// Waits until `look` gives a value. Its last error says what was seen instead.
pub async fn until<T>(what: &str, mut look: impl AsyncFnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        let looked_at = Instant::now();
        match look().await {
            Ok(value) => return value,
            Err(seen) => assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}: {seen}"),
        }
        // A look that starts a program must leave the machine time for what is being waited for.
        let pause = (start.elapsed() / 20).max(looked_at.elapsed() * 3);
        tokio::time::sleep(pause.clamp(Duration::from_millis(20), Duration::from_millis(400)))
            .await;
    }
}

/// For `until`: done if `holds`, else what was seen.
pub fn expect(holds: bool, seen: impl std::fmt::Debug) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!("{seen:?}")) }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// A folder that goes when dropped.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    /// Replaces the file in one step, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        let scratch = self.path(".scratch");
        std::fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        std::fs::write(&scratch, contents).unwrap();
        std::fs::rename(scratch, &path).unwrap();
        path
    }
}
