//! Chooses an endpoint: the least busy of those whose circuit is not open.

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

const FAILURES_TO_OPEN: u32 = 3;
/// One request is let through after the first pause, which doubles while they fail.
const PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(8));

#[derive(Default)]
pub(super) struct Breakers {
    by_url: HashMap<String, Breaker>,
    turn: usize,
}

#[derive(Default)]
struct Breaker {
    in_flight: usize,
    failures: u32,
    open_until: Option<Instant>,
}

impl Breakers {
    /// Prefers what has not been `tried` for this review. Every choice must be `finish`ed.
    pub(super) fn choose<'a>(
        &mut self,
        urls: &'a [String],
        tried: &[&String],
        now: Instant,
    ) -> Option<&'a String> {
        if self.by_url.len() > urls.len() {
            self.by_url.retain(|url, _| urls.contains(url));
        }
        self.turn = self.turn.wrapping_add(1);
        let rotated = urls.iter().cycle().skip(self.turn % urls.len().max(1)).take(urls.len());
        let usable = rotated.filter_map(|url| match self.by_url.get(url) {
            Some(Breaker { open_until: Some(until), in_flight, .. })
                if now < *until || *in_flight > 0 =>
            {
                None
            }
            known => {
                Some(((tried.contains(&url), known.map_or(0, |breaker| breaker.in_flight)), url))
            }
        });
        let (_, url) = usable.min_by_key(|(rank, _)| *rank)?;
        self.by_url.entry(url.clone()).or_default().in_flight += 1;
        Some(url)
    }

    /// Records how an attempt went. `healthy` is `None` if the attempt showed nothing either way.
    pub(super) fn finish(&mut self, url: &str, healthy: Option<bool>, now: Instant) {
        let Some(breaker) = self.by_url.get_mut(url) else { return };
        breaker.in_flight = breaker.in_flight.saturating_sub(1);
        match healthy {
            Some(true) => {
                breaker.failures = 0;
                breaker.open_until = None;
            }
            // What was already under way when the circuit opened is no further evidence.
            Some(false) if breaker.open_until.is_none_or(|until| now >= until) => {
                breaker.failures = breaker.failures.saturating_add(1);
                let over = breaker.failures.checked_sub(FAILURES_TO_OPEN);
                breaker.open_until =
                    over.map(|over| now + (PAUSES.0 * (1 << over.min(8))).min(PAUSES.1));
            }
            _ => {}
        }
    }

    pub(super) fn open(&self) -> usize {
        self.by_url.values().filter(|breaker| breaker.open_until.is_some()).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failing_endpoint_is_tried_less_and_less_until_it_answers() {
        let urls = ["a".to_owned()];
        let start = Instant::now();
        let mut breakers = Breakers::default();
        let tried = |half_seconds: &u32| {
            let now = start + Duration::from_millis(500) * *half_seconds;
            breakers
                .choose(&urls, &[], now)
                .map(|url| breakers.finish(url, Some(*half_seconds > 20), now))
                .is_some()
        };
        assert_eq!((0..35).filter(tried).collect::<Vec<_>>(), [0, 1, 2, 4, 8, 16, 32, 33, 34]);
    }

    #[test]
    fn requests_go_to_the_least_busy_endpoint() {
        let urls = ["a", "b"].map(String::from);
        let now = Instant::now();
        let mut breakers = Breakers::default();
        let stuck = breakers.choose(&urls, &[], now).unwrap();
        for _ in 0..4 {
            let chosen = breakers.choose(&urls, &[], now).unwrap();
            assert_ne!(chosen, stuck);
            breakers.finish(chosen, Some(true), now);
        }
    }
}
