//! Verifies images ahead of need: the tags of listed repositories, and what Pods are running.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, timeout};
use usher_cel::json::Document;
use usher_workers::{
    evaluators::images::Images,
    kubernetes::{
        containers::uses,
        image::{Reference, Version},
    },
    objects::Objects,
    registry::{ImageQuery, Verifier},
    runtime::TransientError,
};

use crate::{
    api::{Api, ApiResult, Target},
    cluster::{Replica, changed},
    store::PolicyStore,
};

/// How many of a registry's eight concurrent requests prefetching may take, so that admission
/// always has most.
const AT_ONCE: usize = 2;
const TAGS_PER_CRAWL: usize = 100;
const FAILURES_IN_A_ROW: usize = 3;
const MAX_RUNNING: usize = 5000;
const RUNNING_INTERVAL: Duration = Duration::from_mins(10);
const RETRY: Duration = Duration::from_secs(30);

/// What is remembered of one version of a policy.
struct Crawl {
    tags_due: Instant,
    running_due: Instant,
    seen: HashMap<String, HashSet<String>>,
}

/// Keeps the images that policies ask for in the cache. `replica` is given in a cluster, where only
/// the leader does this.
pub(crate) async fn run(
    policy_store: &PolicyStore,
    verifier: &Arc<Verifier>,
    replica: Option<&Replica>,
) -> Infallible {
    let api = replica.map(|replica| &replica.api);
    let mut changes = policy_store.changes();
    let mut crawls = HashMap::new();
    loop {
        let mut known = std::mem::take(&mut crawls);
        if let Some(engine) = policy_store.engine() {
            for policy in engine.set().policies() {
                let Some(images) = Images::of(policy) else { continue };
                // An image's owner that lacked the policy would leave the answer in another's cache.
                if replica.is_some_and(|replica| is_still_loading(replica, &policy.name)) {
                    continue;
                }
                let version = policy.version();
                let now = Instant::now();
                let mut crawl = known.remove(&version).unwrap_or(Crawl {
                    tags_due: now,
                    running_due: now,
                    seen: HashMap::new(),
                });
                crawl
                    .step(Warmer { verifier, images, objects: engine.host().objects() }, api)
                    .await;
                crawls.insert(version, crawl);
            }
        }
        _ = timeout(Duration::from_secs(1), changed(&mut changes)).await;
    }
}

/// Whether some replica that serves has yet to load a stored policy's latest version.
fn is_still_loading(replica: &Replica, name: &str) -> bool {
    let key = (String::new(), name.to_owned());
    let Some(since) = replica.policies.borrow().all.get(&key).map(|stored| stored.since) else {
        return false;
    };
    let members = replica.membership.members.borrow();
    members.live.values().any(|member| member.is_serving() && member.policies < since)
}

#[derive(Clone, Copy)]
struct Warmer<'a> {
    verifier: &'a Arc<Verifier>,
    images: &'a Images,
    objects: &'a Objects,
}

impl Warmer<'_> {
    fn query(self, image: Reference) -> Result<ImageQuery, TransientError> {
        let query = self.images.rules.query(self.objects, image);
        query.ok_or_else(|| TransientError::unavailable("the policy is not for this image"))
    }

    /// Stops after a few failures in a row, since the registry is then likely away.
    async fn warm(self, images: Vec<Reference>) -> Result<usize, TransientError> {
        let total = images.len();
        let mut count = 0;
        let mut failures = 0;
        let mut warming = stream::iter(images)
            .map(|image| async move { self.verifier.warm(self.query(image)?).await })
            .buffer_unordered(AT_ONCE);
        while let Some(warmed) = warming.next().await {
            match warmed {
                Ok(()) => {
                    count += 1;
                    failures = 0;
                }
                Err(error)
                    if failures >= FAILURES_IN_A_ROW
                        || count + failures + 1 == total && count == 0 =>
                {
                    return Err(error);
                }
                Err(_) => failures += 1,
            }
        }
        Ok(count)
    }

    /// Whether it succeeded.
    fn log(self, source: &str, outcome: Result<usize, TransientError>) -> bool {
        let policy = &self.images.rules.policy.name;
        match &outcome {
            Ok(images) => tracing::info!(policy, source, images, "prefetched"),
            Err(error) => {
                tracing::warn!(policy, source, error = error.to_string(), "cannot prefetch")
            }
        }
        outcome.is_ok()
    }
}

