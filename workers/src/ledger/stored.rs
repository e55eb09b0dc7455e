//! A CapacityLedger as it is stored.

use serde_json::{Value, json};
use usher_proto::{capacity::LedgerStatus, crd};

use super::number;
use crate::runtime::fingerprint;

/// The prefix on the hash of a ledger whose figures nobody keeps up, so that it grants nothing.
pub const CLOSED: &str = "closed-";
/// How much of a policy's name goes into the names of its groups' ledgers.
const MAX_PREFIX_BYTES: usize = 200;

/// One version of a ledger.
#[derive(Clone, Debug)]
pub struct Ledger {
    /// Its `spec.policyName`: a policy's name, or a [`group_id`].
    pub id: String,
    pub metadata: Value,
    pub version: u64,
    pub status: LedgerStatus,
}

/// The id of a group's ledger. No policy has a slash in its name, so a replica of the first release
/// never takes such a ledger for a policy's.
pub fn group_id(policy: &str, group: &str) -> String {
    format!("{policy}/{group}")
}

impl Ledger {
    /// A status that cannot be read is one that was lost.
    pub fn read(mut object: Value) -> Self {
        let lost = || LedgerStatus { policy_hash: "unreadable".into(), ..LedgerStatus::default() };
        let status = object
            .get_mut("status")
            .map(|status| serde_json::from_value(status.take()).unwrap_or_else(|_| lost()));
        Self {
            id: object["spec"]["policyName"].as_str().unwrap_or_default().to_owned(),
            version: number(object["metadata"]["resourceVersion"].as_str().unwrap_or_default()),
            metadata: object["metadata"].take(),
            status: status.unwrap_or_default(),
        }
    }

    /// The name that the ledger with this id is created under.
    pub fn name_for(id: &str) -> String {
        let Some((policy, _)) = id.split_once('/') else { return id.to_owned() };
        let prefix = &policy[..policy.floor_char_boundary(MAX_PREFIX_BYTES)];
        format!("{}-{}", prefix.trim_end_matches('.'), fingerprint(&id))
    }

    /// The object that creates the ledger with this id. It has no status yet.
    pub fn new_object(id: &str) -> Value {
        object(id, &json!({"name": Self::name_for(id)}))
    }

    /// The ledger's object with another status, to be swapped in for this version.
    pub fn with_status(&self, status: &LedgerStatus) -> Value {
        let mut object = object(&self.id, &self.metadata);
        object["status"] = json!(status);
        object
    }

    pub fn name(&self) -> &str {
        self.metadata["name"].as_str().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.metadata["uid"].as_str().unwrap_or_default()
    }

    pub fn policy(&self) -> &str {
        self.id.split_once('/').map_or(&self.id, |(policy, _)| policy)
    }

    pub fn group(&self) -> Option<&str> {
        Some(self.id.split_once('/')?.1)
    }
}

fn object(id: &str, metadata: &Value) -> Value {
    json!({
        "apiVersion": usher_proto::API_VERSION, "kind": crd::LEDGER.name,
        "metadata": metadata, "spec": {"policyName": id},
    })
}
