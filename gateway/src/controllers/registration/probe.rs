//! A dry-run write that only the probe's webhook matches. Usher answers it with a warning, which the
//! API server passes back even if another webhook refuses the object.

use std::{convert::Infallible, time::Duration};

use http::{Method, header::WARNING};
use serde_json::json;
use tokio::{sync::watch, time::Instant};

use super::webhooks::{Endpoint, PROBE_LABEL, PROBE_TIMEOUT};
use crate::{
    api::{ApiError, Target},
    cluster::changed,
    controllers::{Leader, TICK},
};

const INTERVAL: Duration = Duration::from_secs(15);
/// The API server takes up a new configuration within milliseconds, though it does not say when.
const FIRST_RETRY: Duration = Duration::from_millis(20);
/// The time after a start in which a probe that does not come back is not reported.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub(super) struct Probed {
    /// The ids that last came back together.
    pub(super) ids: Vec<String>,
    pub(super) last_success: Option<Instant>,
    /// Why the latest probes have not come back.
    pub(super) failure: Option<String>,
}

/// Probes for the `stored` ids, one attempt at a time.
pub(super) async fn run(
    leader: &Leader,
    mut stored: watch::Receiver<Vec<String>>,
    probed: &watch::Sender<Probed>,
) -> Infallible {
    let mut failing_since = None;
    loop {
        let ids = stored.borrow_and_update().clone();
        let pause = if ids.is_empty() {
            INTERVAL
        } else if let Err(cause) = attempt(leader, &ids).await {
            let failing = failing_since.get_or_insert_with(Instant::now).elapsed();
            if failing >= GRACE {
                probed.send_modify(|probed| probed.failure = Some(cause.to_string()));
            }
            failing.clamp(FIRST_RETRY, TICK)
        } else {
            probed.send_replace(Probed { ids, last_success: Some(Instant::now()), failure: None });
            failing_since = None;
            INTERVAL
        };
        _ = tokio::time::timeout(pause, changed(&mut stored)).await;
    }
}

/// Why a probe has not come back.
#[derive(Debug, thiserror::Error)]
enum ProbeError {
    #[error(transparent)]
    Unanswered(ApiError),
    #[error("the probe, a dry run of a ConfigMap, was refused: {0}")]
    Refused(ApiError),
    #[error(
        "the API server cannot reach {0}: the call timed out. Look for a firewall (GKE opens only ports 443 and 10250) or a NetworkPolicy"
    )]
    TimedOut(String),
    #[error(
        "the API server cannot reach {0}: the call failed at once. Look for a wrong address or port, no ready replica, \
         a certificate that is not trusted (on EKS Fargate port 10250 is the kubelet's: change ports.webhook), \
         or pods that the control plane cannot route to (EKS with an overlay needs hostNetwork)"
    )]
    FailedAtOnce(String),
}

async fn attempt(leader: &Leader, ids: &[String]) -> Result<(), ProbeError> {
    let installation = &leader.replica.installation;
    let start = Instant::now();
    let path = format!(
        "{}?dryRun=All",
        Target::new("v1", "configmaps").within(&installation.namespace).path()
    );
    let metadata = json!({"name": format!("{}-probe", installation.name), "labels": {PROBE_LABEL: installation.name}});
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    let exchange =
        leader.replica.api.exchange(Method::POST, &path, "application/json", Some(&object)).await;
    let (headers, outcome) = exchange.map_err(ProbeError::Unanswered)?;
    let warnings: String =
        headers.get_all(WARNING).iter().filter_map(|warning| warning.to_str().ok()).collect();
    if ids.iter().all(|id| warnings.contains(id)) {
        return Ok(());
    }
    outcome.map_err(ProbeError::Refused)?;
    let place = match &leader.settings.endpoint {
        Endpoint::Service => format!("the Service {installation}"),
        Endpoint::Url(url) => url.to_string(),
    };
    // The webhook fails open, so the API server gives no cause. How long it took is the only clue.
    let has_timed_out = start.elapsed() >= PROBE_TIMEOUT;
    Err(if has_timed_out { ProbeError::TimedOut(place) } else { ProbeError::FailedAtOnce(place) })
}
