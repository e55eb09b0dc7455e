//! Watches for the objects that policies look up: one for each kind and namespace.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use parking_lot::RwLock;
use serde_json::Value;
use tokio::time::{sleep, timeout};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use usher_cel::json::Document;
use usher_proto::policy::ParamKind;
use usher_workers::{
    objects::{ObjectCache, ObjectQuery, Store},
    policy::Policy,
};

use crate::api::{
    Api, ApiError, Target,
    reflector::{Key, Update, reflect},
    text,
};

/// A new policy waits this long for its objects. After that it is "not now" until they come.
const FIRST_READ: Duration = Duration::from_secs(5);
const DISCOVERY_PAUSE: Duration = Duration::from_secs(2);
const RIGHTS_PAUSE: Duration = Duration::from_secs(5);

/// A kind, and a namespace or all of them.
type Scope = (ParamKind, String);

pub(crate) struct Informers {
    api: Api,
    /// Where definitions' schemas go.
    shared: Arc<ObjectCache>,
    subscribers: HashMap<ObjectQuery, Subscriber>,
    running: HashMap<Scope, (HashSet<ObjectQuery>, AbortOnDropHandle<Infallible>)>,
}

/// What one query has found.
#[derive(Clone)]
struct Subscriber {
    query: ObjectQuery,
    store: Arc<RwLock<Store>>,
    answered: CancellationToken,
}

impl Informers {
    pub(crate) fn new(api: Api, shared: Arc<ObjectCache>) -> Self {
        Self { api, shared, subscribers: HashMap::new(), running: HashMap::new() }
    }

    /// The cache of what these policies look up. It starts and stops watches, and gives new queries
    /// time to be answered.
    pub(crate) async fn provide(&mut self, policies: &[Arc<Policy>]) -> Arc<ObjectCache> {
        let queries: HashSet<ObjectQuery> = policies.iter().flat_map(|it| it.watches()).collect();
        self.subscribers.retain(|query, _| queries.contains(query));
        let mut by_scope = HashMap::<Scope, HashSet<ObjectQuery>>::new();
        let mut answers = Vec::new();
        for query in queries {
            self.subscribers.entry(query.clone()).or_insert_with_key(|query| {
                let subscriber = Subscriber::new(query.clone());
                answers.push(subscriber.answered.clone().cancelled_owned());
                subscriber
            });
            by_scope
                .entry((query.kind.clone(), query.namespace.clone()))
                .or_default()
                .insert(query);
        }
        // A watch keeps only what its queries select, so another query takes another list.
        self.running.retain(|scope, (queries, _)| by_scope.get(scope) == Some(queries));
        for (scope, queries) in by_scope {
            self.running.entry(scope).or_insert_with_key(|scope| {
                let subscribers =
                    queries.iter().filter_map(|query| self.subscribers.get(query)).cloned();
                let informer = Informer { api: self.api.clone(), shared: self.shared.clone() };
                let task = tokio::spawn(informer.run(scope.clone(), subscribers.collect()));
                (queries, AbortOnDropHandle::new(task))
            });
        }
        _ = timeout(FIRST_READ, join_all(answers)).await;
        let stores = self
            .subscribers
            .values()
            .map(|subscriber| (subscriber.query.clone(), subscriber.store.clone()));
        Arc::new(ObjectCache { stores: stores.collect(), ..ObjectCache::default() })
    }
}

impl Subscriber {
    fn new(query: ObjectQuery) -> Self {
        let pending = format!("the {} objects have not been read yet", query.kind.kind);
        let store = Arc::new(Store::Unavailable(pending).into());
        Self { query, store, answered: CancellationToken::new() }
    }

    fn set(&self, store: Store) {
        *self.store.write() = store;
        self.answered.cancel();
    }

    /// An API server that is only away leaves the last objects in use.
    fn fail(&self, error: &ApiError) {
        let is_loaded = matches!(*self.store.read(), Store::Loaded { .. });
        if error.code == 404 {
            self.set(Store::NoSuchKind);
        } else if error.code == 403 || !is_loaded {
            let kind = &self.query.kind.kind;
            let cause = error.with_advice();
            self.set(Store::Unavailable(format!("cannot read {kind} objects: {cause}")));
        }
    }

    fn change(&self, key: &Key, object: Option<&Arc<Document>>) {
        if let Store::Loaded { objects, .. } = &mut *self.store.write() {
            match object.filter(|object| self.query.labels.matches_object(object.root())) {
                Some(object) => objects.insert(key.clone(), object.clone()),
                None => objects.remove(key),
            };
        }
    }
}

