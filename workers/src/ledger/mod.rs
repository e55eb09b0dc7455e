//! The reservation protocol, which keeps concurrent writes from overdrawing a pool or sharing a key.

mod claim;
pub mod groups;
pub mod keys;
mod reserve;
mod stored;
pub mod usage;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

pub(crate) use self::claim::{HeldClaim, reservation_for};
pub use self::{
    claim::{Claim, GroupTerms, Terms},
    reserve::{LedgerTotals, ReserveResult, decide, reserve, reserved, withdraw},
    stored::{CLOSED, Ledger, group_id},
};
use crate::runtime::TransientError;

/// The ledgers, which are in the cluster.
pub trait Ledgers: Send + Sync {
    /// What reserving would come to, by this replica's view of the ledger. Nothing is written.
    fn preview(&self, claim: &Claim) -> ReserveResult;

    fn reserve<'a>(
        &'a self,
        claim: &'a Claim,
        deadline: Instant,
    ) -> BoxFuture<'a, Result<ReserveResult, TransientError>>;

    /// Takes a reservation back, in the background. If that fails, the reservation expires.
    fn withdraw(self: Arc<Self>, claim: Claim);

    /// How long a client should wait, so that its ten tries outlast a reservation.
    fn retry_after_seconds(&self) -> u32;
}

/// A resourceVersion as a number. 0 if it is empty.
fn number(version: &str) -> u64 {
    version.parse().unwrap_or_default()
}
