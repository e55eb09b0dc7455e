use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use usher_workers::runtime::fair_queue::{FairQueue, Shed};

use crate::review;

const WORK: Duration = Duration::from_millis(100);

/// When the work ended, counted from the call.
async fn pass(
    queue: &FairQueue,
    user: &str,
    namespace: &str,
    allowed: Duration,
) -> Result<Duration, Shed> {
    let start = Instant::now();
    let review = review(json!({"namespace": namespace, "userInfo": {"username": user}}));
    let _permit = queue.enter(|| review.tenant(), start + allowed).await?;
    sleep(WORK).await;
    Ok(start.elapsed())
}

#[tokio::test(start_paused = true)]
async fn work_that_starts_also_ends_in_time() {
    let queue = FairQueue::new(1, 100);
    let allowed = 10 * WORK;
    let outcomes = join_all((0..50).map(|_| pass(&queue, "ada", "shop", allowed))).await;
    let served: Vec<_> = outcomes.iter().flatten().collect();
    assert!(served.len() >= 8 && served.iter().all(|took| **took <= allowed), "{served:?}");
    assert!(outcomes.iter().all(|outcome| matches!(outcome, Ok(_) | Err(Shed::TooLate))));
}

#[tokio::test(start_paused = true)]
async fn one_user_in_many_namespaces_and_many_users_in_one_both_take_turns() {
    for (many_users, many_namespaces) in [(true, false), (false, true)] {
        let queue = FairQueue::new(1, 100);
        let name = |many, n| if many { format!("noisy-{n}") } else { "noisy".into() };
        let names: Vec<_> =
            (0..20).map(|n| (name(many_users, n), name(many_namespaces, n))).collect();
        let noisy = join_all(
            names.iter().map(|(user, namespace)| pass(&queue, user, namespace, 1000 * WORK)),
        );
        let quiet = async {
            sleep(WORK / 2).await;
            pass(&queue, "ada", "shop", 1000 * WORK).await
        };
        assert!(tokio::join!(noisy, quiet).1.unwrap() <= 3 * WORK);
    }
}

#[tokio::test(start_paused = true)]
async fn callers_that_give_up_leak_no_place() {
    let queue = FairQueue::new(2, 8);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..50 {
        join_all(
            (0..20)
                .map(|_| timeout(WORK * random.u32(0..4), pass(&queue, "ada", "shop", 3 * WORK))),
        )
        .await;
    }
    assert_eq!(queue.waiting(), 0);
    assert_eq!(join_all((0..2).map(|_| pass(&queue, "ada", "shop", WORK))).await, [Ok(WORK); 2]);
}
