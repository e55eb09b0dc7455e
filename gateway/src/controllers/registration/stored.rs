//! The configurations that are stored: as the watches show them, and as we have just left them.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
use tokio::time::Instant;
use usher_workers::admission::Phase;

use super::webhooks::bundles_in;
use crate::{
    api::{WATCH_LAG, version},
    cluster::{Installation, installation::PHASES},
};

/// Which of an installation's configurations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub(super) phase: Phase,
    pub(super) part: usize,
}

#[derive(Clone)]
pub(super) struct Stored {
    pub(super) object: Arc<Value>,
    pub(super) bundles: Arc<[String]>,
    pub(super) version: u64,
}

impl Stored {
    pub(super) fn new(mut object: Value) -> Self {
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
        Self {
            bundles: bundles_in(&object).into(),
            version: version(&object),
            object: object.into(),
        }
    }
}

#[derive(Default)]
pub(super) struct OwnWrites(BTreeMap<Place, Write>);

struct Write {
    /// The configuration as the write left it. `None` for a deletion.
    result: Option<Stored>,
    /// The version that it replaced, or 0.
    replaced: u64,
    at: Instant,
}

impl OwnWrites {
    pub(super) fn note(&mut self, place: Place, replaced: Option<&Stored>, result: Option<Stored>) {
        let replaced = replaced.map_or(0, |stored| stored.version);
        self.0.insert(place, Write { result, replaced, at: Instant::now() });
    }

    /// The installation's configurations among the `watched`, with the writes that the watch has
    /// yet to show.
    pub(super) fn apply_to(
        &mut self,
        watched: &[Vec<Stored>; 2],
        installation: &Installation,
    ) -> BTreeMap<Place, Stored> {
        let mut named = BTreeMap::new();
        for (phase, watched) in PHASES.into_iter().zip(watched) {
            let place = |stored: &Stored| {
                Some(Place { phase, part: installation.part_of(&stored.object)? })
            };
            named
                .extend(watched.iter().filter_map(|stored| Some((place(stored)?, stored.clone()))));
        }
        self.0.retain(|place, write| {
            let watched = named.get(place).map_or(0, |stored| stored.version);
            write.at.elapsed() < WATCH_LAG && watched <= write.replaced
        });
        for (place, write) in &self.0 {
            named.remove(place);
            named.extend(write.result.clone().map(|stored| (*place, stored)));
        }
        named
    }
}
