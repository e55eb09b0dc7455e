//! Reserves unique keys, waiting briefly where the answer is about to change. A client that is told
//! to try again waits for seconds, and a watch lags by milliseconds.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};
use usher_workers::{
    ledger::{
        Claim, ReserveResult,
        keys::{Holder, KeySpace},
    },
    objects::index::Source,
    runtime::TransientError,
};

use super::Ledgers;
use crate::api::{version, versions};

/// A flood of refused writes must not become a flood of reads. Past this, the index alone decides.
pub(super) const READS_AT_ONCE: usize = 16;
/// How long a write in flight is given to be stored, and the index to show a deletion.
const PATIENCE: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(20);

impl Ledgers {
    pub(super) async fn reserve_keys(
        &self,
        claim: &Claim,
        space: &KeySpace,
        deadline: Instant,
    ) -> Result<ReserveResult, TransientError> {
        let start = Instant::now();
        // An index may be in the middle of a list, so it is given as long as can be spared.
        let latest = start + deadline.saturating_duration_since(start) / 2;
        let soon = latest.min(start + PATIENCE);
        let mut outdated: Option<Holder> = None;
        loop {
            let mut result = self.writers.submit(claim, false).await?;
            if let ReserveResult::KeysTaken(holders) = &result
                && let Some(holder) = holders.first()
                && (outdated.as_ref() == Some(holder)
                    || timeout_at(soon, self.has_changed(holder, space)).await == Ok(true))
            {
                outdated = Some(holder.clone());
                result = ReserveResult::Behind;
            }
            match result {
                ReserveResult::Behind if Instant::now() < latest => {}
                ReserveResult::KeyReserved(_) if Instant::now() < soon => {}
                result => return Ok(result),
            }
            sleep(PAUSE).await;
        }
    }

    /// Whether a holder is known to have changed since the index saw it. Deleting an object and at
    /// once giving its key to another must not be refused.
    async fn has_changed(&self, holder: &Holder, space: &KeySpace) -> bool {
        let source = space.indexes.get(&holder.resource).map(|index| &index.spec.source);
        let Some(Source::Resource(resource)) = source else { return false };
        let Ok(_turn) = self.holder_reads.try_acquire() else { return false };
        for target in versions::targets(resource) {
            if let Ok(found) =
                self.api.list(&target.within(&holder.namespace).named(&holder.name)).await
            {
                return found.first().map(version) != Some(holder.version);
            }
        }
        false
    }
}
