//! The `capacity` body, and the `CapacityLedger` that records usage and reservations.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::matching::{LabelSelector, Rule};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CapacitySpec {
    /// What is counted, for messages: vCPU, say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// CEL on `object` that gives how much it holds: an int or a quantity.
    pub demand: String,
    /// CEL on `object` and `namespaceObject` that names the object's group. Each group has a
    /// capacity of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group_by: Option<String>,
    /// A fixed capacity, or that of each group: a number or a quantity. Give either this or nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "Amount::json_schema", default)]
    pub limit: Option<Value>,
    /// The capacity of each group that does not have limit, by the group's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, Amount>")]
    pub limits: BTreeMap<String, Value>,
    /// A capacity that is summed from Nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<NodePool>,
    /// Parents, whose growth is tested against the free room and never counted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prechecks: Vec<Precheck>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NodePool {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    /// CEL on `node` that gives how much it adds.
    pub supply: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Precheck {
    pub resource_rules: Vec<Rule>,
    pub demand: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LedgerSpec {
    /// The AdmissionPolicy that this ledger is for. For one of its groups: policy/group.
    pub policy_name: String,
}

/// A stored format, written by replicas of two releases during an upgrade: fields may be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LedgerStatus {
    /// Groups for the ledger that opens and closes those of a policy's groups, and Keys for that of
    /// a unique policy. Neither has amounts.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<LedgerType>,
    pub unit: String,
    pub capacity: Amount,
    /// The number of Nodes that the capacity was summed from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<u32>,
    /// What the stored objects hold.
    pub used: Amount,
    /// What the reservations come to.
    pub reserved: Amount,
    /// Growth that has been admitted, and that used does not include yet.
    pub reservations: Vec<Reservation>,
    /// The newest of observedResourceVersions.
    pub observed_resource_version: String,
    /// For each counted resource, the version that used is current at. None ever decreases.
    pub observed_resource_versions: BTreeMap<String, String>,
    /// The version that the Namespaces were at least at when objects were sorted into groups.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub observed_namespace_version: String,
    /// Changes when the policy counts differently. Empty until the ledger is built.
    pub policy_hash: String,
    /// It has forgotten writes in flight, and admits no growth until they have all ended.
    pub recovering: bool,
    /// Fields that a later release has added. A write keeps them.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LedgerType {
    Groups,
    Keys,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Reservation {
    /// The admission that made it.
    pub id: String,
    /// As plural.group.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// The version that the object grows from. Empty for a new object.
    pub resource_version: String,
    pub growth: Amount,
    /// The version of the Namespace that gave the object its group.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace_version: String,
    /// Hashes of the unique keys that the object takes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
    /// Changes when the policy derives keys differently.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub keys_hash: String,
    /// Fields that a later release has added. A write keeps them.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Map<String, Value>,
}

/// An amount of capacity, in thousandths and never negative. It is stored as a whole number, or
/// else as a quantity such as `1500m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct Amount(u128);

impl Amount {
    pub const ZERO: Self = Self(0);

    /// The amount of `millis` thousandths, if that is from 0 to 2^80. The bound keeps every sum
    /// from overflowing.
    pub fn from_millis(millis: i128) -> Option<Self> {
        u128::try_from(millis).ok().filter(|millis| *millis <= 1 << 80).map(Self)
    }

    /// The amount in whole units.
    pub fn as_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    /// The amount as a quantity with a binary suffix, such as `10Gi`, if it is exactly one.
    pub fn binary(self) -> Option<String> {
        let mut suffixes = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..7).rev();
        suffixes.find_map(|(suffix, power)| {
            let unit = 1000 << (10 * power);
            (self.0 != 0 && self.0.is_multiple_of(unit))
                .then(|| format!("{}{suffix}", self.0 / unit))
        })
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl std::ops::Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl std::iter::Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, |sum, amount| sum + amount)
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 % 1000 {
            0 => write!(f, "{}", self.0 / 1000),
            part => write!(f, "{}.{}", self.0 / 1000, format!("{part:03}").trim_end_matches('0')),
        }
    }
}

impl From<Amount> for Value {
    fn from(Amount(millis): Amount) -> Self {
        // The API server checks integers as floats, which are exact only so far.
        if millis % 1000 == 0 && millis / 1000 < 1 << 53 {
            ((millis / 1000) as u64).into()
        } else {
            format!("{millis}m").into()
        }
    }
}

impl TryFrom<Value> for Amount {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let millis = value
            .as_u64()
            .map(|whole| u128::from(whole) * 1000)
            .or_else(|| value.as_str()?.strip_suffix('m')?.parse().ok());
        millis.map(Self).ok_or("expected a whole number, or thousandths such as 1500m")
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true})
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stored_ledger_opens_whole() {
        let stored = json!({
            "unit": "vCPU", "capacity": 50, "nodes": 2, "used": "1500m", "reserved": 8, "recovering": false,
            "observedResourceVersion": "70", "observedResourceVersions": {"pods": "70"}, "policyHash": "0a1b",
            "fromALaterRelease": {"a": 1},
            "reservations": [{
                "id": "1", "resource": "pods", "namespace": "shop", "name": "web",
                "uid": "u", "resourceVersion": "69", "growth": 8, "fromALaterRelease": "b",
            }],
        });
        let ledger: LedgerStatus = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!((ledger.used.to_string(), json!(ledger)), ("1.5".into(), stored));
    }
}
