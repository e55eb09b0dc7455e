//! Pull Secrets, a Pod's own, the user's Docker login, and proxies.

use std::{
    os::unix::fs::PermissionsExt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use super::{mock::*, *};
use crate::harness::{
    ApiServer, Authority, Folder, Installation, Ran, Registry, assert_contains, command,
    render_chart,
};

const DENIED: &str = "refuses Usher's credentials";

fn listing(policy: Value, names: &[&str]) -> Value {
    with_images(
        policy,
        json!({"imagePullSecrets": Value::from_iter(names.iter().map(|it| json!({"name": it})))}),
    )
}

#[tokio::test]
async fn each_login_that_the_kubelet_would_try_is_tried() {
    let registry = Mock::start().await;
    registry.require_login();
    let (host, image) = (registry.host(), registry.signed("app:1"));
    let old = json!({"username": "ada", "password": "old"});
    let secrets = [
        pull_secret("good", json!({&host: ada()})),
        pull_secret("old", json!({&host: old})),
        pull_secret("wild", json!({host.replace("127.", "*."): ada(), format!("{host}/app"): old})),
    ];
    let with = async |names| {
        serving([listing(registry.policy(), names)].into_iter().chain(secrets.clone())).await
    };
    for names in [&["wild"][..], &["old", "good"], &["gone", "good"]] {
        admits(&with(names).await, &image).await;
    }
    refuses(&with(&["old"]).await, &image, DENIED).await;
    refuses(&with(&["old", "gone"]).await, &image, "there is no Secret gone").await;
}

#[tokio::test]
async fn an_identity_token_is_exchanged_and_a_registry_token_is_shown() {
    let registry = Mock::start().await;
    let bearer = registry.bearer();
    registry.hook(move |request| match (request.uri().path(), authorization(request)) {
        ("/token", _) => {
            let form = Value::from_iter(form_in(request));
            let expected = json!({"grant_type": "refresh_token", "refresh_token": "r/1", "service": "test", "scope": "repository:app:pull", "client_id": "usher"});
            if form == expected { json_reply(json!({"access_token": "t"})) } else { status(401) }
        }
        (_, given) => challenge(&bearer).filter(|_| given != Some("Bearer t")),
    });
    let image = registry.signed("app:1");
    for entry in
        [json!({"username": "<token>", "identitytoken": "r/1"}), json!({"registrytoken": "t"})]
    {
        let secret = pull_secret("pull", json!({registry.host(): entry}));
        admits(&serving([listing(registry.policy(), &["pull"]), secret]).await, &image).await;
    }
}

#[tokio::test]
async fn a_tenants_login_answers_for_no_other() {
    let registry = Mock::start().await;
    registry.require_login();
    let mut usher = need!(Installation::prepare(need!(ApiServer::start().await), &[]).await);
    usher.add_replicas(2).await;
    let api = &usher.api;
    let policy = with_images(registry.policy(), json!({"podPullSecrets": true}));
    api.enforce(&merged(policy, json!({"spec": {"failurePolicy": "Ignore"}}))).await;
    for (namespace, password) in [("a", "hunter2"), ("b", "wrong")] {
        api.create_namespace(namespace, json!({})).await;
        let secret = pull_secret(
            "pull",
            json!({registry.host(): {"username": "ada", "password": password}}),
        );
        api.create(&format!("/api/v1/namespaces/{namespace}/secrets"), &secret).await.ok();
    }
    let (by_digest, by_tag) = (registry.signed("app:1"), format!("{}/app:1", registry.host()));
    let with_secret = |image: &str, name| {
        merged(pod_of(image), json!({"spec": {"imagePullSecrets": [{"name": name}]}}))
    };
    let refused = api.try_pod("a", &with_secret(&by_tag, "pull")).await;
    assert_contains(&refused.text, "which the chart's rbac.podPullSecrets allows");

    let rights =
        render_chart(&["-s", "templates/rbac.yaml", "--set=rbac.podPullSecrets=true"]).await;
    api.apply(&need!(rights).ok().out).await;
    for replica in &usher.replicas {
        usher.balancer.send_to(std::slice::from_ref(replica));
        let admitted = api.until_pod_gets(201, "a", &with_secret(&by_tag, "pull")).await;
        assert_contains(&admitted.text, by_digest.split_once('@').unwrap().1);
    }
    for image in [&by_tag, &by_digest] {
        for (namespace, pod) in
            [("b", with_secret(image, "pull")), ("b", pod_of(image)), ("a", pod_of(image))]
        {
            let refused = api.try_pod(namespace, &pod).await;
            assert!(refused.status == 403 && refused.text.contains(DENIED), "{}", refused.text);
        }
    }
    let refused = api.try_pod("a", &with_secret(&by_digest, "pul")).await;
    assert_contains(&refused.text, "the Pod's pull Secret pul does not exist");

    let account = json!({"metadata": {"name": "puller"}, "imagePullSecrets": [{"name": "pull"}]});
    api.create("/api/v1/namespaces/a/serviceaccounts", &account).await.ok();
    let mut workload = deployment("app");
    workload["spec"]["template"]["spec"] =
        merged(pod_of(&by_tag)["spec"].take(), json!({"serviceAccountName": "puller"}));
    let created = api.create(&deployments("a"), &workload).await;
    assert!(created.status == 201 && created.header("warning").is_none(), "{created:?}");
    assert_eq!(api.create(&deployments("b"), &workload).await.status, 403);
}

#[tokio::test]
async fn check_verifies_images_with_the_users_docker_login_when_it_is_asked_to() {
    let registry = Mock::start().await;
    registry.require_login();
    let files = Folder::new();
    let policy = files.write("policy.yaml", registry.policy().to_string());
    let helper = files.write(
        "docker-credential-test",
        "#!/bin/sh\nread -r host\necho '{\"Username\": \"ada\", \"Secret\": \"hunter2\"}'\n",
    );
    std::fs::set_permissions(helper, std::fs::Permissions::from_mode(0o755)).unwrap();
    let check = async |config: &Value, image: &str, flags: &[&str]| {
        files.write("config.json", config.to_string());
        let mut command = command();
        command.envs([("DOCKER_CONFIG", files.path("")), ("PATH", files.path(""))]);
        Ran::of(
            command,
            &[&["check", "--policies", &policy, "-"], flags].concat(),
            pod_of(image).to_string(),
        )
        .await
    };
    registry.signed("app:1");
    let (signed, unsigned) = (format!("{}/app:1", registry.host()), registry.unsigned("app:2"));
    let stored = json!({"auths": {registry.host(): {"auth": LOGIN[6..]}}});
    assert_eq!((check(&stored, &unsigned, &[]).await.code, registry.calls(&[])), (3, 0));
    for config in [&stored, &json!({"credsStore": "test"})] {
        check(config, &signed, &["--verify-images"]).await.ok();
        let ran = check(config, &unsigned, &["--verify-images"]).await;
        assert!(ran.code == 1 && ran.out.contains("no signature"), "{ran:?}");
    }
    let ran = check(&json!({}), &signed, &["--verify-images"]).await;
    assert!(ran.code == 1 && ran.out.contains("run docker login 127.0.0.1"), "{ran:?}");
    registry.on("/", || status(500));
    let ran = check(&stored, &signed, &["--verify-images"]).await;
    assert!(ran.code != 0 && ran.out.contains("HTTP 500"), "{ran:?}");
}

/// Opens tunnels to one server for the login of [`ada`], and counts them.
async fn proxy_to(
    server: SocketAddr,
    tunnels: Arc<AtomicUsize>,
    tasks: &mut JoinSet<()>,
) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tasks.spawn(async move {
        let mut open = JoinSet::new();
        while let Ok((client, _)) = listener.accept().await {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await.unwrap() > 0 {}
            if !head.starts_with(&format!("CONNECT {server} ")) || !head.contains(LOGIN) {
                client.write_all(b"HTTP/1.1 407 Login\r\n\r\n").await.unwrap();
                continue;
            }
            tunnels.fetch_add(1, SeqCst);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let mut server = TcpStream::connect(server).await.unwrap();
            open.spawn(async move { copy_bidirectional(&mut client, &mut server).await });
        }
    });
    address
}

