//! Every metric, in one table. Label values come from closed sets or from the loaded policies.

use std::sync::Arc;

use parking_lot::Mutex;
use prometheus::{
    GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge,
    IntGaugeVec, Opts, Registry, Result, TextEncoder, core::Collector,
};
use usher_workers::policy::Policy;

use super::policies::{PolicyMetrics, PolicyObserver, PolicyVecs};
use crate::pki::Identity;

/// The latency buckets, from a review that matches nothing to the longest timeout that Kubernetes
/// allows.
const SECONDS: [f64; 19] = [
    0.000_05, 0.000_1, 0.000_25, 0.000_5, 0.001, 0.002_5, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
    1.0, 2.5, 5.0, 10.0, 20.0, 30.0,
];

const RATIOS: [f64; 8] = [0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0];

macro_rules! metrics {
    ($($field:ident: $kind:ty = $name:literal [$($label:literal),*] $help:literal;)*) => {
        pub(crate) struct Metrics {
            registry: Registry,
            by_policy: Mutex<PolicyMetrics>,
            $(pub(crate) $field: $kind,)*
        }

        impl Metrics {
            pub(crate) fn new() -> Result<Self> {
                let registry = Registry::new();
                $(let $field = <$kind>::build(Opts::new($name, $help), &[$($label),*])?;
                registry.register(Box::new($field.clone()))?;)*
                Ok(Self { registry, by_policy: Mutex::default(), $($field),* }.with_zeros())
            }
        }
    };
}

metrics! {
    reviews: IntCounterVec = "usher_reviews_total" ["phase", "outcome"] "Reviews answered.";
    review_duration: HistogramVec = "usher_review_duration_seconds" ["phase"]
        "Time from a request's headers to its answer.";
    deadline_used: Histogram = "usher_deadline_used_ratio" [] "The share of its time that a review took.";
    policy_duration: HistogramVec = "usher_policy_duration_seconds" ["policy"] "Time that each policy took.";
    policy_results: IntCounterVec = "usher_policy_results_total" ["policy", "result"] "What each policy came to.";
    decisions_dropped: IntCounter = "usher_decisions_dropped_total" [] "Lines left out of the decision log by its rate.";
    log_lines_dropped: IntCounter = "usher_log_lines_dropped_total" [] "Lines left out of the log because nothing read it.";
    open_circuits: IntGaugeVec = "usher_remote_open_circuits" ["policy"] "A remote's endpoints that are being passed over.";
    in_flight: IntGauge = "usher_reviews_in_flight" [] "Reviews being read, queued or evaluated.";
    queue_length: IntGauge = "usher_queue_length" [] "Reviews waiting under the concurrency limit.";
    queue_wait: Histogram = "usher_queue_wait_seconds" [] "Time spent waiting under the concurrency limit.";
    shed: IntCounterVec = "usher_shed_total" ["cause"] "Reviews not evaluated for lack of room or time.";
    fail_open: IntCounterVec = "usher_fail_open_total" ["cause"]
        "Times that a policy could not be evaluated and let the request pass.";
    policies_loaded: IntGauge = "usher_policies_loaded" [] "Policies in force.";
    policy_reloads: IntCounterVec = "usher_policy_reloads_total" ["result"] "Reloads of the policy files.";
    policies_broken: IntGaugeVec = "usher_policies_broken" ["state"]
        "Policies that do not compile: outdated ones fall back, unenforced ones cannot.";
    certificate_expiry: GaugeVec = "usher_certificate_expiry_timestamp_seconds" ["certificate"]
        "When the serving certificate and the CA expire.";
    workers: IntGauge = "usher_workers" [] "Workers that this replica can give work to, itself included.";
    hops: IntCounterVec = "usher_shard_calls_total" ["worker"] "Work given to the local worker or to a peer.";
    failovers: IntCounter = "usher_shard_failovers_total" [] "Times that work was passed on from a failed or slow worker.";
    capacity: GaugeVec = "usher_capacity" ["policy", "state"] "On the leader: each ledger's capacity, used and reserved.";
    group_capacity: GaugeVec = "usher_group_capacity" ["policy", "group", "state"]
        "On the leader: capacity, used and reserved, for each policy's 256 fullest groups.";
    capacity_groups: GaugeVec = "usher_capacity_groups" ["policy"] "On the leader: how many groups have a ledger.";
    access_checks: IntCounterVec = "usher_access_checks_total" ["result"]
        "Access checks that were answered from the cache (cached) or put to the API server (asked, failed).";
    ledger_writes: IntCounterVec = "usher_ledger_writes_total" ["result"] "Swaps of a ledger to reserve or withdraw.";
    image_cache: IntCounterVec = "usher_image_lookups_total" ["result"]
        "Lookups of tags and digests in the cache (hit, miss, stale) and in registries (fetched, failed).";
    image_entries: IntGauge = "usher_image_cache_entries" [] "Tags and digests in the cache.";
    scan_violations: GaugeVec = "usher_scan_violations" ["policy"] "On the leader: stored objects that violate each policy.";
    scan_completed: GaugeVec = "usher_scan_completed_timestamp_seconds" [] "On the leader: when the last scan ended.";
    scan_dropped: IntCounter = "usher_scan_dropped_results_total" [] "Results that did not fit in the reports.";
    view_age: GaugeVec = "usher_view_age_seconds" ["resource"] "Time since each watch was last known to be current.";
    behind: IntGauge = "usher_replica_behind" [] "1 while this replica alone is cut off from the API server, and answers no review.";
    policy_not_ready: GaugeVec = "usher_policy_not_ready" ["policy", "reason"] "On the leader: 1 for each policy that is not Ready.";
    registration_failing: GaugeVec = "usher_registration_failing" []
        "On the leader: 1 while the webhook configurations cannot be written.";
    rollout_problems: GaugeVec = "usher_rollout_problems" [] "On the leader: Usher's own Pods and Deployments that are stuck.";
    trusted_roots_failing: GaugeVec = "usher_trusted_roots_failing" []
        "On the leader, or without a cluster: the trusted roots that could not be refreshed or shared.";
    exceptions: GaugeVec = "usher_exceptions" ["scope", "state"] "On the leader: the stored exceptions.";
    events: IntCounterVec = "usher_events_total" ["result"] "Writes of Events (written, failed), and refusals left out of them (dropped).";
    leader: IntGauge = "usher_leader" [] "1 on the leader.";
    registered: GaugeVec = "usher_registered" [] "On the leader: 1 if the policies' webhooks are stored.";
    probe_age: GaugeVec = "usher_probe_age_seconds" []
        "On the leader: time since the API server last reached Usher with a probe.";
}

