//! kube-leader-election, made a compare-and-swap.
//!
//! The crate patches without a resourceVersion, so two candidates could both win, and it judges
//! expiry by wall clocks. Here each of its patches carries the version that the move was decided
//! on, and a lease that has run out on our own clock is first marked vacant, in the crate's terms.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use anyhow::Result;
use http::{Method, Request};
use kube::client::Body;
use kube_leader_election::{LeaseLock, LeaseLockParams, LeaseLockResult};
use serde_json::{Value, json};
use tower::{BoxError, service_fn};

use crate::cluster::{Api, Installation, api::version};

pub(super) struct Lock {
    api: Api,
    path: String,
    lock: LeaseLock,
    decided_on: Arc<AtomicU64>,
}

impl Lock {
    /// `api` is the lease's own client, so that renewals never queue behind lists.
    pub(super) fn new(api: Api, installation: &Installation, me: &str, duration: Duration) -> Self {
        let decided_on = Arc::new(AtomicU64::default());
        let (client, expected) = (api.0.clone(), decided_on.clone());
        let guarded = service_fn(move |request| {
            let (client, expected) = (client.clone(), expected.load(SeqCst));
            async move {
                Ok::<_, BoxError>(client.send(with_precondition(request, expected).await?).await?)
            }
        });
        let params = LeaseLockParams {
            lease_name: installation.leader_lease(),
            holder_id: me.to_owned(),
            lease_ttl: duration,
        };
        let lock = LeaseLock::new(
            kube::Client::new(guarded, &installation.namespace),
            &installation.namespace,
            params,
        );
        Self {
            api,
            path: installation.leases().path_of(&installation.leader_lease()),
            lock,
            decided_on,
        }
    }

    pub(super) async fn read(&self) -> Result<Option<Value>> {
        let lease = self.api.get(&self.path).await?;
        self.decided_on.store(lease.as_ref().map_or(1, version), SeqCst);
        Ok(lease)
    }

    pub(super) async fn vacate(&self, mut lease: Value) -> Result<()> {
        let terms = lease["spec"]["leaseTransitions"].as_i64().unwrap_or_default();
        lease["spec"] = json!({
            "holderIdentity": "", "renewTime": "2000-01-01T00:00:00.000000Z", "leaseDurationSeconds": 1, "leaseTransitions": terms,
        });
        self.decided_on.store(version(&self.api.replace(&self.path, &lease).await?), SeqCst);
        Ok(())
    }

    /// The lease's uid and the number of the term, if it is ours now.
    pub(super) async fn hold(&self) -> Result<Option<(String, i32)>> {
        Ok(match self.lock.try_acquire_or_renew().await? {
            LeaseLockResult::Acquired(lease) => Some((
                lease.metadata.uid.unwrap_or_default(),
                lease.spec.and_then(|spec| spec.lease_transitions).unwrap_or_default(),
            )),
            LeaseLockResult::NotAcquired(_) => None,
        })
    }

    pub(super) async fn release(&self) -> Result<()> {
        self.read().await?;
        Ok(self.lock.step_down().await?)
    }
}

async fn with_precondition(
    request: Request<Body>,
    version: u64,
) -> Result<Request<Body>, BoxError> {
    if request.method() != Method::PATCH {
        return Ok(request);
    }
    let (head, body) = request.into_parts();
    let mut patch: Value = serde_json::from_slice(&body.collect_bytes().await?)?;
    patch["metadata"]["resourceVersion"] = version.to_string().into();
    Ok(Request::from_parts(head, patch.to_string().into_bytes().into()))
}
