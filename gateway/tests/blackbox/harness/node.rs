//! A real one-node cluster. It has its own network, so a test runs itself again inside it.

use std::{path::Path, process::Command};

use super::{ApiServer, Ran, program, project, say, skip};

/// Two nodes at once would share their cgroups.
static ONE_AT_A_TIME: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// The cluster, for the run inside it. The run outside gets `None` once that has passed.
pub async fn on_a_node() -> Option<ApiServer> {
    if let Ok(folder) = std::env::var("CLUSTER_DIR") {
        return Some(ApiServer::of_node(&folder));
    }
    let is_root = Command::new("id").arg("-u").output().unwrap().stdout == b"0\n";
    let lacking = ["containerd", "kubelet", "helm", "iptables"]
        .into_iter()
        .find_map(|name| program(name).err());
    if let Some(why) = lacking.or((!is_root).then(|| "a node needs root".into())) {
        skip(&why);
        return None;
    }
    let _turn = ONE_AT_A_TIME.lock().await;
    let test = std::thread::current().name().unwrap().to_owned();
    let inside = [
        std::env::current_exe().unwrap().to_str().unwrap().to_owned(),
        "--include-ignored".into(),
        "--exact".into(),
        test,
    ];
    let ran = Ran::of(
        Command::new(project("deploy/dev/cluster")),
        &inside.each_ref().map(String::as_str),
        "",
    )
    .await
    .ok();
    assert!(ran.out.contains("1 passed"), "{}", ran.out);
    ran.err.lines().for_each(say);
    None
}

/// Installs or upgrades the chart, with the binary under test.
pub async fn install(settings: &str) {
    install_from(&project(""), env!("CARGO_BIN_EXE_usher"), settings).await;
}

/// The same, with the chart of any checkout.
pub async fn install_from(checkout: &Path, program: &str, settings: &str) {
    let script = Command::new(checkout.join("deploy/dev/install-usher"));
    let settings = format!("webhookTimeout=30s,{settings}");
    Ran::of(script, &[program, "--set", &settings], "").await.ok();
}
