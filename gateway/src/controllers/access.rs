//! Finds out whether Usher may make the access reviews that its policies need.

use std::{convert::Infallible, time::Duration};

use tokio::time::{Instant, sleep_until};

use super::Leader;
use crate::{cluster::changed, host::access::describe};

const PAUSE: Duration = Duration::from_secs(30);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

/// Why access reviews are refused, if they are. `None` until one has been answered.
pub(super) type AccessState = Option<Result<(), String>>;

pub(super) async fn run(leader: &Leader) -> Infallible {
    let mut policies = leader.replica.policy_store.changes();
    loop {
        let set = leader.replica.policy_store.current();
        if !set.is_some_and(|set| set.policies().iter().any(|policy| policy.uses_authorizer())) {
            leader.access.send_if_modified(|state| state.take().is_some());
            changed(&mut policies).await;
            continue;
        }
        let probed = leader.settings.access_reviews.probe().await;
        let next = Instant::now() + if probed.is_ok() { PAUSE } else { PAUSE_AFTER_FAILURE };
        // An API server that is only away, or busy, says nothing of Usher's rights.
        if !probed.as_ref().is_err_and(|error| [0, 429].contains(&error.code)) {
            let state = Some(probed.map_err(|error| describe(&error)));
            leader.access.send_if_modified(|known| std::mem::replace(known, state) != *known);
        }
        sleep_until(next).await;
    }
}
