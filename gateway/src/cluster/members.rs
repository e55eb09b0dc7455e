//! Each replica keeps a Lease of its own. That one record serves membership, policies' readiness
//! and safe rotation.

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, timeout, timeout_at},
};

use usher_workers::formats::releases::POLICY_FORMAT;

use super::{
    Installation,
    tools::{Mode, Tool},
};
use crate::api::{
    Api, ApiError,
    reflector::{Key, Update, reflect},
    text, version,
};

const RECORD_ANNOTATION: &str = "usher.dev/replica";
/// A burst of changes makes one write.
const WRITE_PAUSE: Duration = Duration::from_millis(50);

const MIN_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    /// Serves reviews, and evaluates them
    #[default]
    All,
    /// Serves reviews, and has workers evaluate them
    Gateway,
    /// Evaluates for gateways
    Worker,
}

/// What a replica records in its Lease. Other versions of Usher read it during an upgrade: fields
/// may be added, never changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct MemberInfo {
    pub(crate) version: String,
    pub(crate) role: Role,
    /// Where it takes work from other replicas. Empty if it takes none.
    pub(crate) peer: String,
    pub(crate) draining: bool,
    /// The resourceVersion up to which it has loaded the AdmissionPolicies. 0 until it has loaded
    /// any.
    pub(crate) policies: u64,
    /// Some of the policies that it cannot compile. Another replica, with other handlers say, may.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) uncompiled: Vec<String>,
    /// Some of the policies whose indexes it is still filling.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) loading: Vec<String>,
    /// The digest of the Gatekeeper objects that it has loaded. Empty if it reads none.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) gatekeeper: String,
    /// The same for Kyverno's.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) kyverno: String,
    /// The newest format of policies that it compiles. The first release records none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) policy_format: Option<u32>,
    /// The fingerprint of the certificate Secret that it has loaded.
    pub(crate) certificates: String,
    /// Whether it serves with the Secret's certificate.
    pub(crate) managed: bool,
    /// A CA that the webhooks must trust for this replica, beside those in the Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) authority: Option<String>,
    /// When the serving certificate expires, once there is one.
    pub(crate) expiry: Option<jiff::Timestamp>,
    /// Whether it has learnt that its view of the cluster is out of date, and answers no review.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) behind: bool,
    /// Some of the watches that fail though it reaches the API server.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) stale: Vec<StaleView>,
    /// The name of its Pod, if it runs in one.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) pod: String,
    /// What the controllers have to report. Only the leader has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) report: Option<Report>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StaleView {
    /// The watched resource, as `plural.group`.
    pub(crate) resource: String,
    /// The watched kind. Empty unless policies look it up.
    pub(crate) kind: String,
    pub(crate) namespace: String,
    pub(crate) cause: String,
}

/// What the leader has to tell `usher status` and the other replicas.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Report {
    pub(crate) registered: bool,
    /// Each controller's current problem.
    pub(crate) problems: BTreeMap<String, String>,
    /// The fingerprints of the CAs that every stored webhook trusts. `None` if there is no webhook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) authorities: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) gatekeeper: Option<ToolReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) kyverno: Option<ToolReport>,
}

/// The state of another tool's objects. It is also a part of `usher status -o json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct ToolReport {
    pub(crate) mode: Mode,
    /// How many there are, of all kinds.
    pub(crate) objects: usize,
    pub(crate) ready: usize,
    /// Whether Usher writes their status and their definitions.
    pub(crate) writes_objects: bool,
    /// One of those that are on their way to being ready, and what it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pending: Option<String>,
    pub(crate) notes: Vec<String>,
}

impl MemberInfo {
    pub(crate) fn of(lease: &Value) -> Option<Self> {
        serde_json::from_str(lease["metadata"]["annotations"][RECORD_ANNOTATION].as_str()?).ok()
    }

    /// The digest of a tool's objects that it has loaded.
    pub(crate) fn digest_of(&self, tool: Tool) -> &str {
        [&self.gatekeeper, &self.kyverno][tool as usize]
    }

