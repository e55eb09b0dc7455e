//! A log line for each thing that a policy did other than pass, at a bounded rate.

use std::time::Duration;

use parking_lot::Mutex;
use prometheus::IntCounter;
use tokio::time::Instant;
use usher_workers::{
    admission::workloads::workload_of,
    engine::{Admission, Decision},
    kubernetes::resources::resource_name,
};

const MUTATED: &str = "mutated";

pub(crate) struct DecisionLog {
    per_second: usize,
    /// When the current second began, and the lines written in it.
    window: Mutex<(Instant, usize)>,
    dropped: IntCounter,
}

impl DecisionLog {
    pub(crate) fn new(per_second: usize, dropped: IntCounter) -> Self {
        Self { per_second, window: Mutex::new((Instant::now(), 0)), dropped }
    }

    pub(crate) fn write(&self, admission: &Admission, decision: &Decision) {
        let remarks =
            decision.remarks().map(|(policy, result, why)| (policy, result.as_str(), why));
        let changes =
            decision.mutators().iter().map(|it| (it, MUTATED, "it changed the object".into()));
        for (policy, result, why) in remarks.chain(changes).take_while(|_| self.per_second > 0) {
            // Changes are many and routine, and must leave room for denials.
            let limit =
                if result == MUTATED { self.per_second.div_ceil(2) } else { self.per_second };
            if !self.has_room(limit, Instant::now()) {
                self.dropped.inc();
                continue;
            }
            let review = &admission.review;
            let request = admission.review.attributes();
            let slash = if request.resource.subresource.is_empty() { "" } else { "/" };
            tracing::info!(
                result,
                policy = policy.name,
                why = short(&why),
                user = short(review.user()),
                operation = request.operation.as_str(),
                resource = short(&format!(
                    "{}{slash}{}",
                    resource_name(request.resource.group, request.resource.name),
                    request.resource.subresource
                )),
                namespace = short(request.namespace),
                name = short(request.name),
                workload = workload_of(request.object).as_deref().map(short),
                dry_run = review.is_dry_run(),
                "decision"
            );
        }
    }

    fn has_room(&self, limit: usize, now: Instant) -> bool {
        let mut window = self.window.lock();
        if now - window.0 >= Duration::from_secs(1) {
            *window = (now, 0);
        }
        let has_room = window.1 < limit;
        window.1 += usize::from(has_room);
        has_room
    }
}

fn short(text: &str) -> &str {
    &text[..text.floor_char_boundary(512)]
}
