//! Reads the ServiceAccounts and pull Secrets that Pods name. A watch would hold every Secret of the
//! cluster, so each is read when it is needed, and kept briefly.

use std::{sync::Arc, time::Duration};

use moka::{policy::EvictionPolicy, sync::Cache};
use serde_json::{Value, json};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};
use usher_cel::json::Document;
use usher_workers::{host::Answer, objects::ObjectQuery, runtime::TransientError};

use crate::api::{Api, ApiError, ApiResult, Target};

/// How long an object is used, and so how long a change may take to count.
const CACHE_TIME: Duration = Duration::from_secs(10);
/// The same for one that is absent, since a Secret is often made a moment after its Pod.
const ABSENT_TIME: Duration = Duration::from_secs(1);
const CACHE_BYTES: u64 = 8 << 20;
const BYTES_PER_OBJECT: usize = 1024;
/// A larger Docker config is passed over, since it is parsed for each review.
const MAX_CONFIG_BYTES: usize = 128 << 10;
const READS_AT_ONCE: usize = 16;

pub(crate) struct TenantObjects {
    api: Api,
    cache: Cache<ObjectQuery, Cached>,
    turns: Semaphore,
}

#[derive(Clone)]
struct Cached {
    object: Option<Arc<Document>>,
    bytes: usize,
    good_until: Instant,
}

impl TenantObjects {
    pub(crate) fn new(api: Api) -> Self {
        let weigh =
            |_: &ObjectQuery, cached: &Cached| u32::try_from(cached.bytes).unwrap_or(u32::MAX);
        let cache =
            Cache::builder().max_capacity(CACHE_BYTES).weigher(weigh).time_to_live(CACHE_TIME);
        Self {
            api,
            cache: cache.eviction_policy(EvictionPolicy::lru()).build(),
            turns: Semaphore::new(READS_AT_ONCE),
        }
    }

    pub(super) fn cached(&self, query: &ObjectQuery) -> Option<Answer> {
        self.cache.get(query).filter(|it| Instant::now() < it.good_until).map(|it| Ok(it.object))
    }

    pub(super) async fn fetch(&self, query: &ObjectQuery, deadline: Instant) -> Answer {
        let reading = async {
            let _turn = self.turns.acquire().await;
            // A workload's Pods come together, and one of them may have read it meanwhile.
            match self.cached(query) {
                Some(answer) => answer,
                None => self.read(query).await.map_err(|error| failure(query, &error)),
            }
        };
        let patience = deadline.saturating_duration_since(Instant::now()) / 3;
        timeout(patience, reading)
            .await
            .unwrap_or_else(|_| Err(failure(query, &ApiError::silence())))
    }

    async fn read(&self, query: &ObjectQuery) -> ApiResult<Option<Arc<Document>>> {
        let plural = if query.kind.kind == "Secret" { "secrets" } else { "serviceaccounts" };
        let path = Target::new("v1", plural).within(&query.namespace).path_of(&query.name);
        let kept = match self.api.get(&path).await {
            Err(error) if error.code == 403 => Some(json!({"kind": "Status", "code": 403})),
            read => read?.map(|object| trimmed(&object)),
        };
        let json = kept.map(|it| it.to_string());
        let object = json.as_ref().map(|it| Document::parse(it.as_bytes()).map(Arc::new));
        let object = object.transpose().map_err(ApiError::local)?;
        let bytes = BYTES_PER_OBJECT + 2 * json.map_or(0, |it| it.len());
        let good_until = Instant::now() + if object.is_some() { CACHE_TIME } else { ABSENT_TIME };
        self.cache.insert(query.clone(), Cached { object: object.clone(), bytes, good_until });
        Ok(object)
    }
}

/// What is used of a ServiceAccount or a Secret. Like the kubelet, this goes by the Secret's type.
fn trimmed(object: &Value) -> Value {
    let key = match object["type"].as_str() {
        Some("kubernetes.io/dockerconfigjson") => ".dockerconfigjson",
        Some("kubernetes.io/dockercfg") => ".dockercfg",
        _ => return json!({"kind": object["kind"], "imagePullSecrets": object["imagePullSecrets"]}),
    };
    let config = object["data"][key].as_str().filter(|it| it.len() <= MAX_CONFIG_BYTES);
    json!({"kind": "Secret", "data": {key: config}})
}

fn failure(query: &ObjectQuery, error: &ApiError) -> TransientError {
    TransientError::Unavailable(format!("cannot read the {query}: {error}"))
}
