//! An admitted write may never happen, and nothing says so.

use std::collections::{BTreeMap, HashMap};

use foldhash::HashSet;
use futures_util::future::join_all;
use tokio::time::{Duration, Instant};
use usher_proto::capacity::Reservation;
use usher_workers::ledger::usage::has_expired;

use crate::api::{Api, Target, text, version};

const READS_AT_ONCE: usize = 32;

/// Times reservations from when this leader first saw them, which is never too early.
#[derive(Default)]
pub(super) struct Expiry {
    first_seen: HashMap<String, Instant>,
    pub(super) lapsed: HashSet<String>,
}

impl Expiry {
    /// Takes note of a ledger's reservations, and returns some that have outlived `lifetime`.
    pub(super) fn due<'a>(
        &mut self,
        reservations: &'a [Reservation],
        lifetime: Duration,
    ) -> Vec<&'a Reservation> {
        let now = Instant::now();
        let known = std::mem::take(&mut self.first_seen);
        self.first_seen = reservations
            .iter()
            .map(|held| (held.id.clone(), known.get(&held.id).copied().unwrap_or(now)))
            .collect();
        self.lapsed.retain(|id| self.first_seen.contains_key(id));
        let is_due = |held: &&Reservation| {
            !self.lapsed.contains(&held.id)
                && known.get(&held.id).is_some_and(|since| now - *since >= lifetime)
        };
        reservations.iter().filter(is_due).take(READS_AT_ONCE).collect()
    }

    /// Finds out which of the reservations that are `due` have lapsed.
    pub(super) async fn review(
        &mut self,
        api: &Api,
        targets: &BTreeMap<String, Target>,
        due: Vec<&Reservation>,
    ) {
        let reads = due.into_iter().map(|held| expired(api, targets.get(&held.resource), held));
        let lapsed = join_all(reads.collect::<Vec<_>>()).await;
        self.lapsed.extend(lapsed.into_iter().flatten());
    }
}

/// The reservation's id, if a consistent read shows that its write was never stored.
async fn expired(api: &Api, target: Option<&Target>, held: &Reservation) -> Option<String> {
    let stored = match target.filter(|_| !held.name.is_empty()) {
        Some(target) => {
            match api.list(&target.clone().within(&held.namespace).named(&held.name)).await {
                // No object can have such a name. A 404 says only that the version has gone.
                Err(error) if error.code == 400 => None,
                listed => listed.ok()?.pop(),
            }
        }
        None => None,
    };
    has_expired(
        held,
        stored.as_ref().map(|object| (text(object, "/metadata/uid"), version(object))),
    )
    .then(|| held.id.clone())
}
