//! Drift is repaired at once. A writer that keeps undoing the repair is not fought in a loop.

use std::time::Duration;

use tokio::time::Instant;

const FREE_REPAIRS: u32 = 3;
const PAUSES: (Duration, Duration) = (Duration::from_secs(5), Duration::from_mins(2));
/// After this long without a repair, the other writer is taken to have stopped.
const CALM: Duration = Duration::from_mins(5);

#[derive(Default)]
pub(super) struct Repairs {
    count: u32,
    last: Option<Instant>,
}

impl Repairs {
    /// Counts a repair if one may be made now.
    pub(super) fn allow(&mut self, now: Instant) -> bool {
        if !self.is_recent(now) {
            self.count = 0;
        }
        let pause = self
            .count
            .checked_sub(FREE_REPAIRS)
            .map_or(Duration::ZERO, |over| (PAUSES.0 * (1 << over.min(8))).min(PAUSES.1));
        let allowed = self.last.is_none_or(|last| now - last >= pause);
        if allowed {
            (self.count, self.last) = (self.count + 1, Some(now));
        }
        allowed
    }

    fn is_recent(&self, now: Instant) -> bool {
        self.last.is_some_and(|last| now - last < CALM)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repairs_slow_down_and_are_quick_again_after_a_calm() {
        let start = Instant::now();
        let mut repairs = Repairs::default();
        let seconds = [0, 0, 0, 0].into_iter().chain(1..60).chain([1000, 1000]);
        let made: Vec<u64> =
            seconds.filter(|second| repairs.allow(start + Duration::from_secs(*second))).collect();
        assert_eq!(made, [0, 0, 0, 5, 15, 35, 1000, 1000]);
    }
}
