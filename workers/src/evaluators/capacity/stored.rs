//! What the leader asks of a pool, to count the objects that are stored.

use usher_cel::json::Document;
use usher_proto::capacity::Amount;

use super::{Capacity, NodeSupply};
use crate::ledger::usage::Share;

impl Capacity {
    /// How much a stored object of the resource `plural` uses. `None` if `demand` fails on it.
    pub fn share_of(&self, plural: &str, object: &Document) -> Option<Share> {
        let is_counted = self.counted.includes(plural, object.root());
        let amount = if is_counted { self.demand.of_stored(object)? } else { Amount::ZERO };
        let grouping = self.grouping.as_ref().filter(|_| amount != Amount::ZERO);
        Some(Share { amount, group_fields: grouping.map(|it| it.fields_of(object.root())) })
    }
}

impl NodeSupply {
    /// How much a Node supplies. `None` if `supply` fails on it.
    pub fn of(&self, node: &Document) -> Option<Amount> {
        self.measure.of_stored(node)
    }
}