impl Crawl {
    async fn step(&mut self, warmer: Warmer<'_>, api: Option<&Api>) {
        let images = warmer.images;
        if Instant::now() >= self.tags_due {
            let mut succeeded = true;
            for repository in &images.prefetch {
                succeeded &=
                    warmer.log(&repository.repository, self.crawl(warmer, repository).await);
            }
            self.tags_due = Instant::now()
                + if succeeded {
                    images.prefetch_interval
                } else {
                    images.prefetch_interval.min(RETRY)
                };
        }
        if let Some(api) = api.filter(|_| Instant::now() >= self.running_due) {
            match running(api, |image| images.rules.covers(image)).await {
                Ok(by_registry) => {
                    for (registry, images) in by_registry {
                        warmer.log(
                            &format!("running Pods, from {registry}"),
                            warmer.warm(images).await,
                        );
                    }
                }
                Err(error) => {
                    _ = warmer.log("running Pods", Err(TransientError::unavailable(error)))
                }
            }
            self.running_due = Instant::now() + RUNNING_INTERVAL;
        }
    }

    async fn crawl(
        &mut self,
        warmer: Warmer<'_>,
        repository: &Reference,
    ) -> Result<usize, TransientError> {
        let tags = warmer.verifier.tags(&warmer.query(repository.clone())?).await?;
        let seen = self.seen.entry(repository.repository.clone()).or_default();
        let newest = newest_first(&tags, seen).into_iter().take(TAGS_PER_CRAWL);
        let warmed = warmer
            .warm(
                newest
                    .map(|tag| Reference {
                        version: Version::Tag(tag.clone()),
                        ..repository.clone()
                    })
                    .collect(),
            )
            .await?;
        *seen = tags.into_iter().collect();
        Ok(warmed)
    }
}

/// Registries do not say when a tag was pushed. Those that are new since the last crawl come
/// first, and then the highest numbers.
fn newest_first<'a>(tags: &'a [String], seen: &HashSet<String>) -> Vec<&'a String> {
    let numbers = |tag: &str| {
        tag.split(|c: char| !c.is_ascii_digit())
            .filter_map(|digits| digits.parse().ok())
            .collect::<Vec<u64>>()
    };
    let mut tags: Vec<&String> = tags.iter().collect();
    tags.sort_by_cached_key(|tag| {
        (seen.contains(*tag), !numbers(tag).is_empty(), Reverse(numbers(tag)))
    });
    tags
}

async fn running(
    api: &Api,
    wanted: impl Fn(&Reference) -> bool,
) -> ApiResult<HashMap<String, Vec<Reference>>> {
    let target = Target::new("v1", "pods");
    let mut pages = api.pages(&target);
    let mut found = HashSet::new();
    while found.len() < MAX_RUNNING
        && let Some(page) = pages.next().await?
    {
        let unfinished = page.into_objects().filter(|pod| {
            pod["status"]["phase"] != "Succeeded" && pod["status"]["phase"] != "Failed"
        });
        for pod in unfinished.filter_map(|pod| Document::from_value(&pod).ok()) {
            found.extend(
                uses(pod.root()).filter_map(|used| Reference::parse(used.image)).filter(&wanted),
            );
        }
    }
    let mut by_registry = HashMap::<String, Vec<_>>::new();
    for image in found {
        by_registry
            .entry(image.repository.split('/').next().unwrap_or_default().to_owned())
            .or_default()
            .push(image);
    }
    Ok(by_registry)
}

#[cfg(test)]
mod tests {
    #[test]
    fn new_tags_come_first_and_then_high_numbers() {
        let tags = ["v1.10", "v1.2", "v1.9", "latest"].map(String::from);
        let seen = ["v1.10", "v1.9", "latest"].map(String::from).into();
        assert_eq!(super::newest_first(&tags, &seen), ["v1.2", "latest", "v1.10", "v1.9"]);
    }
}
