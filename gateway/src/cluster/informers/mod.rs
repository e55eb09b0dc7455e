//! Watches for the objects that policies look up: one for each kind and namespace.

mod informer;
mod subscriber;

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use usher_proto::policy::ParamKind;
use usher_workers::{
    kubernetes::resources::NamedResource,
    objects::{ObjectCache, ObjectQuery, Objects},
    policy::Policy,
};

use self::{
    informer::Informer,
    subscriber::{Sink, Subscriber},
};
use crate::api::Api;

/// A new policy waits this long for its objects. After that it is "not now" until they come.
const FIRST_READ: Duration = Duration::from_secs(5);
/// The pause between two looks at whether an index has been filled.
pub(crate) const LOADING_PAUSE: Duration = Duration::from_millis(100);

/// What one watch is for.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Scope {
    /// A kind, and a namespace or all of them.
    Kind(ParamKind, String),
    Resource(NamedResource),
}

/// What a policy wants a watch to fill.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Wanted {
    Store(ObjectQuery),
    /// The index whose specification has this id.
    Index(String),
}

pub(crate) struct Informers {
    informer: Informer,
    subscribers: HashMap<Wanted, Subscriber>,
    running: HashMap<Scope, (HashSet<Wanted>, AbortOnDropHandle<Infallible>)>,
}

impl Informers {
    /// Definitions' schemas go to `shared`. `installation` is the name of the installation whose
    /// rights `api` has, if it has any's.
    pub(crate) fn new(api: Api, shared: Arc<ObjectCache>, installation: Option<String>) -> Self {
        let informer = Informer { api, shared, installation };
        Self { informer, subscribers: HashMap::new(), running: HashMap::new() }
    }

    /// The cache of what these policies look up. It starts and stops watches, and gives new ones
    /// time to be answered.
    pub(crate) async fn provide(&mut self, policies: &[Arc<Policy>]) -> Arc<ObjectCache> {
        let mut earlier = std::mem::take(&mut self.subscribers);
        let mut answers = Vec::new();
        let mut subscribe = |wanted: Wanted, new: &dyn Fn() -> Subscriber| {
            self.subscribers.entry(wanted).or_insert_with_key(|wanted| {
                earlier.remove(wanted).unwrap_or_else(|| {
                    let subscriber = new();
                    answers.push(subscriber.answered.clone().cancelled_owned());
                    subscriber
                })
            });
        };
        for policy in policies {
            for query in policy.watches() {
                subscribe(Wanted::Store(query.clone()), &|| Subscriber::of_query(&query));
            }
            for spec in policy.indexes() {
                subscribe(Wanted::Index(spec.id.clone()), &|| Subscriber::of_index(spec));
            }
        }
        self.start_and_stop_watches();
        _ = timeout(FIRST_READ, join_all(answers)).await;
        let mut cache = ObjectCache::default();
        for Subscriber { query, sink, .. } in self.subscribers.values().cloned() {
            match sink {
                Sink::Store(store) => _ = cache.stores.insert(query, store),
                Sink::Index(index) => _ = cache.indexes.insert(index.spec.id.clone(), index),
            }
        }
        Arc::new(cache)
    }

    fn start_and_stop_watches(&mut self) {
        let mut by_scope = HashMap::<Scope, HashSet<Wanted>>::new();
        for (wanted, subscriber) in &self.subscribers {
            by_scope.entry(subscriber.scope()).or_default().insert(wanted.clone());
        }
        // A watch keeps only what its subscribers select, so another subscriber takes another list.
        self.running.retain(|scope, (all, _)| by_scope.get(scope) == Some(all));
        for (scope, all) in by_scope {
            self.running.entry(scope).or_insert_with_key(|scope| {
                let subscribers = all.iter().filter_map(|wanted| self.subscribers.get(wanted));
                let run = self.informer.clone().run(scope.clone(), subscribers.cloned().collect());
                (all, AbortOnDropHandle::new(tokio::spawn(run)))
            });
        }
    }
}

/// Waits until the policies' indexes have been filled or have failed, but no longer than `limit`.
pub(crate) async fn until_loaded(policies: &[Arc<Policy>], objects: &Objects, limit: Duration) {
    let loaded = async {
        while policies.iter().any(|policy| policy.is_loading(objects)) {
            sleep(LOADING_PAUSE).await;
        }
    };
    _ = timeout(limit, loaded).await;
}
