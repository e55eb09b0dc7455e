//! Makes the CA and the serving certificate, and renews each in time.

mod rotation;

use std::{convert::Infallible, time::SystemTime};

use anyhow::Result;
use serde_json::{Value, json};
use tokio::{sync::watch, time::Instant};

use self::rotation::Facts;
pub(crate) use self::rotation::Lifetimes;
use super::{Leader, TICK};
use crate::{
    api::reflector::{View, observe},
    cluster::{changed, secret::Certificates},
    pki,
};

pub(super) async fn run(leader: &Leader) -> Infallible {
    let secret = watch::Sender::default();
    let target = leader.replica.installation.secrets();
    tokio::select! {
        never = observe(&leader.replica.api, &target, Some, &secret) => never,
        never = reconcile(leader, secret.subscribe()) => never,
    }
}

async fn reconcile(leader: &Leader, mut view: watch::Receiver<View<Value>>) -> Infallible {
    let mut in_effect = None;
    loop {
        let secret = view.borrow_and_update().as_ref().map(|all| all.values().next().cloned());
        if let Some(secret) = secret {
            let outcome = step(leader, secret.as_ref(), &mut in_effect).await;
            leader.report(
                "certificates",
                outcome.err().map(|error| format!("cannot renew the certificates: {error:#}")),
            );
        }
        _ = tokio::time::timeout(TICK, changed(&mut view)).await;
    }
}

/// Takes the next step of a rotation, if one is due. `in_effect` is which certificates everyone
/// has, and since when.
async fn step(
    leader: &Leader,
    secret: Option<&Value>,
    in_effect: &mut Option<(String, Instant)>,
) -> Result<()> {
    let replica = &leader.replica;
    let stored = secret.and_then(Certificates::read);
    let members = replica.membership.members.borrow().clone();
    let published = leader.registration.borrow().bundles.clone();
    let Some(published) = published.filter(|_| !members.live.is_empty()) else { return Ok(()) };
    // With a certificate of the user's own, ours is for peers alone and is not published.
    let published = if replica.own_certificate { Vec::new() } else { published };
    let everywhere = stored
        .as_ref()
        .filter(|stored| published.iter().all(|bundle| bundle.starts_with(&stored.trusted)))
        .map(Certificates::fingerprint);
    let everywhere = everywhere.filter(|fingerprint| {
        members.live.values().all(|record| record.certificates == *fingerprint)
    });
    *in_effect = everywhere.map(|now| {
        in_effect.take().filter(|(before, _)| *before == now).unwrap_or((now, Instant::now()))
    });
    let facts = Facts {
        now: SystemTime::now(),
        lifetimes: leader.settings.lifetimes,
        names: &leader.settings.endpoint.certificate_names(&replica.installation),
        in_effect: in_effect.as_ref().map(|(_, since)| since.elapsed()),
        published: &published,
        anyone_serving: members
            .live
            .values()
            .any(|record| record.managed && record.expiry.is_some()),
    };
    let remembered = replica.certificates.borrow().clone();
    let next = match (stored, remembered) {
        (Some(stored), _) => rotation::next(&stored, &facts)?,
        (None, Some(remembered)) => Some(remembered),
        (None, None) => Some(rotation::first(
            published.iter().find(|pem| pki::roots(pem).is_ok()).map_or("", String::as_str),
            &facts,
        )?),
    };
    let Some(next) = next else { return Ok(()) };
    let metadata =
        json!({"name": replica.installation.secret(), "labels": replica.installation.labels()});
    let object =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": next.data()});
    match leader.term.write(&replica.installation.secrets(), secret, object).await {
        Ok(_) => tracing::info!(
            authorities = pki::certificates(&next.trusted)?.len(),
            "wrote the certificate Secret"
        ),
        Err(error) if error.is_conflict() => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}
