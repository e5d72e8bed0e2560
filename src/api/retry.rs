//! The one retry loop, for measured requests and for all others.

use std::time::Duration;

use super::{Backoff, Failure};

/// A request that can be tried more than once.
pub(crate) trait Retryable {
    type Output;

    /// With `follows_lost_answer`, an earlier attempt may have been stored though no answer said so.
    async fn attempt(&mut self, follows_lost_answer: bool) -> Result<Self::Output, Failure>;

    /// Waits at least `pause`, and says whether to go on.
    async fn wait_to_retry(&mut self, pause: Duration) -> bool;
}

/// Makes attempts until one succeeds, one fails for good, or they have failed for `retry_for`.
pub(crate) async fn retry<R: Retryable>(request: &mut R, retry_for: Duration) -> Result<R::Output, Failure> {
    let mut backoff = Backoff::new(retry_for);
    loop {
        let failure = match request.attempt(backoff.has_lost_answer()).await {
            Ok(output) => return Ok(output),
            Err(failure) => failure,
        };

        let pause = backoff.after(failure.clone())?;
        if !request.wait_to_retry(pause).await {
            return Err(failure);
        }
    }
}
