//! The background scan. It needs no registration: it only reads, and reports.

mod reports;

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};
use usher_proto::{status::ScanStatus, worker::PolicyVersion};
use usher_workers::{
    engine::{Engine, PolicyResult},
    policy::Effect,
    runtime::Executor,
};

use self::reports::Reports;
use super::Leader;
use crate::{
    api::ApiResult,
    cluster::{changed, informers::until_loaded},
    scan::{Gap, Scanner, audit::Audit},
};

/// The wait after a change, so that applying many policies starts one scan.
const SETTLE: Duration = Duration::from_secs(2);
/// How long a scan waits for the indexes that its policies read.
const LOADING_TIME: Duration = Duration::from_mins(2);
const RETRY: Duration = Duration::from_secs(30);

pub(super) type Counts = HashMap<PolicyVersion, ScanStatus>;

/// The violations of each constraint that has any, by its policy's name.
pub(super) type Audits = HashMap<String, Audit>;

pub(super) async fn run(leader: &Leader) -> Infallible {
    let settings = &leader.settings;
    let mut changes = leader.replica.policy_store.changes();
    let mut registration = leader.registration.subscribe();
    // A thread of its own, so that it never takes one from a slow admission.
    let executor = Executor::new(1);
    loop {
        _ = registration
            .wait_for(|progress| progress.writes_status && !settings.scan_interval.is_zero())
            .await;
        sleep(SETTLE.min(settings.scan_interval)).await;
        changes.mark_unchanged();
        let mut pause = settings.scan_interval;
        if let Some(engine) = leader.replica.policy_store.engine() {
            let outcome = scan(leader, &Arc::new(engine.for_background(executor.clone()))).await;
            pause = if outcome.is_ok() { pause } else { pause.min(RETRY) };
            leader.report("scan", outcome.err().map(|error| format!("the scan failed: {error}")));
        }
        _ = timeout(pause, changed(&mut changes)).await;
    }
}

async fn scan(leader: &Leader, engine: &Arc<Engine>) -> ApiResult<()> {
    let set = engine.set();
    let replica = &leader.replica;
    until_loaded(set.policies(), engine.host().objects(), LOADING_TIME).await;
    let mut reports = Reports::default();
    let mut by_name = HashMap::<String, ScanStatus>::new();
    let mut audits = Audits::new();
    let scanner = Scanner {
        api: &replica.api,
        engine,
        per_second: leader.settings.scan_rate,
        namespace: None,
    };
    let gaps = scanner.run(|scanned| {
        reports.add(&scanned);
        for (policy, violation) in scanned.violations().filter(|(it, _)| it.matcher.kinds.is_some())
        {
            audits.entry(policy.name.clone()).or_default().add(violation);
        }
        for skipped in scanned.decision.with_effect(Effect::Skipped) {
            let counts = by_name.entry(skipped.policy.name.clone()).or_default();
            counts.message.get_or_insert_with(|| {
                format!("some objects were left out: {}", skipped.message())
            });
        }
        for (policy, result) in scanned.results() {
            let counts = by_name.entry(policy.name.clone()).or_default();
            counts.objects += 1;
            match result {
                PolicyResult::Pass => {}
                PolicyResult::Deny | PolicyResult::Warn | PolicyResult::Audit => {
                    counts.violations += 1
                }
                PolicyResult::NotNow | PolicyResult::FailedOpen => counts.errors += 1,
                PolicyResult::Excepted => counts.excepted += 1,
            }
        }
    });
    for Gap { policy, cause, .. } in gaps.await? {
        by_name.entry(policy).or_default().message.get_or_insert(cause);
    }
    let metrics = &replica.metrics;
    let now = jiff::Timestamp::now();
    metrics.scan_violations.reset();
    let counts =
        set.policies().iter().filter(|policy| crate::scan::is_scanned(policy)).map(|policy| {
            let counts = ScanStatus {
                time: format!("{now:.0}"),
                ..by_name.get(&policy.name).cloned().unwrap_or_default()
            };
            // A zero that comes of not looking would say that the policy is safe to enforce.
            if counts.message.is_none() || counts.violations > 0 {
                metrics
                    .scan_violations
                    .with_label_values(&[&policy.name])
                    .set(counts.violations as f64);
            }
            (policy.version(), counts)
        });
    leader.audits.send_replace(audits);
    leader.scans.send_replace(counts.collect());
    metrics.scan_dropped.inc_by(reports.dropped);
    let written = reports.write(leader).await;
    metrics.scan_completed.with_label_values(&[""; 0]).set(now.as_second() as f64);
    written
}
