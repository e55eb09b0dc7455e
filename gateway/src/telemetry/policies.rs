//! Each policy's series. They appear when the policy is first used, and go when it does.
//!
//! Every review touches the series of all its policies, so threads that shared them would spend
//! their time contending. Each thread counts by itself, and the counts are added up for a scrape.

use std::{
    collections::HashSet,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use prometheus::{
    HistogramVec, IntCounterVec,
    local::{LocalHistogram, LocalIntCounter},
};
use usher_workers::{
    engine::{Observer, PolicyResult},
    policy::Policy,
};

/// How many sets of counts an engine has. Beyond that, threads share them.
const SHARDS: usize = 8;

/// How many observations of a thread wait before they are added to their series.
const MAX_PENDING: usize = 1024;

static NEXT_SHARD: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static SHARD: usize = NEXT_SHARD.fetch_add(1, Relaxed) % SHARDS;
}

/// The metrics that are labelled by policy. They are kept by name, so that an edit resets no count.
#[derive(Clone)]
pub(super) struct PolicyVecs {
    pub(super) durations: HistogramVec,
    pub(super) results: IntCounterVec,
}

/// The counts of the engine in force, and of earlier ones that still have reviews.
#[derive(Default)]
pub(super) struct PolicyMetrics {
    names: HashSet<String>,
    counts: Vec<Weak<Counts>>,
}

/// The observer of one engine.
pub(crate) struct PolicyObserver(Arc<Counts>);

/// What has been counted for one engine's policies since the last scrape.
struct Counts {
    /// The policies' names, by position.
    names: Vec<String>,
    vecs: PolicyVecs,
    shards: [Shard; SHARDS],
}

/// One thread's counts, with a cache line to themselves.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Tally>);

#[derive(Default)]
struct Tally {
    /// What is not yet in the series, each with its policy's position. The series lie all over the
    /// memory, and visiting them for a batch of reviews costs little more than for one.
    pending: Vec<(u32, Observation)>,
    /// The series, by the policy's position.
    series: Vec<Option<Box<Series>>>,
}

#[derive(Clone, Copy)]
enum Observation {
    Seconds(f32),
    Result(PolicyResult),
}

/// One policy's counts in one shard.
struct Series {
    time: LocalHistogram,
    results: [LocalIntCounter; PolicyResult::ALL.len()],
}

impl PolicyMetrics {
    /// The observer for a new set of policies. The series of all other policies are removed.
    pub(super) fn observer_for(
        &mut self,
        policies: &[Arc<Policy>],
        vecs: PolicyVecs,
    ) -> PolicyObserver {
        let names = Vec::from_iter(policies.iter().map(|policy| policy.name.clone()));
        // Or what is pending would bring the series of a removed policy back.
        self.flush();
        let before = std::mem::replace(&mut self.names, names.iter().cloned().collect());
        for gone in before.difference(&self.names) {
            _ = vecs.durations.remove_label_values(&[gone]);
            for result in PolicyResult::ALL {
                _ = vecs.results.remove_label_values(&[gone, result.as_str()]);
            }
        }
        let counts = Arc::new(Counts { names, vecs, shards: Default::default() });
        self.counts.retain(|counts| counts.strong_count() > 0);
        self.counts.push(Arc::downgrade(&counts));
        PolicyObserver(counts)
    }

    /// Adds every thread's counts to the exported series.
    pub(super) fn flush(&self) {
        self.counts.iter().filter_map(Weak::upgrade).for_each(|counts| counts.flush());
    }
}

impl Counts {
    fn record(&self, observations: impl Iterator<Item = (u32, Observation)>) {
        let mut tally = self.shards[SHARD.with(|shard| *shard)].0.lock();
        tally.pending.extend(observations);
        if tally.pending.len() >= MAX_PENDING {
            self.add_pending(&mut tally);
        }
    }

    fn add_pending(&self, Tally { pending, series }: &mut Tally) {
        if !pending.is_empty() {
            series.resize_with(self.names.len(), || None);
        }
        for (position, observation) in pending.drain(..) {
            let Some(name) = self.names.get(position as usize) else { continue };
            let series = series[position as usize]
                .get_or_insert_with(|| Box::new(Series::new(name, &self.vecs)));
            match observation {
                Observation::Seconds(seconds) => series.time.observe(seconds.into()),
                Observation::Result(result) => series.results[result as usize].inc(),
            }
        }
    }

    fn flush(&self) {
        for shard in &self.shards {
            let mut tally = shard.0.lock();
            self.add_pending(&mut tally);
            for series in tally.series.iter().flatten() {
                series.time.flush();
                series.results.iter().for_each(LocalIntCounter::flush);
            }
        }
    }
}

impl Drop for Counts {
    fn drop(&mut self) {
        self.flush();
    }
}

impl Series {
    fn new(policy: &str, vecs: &PolicyVecs) -> Self {
        let counter =
            |result: PolicyResult| vecs.results.with_label_values(&[policy, result.as_str()]);
        Self {
            time: vecs.durations.with_label_values(&[policy]).local(),
            results: PolicyResult::ALL.map(|result| counter(result).local()),
        }
    }
}

impl Observer for PolicyObserver {
    fn took(&self, times: &[(usize, Duration)]) {
        let each = times.iter();
        self.0
            .record(each.map(|(at, time)| (*at as u32, Observation::Seconds(time.as_secs_f32()))));
    }

    fn count(&self, results: &[(usize, PolicyResult)]) {
        self.0
            .record(results.iter().map(|(at, result)| (*at as u32, Observation::Result(*result))));
    }
}
