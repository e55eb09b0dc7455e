//! What happens to answers as they age. The verifier runs in the test, which can move its clock.

use std::{sync::Arc, time::Duration};

use tokio::time::{self, Instant};
use usher_workers::{
    evaluators::{CompileOptions, images::Images},
    formats::usher::read_policy,
    kubernetes::image::Reference,
    objects::Objects,
    registry::{ImageAnswer, ImageQuery, ImageRules, Verifier},
};

use super::{mock::*, *};
use crate::harness::{assert_contains, expect, until};

const PAST_REFRESH: Duration = Duration::from_mins(31);

struct Cache {
    verifier: Arc<Verifier>,
    rules: Arc<ImageRules>,
}

impl Cache {
    fn new(policy: &Value) -> Self {
        let policy = read_policy("signed", &policy["spec"], &CompileOptions::default()).unwrap();
        Self {
            verifier: Verifier::for_command(None),
            rules: Images::of(&policy).unwrap().rules.clone(),
        }
    }

    fn query(&self, image: &str) -> ImageQuery {
        self.rules.query(&Objects::default(), Reference::parse(image).unwrap()).unwrap()
    }

    /// The answer, after any refresh that is due.
    async fn refreshed(&self, image: &str) -> ImageAnswer {
        self.verifier.fetch(self.query(image), in_a_minute()).await.unwrap().answer
    }

    async fn is_verified(&self, image: &str) -> bool {
        matches!(self.refreshed(image).await, ImageAnswer::Digest(_))
    }
}

fn in_a_minute() -> Instant {
    Instant::now() + Duration::from_secs(60)
}

async fn skip(time: Duration) {
    time::pause();
    time::advance(time).await;
    time::resume();
}

#[tokio::test]
async fn keeping_a_hundred_images_warm_fetches_no_manifest_again() {
    let registry = Mock::start().await;
    let cache = Cache::new(&registry.policy());
    let push = |number| match number % 2 {
        0 => registry.signed(&format!("app:{number}")),
        _ => registry.signed_in_legacy_form(&format!("app:{number}")),
    };
    let images = Vec::from_iter((0..100).map(push));
    let mut counts = Vec::new();
    for _ in 0..2 {
        for (number, image) in images.iter().enumerate() {
            assert!(cache.is_verified(&format!("{}/app:{number}", registry.host())).await);
            assert!(cache.is_verified(image).await);
        }
        counts.push(["GET", "HEAD"].map(|method| registry.calls(&[method, "/manifests/", " 200"])));
        skip(PAST_REFRESH).await;
    }
    assert_eq!(counts, [[150, 100], [150, 350]]);
}

#[tokio::test]
async fn a_refresh_notices_a_deleted_signature_and_is_not_upset_by_a_refused_login() {
    let registry = Mock::start().await;
    let cache = Cache::new(&registry.policy());
    let (listed, legacy, kept) = (
        registry.unsigned("app:1"),
        registry.signed_in_legacy_form("app:2"),
        registry.signed("app:3"),
    );
    let manifest = registry.attest(&listed, SIGNATURE, json!({}));
    for image in [&listed, &legacy, &kept] {
        assert!(cache.is_verified(image).await);
    }
    registry.state.lock().store.retain(|path, _| !path.ends_with(&manifest));
    registry.put_legacy(&legacy, Vec::new());
    skip(PAST_REFRESH).await;
    assert_eq!(
        (cache.is_verified(&listed).await, cache.is_verified(&legacy).await),
        (false, false)
    );
    registry.require_login();
    assert!(cache.is_verified(&kept).await);
    skip(Duration::from_hours(6)).await;
    assert!(!cache.is_verified(&kept).await);
}

#[tokio::test]
async fn a_token_is_not_sent_after_its_time() {
    let registry = Mock::start().await;
    let bearer = registry.bearer();
    registry.hook(move |request| match (request.uri().path(), authorization(request)) {
        ("/token", _) => json_reply(json!({"token": "t", "expires_in": 300})),
        (_, given) => challenge(&bearer).filter(|_| given.is_none()),
    });
    let cache = Cache::new(&registry.policy());
    let mut tokens = Vec::new();
    for _ in 0..3 {
        assert!(cache.is_verified(&registry.signed("app:1")).await);
        tokens.push(registry.calls(&["/token"]));
        skip(Duration::from_secs(145)).await;
    }
    assert_eq!(tokens, [1, 1, 2]);
}

#[tokio::test]
async fn a_tag_that_has_moved_is_waited_for() {
    let registry = Mock::start().await;
    let cache = Cache::new(&registry.policy());
    let tag = format!("{}/app:prod", registry.host());
    registry.signed("app:prod");
    assert!(cache.is_verified(&tag).await);
    let moved = registry.signed("app:prod").split_once('@').unwrap().1.to_owned();
    registry.state.lock().delay = Duration::from_millis(1200);
    skip(Duration::from_secs(16)).await;
    assert_eq!(
        cache.verifier.ask(cache.query(&tag), in_a_minute()).await,
        Ok(ImageAnswer::Digest(moved))
    );
}

#[tokio::test]
async fn a_tags_last_digest_is_used_with_a_warning() {
    let registry = Mock::start().await;
    let signed = registry.signed("app:prod");
    let usher = serving([registry.policy()]).await;
    let tag = format!("{}/app:prod", registry.host());
    assert_eq!(pinning(&usher, &tag, "30s").await.1, "null");
    registry.on("/", || status(500));
    let patch = until("the tag to run out", async || {
        let (patch, warnings) = pinning(&usher, &tag, "30s").await;
        expect(warnings.contains("is pinned to the digest that it last had"), &warnings)
            .map(|()| patch)
    });
    assert_contains(&patch.await, signed.split_once('@').unwrap().1);
}