#[tokio::test]
async fn https_proxy_is_used_unless_no_proxy_lists_the_registry() {
    let registry = need!(Registry::start().await);
    let authority = Authority::new();
    let key = registry.key("ours").await;
    let digest = registry.push_signed("ours", "app:1").await;
    let (_secure, address) = registry.with_tls(&authority).await;
    let (tunnels, mut tasks) = (Arc::<AtomicUsize>::default(), JoinSet::new());
    let proxy = proxy_to(address, tunnels.clone(), &mut tasks).await;
    let private =
        json!([{"host": address.to_string(), "caBundle": BASE64_STANDARD.encode(authority.pem())}]);
    let policy = with_images(signed_by(address, &key), json!({"registries": private}));
    // A wrong login for the proxy is a lasting cause.
    let policy = merged(policy, json!({"spec": {"failurePolicy": "Ignore"}})).to_string();
    let through = async |login: &str, except: &str| {
        let variables =
            [("HTTPS_PROXY", format!("http://{login}@{proxy} ")), ("NO_PROXY", except.into())];
        verdict(
            &Usher::in_environment(&variables, &policy, &[]).await,
            &format!("{address}/app@{digest}"),
        )
        .await
    };
    for except in ["127.0.0.0/8", "*", &format!("a.example, {address}")] {
        assert_eq!(
            (through("ada:hunter2", except).await.as_str(), tunnels.load(SeqCst)),
            ("admitted", 0)
        );
    }
    let refused = through("ada:guess", "").await;
    assert!(
        refused.contains(&format!("the proxy http://{proxy}")) && !refused.contains("guess"),
        "{refused}"
    );
    assert_eq!(through("ada:hunter2", ".example.com").await, "admitted");
    assert!(tunnels.load(SeqCst) > 0);
}

#[tokio::test]
async fn a_forgotten_plain_http_refuses_even_under_ignore() {
    let registry = need!(Registry::start().await);
    let key = registry.key("ours").await;
    let policy = with_images(signed_by(registry.client.address, &key), json!({"registries": null}));
    let usher = serving([merged(policy, json!({"spec": {"failurePolicy": "Ignore"}}))]).await;
    let image = format!("{}/app@sha256:{}", registry.client.address, "0".repeat(64));
    refuses(&usher, &image, "it does not speak TLS; see plainHTTP").await;
}
