//! Watches for the objects that policies look up: Namespaces always, and the rest on demand.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use parking_lot::RwLock;
use serde_json::{Value, json};
use tokio::{sync::Semaphore, time::Instant};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use usher_cel::json::Document;
use usher_workers::{Collection, Objects, PolicySet, Query, Terms, names, review::Review};

use super::{
    Api, Target,
    mirror::{Update, mirror},
};

/// A new policy waits this long for its objects. After that it is "not now" until they come.
const FIRST_READ: Duration = Duration::from_secs(5);
const DISCOVERY_PAUSE: Duration = Duration::from_secs(2);
/// Reviews that name unknown namespaces must not become a flood of reads.
const NAMESPACE_READS: usize = 16;

pub(crate) struct Namespaces {
    pub(crate) objects: Arc<Objects>,
    pub(super) synced: CancellationToken,
    api: Api,
    reads: Semaphore,
}

impl Namespaces {
    pub(crate) fn new(api: Api) -> Self {
        Self {
            objects: Arc::default(),
            synced: CancellationToken::new(),
            api,
            reads: Semaphore::new(NAMESPACE_READS),
        }
    }

    pub(super) async fn follow(&self) -> Infallible {
        mirror(&self.api, &Target::new("v1", "namespaces"), namespace_document, |update, _| {
            let mut namespaces = self.objects.namespaces.write();
            match update {
                Update::All(all) => {
                    *namespaces =
                        all.into_iter().map(|((_, name), namespace)| (name, namespace)).collect();
                    self.synced.cancel();
                }
                Update::One((_, name), Some(namespace)) => _ = namespaces.insert(name, namespace),
                Update::One((_, name), None) => _ = namespaces.remove(&name),
                Update::Failed(_) => {}
            }
        })
        .await
    }

    /// In place of following them.
    pub(crate) async fn read_once(&self) -> super::ApiResult<()> {
        let listed = self.api.list(&Target::new("v1", "namespaces")).await?.into_iter();
        *self.objects.namespaces.write() = listed
            .filter_map(|namespace| {
                Some((super::mirror::key(&namespace).1, namespace_document(namespace)?))
            })
            .collect();
        Ok(())
    }

    /// Adds the request's Namespace, if it matters and the watch has not shown it yet.
    pub(crate) async fn complete(&self, set: &PolicySet, review: &Review, terms: &mut Terms) {
        if set.lacks_namespace(terms, &review.attributes()) {
            terms.namespace =
                Box::pin(self.fetch(review.attributes().namespace, terms.deadline)).await;
        }
    }

    /// `None` if there is no such namespace.
    async fn fetch(&self, name: &str, deadline: Instant) -> Option<Result<Arc<Document>, String>> {
        if !names::is_namespace(name) {
            return None;
        }
        let read = async {
            let _turn = self.reads.acquire().await;
            self.api
                .get(&Target::new("v1", "namespaces").path_of(name))
                .await
                .map_err(|error| error.message)
        };
        let read =
            tokio::time::timeout(deadline.saturating_duration_since(Instant::now()) / 2, read)
                .await;
        match read.unwrap_or_else(|_| Err("the API server is slow".into())) {
            Ok(namespace) => namespace_document(namespace?).map(Ok),
            Err(cause) => Some(Err(format!("cannot read the namespace: {cause}"))),
        }
    }
}

/// What Kubernetes shows a policy as `namespaceObject`.
fn namespace_document(mut namespace: Value) -> Option<Arc<Document>> {
    namespace["metadata"]
        .as_object_mut()?
        .retain(|field, _| !["managedFields", "ownerReferences"].contains(&field.as_str()));
    document(
        json!({"metadata": namespace["metadata"], "spec": namespace["spec"], "status": namespace["status"]}),
    )
}

fn document(object: Value) -> Option<Arc<Document>> {
    Document::from_value(&object).ok().map(Arc::new)
}

/// One watch for each query that a policy has.
pub(crate) struct Feeds {
    api: Api,
    /// Where definitions' schemas go.
    shared: Arc<Objects>,
    running: HashMap<Query, (Feed, AbortOnDropHandle<Infallible>)>,
}

#[derive(Clone)]
struct Feed {
    collection: Arc<RwLock<Collection>>,
    answered: CancellationToken,
}

impl Feeds {
    pub(crate) fn new(api: Api, shared: Arc<Objects>) -> Self {
        Self { api, shared, running: HashMap::new() }
    }

    /// Starts and stops watches, and gives new ones time to answer.
    pub(crate) async fn provide(&mut self, queries: HashSet<Query>) -> Objects {
        self.running.retain(|query, _| queries.contains(query));
        let mut started = Vec::new();
        for query in queries {
            self.running.entry(query).or_insert_with_key(|query| {
                let pending = Collection::Unavailable(format!(
                    "the {} objects have not been read yet",
                    query.kind.kind
                ));
                let feed = Feed {
                    collection: Arc::new(pending.into()),
                    answered: CancellationToken::new(),
                };
                started.push(feed.answered.clone().cancelled_owned());
                let task = tokio::spawn(feed.clone().run(
                    self.api.clone(),
                    query.clone(),
                    self.shared.clone(),
                ));
                (feed, AbortOnDropHandle::new(task))
            });
        }
        _ = tokio::time::timeout(FIRST_READ, futures_util::future::join_all(started)).await;
        let collections =
            self.running.iter().map(|(query, (feed, _))| (query.clone(), feed.collection.clone()));
        Objects { collections: collections.collect(), ..Objects::default() }
    }
}

impl Feed {
    fn set(&self, collection: Collection) {
        *self.collection.write() = collection;
        self.answered.cancel();
    }

    async fn run(self, api: Api, query: Query, shared: Arc<Objects>) -> Infallible {
        let unreadable = |cause: &str| {
            Collection::Unavailable(format!("cannot read {} objects: {cause}", query.kind.kind))
        };
        let (target, namespaced) = loop {
            match Target::discover(&api, &query).await {
                Ok(Some(found)) => break found,
                Ok(None) => self.set(Collection::NoSuchKind),
                Err(error) => self.set(unreadable(&error.message)),
            }
            tokio::time::sleep(DISCOVERY_PAUSE).await;
        };
        let project = |object: Value| {
            if query.kind.kind == "CustomResourceDefinition" {
                _ = shared.describe(&object);
            }
            document(object)
        };
        mirror(&api, &target, project, |update, _| {
            let mut collection = self.collection.write();
            match (update, &mut *collection) {
                (Update::Failed(error), _) if error.code == 404 => {
                    *collection = Collection::NoSuchKind
                }
                (Update::Failed(error), Collection::Loaded { .. }) if error.code != 403 => {}
                (Update::Failed(error), _) => *collection = unreadable(&error.message),
                (update, Collection::Loaded { objects, .. }) => update.apply_to(objects),
                (update, _) => {
                    let mut objects = BTreeMap::new();
                    update.apply_to(&mut objects);
                    *collection = Collection::Loaded { namespaced, objects };
                }
            }
            self.answered.cancel();
        })
        .await
    }
}
