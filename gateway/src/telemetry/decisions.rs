//! A log line for each thing that a policy did other than pass, at a bounded rate.

use std::time::Duration;

use parking_lot::Mutex;
use prometheus::IntCounter;
use tokio::time::Instant;
use usher_workers::{
    engine::{Admission, Decision},
    kubernetes::resources::resource_name,
};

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
        for (policy, result, why) in decision.remarks().take_while(|_| self.per_second > 0) {
            if !self.has_room(Instant::now()) {
                self.dropped.inc();
                continue;
            }
            let review = &admission.review;
            let request = admission.review.attributes();
            let slash = if request.resource.subresource.is_empty() { "" } else { "/" };
            tracing::info!(
                result = result.as_str(),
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
                dry_run = review.is_dry_run(),
                "decision"
            );
        }
    }

    fn has_room(&self, now: Instant) -> bool {
        let mut window = self.window.lock();
        if now - window.0 >= Duration::from_secs(1) {
            *window = (now, 0);
        }
        window.1 += 1;
        window.1 <= self.per_second
    }
}

fn short(text: &str) -> &str {
    &text[..text.floor_char_boundary(512)]
}
