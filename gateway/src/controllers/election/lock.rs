//! kube-leader-election, made a compare-and-swap.
//!
//! The crate patches without a resourceVersion, so two candidates could both win, and it decides
//! expiry by wall clocks. Here each of its patches carries the version that the move was decided
//! on, and a lease that has run out on our own clock is first marked vacant, in the crate's terms.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use http::{Method, Request, Response};
use kube::client::Body;
use kube_leader_election::{LeaseLock, LeaseLockParams, LeaseLockResult};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tower::{BoxError, service_fn};

use crate::{
    api::{Api, version},
    cluster::Installation,
};

/// The lease as it was last read or written. `None` if it did not exist.
type KnownLease = Arc<Mutex<Option<Value>>>;

pub(super) struct Lock {
    api: Api,
    path: String,
    lock: LeaseLock,
    known: KnownLease,
}

impl Lock {
    pub(super) fn new(api: Api, installation: &Installation, me: &str, duration: Duration) -> Self {
        let known = KnownLease::default();
        let client = api.client.clone();
        let shared = known.clone();
        let guarded = service_fn(move |request| relay(request, client.clone(), shared.clone()));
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
        Self { api, path: installation.leases().path_of(&installation.leader_lease()), lock, known }
    }

    pub(super) fn known(&self) -> Option<Value> {
        self.known.lock().clone()
    }

    pub(super) async fn read(&self) -> Result<()> {
        let lease = self.api.get(&self.path).await?;
        *self.known.lock() = lease;
        Ok(())
    }

    pub(super) async fn vacate(&self, mut lease: Value) -> Result<()> {
        let transitions = lease["spec"]["leaseTransitions"].as_i64().unwrap_or_default();
        lease["spec"] = json!({
            "holderIdentity": "", "renewTime": "2000-01-01T00:00:00.000000Z", "leaseDurationSeconds": 1, "leaseTransitions": transitions,
        });
        let vacant = self.api.replace(&self.path, &lease).await?;
        *self.known.lock() = Some(vacant);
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

/// Answers the crate's reads from what is known, so that a renewal is one request.
async fn relay(
    request: Request<Body>,
    client: kube::Client,
    known: KnownLease,
) -> Result<Response<Body>, BoxError> {
    let decided_on = known.lock().clone();
    if request.method() == Method::GET {
        let code = if decided_on.is_some() { 200 } else { 404 };
        let missing = || json!({"status": "Failure", "reason": "NotFound", "code": code});
        let body = decided_on.unwrap_or_else(missing).to_string().into_bytes();
        return Ok(Response::builder().status(code).body(body.into())?);
    }
    let request = with_precondition(request, decided_on.as_ref().map_or(1, version)).await?;
    let (head, body) = client.send(request).await?.into_parts();
    let body = body.collect_bytes().await?;
    if head.status.is_success() {
        *known.lock() = Some(serde_json::from_slice(&body)?);
    }
    Ok(Response::from_parts(head, body.into()))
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