impl Metrics {
    /// A series that is born at 1 shows no increase, and its alert would stay silent.
    fn with_zeros(self) -> Self {
        let known: [(&IntCounterVec, &[&str]); 8] = [
            (&self.shed, &["buffer_full", "queue_full", "too_late"]),
            (
                &self.fail_open,
                &["deadline", "error", "overloaded", "panic", "pending", "unavailable"],
            ),
            (&self.policy_reloads, &["error", "ok"]),
            (&self.events, &["dropped", "failed", "written"]),
            (&self.hops, &["local", "peer"]),
            (&self.access_checks, &["asked", "cached", "failed"]),
            (&self.ledger_writes, &["failed", "ok"]),
            (&self.image_cache, &["failed", "fetched", "hit", "miss", "stale"]),
        ];
        for (counter, values) in known {
            values.iter().for_each(|value| _ = counter.with_label_values(&[value]));
        }
        self
    }

    pub(crate) fn set_expiry(&self, certificate: &str, identity: &Identity) {
        let expiry = identity
            .expiry()
            .ok()
            .and_then(|expiry| expiry.duration_since(std::time::UNIX_EPOCH).ok());
        self.certificate_expiry
            .with_label_values(&[certificate])
            .set(expiry.unwrap_or_default().as_secs_f64());
    }

    /// Drops the series that only the leader has.
    pub(crate) fn clear_leaders(&self) {
        [
            &self.registered,
            &self.probe_age,
            &self.policy_not_ready,
            &self.registration_failing,
            &self.rollout_problems,
            &self.trusted_roots_failing,
            &self.exceptions,
            &self.capacity,
            &self.group_capacity,
            &self.capacity_groups,
            &self.scan_violations,
            &self.scan_completed,
        ]
        .into_iter()
        .for_each(GaugeVec::reset);
    }

    /// The observer for a new set of policies. The series of all other policies are removed.
    pub(crate) fn observer_for(&self, policies: &[Arc<Policy>]) -> PolicyObserver {
        let vecs = PolicyVecs {
            durations: self.policy_duration.clone(),
            results: self.policy_results.clone(),
        };
        self.by_policy.lock().observer_for(policies, vecs)
    }

    pub(crate) fn render(&self) -> Result<String> {
        self.by_policy.lock().flush();
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

trait Build: Collector + Sized {
    fn build(opts: Opts, labels: &[&str]) -> Result<Self>;
}

macro_rules! labelled {
    ($($kind:ty),*) => {$(
        impl Build for $kind {
            fn build(opts: Opts, labels: &[&str]) -> Result<Self> {
                Self::new(opts, labels)
            }
        }
    )*};
}

labelled!(IntCounterVec, IntGaugeVec, GaugeVec);

impl Build for IntCounter {
    fn build(opts: Opts, _: &[&str]) -> Result<Self> {
        Self::with_opts(opts)
    }
}

impl Build for IntGauge {
    fn build(opts: Opts, _: &[&str]) -> Result<Self> {
        Self::with_opts(opts)
    }
}

impl Build for Histogram {
    fn build(opts: Opts, _: &[&str]) -> Result<Self> {
        let buckets = if opts.name.ends_with("_ratio") { RATIOS.into() } else { SECONDS.into() };
        Self::with_opts(HistogramOpts::from(opts).buckets(buckets))
    }
}

impl Build for HistogramVec {
    fn build(opts: Opts, labels: &[&str]) -> Result<Self> {
        Self::new(HistogramOpts::from(opts).buckets(SECONDS.into()), labels)
    }
}
