//! Tries the next candidate when one fails or is slow, without giving up on the slow one.

use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};

/// The result of the first attempt that succeeds. `next` starts an attempt, if there is one to
/// make; it is told of the failure that prompts it. `None` as the error means that there was no
/// attempt at all.
pub async fn first_success<T, E, F: Future<Output = Result<T, E>>>(
    hedge_after: Option<Duration>,
    mut next: impl FnMut(Option<&E>) -> Option<F>,
) -> Result<T, Option<E>> {
    let (mut running, mut failure): (FuturesUnordered<F>, _) =
        (next(None).into_iter().collect(), None);
    loop {
        match tokio::time::timeout(hedge_after.unwrap_or(Duration::MAX), running.next()).await {
            Ok(Some(Ok(value))) => return Ok(value),
            Ok(Some(Err(error))) => running.extend(next(Some(failure.insert(error)))),
            Ok(None) => return Err(failure),
            Err(_) => running.extend(next(None)),
        }
    }
}
