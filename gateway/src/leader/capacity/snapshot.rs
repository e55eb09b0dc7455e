//! The counted objects and the Nodes, from watches. Admission lists nothing.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use usher_proto::capacity::Amount;
use usher_workers::capacity::{
    Capacity, NodeSupply, Supply, resource_name,
    tally::{Holding, Tally},
};

use crate::cluster::{
    Api, Target,
    api::{text, version},
    mirror::{Update, View, mirror},
};

const MISSING_KIND_PAUSE: std::time::Duration = std::time::Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Snapshot {
    pub(super) tally: Mutex<Tally>,
    nodes: Mutex<View<Amount>>,
    /// Why something cannot be watched, by its plural.
    failures: Mutex<BTreeMap<String, String>>,
    /// `demand` or `supply` has failed on some object, which then counts as 0.
    pub(super) miscounted: AtomicBool,
    pub(super) changed: Notify,
}

pub(super) fn target([group, version, plural]: [&str; 3]) -> Target {
    Target::new(&Target::api_version(group, version), plural)
}

/// The first of the resource's versions that the cluster serves. Taking one that it does not serve
/// for an empty one would give the whole pool away.
pub(super) async fn served<'a>(
    api: &Api,
    capacity: &'a Capacity,
    resource: [&'a str; 3],
) -> [&'a str; 3] {
    let versions = capacity.versions(resource);
    for version in &versions[..versions.len().saturating_sub(1)] {
        if !api.page(&target(*version), 1, "").await.is_err_and(|error| error.code == 404) {
            return *version;
        }
    }
    versions.last().copied().unwrap_or(resource)
}

impl Snapshot {
    pub(super) async fn follow(&self, api: &Api, capacity: &Capacity) -> Infallible {
        let objects = join_all(
            capacity
                .resources()
                .into_iter()
                .map(|resource| self.follow_objects(api, capacity, resource)),
        );
        let nodes = async {
            if let Supply::Nodes(supply) = &capacity.supply {
                self.follow_nodes(api, supply).await;
            }
        };
        tokio::join!(objects, nodes);
        std::future::pending().await
    }

    /// The capacity, and the number of Nodes, once everything has been read.
    pub(super) fn supply(
        &self,
        capacity: &Capacity,
    ) -> Result<Option<(Amount, Option<u32>)>, String> {
        if let Some((plural, cause)) = self.failures.lock().first_key_value() {
            return Err(format!("cannot count {plural}: {cause}"));
        }
        let supply = match &capacity.supply {
            Supply::Fixed(limit) => Some((*limit, None)),
            Supply::Nodes(_) => self
                .nodes
                .lock()
                .as_ref()
                .map(|nodes| (nodes.values().copied().sum(), Some(nodes.len() as u32))),
        };
        Ok(supply.filter(|_| self.tally.lock().resources() == capacity.resources().len()))
    }

    fn or_zero(&self, amount: Option<Amount>) -> Amount {
        self.miscounted.fetch_or(amount.is_none(), Relaxed);
        amount.unwrap_or_default()
    }

    /// An API server that is only away leaves the last view in use.
    fn note<T>(&self, plural: &str, update: &Update<T>) {
        match update {
            Update::Failed(error) if error.code == 403 => {
                _ = self.failures.lock().insert(plural.to_owned(), error.message.clone())
            }
            Update::All(_) => _ = self.failures.lock().remove(plural),
            _ => {}
        }
    }

    async fn follow_objects(
        &self,
        api: &Api,
        capacity: &Capacity,
        resource: [&str; 3],
    ) -> Infallible {
        loop {
            let (version, missing) =
                (served(api, capacity, resource).await, CancellationToken::new());
            missing
                .run_until_cancelled(self.follow_version(api, capacity, version, &missing))
                .await;
            if served(api, capacity, resource).await == version {
                self.tally.lock().replace(
                    &resource_name(resource[0], resource[2]),
                    BTreeMap::new(),
                    0,
                );
                self.changed.notify_one();
                tokio::time::sleep(MISSING_KIND_PAUSE).await;
            }
        }
    }

    async fn follow_version(
        &self,
        api: &Api,
        capacity: &Capacity,
        resource: [&str; 3],
        missing: &CancellationToken,
    ) -> Infallible {
        let name = resource_name(resource[0], resource[2]);
        let project = |object: Value| {
            let demand = self.or_zero(capacity.holding(resource, &object));
            Some(Holding {
                uid: text(&object, "/metadata/uid").into(),
                version: version(&object),
                demand,
            })
        };
        mirror(api, &target(resource), project, |update, version| {
            self.note(resource[2], &update);
            match update {
                Update::All(all) => self.tally.lock().replace(&name, all, version),
                Update::One(key, holding) => self.tally.lock().update(&name, key, holding, version),
                Update::Failed(error) if error.code == 404 => missing.cancel(),
                Update::Failed(_) => {}
            }
            self.changed.notify_one();
        })
        .await
    }

    async fn follow_nodes(&self, api: &Api, supply: &NodeSupply) -> Infallible {
        let target = Target::new("v1", "nodes").labelled(&supply.selector.to_string());
        mirror(
            api,
            &target,
            |node| Some(self.or_zero(supply.of(&node))),
            |update, _| {
                self.note("nodes", &update);
                if !matches!(update, Update::Failed(_)) {
                    update.apply_to(self.nodes.lock().get_or_insert_default());
                }
                self.changed.notify_one();
            },
        )
        .await
    }
}