struct Informer {
    api: Api,
    shared: Arc<ObjectCache>,
}

impl Informer {
    async fn run(self, (kind, namespace): Scope, subscribers: Vec<Subscriber>) -> Infallible {
        loop {
            match Target::discover(&self.api, &kind, &namespace).await {
                Ok(Some((all, namespaced))) => {
                    self.follow_kind(&all, namespaced, &subscribers).await
                }
                Ok(None) => {
                    subscribers.iter().for_each(|subscriber| subscriber.set(Store::NoSuchKind))
                }
                Err(error) => subscribers.iter().for_each(|subscriber| subscriber.fail(&error)),
            }
            sleep(DISCOVERY_PAUSE).await;
        }
    }

    /// Returns when the kind is no longer served.
    async fn follow_kind(&self, all: &Target, namespaced: bool, subscribers: &[Subscriber]) {
        let Some((first, rest)) = subscribers.split_first() else { return };
        let mut common = first.query.clone();
        if rest.iter().any(|subscriber| subscriber.query.labels != common.labels) {
            common.labels = Default::default();
        }
        if rest.iter().any(|subscriber| subscriber.query.name != common.name) {
            common.name.clear();
        }
        let (named, unnamed): (Vec<&Subscriber>, Vec<&Subscriber>) =
            subscribers.iter().partition(|subscriber| subscriber.query.name != common.name);
        let target = all.clone().narrowed_to(&common);
        let ending: &[u16] = if named.is_empty() { &[404] } else { &[403, 404] };
        loop {
            let error =
                self.follow(&target, namespaced, &Vec::from_iter(subscribers), ending).await;
            if error.code == 404 {
                return subscribers.iter().for_each(|subscriber| subscriber.fail(&error));
            }
            // A Role may grant single objects by name, and then each needs a watch of its own.
            unnamed.iter().for_each(|subscriber| subscriber.fail(&error));
            let singly = named.iter().map(async |subscriber| {
                self.follow(
                    &all.clone().narrowed_to(&subscriber.query),
                    namespaced,
                    &[subscriber],
                    &[],
                )
                .await
            });
            let allowed = async {
                sleep(RIGHTS_PAUSE).await;
                while self.api.may_follow(&target).await.is_err_and(|error| error.code != 404) {
                    sleep(RIGHTS_PAUSE).await;
                }
            };
            tokio::select! {
                _ = join_all(singly) => {}
                () = allowed => {}
            }
        }
    }

    /// Fills `subscribers` from one watch, until that fails with one of the `ending` codes.
    async fn follow(
        &self,
        target: &Target,
        namespaced: bool,
        subscribers: &[&Subscriber],
        ending: &[u16],
    ) -> ApiError {
        let mut by_name = HashMap::<&str, Vec<usize>>::new();
        for (index, subscriber) in subscribers.iter().enumerate() {
            by_name.entry(&subscriber.query.name).or_default().push(index);
        }
        let candidates = |name: &str| {
            [by_name.get(name), by_name.get("")].into_iter().flatten().flatten().copied()
        };
        let project = |object: Value| {
            let label = |key: &str| object["metadata"]["labels"][key].as_str();
            candidates(text(&object, "/metadata/name"))
                .find(|index| subscribers[*index].query.labels.matches(label))?;
            if target.kind == "CustomResourceDefinition" {
                _ = self.shared.describe(&object);
            }
            Document::from_value(&object).ok().map(Arc::new)
        };
        let (end, mut ended) = tokio::sync::mpsc::channel(1);
        let sink = |update: Update<Arc<Document>>, _| match update {
            Update::Failed(error) if ending.contains(&error.code) => _ = end.try_send(error),
            Update::Failed(error) => {
                subscribers.iter().for_each(|subscriber| subscriber.fail(&error))
            }
            Update::One(key, object) => candidates(&key.1)
                .for_each(|index| subscribers[index].change(&key, object.as_ref())),
            Update::All(all) => {
                let mut found = vec![BTreeMap::new(); subscribers.len()];
                for (key, object) in &all {
                    let selects = |index: &usize| {
                        subscribers[*index].query.labels.matches_object(object.root())
                    };
                    for index in candidates(&key.1).filter(selects) {
                        found[index].insert(key.clone(), object.clone());
                    }
                }
                for (subscriber, objects) in subscribers.iter().zip(found) {
                    subscriber.set(Store::Loaded { namespaced, objects });
                }
            }
        };
        tokio::select! {
            never = reflect(&self.api, target, project, sink) => match never {},
            Some(error) = ended.recv() => error,
        }
    }
}
