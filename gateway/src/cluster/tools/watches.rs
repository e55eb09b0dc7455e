//! One watch for each of a tool's kinds, and one for each template's constraints.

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

use super::{
    Reader, Stored,
    resources::{self, Resource},
    target_of,
};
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
const MAX_PAUSE_IF_UNSUPPORTED: Duration = Duration::from_secs(30);

/// One tool's objects.
#[derive(Clone)]
pub(crate) struct Listings {
    reader: Reader,
    /// Each resource that has been asked for, by its `plural.group`.
    all: BTreeMap<String, Listing>,
}

#[derive(Clone, Default)]
struct Listing {
    target: Target,
    objects: BTreeMap<Key, Arc<Stored>>,
    is_read: bool,
    /// Why Usher may not read them. Those that it has read stay in force.
    refusal: Option<String>,
}

impl Listings {
    pub(super) fn new(reader: &Reader) -> Self {
        Self { reader: reader.clone(), all: BTreeMap::new() }
    }

    /// Reads all the objects once.
    pub(crate) async fn read(api: &Api, reader: &Reader) -> ApiResult<Self> {
        let mut this = Self::new(reader);
        while let Some(resource) =
            this.resources().into_iter().find(|it| !this.all.contains_key(&it.name()))
        {
            let target = resource.find(api).await;
            let objects = match target {
                Some(target) => api.list_if_served(target).await?,
                None => Vec::new(),
            };
            let store = |object| (key(&object), Stored::new(object, None, reader).into());
            this.apply(&resource, target, Update::All(objects.into_iter().map(store).collect()));
        }
        Ok(this)
    }

    /// Each object, with where its kind is.
    pub(crate) fn with_targets(&self) -> impl Iterator<Item = (&Target, &Arc<Stored>)> {
        self.all
            .values()
            .flat_map(|listing| listing.objects.values().map(|it| (&listing.target, it)))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<Stored>> {
        self.with_targets().map(|(_, stored)| stored)
    }

    pub(crate) fn refusals(&self) -> impl Iterator<Item = &str> {
        self.all.values().filter_map(|listing| listing.refusal.as_deref())
    }

    /// A hash that is the same on every replica that has the same objects.
    pub(crate) fn digest(&self) -> String {
        let versions = self.all().filter(|it| it.accepted.is_some() || !it.is_unsupported);
        let versions = versions
            .map(|it| (&it.source, it.accepted.as_ref().map(|(read, _)| read.fingerprint())));
        fingerprint(&Vec::from_iter(versions))
    }

    /// Whether all that Usher runs has been read.
    pub(crate) fn are_read(&self) -> bool {
        let mut supported = self.resources().into_iter().filter(|it| it.is_supported);
        self.are_answered()
            && supported.all(|it| self.all.get(&it.name()).is_some_and(|it| it.is_read))
    }

    /// Whether each resource has been read, or refused.
    pub(super) fn are_answered(&self) -> bool {
        self.resources().iter().all(|resource| self.all.contains_key(&resource.name()))
    }

    /// `target` is where the resource is served, if it is.
    fn apply(&mut self, resource: &Resource, target: Option<&Target>, update: Update<Arc<Stored>>) {
        let listing = self.all.entry(resource.name()).or_default();
        target.into_iter().for_each(|target| listing.target.clone_from(target));
        listing.refusal = match &update {
            Update::Failed(error) => {
                Some(format!("{error}; the chart's {}.mode grants that", self.reader.tool().key()))
            }
            _ => None,
        };
        listing.is_read |= listing.refusal.is_none();
        update.apply_to(&mut listing.objects);
    }

    /// What there is to read, as far as the templates are known.
    fn resources(&self) -> Vec<Resource> {
        let templates = self.all.get(&target_of(&Kind::TEMPLATE).resource());
        let keys = templates.into_iter().flat_map(|listing| listing.objects.keys());
        resources::of(&self.reader, keys.map(|(_, name)| name.as_str()))
    }
}

pub(super) async fn follow(api: &Api, listings: &watch::Sender<Listings>) -> Infallible {
    let mut changes = listings.subscribe();
    let mut running = HashMap::<Resource, AbortOnDropHandle<Infallible>>::new();
    loop {
        let wanted = changes.borrow_and_update().resources();
        running.retain(|resource, _| wanted.contains(resource));
        let names = Vec::from_iter(wanted.iter().map(Resource::name));
        listings.send_if_modified(|it| {
            it.all.extract_if(.., |name, _| !names.contains(name)).count() > 0
        });
        for resource in wanted {
            running.entry(resource).or_insert_with_key(|resource| {
                let following = follow_resource(api.clone(), resource.clone(), listings.clone());
                AbortOnDropHandle::new(tokio::spawn(following))
            });
        }
        changed(&mut changes).await;
    }
}

/// A kind that is not installed has no objects, and is no failure.
async fn follow_resource(
    api: Api,
    resource: Resource,
    listings: watch::Sender<Listings>,
) -> Infallible {
    let name = resource.name();
    let reader = listings.borrow().reader.clone();
    let project = |object: Value| {
        let known =
            listings.borrow().all.get(&name).and_then(|it| it.objects.get(&key(&object)).cloned());
        let store = || Stored::new(object, known.as_deref(), &reader);
        Some(Arc::new(tokio::task::block_in_place(store)))
    };
    let max_pause = if resource.is_supported { MAX_PAUSE } else { MAX_PAUSE_IF_UNSUPPORTED };
    let mut pause = FIRST_PAUSE;
    loop {
        match resource.find(&api).await {
            Some(target) => {
                let (end, mut ended) = tokio::sync::mpsc::channel(1);
                let sink = |update: Update<Arc<Stored>>, _| match update {
                    Update::Failed(error) if error.code == 404 => _ = end.try_send(()),
                    Update::Failed(error) if error.code != 403 => {}
                    update => {
                        listings.send_modify(|all| all.apply(&resource, Some(target), update))
                    }
                };
                tokio::select! {
                    never = reflect(&api, target, project, sink) => match never {},
                    // It may be served in another version now, so the objects stay for the next look.
                    _ = ended.recv() => pause = FIRST_PAUSE,
                }
                sleep(pause).await;
                continue;
            }
            None if pause == FIRST_PAUSE => {
                listings.send_modify(|all| all.apply(&resource, None, Update::All(BTreeMap::new())))
            }
            None => {}
        }
        sleep(pause).await;
        pause = (2 * pause).min(max_pause);
    }
}
