//! One watch, which fills all of its subscribers.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use futures_util::future::join_all;
use serde_json::Value;
use tokio::time::sleep;
use usher_cel::json::Document;
use usher_workers::objects::ObjectCache;

use super::{
    Scope,
    subscriber::{Kept, Subscriber},
};
use crate::api::{
    Api, ApiError, ApiResult, Target,
    reflector::{Update, reflect},
    text,
    versions::{self, Served},
};

const DISCOVERY_PAUSE: Duration = Duration::from_secs(2);
const RIGHTS_PAUSE: Duration = Duration::from_secs(5);
/// How long an index that was too large waits for its next list, which is a large one.
const OVERFLOW_PAUSE: Duration = Duration::from_mins(2);

#[derive(Clone)]
pub(super) struct Informer {
    pub(super) api: Api,
    /// Where definitions' schemas go.
    pub(super) shared: Arc<ObjectCache>,
    /// The name of the installation that lacks a right, if one is lacking.
    pub(super) installation: Option<String>,
}

impl Informer {
    pub(super) async fn run(self, scope: Scope, subscribers: Vec<Subscriber>) -> Infallible {
        loop {
            let followed = tokio::select! {
                followed = self.find_and_follow(&scope, &subscribers) => followed,
                () = until_overflow_is_forgotten(&subscribers) => continue,
            };
            if let Err(error) = followed {
                subscribers
                    .iter()
                    .for_each(|subscriber| subscriber.fail(&error, &error.with_advice()));
            }
            sleep(DISCOVERY_PAUSE).await;
        }
    }

    /// Returns when the objects are not served as they were, or not at all.
    async fn find_and_follow(&self, scope: &Scope, subscribers: &[Subscriber]) -> ApiResult<()> {
        match scope {
            Scope::Kind(kind, namespace) => {
                if let Some((all, namespaced)) =
                    Target::discover(&self.api, kind, namespace).await?
                {
                    self.follow_kind(&all, namespaced, subscribers).await;
                }
                subscribers.iter().for_each(Subscriber::lack_kind);
            }
            Scope::Resource(resource) => match versions::find(&self.api, resource).await? {
                // It may be served in another version now, so it does not count as empty.
                Served::As(all) => return Err(self.follow_kind(&all, false, subscribers).await),
                Served::Otherwise(why) => subscribers.iter().for_each(|it| it.lack_objects(&why)),
                Served::NoSuchKind => subscribers.iter().for_each(Subscriber::lack_kind),
            },
        }
        Ok(())
    }

    /// Returns the 404 that says that the kind is no longer served.
    async fn follow_kind(
        &self,
        all: &Target,
        namespaced: bool,
        subscribers: &[Subscriber],
    ) -> ApiError {
        let mut queries = subscribers.iter().map(|subscriber| &subscriber.query);
        let Some(mut common) = queries.next().cloned() else { return std::future::pending().await };
        if queries.clone().any(|query| query.labels != common.labels) {
            common.labels = Default::default();
        }
        if queries.any(|query| query.name != common.name) {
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
                return error;
            }
            // A Role may grant single objects by name, and then each needs a watch of its own.
            unnamed.iter().for_each(|subscriber| self.fail(subscriber, &target, &error));
            let singly = named.iter().map(async |subscriber| {
                let target = all.clone().narrowed_to(&subscriber.query);
                let error = self.follow(&target, namespaced, &[subscriber], &[404]).await;
                subscriber.fail(&error, &error.message);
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
        for (position, subscriber) in subscribers.iter().enumerate() {
            by_name.entry(&subscriber.query.name).or_default().push(position);
        }
        let candidates = |name: &str| {
            [by_name.get(name), by_name.get("")].into_iter().flatten().flatten().copied()
        };
        // What each of an object's candidates keeps of it, in their order.
        let project = |object: Value| {
            let candidates = candidates(text(&object, "/metadata/name"));
            let label = |key: &str| object["metadata"]["labels"][key].as_str();
            candidates
                .clone()
                .find(|position| subscribers[*position].query.labels.matches(label))?;
            if target.kind == "CustomResourceDefinition" {
                _ = self.shared.describe(&object);
            }
            let document = Arc::new(Document::from_value(&object).ok()?);
            Some(candidates.map(|position| subscribers[position].keep(&document)).collect())
        };
        let (end, mut ended) = tokio::sync::mpsc::channel(1);
        let sink = |update: Update<Box<[Option<Kept>]>>, version| match update {
            Update::Failed(error) if ending.contains(&error.code) => _ = end.try_send(error),
            Update::Failed(error) => {
                subscribers.iter().for_each(|it| self.fail(it, target, &error))
            }
            Update::One(key, kept) => {
                let mut kept = kept.into_iter().flatten();
                for position in candidates(&key.1) {
                    subscribers[position].change(&key, kept.next().flatten(), version);
                }
            }
            Update::All(mut all) => {
                let mut found = Vec::from_iter(subscribers.iter().map(|_| Vec::new()));
                for (key, kept) in &mut all {
                    for (position, kept) in candidates(&key.1).zip(kept) {
                        found[position].extend(kept.take().map(|kept| (key, kept)));
                    }
                }
                for (subscriber, found) in subscribers.iter().zip(found) {
                    subscriber.replace(found, namespaced, version);
                }
            }
        };
        tokio::select! {
            never = reflect(&self.api, target, project, sink) => match never {},
            Some(error) = ended.recv() => error,
        }
    }

    fn fail(&self, subscriber: &Subscriber, target: &Target, error: &ApiError) {
        // An index reads all namespaces, so the right that it lacks can be spelt out.
        let cause = match self.installation.as_ref().filter(|_| subscriber.index().is_some()) {
            Some(installation) if error.code == 403 => {
                let role = target.reading_role(installation);
                format!(
                    "{error}; add this ClusterRole, or put its rule in the chart's rbac.extraRules: {role}"
                )
            }
            _ => error.with_advice(),
        };
        subscriber.fail(error, &cause);
    }
}

/// Returns once an index that was too large may be filled again, since objects may have gone.
async fn until_overflow_is_forgotten(subscribers: &[Subscriber]) {
    loop {
        sleep(OVERFLOW_PAUSE).await;
        let indexes = subscribers.iter().filter_map(Subscriber::index);
        if indexes.filter(|index| index.forget_overflow()).count() > 0 {
            return;
        }
    }
}
