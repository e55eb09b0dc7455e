//! One watch for each of Gatekeeper's kinds, and one for each template's constraints.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use serde_json::Value;
use tokio::{sync::watch, time::sleep};
use tokio_util::task::AbortOnDropHandle;
use usher_workers::{formats::gatekeeper::Kind, runtime::fingerprint};

use super::{Stored, constraints_of, target_of};
use crate::{
    api::{
        Api, ApiResult, Target,
        reflector::{Key, Update, key, reflect},
    },
    cluster::changed,
};

/// The pauses between two looks for a kind that is not served. A new template's soon will be.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(2);

/// The objects of each resource that has been read, by the resource's `plural.group`.
#[derive(Clone, Default)]
pub(crate) struct Listings(BTreeMap<String, Listing>);

#[derive(Clone, Default)]
struct Listing {
    target: Target,
    objects: BTreeMap<Key, Arc<Stored>>,
    is_read: bool,
    /// Why Usher may not read them. Those that it has read stay in force.
    refusal: Option<String>,
}

impl Listings {
    /// Reads all the objects once.
    pub(crate) async fn read(api: &Api, namespace: &str) -> ApiResult<Self> {
        let mut this = Self::default();
        while let Some(target) =
            this.targets(namespace).into_iter().find(|it| !this.0.contains_key(&it.resource()))
        {
            let objects = api.list_if_served(&target).await?;
            let objects =
                objects.into_iter().map(|object| (key(&object), Stored::new(object, None).into()));
            this.apply(&target, Update::All(objects.collect()));
        }
        Ok(this)
    }

    /// Each object, with where it is.
    pub(crate) fn with_targets(&self) -> impl Iterator<Item = (&Target, &Arc<Stored>)> {
        self.0.values().flat_map(|listing| listing.objects.values().map(|it| (&listing.target, it)))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<Stored>> {
        self.with_targets().map(|(_, stored)| stored)
    }

    pub(crate) fn refusals(&self) -> impl Iterator<Item = &str> {
        self.0.values().filter_map(|listing| listing.refusal.as_deref())
    }

    /// A hash that is the same on every replica that has the same objects.
    pub(crate) fn digest(&self) -> String {
        let versions = self
            .all()
            .map(|it| (&it.source, it.accepted.as_ref().map(|(read, _)| &read.fingerprint)));
        fingerprint(&Vec::from_iter(versions))
    }

    pub(crate) fn are_read(&self) -> bool {
        self.targets("").iter().all(|it| self.0.get(&it.resource()).is_some_and(|it| it.is_read))
    }

    /// Whether each resource has been read, or refused.
    pub(super) fn are_answered(&self) -> bool {
        self.targets("").iter().all(|target| self.0.contains_key(&target.resource()))
    }

    fn apply(&mut self, target: &Target, update: Update<Arc<Stored>>) {
        let empty = || Listing { target: target.clone(), ..Listing::default() };
        let listing = self.0.entry(target.resource()).or_insert_with(empty);
        listing.refusal = match &update {
            Update::Failed(error) => {
                Some(format!("{error}; the chart's gatekeeper.mode grants that"))
            }
            _ => None,
        };
        listing.is_read |= listing.refusal.is_none();
        update.apply_to(&mut listing.objects);
    }

    /// What there is to read, as far as the templates are known.
    fn targets(&self, namespace: &str) -> Vec<Target> {
        let own = Kind::ALL.into_iter().map(|kind| match *kind == Kind::CONFIG {
            true => target_of(kind).within(namespace).named("config"),
            false => target_of(kind),
        });
        let templates = self.0.get(&target_of(&Kind::TEMPLATE).resource());
        let names = templates.into_iter().flat_map(|listing| listing.objects.keys());
        own.chain(names.map(|(_, name)| constraints_of(name))).collect()
    }
}

pub(super) async fn follow(
    api: &Api,
    namespace: &str,
    listings: &watch::Sender<Listings>,
) -> Infallible {
    let mut changes = listings.subscribe();
    let mut running = HashMap::<Target, AbortOnDropHandle<Infallible>>::new();
    loop {
        let wanted = changes.borrow_and_update().targets(namespace);
        running.retain(|target, _| wanted.contains(target));
        listings.send_if_modified(|Listings(all)| {
            all.extract_if(.., |_, listing| !wanted.contains(&listing.target)).count() > 0
        });
        for target in wanted {
            running.entry(target).or_insert_with_key(|target| {
                let following = follow_resource(api.clone(), target.clone(), listings.clone());
                AbortOnDropHandle::new(tokio::spawn(following))
            });
        }
        changed(&mut changes).await;
    }
}

/// A kind that is not installed has no objects, and is no failure.
async fn follow_resource(
    api: Api,
    target: Target,
    listings: watch::Sender<Listings>,
) -> Infallible {
    let resource = target.resource();
    let project = |object: Value| {
        let known = listings
            .borrow()
            .0
            .get(&resource)
            .and_then(|it| it.objects.get(&key(&object)).cloned());
        Some(Arc::new(tokio::task::block_in_place(|| Stored::new(object, known.as_deref()))))
    };
    let mut pause = FIRST_PAUSE;
    loop {
        if !api.revision(&target).await.is_err_and(|error| error.code == 404) {
            let (end, mut ended) = tokio::sync::mpsc::channel(1);
            let sink = |update: Update<Arc<Stored>>, _| match update {
                Update::Failed(error) if error.code == 404 => _ = end.try_send(()),
                Update::Failed(error) if error.code != 403 => {}
                update => listings.send_modify(|all| all.apply(&target, update)),
            };
            tokio::select! {
                never = reflect(&api, &target, project, sink) => match never {},
                _ = ended.recv() => pause = FIRST_PAUSE,
            }
        }
        if pause == FIRST_PAUSE {
            listings.send_modify(|all| all.apply(&target, Update::All(BTreeMap::new())));
        }
        sleep(pause).await;
        pause = (2 * pause).min(MAX_PAUSE);
    }
}
