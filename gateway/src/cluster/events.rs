//! Tells a workload's owner that its Pods are refused, in one Event that counts the refusals. The
//! controller's own Events are on the ReplicaSet or the Job, where few look.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use parking_lot::Mutex;
use prometheus::IntCounterVec;
use serde_json::{Value, json};
use tokio::{sync::Notify, time::sleep};
use usher_cel::json::Document;
use usher_proto::matching::Operation;
use usher_workers::{
    admission::{
        Review,
        workloads::{Owner, controller_of},
    },
    kubernetes::names,
    runtime::fingerprint,
};

use crate::{
    api::{Api, ApiResult, Target},
    text::clipped,
};

const REASON: &str = "PodRefused";
/// The pause after each write, and after each round of them. An owner gets one write in a round.
const WRITE_PAUSE: Duration = Duration::from_millis(200);
const ROUND_PAUSE: Duration = Duration::from_secs(10);
/// How many owners may wait for a round, in all and in one namespace.
const MAX_PENDING: usize = 256;
const MAX_PENDING_PER_NAMESPACE: usize = 16;
const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_FIELD_BYTES: usize = 317;

/// The refusals that have yet to be written.
pub(crate) struct Events {
    pending: Mutex<BTreeMap<Reference, Refusals>>,
    added: Notify,
    results: IntCounterVec,
}

/// An Event's `involvedObject`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Reference {
    namespace: String,
    api_version: String,
    kind: String,
    name: String,
    uid: String,
}

#[derive(Default)]
struct Refusals {
    count: u64,
    /// The message of the latest.
    message: String,
}

impl Reference {
    /// `None` if it cannot be an object's.
    fn new(namespace: &str, Owner { api_version, kind, name, uid }: Owner<'_>) -> Option<Self> {
        let is_valid = names::is_namespace(namespace)
            && [api_version, kind, name, uid]
                .iter()
                .all(|text| (1..=MAX_FIELD_BYTES).contains(&text.len()));
        is_valid.then(|| Self {
            namespace: namespace.into(),
            api_version: api_version.into(),
            kind: kind.into(),
            name: name.into(),
            uid: uid.into(),
        })
    }
}

impl Events {
    pub(crate) fn new(results: IntCounterVec) -> Arc<Self> {
        Arc::new(Self { pending: Mutex::default(), added: Notify::new(), results })
    }

    /// Notes a denial, if it is of a new Pod that has an owner. This never waits.
    pub(crate) fn record(&self, review: &Review, denial: String) {
        let request = review.attributes();
        let resource = request.resource;
        let is_new_pod = request.operation == Operation::Create
            && (resource.group, resource.name, resource.subresource) == ("", "pods", "");
        let owner = controller_of(request.object).filter(|_| is_new_pod && !review.is_dry_run());
        let Some(owner) = owner.and_then(|it| Reference::new(request.namespace, it)) else {
            return;
        };
        let mut pending = self.pending.lock();
        let neighbours = pending.keys().filter(|other| other.namespace == owner.namespace).count();
        let has_room = pending.len() < MAX_PENDING && neighbours < MAX_PENDING_PER_NAMESPACE;
        if !has_room && !pending.contains_key(&owner) {
            return self.count("dropped");
        }
        let refusals = pending.entry(owner).or_default();
        refusals.count += 1;
        refusals.message = clipped(format!("A Pod was refused by {denial}"), MAX_MESSAGE_BYTES);
        self.added.notify_one();
    }

    /// Writes the Events.
    pub(crate) async fn run(&self, api: &Api) -> Infallible {
        loop {
            self.added.notified().await;
            let round = std::mem::take(&mut *self.pending.lock());
            let mut failure = None;
            for (owner, refusals) in round {
                let written = write(api, workload(api, owner).await, &refusals).await;
                self.count(if written.is_ok() { "written" } else { "failed" });
                failure = written.err().filter(|error| !error.is_conflict()).or(failure);
                sleep(WRITE_PAUSE).await;
            }
            if let Some(error) = failure {
                tracing::warn!(error = error.to_string(), "cannot write an Event");
            }
            sleep(ROUND_PAUSE).await;
        }
    }

    fn count(&self, result: &str) {
        self.results.with_label_values(&[result]).inc();
    }
}

/// The controller of a ReplicaSet or a Job, if it has one that can be read. Otherwise `owner` itself.
async fn workload(api: &Api, owner: Reference) -> Reference {
    let plural = match (owner.api_version.as_str(), owner.kind.as_str()) {
        ("apps/v1", "ReplicaSet") => "replicasets",
        ("batch/v1", "Job") => "jobs",
        _ => return owner,
    };
    let target =
        Target::new(&owner.api_version, plural).within(&owner.namespace).named(&owner.name);
    let stored =
        api.list(&target).await.ok().and_then(|found| Document::from_value(found.first()?).ok());
    let parent =
        stored.as_ref().and_then(|it| Reference::new(&owner.namespace, controller_of(it.root())?));
    parent.unwrap_or(owner)
}

/// Adds to the workload's Event, which all replicas share.
async fn write(api: &Api, workload: Reference, refusals: &Refusals) -> ApiResult {
    let events = Target::new("v1", "events").within(&workload.namespace);
    let name = format!("usher.{}", fingerprint(&workload));
    let now = format!("{:.0}", jiff::Timestamp::now());
    let stored = api.get(&events.path_of(&name)).await?;
    let is_stored = stored.is_some();
    let mut event: Value = stored.unwrap_or_else(|| {
        json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": name}, "involvedObject": workload,
            "type": "Warning", "reason": REASON, "source": {"component": "usher"}, "firstTimestamp": now,
        })
    });
    let count = event["count"].as_u64().unwrap_or_default() + refusals.count;
    event["count"] = count.min(i32::MAX as u64).into();
    event["message"] = refusals.message.as_str().into();
    event["lastTimestamp"] = now.into();
    match is_stored {
        true => api.replace(&events.path_of(&name), &event).await,
        false => api.create(&events, &event).await,
    }
}
