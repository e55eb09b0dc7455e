//! When a replica starts to serve a new certificate: not before the stored webhooks trust it.

use std::{
    convert::Infallible,
    time::{Duration, SystemTime},
};

use tokio::time::{Instant, sleep};

use super::{
    Replica, changed,
    members::{Report, Role},
};
use crate::{pki, tls::Material};

/// The time that API servers are given to take up a CA that has just been stored. They acknowledge
/// nothing.
const TAKE_UP: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Trust {
    Trusted,
    /// No webhook is stored, or the leader is of a release that does not say.
    Unknown,
    Untrusted,
}

/// What callers would make of the successor. `report` is the leader's, if there is a leader.
fn trust(material: &Material, report: Option<&Report>) -> Option<Trust> {
    let (successor, authority) = material.successor.as_ref()?;
    let has_expired = |expiry| expiry <= SystemTime::now();
    if material.identity.as_ref().is_none_or(|current| current.expiry().is_ok_and(has_expired)) {
        return Some(Trust::Trusted);
    }
    Some(match (material.issuer(), report.map(|report| &report.authorities)) {
        (Some(issuer), _) if successor.chains_to(&issuer) => Trust::Trusted,
        // Its CA's file has yet to change.
        (Some(_), _) if !successor.chains_to(authority) => Trust::Untrusted,
        (_, Some(None)) => Trust::Unknown,
        (_, Some(Some(stored)))
            if pki::fingerprints(authority).iter().all(|ca| stored.contains(ca)) =>
        {
            Trust::Trusted
        }
        _ => Trust::Untrusted,
    })
}

impl Replica {
    pub(super) async fn keep_serving_certificate(&self) -> Infallible {
        let mut materials = self.tls.subscribe();
        // For a successor that has had to wait: since when nothing speaks against it.
        let mut waiting: Option<Option<Instant>> = None;
        loop {
            let material = materials.borrow_and_update().clone();
            self.record(&material);
            let report = self
                .membership
                .members
                .borrow()
                .live
                .values()
                .find_map(|record| record.report.clone());
            waiting = match (trust(&material, report.as_ref()), waiting) {
                (None, _) => None,
                (Some(Trust::Untrusted), None) => {
                    tracing::info!(
                        "keeping the serving certificate until the webhooks trust the new one"
                    );
                    Some(None)
                }
                (Some(Trust::Untrusted), _) => Some(None),
                (Some(Trust::Trusted), None) => self.promote(&material),
                (_, Some(Some(since))) if since.elapsed() >= TAKE_UP => self.promote(&material),
                (_, waiting) => Some(waiting.flatten().or_else(|| Some(Instant::now()))),
            };
            tokio::select! {
                () = changed(&mut materials) => {}
                () = sleep(TICK), if waiting.is_some() => {}
            }
        }
    }

    fn promote<T>(&self, material: &Material) -> Option<T> {
        if let Err(error) = self.tls.promote(material.successor.as_ref()?) {
            tracing::error!(error = format!("{error:#}"), "keeping the last good certificate");
        }
        None
    }

    fn record(&self, material: &Material) {
        let authority = match self.own_certificate {
            true => material.authorities(),
            false => material.successor.as_ref().and_then(|_| material.issuer()),
        };
        self.membership.change(|record| {
            record.managed = !self.own_certificate && record.role != Role::Worker;
            record.authority = authority;
            record.expiry =
                material.identity.as_ref().and_then(|leaf| leaf.expiry().ok()?.try_into().ok());
        });
    }
}
