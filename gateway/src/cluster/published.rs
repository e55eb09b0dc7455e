//! The resources that the cluster serves, and the schemas of the groups that policies read.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use http::{Request, header::ACCEPT};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};
use tokio::{
    sync::{Mutex, watch},
    time::sleep,
};
use usher_workers::{
    kubernetes::{resources::Resources, schema::Schemas},
    objects::ObjectCache,
    policy::Policy,
};

use super::changed;
use crate::{
    api::{Api, ApiError, ApiResult, MAX_OBJECT_BYTES},
    store::PolicyStore,
};

/// Discovery and OpenAPI cannot be watched, so they are read again this often.
const INTERVAL: Duration = Duration::from_secs(30);
/// The least time between two readings, however often policies change.
const PAUSE: Duration = Duration::from_secs(3);
/// Asks for all of discovery in one answer. An API server before 1.27 gives only its groups.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,\
                          application/json";

pub(crate) struct Published {
    pub(crate) api: Api,
    pub(crate) objects: Arc<ObjectCache>,
    /// Counts the changes in `objects`.
    pub(crate) generation: watch::Sender<u64>,
    /// The schemas of each API version that has been read, by its path, with the URL that they came
    /// from. That URL holds their hash.
    schemas: Mutex<BTreeMap<String, (String, Schemas)>>,
}

#[derive(Deserialize)]
struct Index {
    paths: BTreeMap<String, IndexEntry>,
}

#[derive(Deserialize)]
struct IndexEntry {
    #[serde(rename = "serverRelativeURL")]
    url: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OpenApi {
    components: Components,
}

/// Each schema is parsed only in its turn, since all of them as trees would take tens of megabytes.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Components {
    schemas: BTreeMap<String, Box<RawValue>>,
}

impl Published {
    pub(crate) fn new(api: Api) -> Self {
        Self {
            api,
            objects: Arc::default(),
            generation: watch::Sender::new(0),
            schemas: Mutex::default(),
        }
    }

    /// Keeps up with the cluster, for the policies in force. While that fails, what was last read stays.
    pub(super) async fn follow(&self, policy_store: &PolicyStore) -> Infallible {
        let mut changes = policy_store.changes();
        let mut last_error = None;
        loop {
            if let Some(set) = policy_store.current().filter(|set| !set.policies().is_empty()) {
                let error = self.read(set.policies()).await.err().map(|error| error.message);
                if error.is_some() && error != last_error {
                    tracing::warn!(error, "cannot read the cluster's schemas");
                }
                last_error = error;
                sleep(PAUSE).await;
            }
            tokio::select! {
                () = changed(&mut changes) => {}
                () = sleep(INTERVAL) => {}
            }
        }
    }

    /// Reads the resources, and the schemas that these policies need.
    pub(crate) async fn read(&self, policies: &[Arc<Policy>]) -> ApiResult<()> {
        self.read_resources().await?;
        self.read_schemas(&self.groups_of(policies.iter().map(Arc::as_ref))).await
    }

    pub(crate) fn groups_of<'a>(
        &self,
        policies: impl Iterator<Item = &'a Policy>,
    ) -> BTreeSet<String> {
        let served = self.objects.resources.read();
        let groups: BTreeSet<&str> = policies.flat_map(|policy| policy.groups(&served)).collect();
        groups.into_iter().map(String::from).collect()
    }

    /// Whether the schemas of all these groups have been read, though perhaps some time ago.
    pub(crate) fn has_read(&self, groups: &BTreeSet<String>) -> bool {
        let Ok(schemas) = self.schemas.try_lock() else { return false };
        let is_read = |group: &String| schemas.keys().any(|path| group_of(path) == Some(group));
        groups.iter().filter(|group| *group != "*").all(is_read)
    }

    pub(crate) async fn read_resources(&self) -> ApiResult<()> {
        let mut resources = Resources { is_complete: true, ..Resources::default() };
        for path in ["/api", "/apis"] {
            let list: Value = self.get(path, AGGREGATED).await?;
            resources.is_complete &= list["kind"] == "APIGroupDiscoveryList";
            resources.add_discovered(&list);
        }
        if *self.objects.resources.read() != resources {
            *self.objects.resources.write() = resources;
            self.generation.send_modify(|generation| *generation += 1);
        }
        Ok(())
    }

    /// Reads the schemas of these groups, and any that were read before and have changed. One that
    /// cannot be read does not keep the others from it.
    pub(crate) async fn read_schemas(&self, groups: &BTreeSet<String>) -> ApiResult<()> {
        let mut schemas = self.schemas.lock().await;
        let Index { paths } = self.get("/openapi/v3", "application/json").await?;
        let before = schemas.len();
        schemas.retain(|path, _| paths.contains_key(path));
        if schemas.len() != before {
            self.publish(&schemas);
        }
        let mut outcome = Ok(());
        for (path, IndexEntry { url }) in paths {
            let is_wanted = match schemas.get(&path) {
                Some((read_from, _)) => *read_from != url,
                None => group_of(&path).is_some_and(|group| groups.contains(group)),
            };
            if !is_wanted {
                continue;
            }
            match self.get_schemas(&url).await {
                Ok(read) => {
                    schemas.insert(path, (url, read));
                    self.publish(&schemas);
                }
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    fn publish(&self, by_path: &BTreeMap<String, (String, Schemas)>) {
        let mut all = Schemas::default();
        by_path.values().for_each(|(_, schemas)| all.extend(schemas));
        *self.objects.schemas.write() = all;
        self.generation.send_modify(|generation| *generation += 1);
    }

    async fn get_schemas(&self, url: &str) -> ApiResult<Schemas> {
        let OpenApi { components } = self.get(url, "application/json").await?;
        let parse = |(name, schema): (String, Box<RawValue>)| {
            Some((name, serde_json::from_str(schema.get()).ok()?))
        };
        let link = move || Schemas::published(components.schemas.into_iter().filter_map(parse));
        tokio::task::spawn_blocking(link).await.map_err(ApiError::local)
    }

    async fn get<T: DeserializeOwned + Send + 'static>(
        &self,
        path: &str,
        accept: &str,
    ) -> ApiResult<T> {
        let request = Request::get(path).header(ACCEPT, accept).body(Vec::new());
        let body = self.api.read(request.map_err(ApiError::local)?, MAX_OBJECT_BYTES).await?;
        let body = body.ok_or_else(|| ApiError::local(format!("{path} is too large")))?;
        let parsed = tokio::task::spawn_blocking(move || serde_json::from_slice(&body)).await;
        parsed.map_err(ApiError::local)?.map_err(ApiError::local)
    }
}

/// The group in a path such as `apis/apps/v1`.
fn group_of(path: &str) -> Option<&str> {
    match Vec::from_iter(path.split('/'))[..] {
        ["api", _] => Some(""),
        ["apis", group, _] => Some(group),
        _ => None,
    }
}
