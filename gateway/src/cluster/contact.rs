//! Whether this replica is in touch with the API server and, if not, whether it alone is cut off.
//!
//! The leader calls a policy Ready without waiting for a replica whose Lease has run out. So before
//! that, such a replica asks its peers. If one has heard from the API server since, the replica is
//! behind and stops serving. If none has, the API server is away for all, and they all serve on.

use std::{convert::Infallible, time::Duration};

use tokio::time::{Instant, sleep};
use usher_proto::worker::Contact;

use super::{Replica, members::StaleView};
use crate::{
    api::{SILENCE, Target, views::ViewAge},
    store::SyncState,
    text::clipped,
};

/// What every review may depend on.
const ESSENTIAL: [&str; 3] =
    ["admissionpolicies.usher.dev", "admissionexceptions.usher.dev", "namespaces"];
/// A dead connection has been noticed and replaced by then.
const STALE: Duration = Duration::from_secs(15);
/// Keeps the replica's Lease small.
const MAX_STALE_VIEWS: usize = 16;
const MAX_CAUSE_BYTES: usize = 512;

#[derive(Clone, Copy, Debug)]
struct Ages {
    lease: Duration,
    views: Duration,
}

impl Ages {
    const ZERO: Self = Self { lease: Duration::ZERO, views: Duration::ZERO };

    /// Whether we have missed a renewal or a watch's end that was due before `other` had its own.
    fn lag(self, other: Self, lifetime: Duration) -> bool {
        self.lease > other.lease + lifetime / 2 || self.views > other.views + SILENCE
    }
}

impl From<Contact> for Ages {
    fn from(contact: Contact) -> Self {
        Self {
            lease: Duration::from_millis(contact.lease_age_millis),
            views: Duration::from_millis(contact.view_age_millis),
        }
    }
}

impl Replica {
    /// How old this replica's view is. `None` until it has loaded the policies and renewed its
    /// Lease.
    fn ages(&self) -> Option<Ages> {
        self.policy_store.current()?;
        let is_essential = |target: &Target, _| {
            target.kind.is_empty() && ESSENTIAL.contains(&target.resource().as_str())
        };
        Some(Ages {
            lease: (*self.membership.renewed.lock())?.elapsed(),
            views: self.api.views.ages(is_essential).iter().map(|view| view.age).max()?,
        })
    }

    /// What this replica tells its peers of its contact with the API server. `None` just after an
    /// outage, when they have yet to reconnect themselves.
    pub(crate) fn contact(&self) -> Option<Contact> {
        let since = (*self.in_touch_since.lock())?;
        let ages = self.ages().filter(|_| since.elapsed() >= self.membership.lifetime / 3)?;
        Some(Contact {
            lease_age_millis: ages.lease.as_millis() as u64,
            view_age_millis: ages.views.as_millis() as u64,
        })
    }

    pub(crate) async fn keep_in_touch<F: Future<Output = Vec<Contact>>>(
        &self,
        ask_peers: impl Fn() -> F,
    ) -> Infallible {
        let lifetime = self.membership.lifetime;
        let mut renewing_since = None;
        loop {
            sleep(lifetime / 30).await;
            let Some(ages) = self.ages() else { continue };
            let is_renewing = ages.lease <= lifetime / 2;
            renewing_since = is_renewing.then(|| renewing_since.unwrap_or_else(Instant::now));
            // Watches that only share an outage are not worth a report.
            let is_settled = renewing_since.is_some_and(|since| since.elapsed() > STALE);
            let stale = if is_settled { self.stale_views() } else { Vec::new() };
            self.membership.change(|record| record.stale = stale);

            if !ages.lag(Ages::ZERO, lifetime) {
                self.in_touch_since.lock().get_or_insert_with(Instant::now);
                self.set_sync_state(SyncState::Current);
            } else if self.policy_store.sync_state() != SyncState::Behind {
                *self.in_touch_since.lock() = None;
                self.set_sync_state(SyncState::Unknown);
                let peers = ask_peers().await;
                // The lesser of our ages before and after, so that the time taken counts for us.
                let lags = |peer: Ages| {
                    ages.lag(peer, lifetime)
                        && self.ages().is_some_and(|now| now.lag(peer, lifetime))
                };
                if peers.into_iter().map(Ages::from).any(lags) {
                    self.set_sync_state(SyncState::Behind);
                }
            }
        }
    }

    fn set_sync_state(&self, sync_state: SyncState) {
        let is_behind = sync_state == SyncState::Behind;
        match (self.policy_store.set_sync_state(sync_state) == SyncState::Behind, is_behind) {
            (false, true) => {
                tracing::error!("cut off from the API server while peers are not; not serving")
            }
            (true, false) => tracing::info!("in touch with the API server again; serving"),
            _ => {}
        }
        self.metrics.behind.set(is_behind.into());
        self.membership.change(|record| record.behind = is_behind);
    }

    fn stale_views(&self) -> Vec<StaleView> {
        let stale = self.api.views.ages(|_, age| age > STALE).into_iter().take(MAX_STALE_VIEWS);
        let describe = |ViewAge { target, cause, .. }| StaleView {
            resource: target.resource(),
            kind: target.kind,
            namespace: target.namespace,
            cause: clipped(cause, MAX_CAUSE_BYTES),
        };
        stale.map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::watch::WATCH_TIME;

    const LIFETIME: Duration = Duration::from_secs(15);

    /// A replica at some point of its renewals and watches, `cut_off` ago.
    fn ages(random: &mut fastrand::Rng, cut_off: Duration) -> Ages {
        Ages {
            lease: (LIFETIME / 3).mul_f64(random.f64()) + cut_off,
            views: WATCH_TIME.mul_f64(random.f64()) + cut_off,
        }
    }

    #[test]
    fn only_a_replica_that_is_cut_off_alone_is_behind_and_it_knows_before_its_lease_ends() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let outage = Duration::from_millis(random.u64(..60_000));
            let own = ages(&mut random, outage);
            assert!(!own.lag(ages(&mut random, outage), LIFETIME), "{own:?}");
            let knows = own.lag(ages(&mut random, Duration::ZERO), LIFETIME);
            assert!(knows || own.lease < LIFETIME - Duration::from_secs(2), "{own:?}");
        }
    }
}
