//! The emergency commands reach a cluster wherever kubectl does.

use serde_json::{Value, json};

use crate::harness::{
    ApiServer, Greeting, Ran, Relay, TOKEN, assert_contains, command, free_port, program,
};

/// Runs the commands that must work in an emergency.
async fn assert_reached(
    api: &ApiServer,
    cluster: Value,
    user: Value,
    environment: &[(&str, &str)],
) {
    let kubeconfig = api.kubeconfig_for(cluster, user);
    let run = async |args: &[&str]| {
        let mut usher = command();
        usher.envs(environment.iter().copied()).env("KUBECONFIG", &kubeconfig);
        Ran::of(usher, &[args, &["--namespace=default", "--name=usher"]].concat(), "").await
    };
    run(&["unregister"]).await.ok();
    assert_contains(&run(&["status"]).await.out, "no replica is running");
}

#[tokio::test]
async fn proxies_and_old_client_certificates_work_as_for_kubectl() {
    let api = need!(ApiServer::start().await);
    let admin = json!({"token": TOKEN});
    let address = api.client.address;
    let tunnel = Relay::start(address, Greeting::Connect).await;
    let socks = Relay::start(address, Greeting::Socks5).await;
    let through = format!("http://{}", tunnel.address);
    let dead = format!("http://127.0.0.1:{}", free_port());
    // As for kubectl, the environment's proxy is not used for 127.0.0.1. This too is this machine.
    let afar = json!({"server": format!("https://0.0.0.0:{}", address.port()), "tls-server-name": "localhost"});

    assert_reached(&api, json!({}), admin.clone(), &[("HTTPS_PROXY", &dead)]).await;
    assert_reached(
        &api,
        afar.clone(),
        admin.clone(),
        &[("HTTPS_PROXY", &dead), ("NO_PROXY", "0.0.0.0")],
    )
    .await;
    assert_reached(&api, afar, admin.clone(), &[("https_proxy", &through)]).await;
    assert!(tunnel.connections() > 0);
    for (scheme, relay) in [("http", &tunnel), ("socks5", &socks)] {
        let before = relay.connections();
        let url = format!("{scheme}://{}", relay.address);
        assert_reached(&api, json!({"proxy-url": url}), admin.clone(), &[("NO_PROXY", "*")]).await;
        assert!(relay.connections() > before);
    }

    let mut shell = need!(program("sh"));
    shell.current_dir(api.files.path(""));
    let version_one = "openssl req -new -newkey rsa:2048 -nodes -subj /CN=u -keyout u.key -out u.csr && openssl x509 -req -in u.csr -key u.key -out u.crt";
    Ran::of(shell, &["-c", version_one], "").await.ok();
    let user = json!({"token": TOKEN, "client-certificate": api.files.path("u.crt"), "client-key": api.files.path("u.key")});
    assert_reached(&api, json!({}), user, &[]).await;
}
