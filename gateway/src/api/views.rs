//! How current each of a replica's watches is.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Target;

#[derive(Default)]
pub(crate) struct Views(Mutex<Vec<Weak<Freshness>>>);

/// One watch's record. It leaves the list when the watch drops it.
pub(super) struct Freshness {
    target: Target,
    /// When it was last known to be current, and the latest failure since. `None` while its first
    /// list is under way.
    state: Mutex<Option<(Instant, String)>>,
}

pub(crate) struct ViewAge {
    pub(crate) target: Target,
    pub(crate) age: Duration,
    pub(crate) cause: String,
}

impl Views {
    pub(super) fn add(&self, target: &Target) -> Arc<Freshness> {
        let freshness = Arc::new(Freshness { target: target.clone(), state: Mutex::default() });
        let mut all = self.0.lock();
        all.retain(|view| view.strong_count() > 0);
        all.push(Arc::downgrade(&freshness));
        freshness
    }

    /// The views that pass `is_wanted`, and have been read or have failed.
    pub(crate) fn ages(&self, is_wanted: impl Fn(&Target, Duration) -> bool) -> Vec<ViewAge> {
        let age_of = |view: Arc<Freshness>| {
            let state = view.state.lock();
            let (confirmed, cause) = state.as_ref()?;
            let age = confirmed.elapsed();
            is_wanted(&view.target, age).then(|| ViewAge {
                target: view.target.clone(),
                age,
                cause: cause.clone(),
            })
        };
        self.0.lock().iter().filter_map(Weak::upgrade).filter_map(age_of).collect()
    }

    /// The age of each resource's oldest view.
    pub(crate) fn by_resource(&self) -> BTreeMap<String, Duration> {
        let mut oldest = BTreeMap::<String, Duration>::new();
        for ViewAge { target, age, .. } in self.ages(|_, _| true) {
            let known = oldest.entry(target.resource()).or_default();
            *known = age.max(*known);
        }
        oldest
    }
}

impl Freshness {
    pub(super) fn confirm(&self) {
        *self.state.lock() = Some((Instant::now(), String::new()));
    }

    pub(super) fn fail(&self, cause: String) {
        self.state.lock().get_or_insert_with(|| (Instant::now(), String::new())).1 = cause;
    }
}
