//! An installation's objects, as they are stored.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use usher_proto::crd;

use crate::{
    api::{Api, Target, text},
    cluster::{Installation, installation::PHASES, members::MemberInfo, rollout::Rollout},
};

/// How much longer than its duration a Lease counts as live. Our clock and the replicas' may
/// differ, and one look cannot show whether a record is changing.
const CLOCK_ALLOWANCE: SignedDuration = SignedDuration::from_secs(5);

pub(super) struct Found {
    /// The replicas that are running, by name.
    pub(super) records: Vec<(String, MemberInfo)>,
    /// The holder of the leader's Lease, if that is current.
    pub(super) holder: Option<String>,
    pub(super) is_unregistered: bool,
    pub(super) configurations: Vec<Value>,
    pub(super) ledgers: Vec<Value>,
    pub(super) policies: Result<Vec<Value>, String>,
    /// The exceptions of both kinds, as far as they may be read.
    pub(super) exceptions: Vec<Value>,
    pub(super) rollout: Rollout,
}

impl Found {
    pub(super) async fn read(api: &Api, installation: &Installation) -> Result<Self> {
        let mut configurations = Vec::new();
        for phase in PHASES {
            configurations.extend(api.configurations_of(installation, phase).await?);
        }
        let mut exceptions = Vec::new();
        for kind in [crd::EXCEPTION, crd::NAMESPACED_EXCEPTION] {
            exceptions.extend(api.list(&Target::own(&kind)).await.unwrap_or_default());
        }
        let leases = installation.leases();
        let leader_lease = api.get(&leases.path_of(&installation.leader_lease())).await?;
        let leader_lease = leader_lease.filter(|lease| is_within(lease, 1));
        Ok(Self {
            records: running(api, installation).await?,
            holder: leader_lease.map(|lease| text(&lease, "/spec/holderIdentity").to_owned()),
            is_unregistered: api
                .get(&leases.path_of(&installation.unregistered_mark()))
                .await?
                .is_some(),
            configurations,
            exceptions,
            ledgers: api.list(&Target::own(&crd::LEDGER)).await.unwrap_or_default(),
            policies: api.list(&Target::own(&crd::POLICY)).await.map_err(|error| error.message),
            rollout: Rollout::read(api, installation).await.unwrap_or_default(),
        })
    }
}

pub(in crate::cli) async fn running(
    api: &Api,
    installation: &Installation,
) -> Result<Vec<(String, MemberInfo)>> {
    let leases = api.list(&installation.leases()).await?;
    let pods = Target::new("v1", "pods").within(&installation.namespace);
    let mut records = Vec::new();
    for lease in leases.iter().filter(|lease| is_within(lease, 1)) {
        let Some(record) = MemberInfo::of(lease) else { continue };
        // An uninstall takes the replicas' rights first, so that they cannot delete their Leases.
        let is_doubtful = !record.pod.is_empty() && !is_within(lease, 6);
        if !is_doubtful || !matches!(api.get(&pods.path_of(&record.pod)).await, Ok(None)) {
            records.push((text(lease, "/spec/holderIdentity").to_owned(), record));
        }
    }
    Ok(records)
}

/// Whether it has been renewed within one `parts`th of its duration.
fn is_within(lease: &Value, parts: i32) -> bool {
    let seconds = lease["spec"]["leaseDurationSeconds"].as_i64().unwrap_or_default();
    let limit = SignedDuration::from_secs(seconds) / parts + CLOCK_ALLOWANCE;
    let renewed = text(lease, "/spec/renewTime").parse();
    renewed.is_ok_and(|renewed| Timestamp::now().duration_since(renewed) < limit)
}
