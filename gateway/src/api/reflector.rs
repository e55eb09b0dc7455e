//! List and watch, keeping only a projection of each object. kube's own watcher hides the
//! resourceVersion that a view is current at, which acknowledgements and ledgers rest on.

use std::{collections::BTreeMap, convert::Infallible, pin::pin, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use serde_json::Value;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    Api, ApiError, ApiResult, SILENCE, Target, text, version,
    views::Freshness,
    watch::{Event, Events, WATCH_TIME},
};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// The longest pause while the API server does not answer. While nothing answers, asking costs the
/// API server nothing, and its return should be seen soon.
const MAX_PAUSE_UNANSWERED: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(5);
const MAX_RETRY_AFTER: Duration = Duration::from_mins(2);
/// A list is held back for so long, to see whether we may watch it too.
const HOLD_BACK: Duration = Duration::from_secs(1);

/// An object's namespace and name.
pub(crate) type Key = (String, String);

pub(crate) enum Update<T> {
    All(BTreeMap<Key, T>),
    /// One object has changed. `None` if it has been deleted.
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
pub(crate) async fn reflect<T>(
    api: &Api,
    target: &Target,
    project: impl Fn(Value) -> Option<T>,
    sink: impl FnMut(Update<T>, u64),
) -> Infallible {
    let freshness = api.views.add(target);
    let mut reflect =
        Reflector { api, target, project, sink, freshness, at: None, is_forbidden: false };
    let mut pauses = Pauses::new();
    let mut reported = None;
    loop {
        let error = match reflect.round().await {
            Ok(Round::Full) => {
                pauses = Pauses::new();
                reported = None;
                continue;
            }
            Ok(Round::Short) => {
                sleep(pauses.after(None, false)).await;
                continue;
            }
            Err(error) => error,
        };
        let pause = pauses.after(Some(&error), reflect.at.is_some());
        reflect.is_forbidden = error.code == 403 && reflect.at.is_some();
        // After any break etcd may have been restored. A watch from a version that it has yet to
        // reach would be accepted, and stay silent.
        reflect.at = reflect.at.filter(|_| [403, 429].contains(&error.code));
        if error.code != 410 {
            if reported.replace(error.code) != Some(error.code) {
                tracing::warn!(resource = target.plural, error = error.message, "cannot watch");
            }
            reflect.freshness.fail(error.with_advice());
            (reflect.sink)(Update::Failed(error), 0);
        }
        sleep(pause).await;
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
    reflect(api, target, project, |update, _| {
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

struct Reflector<'a, P, S> {
    api: &'a Api,
    target: &'a Target,
    project: P,
    sink: S,
    freshness: Arc<Freshness>,
    /// The version to watch from. `None` if the objects must be listed.
    at: Option<u64>,
    /// The watch was forbidden, so the sink may have dropped its objects.
    is_forbidden: bool,
}

/// How a watch came to its orderly end.
enum Round {
    Full,
    /// It has ended early, as when the API server shuts down.
    Short,
}

impl<T, P: Fn(Value) -> Option<T>, S: FnMut(Update<T>, u64)> Reflector<'_, P, S> {
    async fn round(&mut self) -> ApiResult<Round> {
        let events = match self.at {
            Some(at) => self.api.watch(self.target, at).await?,
            None => self.list_and_watch().await?,
        };
        if std::mem::take(&mut self.is_forbidden) {
            self.at = None;
            return Ok(Round::Full);
        }
        self.follow(events).await
    }

    async fn list_and_watch(&mut self) -> ApiResult<Events> {
        let mut pages = self.api.pages(self.target);
        let mut all = BTreeMap::new();
        let mut at = 0;
        while let Some(page) = pages.next().await? {
            at = page.version();
            let project = |object: Value| Some((key(&object), (self.project)(trimmed(object))?));
            all.extend(page.into_objects().filter_map(project));
        }
        self.at = Some(at);
        let mut opening = pin!(self.api.watch(self.target, at));
        let early = timeout(HOLD_BACK, &mut opening).await.ok();
        // Objects that can never be kept current must not pass for loaded, even for a moment.
        if !matches!(early, Some(Err(ApiError { code: 403, .. }))) {
            (self.sink)(Update::All(all), at);
            self.freshness.confirm();
        }
        match early {
            Some(opened) => opened,
            None => opening.await,
        }
    }

    async fn follow(&mut self, mut events: Events) -> ApiResult<Round> {
        let mut heard = Duration::ZERO;
        while let Some(event) = events.next().await? {
            let (Event::Stored(object) | Event::Deleted(object) | Event::Bookmark(object)) = &event;
            let at = version(object);
            let key = key(object);
            self.at = Some(at).filter(|at| *at != 0).or(self.at);
            match event {
                Event::Stored(object) => {
                    let object = (self.project)(trimmed(object));
                    (self.sink)(Update::One(key, object), at)
                }
                Event::Deleted(_) => (self.sink)(Update::One(key, None), at),
                Event::Bookmark(_) => {}
            }
            self.freshness.confirm();
            heard = events.age();
        }
        if events.age() > heard + SILENCE {
            return Err(ApiError::local("this process was paused"));
        } else if events.age() < WATCH_TIME / 2 {
            return Ok(Round::Short);
        }
        self.freshness.confirm();
        Ok(Round::Full)
    }
}

/// The pauses between attempts. They grow until a watch has run for its full time: a list that
/// succeeds says nothing of that.
struct Pauses {
    unanswered: ExponentialBackoff,
    other: ExponentialBackoff,
}

impl Pauses {
    fn new() -> Self {
        let growing = |max| {
            let builder = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(max);
            builder.with_jitter().without_max_times().build()
        };
        Self { unanswered: growing(MAX_PAUSE_UNANSWERED), other: growing(MAX_PAUSE) }
    }

    /// The pause after a failure. `had_listed` says that the list worked, and would be a waste to
    /// repeat quickly.
    fn after(&mut self, error: Option<&ApiError>, had_listed: bool) -> Duration {
        let is_unanswered = !had_listed && error.is_some_and(|error| error.code == 0);
        let backoff = if is_unanswered { &mut self.unanswered } else { &mut self.other };
        let asked = error.map_or(Duration::ZERO, |error| error.retry_after.min(MAX_RETRY_AFTER));
        backoff.next().unwrap_or(MAX_PAUSE).max(asked)
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use parking_lot::Mutex;
    use serde_json::json;
    use tokio::time::Instant;

    use super::*;
    use crate::api::testing::{api, reply};

    /// The seconds at which lists and watches are made within `limit`, if each watch is answered
    /// with this Status or, without one, not at all.
    async fn requests(status: Option<Value>, limit: u64) -> (Vec<u64>, Vec<u64>) {
        let start = Instant::now();
        let seen = Arc::new(Mutex::new((Vec::new(), Vec::new())));
        let record = seen.clone();
        let api = api(move |_, uri, _| {
            let is_watch = uri.query().unwrap().contains("watch=");
            let (lists, watches) = &mut *record.lock();
            if is_watch { watches } else { lists }.push(start.elapsed().as_secs());
            let status = status.clone();
            async move {
                match (is_watch, status) {
                    (false, _) => reply(200, &json!({"metadata": {"resourceVersion": "7"}})),
                    (true, Some(status)) => reply(status["code"].as_u64().unwrap() as u16, &status),
                    (true, None) => pending().await,
                }
            }
        });
        let target = Target::new("v1", "pods");
        _ = timeout(Duration::from_secs(limit), reflect(&api, &target, Some, |_, _| ())).await;
        std::mem::take(&mut seen.lock())
    }

    #[tokio::test(start_paused = true)]
    async fn a_forbidden_watch_backs_off_and_lists_only_once() {
        let (lists, watches) = requests(Some(json!({"code": 403})), 600).await;
        assert_eq!(lists, [0]);
        assert!((60..=130).contains(&watches.len()), "{watches:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_is_told_to_wait_waits_as_long() {
        let status = json!({"code": 429, "details": {"retryAfterSeconds": 30}});
        assert_eq!(requests(Some(status), 100).await, (vec![0], vec![0, 30, 60, 90]));
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_watch_is_replaced_by_a_new_list() {
        assert_eq!(requests(None, 20).await.0, [0, SILENCE.as_secs()]);
    }
}
