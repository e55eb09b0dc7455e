//! Drift is repaired at once. A writer that keeps undoing the repair is not fought in a loop.

use std::{
    iter::{Chain, RepeatN, repeat_n},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::Instant;

const FREE_REPAIRS: usize = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const MAX_PAUSE: Duration = Duration::from_mins(2);
/// The time without a repair after which the other writer is taken to have stopped.
const CALM: Duration = Duration::from_mins(5);

/// Paces the repairs of one configuration.
pub(super) struct Repairs {
    pauses: Chain<RepeatN<Duration>, ExponentialBackoff>,
    /// When the last repair was made, and the pause that must follow it.
    last: Option<(Instant, Duration)>,
}

impl Default for Repairs {
    fn default() -> Self {
        let growing =
            ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(MAX_PAUSE);
        let free = repeat_n(Duration::ZERO, FREE_REPAIRS - 1);
        Self { pauses: free.chain(growing.without_max_times().build()), last: None }
    }
}

impl Repairs {
    /// Whether a repair may be made now. If so, it is counted.
    pub(super) fn allow(&mut self, now: Instant) -> bool {
        match self.last {
            Some((last, pause)) if now - last < pause => return false,
            Some((last, _)) if now - last >= CALM => *self = Self::default(),
            _ => {}
        }
        self.last = Some((now, self.pauses.next().unwrap_or(MAX_PAUSE)));
        true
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
