//! The newest version of one ledger, from the watch or from our own reads and writes.

use std::sync::Arc;

use tokio::time::Instant;
use usher_workers::ledger::Ledger;

use super::path_of;
use crate::api::{Api, ApiResult, WATCH_LAG};

#[derive(Default)]
pub(crate) struct Newest {
    /// The newest version of the ledger, and when it was last known to be stored.
    known: Option<(Arc<Ledger>, Instant)>,
    /// A version that a later read has shown to be from before a restore of etcd.
    refuted: u64,
}

impl Newest {
    /// The newest version of the ledger. `None` if there is no such ledger.
    pub(crate) async fn get(
        &mut self,
        api: &Api,
        watched: Option<Arc<Ledger>>,
    ) -> ApiResult<Option<Arc<Ledger>>> {
        let known = self.known.as_ref().map(|(ledger, since)| (ledger.version, since.elapsed()));
        let is_newest = |watched: &Ledger| {
            watched.version != self.refuted
                && known.is_none_or(|(known, _)| watched.version >= known)
        };
        match watched {
            Some(watched) if is_newest(&watched) => self.known = Some((watched, Instant::now())),
            Some(_) if known.is_some_and(|(_, age)| age < WATCH_LAG) => {}
            _ => self.read_again(api).await?,
        }
        Ok(self.known.as_ref().map(|(ledger, _)| ledger.clone()))
    }

    pub(crate) async fn read_again(&mut self, api: &Api) -> ApiResult<()> {
        let Some((before, _)) = self.known.clone() else { return Ok(()) };
        let stored = api.get(&path_of(before.name())).await?;
        self.known = None;
        if stored.is_none_or(|stored| self.set(Ledger::read(stored)).version < before.version) {
            self.refuted = before.version;
        }
        Ok(())
    }

    pub(crate) fn set(&mut self, stored: Ledger) -> Arc<Ledger> {
        self.known.insert((Arc::new(stored), Instant::now())).0.clone()
    }
}
