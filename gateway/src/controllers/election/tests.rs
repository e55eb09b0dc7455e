//! Two candidates and one Lease, on a paused clock.

use std::{
    future::pending,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;
use crate::{
    api::testing::{api, reply},
    cluster::Installation,
};

const LEASE_DURATION: Duration = Duration::from_secs(15);

struct Candidate {
    election: Election,
    is_cut_off: Arc<AtomicBool>,
}

/// What the API server does with a request for the `stored` Lease: a status, and the Lease.
fn serve(stored: &mut Value, method: &Method, sent: &Value) -> (u16, Value) {
    let version = |lease: &Value| lease["metadata"]["resourceVersion"].clone();
    if stored.is_null() && method != Method::POST {
        return (404, json!({"status": "Failure", "reason": "NotFound", "code": 404}));
    } else if method != Method::GET {
        if version(sent) != version(stored) {
            return (409, json!({"status": "Failure", "reason": "Conflict", "code": 409}));
        }
        let next = crate::api::version(stored) + 1;
        json_patch::merge(stored, sent);
        stored["metadata"]["resourceVersion"] = next.to_string().into();
    }
    (200, stored.clone())
}

impl Candidate {
    fn new(lease: &Arc<Mutex<Value>>) -> Self {
        let is_cut_off = Arc::new(AtomicBool::new(false));
        let lease = lease.clone();
        let silent = is_cut_off.clone();
        let api = api(move |method, _, sent| {
            let served = (!silent.load(Relaxed)).then(|| serve(&mut lease.lock(), &method, &sent));
            async move {
                let Some((status, body)) = served else { return pending().await };
                reply(status, &body)
            }
        });
        let installation =
            Installation { namespace: "usher".into(), name: "usher".into(), dev: false };
        let membership = Arc::new(Membership::new(installation, LEASE_DURATION));
        let metrics = Arc::new(Metrics::new().unwrap());
        Self { election: Election::new(api.clone(), api, membership, metrics), is_cut_off }
    }

    fn leads(&self) -> bool {
        self.election.metrics.leader.get() == 1
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_steps_down_before_another_takes_over() {
    let lease = Arc::default();
    let candidates = [Candidate::new(&lease), Candidate::new(&lease)];
    let leaders = || Vec::from_iter(candidates.iter().filter(|candidate| candidate.leads()));
    let watch = async {
        sleep(Duration::from_mins(1)).await;
        let [first] = leaders()[..] else { panic!("there is not one leader") };
        first.is_cut_off.store(true, Relaxed);
        let cut_at = Instant::now();
        while first.leads() {
            assert_eq!(leaders().len(), 1);
            sleep(Duration::from_millis(100)).await;
        }
        assert!(cut_at.elapsed() <= LEASE_DURATION * 2 / 3, "{:?}", cut_at.elapsed());
        while leaders().is_empty() {
            assert!(cut_at.elapsed() < LEASE_DURATION + Duration::from_secs(3));
            sleep(Duration::from_millis(100)).await;
        }
        assert!(cut_at.elapsed() > LEASE_DURATION * 5 / 6, "{:?}", cut_at.elapsed());
        assert!(!first.leads());
    };
    tokio::select! {
        never = candidates[0].election.run(|_| pending()) => match never {},
        never = candidates[1].election.run(|_| pending()) => match never {},
        () = watch => {}
    }
}
