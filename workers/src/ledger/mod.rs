//! The reservation protocol, which keeps concurrent writes from overdrawing a pool.

mod reserve;
pub mod usage;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use usher_proto::capacity::Reservation;

pub use self::reserve::{LedgerTotals, ReserveResult, decide, reserve, reserved, withdraw};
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

/// A reservation, and the ledger that it is for.
#[derive(Clone, Debug)]
pub struct Claim {
    pub policy: String,
    pub policy_hash: String,
    pub reservation: Reservation,
}
