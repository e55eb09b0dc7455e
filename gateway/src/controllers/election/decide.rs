//! When to contend for the lease. No wall clock is consulted, ours or the holder's.

use std::time::Duration;

use tokio::time::Instant;

/// The lease as it was read. `None` stands for one that does not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct LeaseRecord {
    pub(super) holder: String,
    /// The whole spec: any change shows that the holder is alive.
    pub(super) spec: String,
    pub(super) duration: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Move {
    Renew,
    Contend,
    Wait,
}

#[derive(Default)]
pub(super) struct LeaseObserver {
    seen: Option<(LeaseRecord, Instant)>,
}

impl LeaseObserver {
    pub(super) fn next_move(
        &mut self,
        record: Option<LeaseRecord>,
        me: &str,
        now: Instant,
    ) -> Move {
        // A deleted lease's holder still believes in its term, so the last record goes on counting.
        if let Some(record) =
            record.filter(|record| self.seen.as_ref().is_none_or(|(seen, _)| seen != record))
        {
            self.seen = Some((record, now));
        }
        match &self.seen {
            Some((record, _)) if record.holder == me => Move::Renew,
            Some((record, since))
                if !record.holder.is_empty() && now - *since < record.duration =>
            {
                Move::Wait
            }
            _ => Move::Contend,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_is_taken_only_after_a_whole_term_without_change() {
        let start = Instant::now();
        let mut observer = LeaseObserver::default();
        let held = |holder: &str, spec: &str| {
            Some(LeaseRecord {
                holder: holder.into(),
                spec: spec.into(),
                duration: Duration::from_secs(15),
            })
        };
        for (second, record, expected) in [
            (0, None, Move::Contend),
            (1, held("other", "renewed in 1970"), Move::Wait),
            (15, held("other", "renewed in 1970"), Move::Wait),
            (16, held("other", "renewed in 2999"), Move::Wait),
            (30, None, Move::Wait),
            (31, held("other", "renewed in 2999"), Move::Contend),
            (32, held("", "released"), Move::Contend),
            (33, held("me", "acquired"), Move::Renew),
        ] {
            assert_eq!(
                observer.next_move(record, "me", start + Duration::from_secs(second)),
                expected,
                "at {second}"
            );
        }
    }
}