    pub(crate) fn takes_work(&self) -> bool {
        self.is_serving() && !self.draining && !self.peer.is_empty()
    }

    pub(crate) fn is_serving(&self) -> bool {
        self.policies != 0 && self.expiry.is_some() && !self.behind
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Members {
    /// The live replicas, by name. Never empty once the Leases have been read, since this replica
    /// is among them.
    pub(crate) live: BTreeMap<String, MemberInfo>,
    /// The Leases of replicas that are long gone.
    pub(crate) abandoned: Vec<Value>,
    pub(crate) unregistered: bool,
}

pub(crate) struct Membership {
    pub(crate) id: String,
    pub(crate) own: watch::Sender<MemberInfo>,
    pub(crate) members: watch::Sender<Members>,
    pub(crate) lifetime: Duration,
    /// When the last renewal that succeeded was sent.
    pub(crate) renewed: Mutex<Option<Instant>>,
    pub(crate) installation: Installation,
}

impl Membership {
    pub(crate) fn new(installation: Installation, lifetime: Duration) -> Self {
        let host = std::env::var("POD_NAME")
            .or_else(|_| std::env::var("HOSTNAME"))
            .unwrap_or_default()
            .to_lowercase();
        let host: String =
            host.chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '-').take(63).collect();
        // A restarted container is a new replica: it has loaded nothing, and holds no term.
        let id = format!(
            "{}-{:06x}",
            if host.is_empty() { "replica" } else { &host },
            fastrand::u32(..1 << 24)
        );
        let own = MemberInfo {
            version: env!("CARGO_PKG_VERSION").into(),
            policy_format: Some(POLICY_FORMAT),
            pod: std::env::var("POD_NAME").unwrap_or_default(),
            ..MemberInfo::default()
        };
        Self {
            id,
            own: watch::Sender::new(own),
            members: watch::Sender::default(),
            renewed: Mutex::default(),
            installation,
            lifetime,
        }
    }

    pub(crate) fn change(&self, change: impl FnOnce(&mut MemberInfo)) {
        self.own.send_if_modified(|record| {
            let before = record.clone();
            change(record);
            *record != before
        });
    }

    /// The name of a live replica of the first release, if there is any.
    pub(crate) fn replica_of_first_release(&self) -> Option<String> {
        let members = self.members.borrow();
        members
            .live
            .iter()
            .find(|(_, record)| record.policy_format.is_none())
            .map(|(name, _)| name.clone())
    }

    pub(crate) fn lease_name(&self) -> String {
        format!("{}-replica-{}", self.installation.name, self.id)
    }

    pub(crate) async fn announce(&self, api: &Api) -> Infallible {
        let path = self.installation.leases().path_of(&self.lease_name());
        let mut own = self.own.subscribe();
        let mut failing = false;
        loop {
            let mut lease = self.installation.lease(&self.lease_name());
            lease["metadata"]["annotations"] =
                json!({RECORD_ANNOTATION: json!(*own.borrow_and_update()).to_string()});
            let now = format!("{:.6}", jiff::Timestamp::now());
            lease["spec"] = json!({"holderIdentity": self.id, "renewTime": now, "leaseDurationSeconds": self.lifetime.as_secs()});
            // A dead connection must leave time to renew on another.
            let sent = Instant::now();
            let outcome =
                timeout((self.lifetime / 3).max(MIN_TIMEOUT), api.apply(&path, &lease)).await;
            let outcome = outcome.unwrap_or_else(|_| Err(ApiError::silence()));
            if outcome.is_ok() {
                *self.renewed.lock() = Some(sent);
            }
            if let (false, Err(error)) =
                (std::mem::replace(&mut failing, outcome.is_err()), outcome)
            {
                tracing::warn!(error = error.message, "cannot renew this replica's Lease");
            }
            tokio::time::sleep(WRITE_PAUSE).await;
            _ = timeout_at(sent + self.lifetime / if failing { 15 } else { 3 }, own.changed())
                .await;
        }
    }

    pub(crate) async fn follow(&self, api: &Api) -> Infallible {
        let mut ledger = Liveness::new(self.lease_name(), self.lifetime, Instant::now());
        reflect(api, &self.installation.leases(), Some, |update, _| {
            ledger.note(update, Instant::now());
            let members = ledger.members(&self.installation.unregistered_mark());
            self.members
                .send_if_modified(|current| std::mem::replace(current, members) != *current);
        })
        .await
    }
}

/// Tells the living from the dead without comparing clocks. Its own clock runs only while this
/// replica sees its own renewals, so an API server that is away makes nobody look dead.
struct Liveness {
    own_lease: String,
    lifetime: Duration,
    clock: Duration,
    last_tick: Instant,
    /// The replicas' Leases, each with this replica's clock at its last change.
    leases: BTreeMap<Key, (Value, Duration)>,
}

impl Liveness {
    fn new(own_lease: String, lifetime: Duration, now: Instant) -> Self {
        Self { own_lease, lifetime, clock: Duration::ZERO, last_tick: now, leases: BTreeMap::new() }
    }

