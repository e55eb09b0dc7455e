use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use futures_util::future::join_all;
use http::Response;
use serde_json::json;

use super::{pod_of, signed_by, verdict};
use crate::harness::{
    Folder, Installation, Proxy, Ran, Registry, Usher, assert_contains, expect, fixtures::*,
    program, project, until,
};

#[tokio::test]
async fn a_cold_image_deploys_at_once_though_its_registry_is_slower_than_the_timeout() {
    let registry = need!(Registry::start().await);
    let usher = need!(Installation::start(1, &["--webhook-timeout=5s"]).await);
    let api = &usher.api;
    let proxy = Proxy::start(&registry).await;
    let key = registry.key("ours").await;
    let digest = registry.push_signed("ours", "app:1").await;
    api.enforce(&signed_by(proxy.stub.address, &key)).await;
    // Verifying takes four calls, so twice the timeout.
    proxy.state.lock().delay = Duration::from_millis(2500);
    api.kubectl(&["apply", "-f", "-"], &pod_of(&proxy.name("app:1")).to_string()).await.ok();
    assert_contains(&api.get("/api/v1/namespaces/default/pods/good").await.text, &digest);
    assert!(usher.replicas[0].metric(r#"usher_reviews_total{outcome="not_now""#).await >= 1.0);
    let metrics = api.get("/metrics").await.text;
    let rejections: Vec<&str> = metrics
        .lines()
        .filter(|line| {
            line.contains("webhook_rejection_count{") && line.contains("name=\"policies-")
        })
        .collect();
    assert!(
        !rejections.is_empty()
            && rejections.iter().all(|line| line.contains("rejection_code=\"429\"")),
        "{rejections:?}"
    );
}

#[tokio::test]
async fn five_hundred_pods_cause_one_verification_and_its_owner_can_be_lost() {
    let registry = need!(Registry::start().await);
    let mut usher = need!(Installation::start(3, &[]).await);
    let proxy = Proxy::start(&registry).await;
    let key = registry.key("ours").await;
    let first = registry.push_signed("ours", "app:1").await;
    let second = registry.push_signed("ours", "app:2").await;
    usher.api.enforce(&signed_by(proxy.stub.address, &key)).await;
    proxy.state.lock().delay = Duration::from_millis(300);
    let pod = pod_of(&proxy.name("app:1"));
    let replies = join_all((0..500).map(|_| usher.api.try_pod("default", &pod))).await;
    assert!(replies.iter().all(|reply| reply.ok().to_string().contains(&first)));
    assert_eq!(proxy.calls("/blobs/"), 1);
    for replica in &usher.replicas {
        assert!(replica.metric(r#"usher_image_lookups_total{result="miss"}"#).await > 0.0);
    }

    let fetches = async || {
        join_all(
            usher
                .replicas
                .iter()
                .map(|replica| replica.metric(r#"usher_image_lookups_total{result="fetched"}"#)),
        )
        .await
    };
    let before = fetches().await;
    let cold = proxy.name(&format!("app@{second}"));
    let unsigned = |_: &_| Some(Response::builder().status(404).body(Bytes::new()).unwrap());
    proxy.intercept(unsigned);
    assert_contains(&verdict(&usher.replicas[0], &cold).await, "no signature");
    let owner = fetches().await.iter().zip(before).position(|(now, before)| *now > before).unwrap();
    proxy.state.lock().intercept = None;
    usher.take_replica(owner);
    for replica in &usher.replicas {
        assert_eq!(verdict(replica, &proxy.name(&format!("app@{first}"))).await, "admitted");
        until("the next in rank to verify it", async || {
            let verdict = verdict(replica, &cold).await;
            assert!(!verdict.contains("not now"), "{verdict}");
            expect(verdict == "admitted", verdict)
        })
        .await;
    }
}

#[tokio::test]
async fn what_was_prefetched_or_warmed_needs_no_registry() {
    let registry = need!(Registry::start().await);
    let usher = need!(Installation::start(2, &[]).await);
    let api = &usher.api;
    let proxy = Proxy::start(&registry).await;
    let key = registry.key("ours").await;
    let mut pinned = Vec::new();
    for name in ["crawled", "running", "warmed", "cold"] {
        pinned.push(
            proxy.name(&format!(
                "{name}@{}",
                registry.push_signed("ours", &format!("{name}:1")).await
            )),
        );
    }
    registry.push("unsigned:1").await;
    api.create(
        "/api/v1/namespaces/default/pods",
        &json!({"metadata": {"name": "running"}, "spec": pod_of(&pinned[1])["spec"]}),
    )
    .await
    .ok();
    let mut policy = signed_by(proxy.stub.address, &key);
    policy["spec"]["images"]["prefetch"] = json!({"repositories": [proxy.name("crawled")]});
    api.enforce(&policy).await;
    api.enforce(&team_label()).await;
    until("both crawls", async || {
        expect(
            usher.replicas.iter().flat_map(|replica| replica.logged("prefetched")).count() >= 2,
            "fewer",
        )
    })
    .await;
    let manifest = api.files.write("pod.yaml", pod_of(&proxy.name("unsigned:1")).to_string());
    assert_contains(
        &api.usher(&["warm", &proxy.name("warmed:1")]).await.ok().out,
        "[1/1] verified",
    );
    let refused = api.usher(&["warm", &manifest]).await;
    assert!(refused.code == 1 && refused.out.contains("it has no signature"), "{refused:?}");

    let calls = proxy.stub.requests();
    proxy.intercept(|_| {
        Some(
            Response::builder()
                .status(429)
                .header("retry-after", "300")
                .body(Bytes::new())
                .unwrap(),
        )
    });
    for (replica, image) in usher
        .replicas
        .iter()
        .flat_map(|replica| pinned[..3].iter().map(move |image| (replica, image)))
    {
        assert_eq!(verdict(replica, image).await, "admitted");
    }
    assert_eq!(proxy.stub.requests(), calls);
    for _ in 0..3 {
        assert_contains(
            &api.try_pod("default", &pod_of(&pinned[3])).await.text,
            "the registry has asked Usher to wait",
        );
    }
    assert_eq!(proxy.stub.requests(), calls + 2, "one for the referrers, and one for a tag");

    let cold_tag = pod_of(&proxy.name("cold:1"));
    drop(proxy);
    api.try_pod("default", &pod_of(&pinned[2])).await.ok();
    assert_eq!(api.try_pod("default", &cold_tag).await.status, 429);
    policy["spec"]["failurePolicy"] = "Ignore".into();
    api.enforce(&policy).await;
    let admitted = api.try_pod("default", &cold_tag).await;
    assert!(
        admitted.is_success()
            && admitted.header("warning").unwrap().contains("not checked by signed"),
        "{admitted:?}"
    );

    let chart = Folder::new();
    chart.write("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    chart.write("templates/warm.yaml", std::fs::read(project("deploy/warm-hook.yaml")).unwrap());
    let rendered = Ran::of(
        need!(program("helm")),
        &["template", &chart.path(""), "--set=usherWarm.image=a,usherWarm.images={b,c}"],
        "",
    )
    .await
    .ok()
    .out;
    assert_contains(
        &api.kubectl(
            &["create", "-n", "kube-system", "--dry-run=server", "-ojson", "-f", "-"],
            &rendered.replace(r#""default""#, r#""kube-system""#),
        )
        .await
        .ok()
        .out,
        "--timeout=4m",
    );
}

#[tokio::test]
async fn an_entry_in_use_is_refreshed_by_its_owner_and_a_scan_verifies_tags() {
    let registry = need!(Registry::start().await);
    let usher = need!(Installation::start(1, &[]).await);
    let api = &usher.api;
    let proxy = Proxy::start(&registry).await;
    let key = registry.key("ours").await;
    registry.push_signed("ours", "app:1").await;
    let pod = pod_of(&proxy.name("app:1"));
    api.create("/api/v1/namespaces/default/pods", &pod).await.ok();
    let policy = signed_by(proxy.stub.address, &key);
    let preview = api
        .usher(&[
            "check",
            "--cluster",
            "--policies",
            &api.files.write("p.yaml", policy.to_string()),
        ])
        .await;
    assert_contains(&preview.ok().out, "1 object: 1 admitted");

    api.enforce(&policy).await;
    api.until_pod_gets(409, "default", &pod).await;
    let misses =
        async || usher.replicas[0].metric(r#"usher_image_lookups_total{result="miss"}"#).await;
    let resolved = proxy.calls("/manifests/1");
    let missed = misses().await;
    until("the tag to be resolved again", async || {
        api.try_pod("default", &pod).await;
        expect(proxy.calls("/manifests/1") > resolved, "not yet")
    })
    .await;
    assert_eq!(misses().await, missed);
}

#[tokio::test]
async fn a_tag_that_has_left_a_refused_digest_is_not_pinned_to_it() {
    let registry = need!(Registry::start().await);
    let proxy = Proxy::start(&registry).await;
    let key = registry.key("ours").await;
    let usher = Usher::with_policies(&signed_by(proxy.stub.address, &key).to_string(), &[]).await;
    let unsigned = registry.push("app:1").await;
    let pinned = async || {
        let response =
            usher.ask("/mutate?timeout=30s", &creation(pod_of(&proxy.name("app:1")))).await;
        String::from_utf8(BASE64_STANDARD.decode(response["patch"].as_str().unwrap()).unwrap())
            .unwrap()
    };
    assert_contains(&pinned().await, &unsigned);
    assert_contains(
        &verdict(&usher, &proxy.name(&format!("app@{unsigned}"))).await,
        "no signature",
    );
    let signed = registry.push_signed("ours", "app:1").await;

    // So slow that the tag runs out before its refresh has ended.
    proxy.state.lock().delay = Duration::from_secs(8);
    until("the new digest", async || {
        let patch = pinned().await;
        expect(patch.contains(&signed), patch)
    })
    .await;
    assert_eq!(usher.exported(r#"usher_image_lookups_total{result="stale"}"#).await, Some(0.0));
}

#[tokio::test]
async fn an_exception_for_pods_covers_their_ephemeral_containers() {
    let registry = need!(Registry::start().await);
    let signed = signed_by(registry.client.address, &registry.key("ours").await);
    let mut exception = exception_to("signed", rules(&["*"], &["pods"]));
    let mut debugged = good_pod();
    debugged["spec"]["ephemeralContainers"] = json!([{"name": "debug", "image": "busybox"}]);
    let review = review("UPDATE", "pods/ephemeralcontainers", debugged, good_pod());
    for spared in [true, false] {
        let policies = documents([signed.clone(), exception.clone()]);
        let response = Usher::with_policies(&policies, &[]).await.ask("/validate", &review).await;
        assert_eq!(response["auditAnnotations"].to_string().contains("spared"), spared);
        exception["spec"]["matchResources"]["excludeResourceRules"] =
            rules(&["*"], &["pods/ephemeralcontainers"])["resourceRules"].take();
    }
}
