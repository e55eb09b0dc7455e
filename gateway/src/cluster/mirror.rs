//! List and watch, keeping only a projection of each object. kube's own watcher hides the
//! resourceVersion that a view is current at, which acknowledgements and ledgers rest on.

use std::{collections::BTreeMap, convert::Infallible, pin::pin, time::Duration};

use futures_util::StreamExt;
use http::Request;
use kube::api::WatchEvent;
use serde_json::Value;
use tokio::sync::watch;

use super::{
    Api, ApiError, ApiResult, Target,
    api::{PAGE_SIZE, text, version},
    lenient::Object,
};

/// The API server ends a watch after this. One that stays silent for longer has been cut off.
const WATCH_SECONDS: u64 = 60;
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS + 10);
const PAUSES: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(2));

/// Namespace and name.
pub(crate) type Key = (String, String);

pub(crate) enum Update<T> {
    All(BTreeMap<Key, T>),
    /// `None` if the object has gone.
    One(Key, Option<T>),
    Failed(ApiError),
}

impl<T> Update<T> {
    pub(crate) fn apply_to(self, objects: &mut BTreeMap<Key, T>) {
        match self {
            Self::All(all) => *objects = all,
            Self::One(key, Some(object)) => _ = objects.insert(key, object),
            Self::One(key, None) => _ = objects.remove(&key),
            Self::Failed(_) => {}
        }
    }
}

/// Tells `sink` of each update and the version that it brings the view to. An object that
/// `project` has no use for counts as absent.
pub(crate) async fn mirror<T>(
    api: &Api,
    target: &Target,
    project: impl Fn(Value) -> Option<T>,
    mut sink: impl FnMut(Update<T>, u64),
) -> Infallible {
    let (mut at, mut pause, mut reported) = (None, PAUSES.0, None);
    loop {
        let outcome = match &mut at {
            Some(at) => follow(api, target, at, &project, &mut sink).await,
            None => list(api, target, &project)
                .await
                .map(|(all, version)| sink(Update::All(all), *at.insert(version))),
        };
        let Err(error) = outcome else {
            (pause, reported) = (PAUSES.0, None);
            continue;
        };
        // Any refusal may mean that our version is of no use: too old, or from before a restore.
        at = at.filter(|_| error.code == 0);
        if error.code != 410 {
            if reported.replace(error.code) != Some(error.code) {
                tracing::warn!(resource = target.plural, error = error.message, "cannot watch");
            }
            sink(Update::Failed(error), 0);
        }
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        pause = (pause * 2).min(PAUSES.1);
    }
}

/// The objects, once they have been read. They stay as last seen while the API server is away.
pub(crate) type View<T> = Option<BTreeMap<Key, T>>;

pub(crate) async fn observe<T>(
    api: &Api,
    target: &Target,
    project: impl Fn(Value) -> Option<T>,
    view: &watch::Sender<View<T>>,
) -> Infallible {
    mirror(api, target, project, |update, _| {
        if !matches!(update, Update::Failed(_)) {
            view.send_modify(|view| update.apply_to(view.get_or_insert_default()));
        }
    })
    .await
}

pub(crate) fn key(object: &Value) -> Key {
    (text(object, "/metadata/namespace").to_owned(), text(object, "/metadata/name").to_owned())
}

fn trimmed(mut object: Value) -> Value {
    object
        .get_mut("metadata")
        .and_then(Value::as_object_mut)
        .and_then(|metadata| metadata.remove("managedFields"));
    object
}

async fn list<T>(
    api: &Api,
    target: &Target,
    project: impl Fn(Value) -> Option<T>,
) -> ApiResult<(BTreeMap<Key, T>, u64)> {
    let (mut all, mut from) = (BTreeMap::new(), String::new());
    loop {
        let page = api.page(target, PAGE_SIZE, &from).await?;
        all.extend(
            page.items
                .into_iter()
                .filter_map(|object| Some((key(&object), project(trimmed(object))?))),
        );
        if page.next.is_empty() {
            return Ok((all, page.version));
        }
        from = page.next;
    }
}

async fn follow<T>(
    api: &Api,
    target: &Target,
    at: &mut u64,
    project: impl Fn(Value) -> Option<T>,
    mut sink: impl FnMut(Update<T>, u64),
) -> ApiResult<()> {
    let (from, seconds) = (at.to_string(), WATCH_SECONDS.to_string());
    let url = target.url(&[
        ("watch", "1"),
        ("allowWatchBookmarks", "true"),
        ("resourceVersion", &from),
        ("timeoutSeconds", &seconds),
    ]);
    let request = Request::get(url).body(Vec::new()).map_err(ApiError::local)?;
    let silent = |_| ApiError::local("the watch fell silent");
    let events = tokio::time::timeout(SILENCE, api.0.request_events::<Object>(request))
        .await
        .map_err(silent)??;
    let (mut events, floor) = (pin!(events), tokio::time::sleep(PAUSES.0));
    while let Some(event) =
        tokio::time::timeout(SILENCE, events.next()).await.map_err(silent)?.transpose()?
    {
        let (Object(object), present) = match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, true),
            WatchEvent::Deleted(object) => (object, false),
            WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
            WatchEvent::Bookmark(mark) => {
                *at = mark.metadata.resource_version.parse().unwrap_or(*at);
                continue;
            }
        };
        *at = version(&object);
        sink(Update::One(key(&object), present.then(|| project(trimmed(object))).flatten()), *at);
    }
    // A server that is shutting down ends each watch at once.
    floor.await;
    Ok(())
}