    /// What the clock would say if it ticked now. A replica must never be dated too early: it counts
    /// on its whole lifetime to find out that it has been cut off.
    fn reading(&self, now: Instant) -> Duration {
        self.clock + (now - self.last_tick).min(self.lifetime / 3)
    }

    fn note(&mut self, update: Update<Value>, now: Instant) {
        match update {
            Update::All(all) => {
                let since = |key: &Key, lease: &Value| {
                    let known =
                        self.leases.get(key).filter(|(old, _)| version(old) == version(lease));
                    known.map_or(self.reading(now), |(_, at)| *at)
                };
                let dated = all.into_iter().map(|(key, lease)| (since(&key, &lease), key, lease));
                self.leases = dated.map(|(at, key, lease)| (key, (lease, at))).collect();
            }
            Update::One(key, lease) => {
                let reading = self.reading(now);
                if key.1 == self.own_lease {
                    // After an outage the others need time to reach the API server again too.
                    if now - self.last_tick > self.lifetime {
                        let alive = self.leases.values_mut().map(|(_, seen)| seen);
                        alive
                            .filter(|seen| **seen + self.lifetime > self.clock)
                            .for_each(|seen| *seen = reading);
                    }
                    self.clock = reading;
                    self.last_tick = now;
                }
                Update::One(key, lease.map(|lease| (lease, reading))).apply_to(&mut self.leases);
            }
            Update::Failed(_) => {}
        }
    }

    fn members(&self, unregistered_mark: &str) -> Members {
        let mut members = Members::default();
        for ((_, name), (lease, seen)) in &self.leases {
            members.unregistered |= name == unregistered_mark;
            let Some(record) = MemberInfo::of(lease) else { continue };
            let lifetime = lease["spec"]["leaseDurationSeconds"]
                .as_u64()
                .map_or(self.lifetime, Duration::from_secs);
            let silence = self.clock.saturating_sub(*seen);
            if silence < lifetime {
                members.live.insert(text(lease, "/spec/holderIdentity").to_owned(), record);
            } else if silence >= 2 * lifetime {
                members.abandoned.push(lease.clone());
            }
        }
        members
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_replica_dies_only_while_our_own_renewals_are_seen() {
        let start = Instant::now();
        let second = Duration::from_secs(1);
        let mut liveness = Liveness::new("me".into(), 15 * second, start);
        let mut renew = |name: &str, at: u32| {
            let lease = json!({"metadata": {"annotations": {RECORD_ANNOTATION: "{}"}}, "spec": {"holderIdentity": name}});
            liveness
                .note(Update::One((String::new(), name.into()), Some(lease)), start + at * second);
            liveness.members("").live.into_keys().collect::<Vec<_>>()
        };
        renew("other", 0);
        assert_eq!(renew("me", 3600), ["me", "other"]);
        assert_eq!(renew("me", 3605), ["me", "other"]);
        assert_eq!(renew("me", 3610), ["me", "other"]);
        assert_eq!(renew("me", 3615), ["me"]);
    }
}
