//! The one retry loop, for measured requests and for all others.

use std::time::Duration;

use tracing::debug;

use super::{backoff::Backoff, failure::Failure};

/// A request that can be tried more than once.
pub(crate) trait Retryable {
    type Output;

    /// Makes one attempt. With `follows_lost_answer`, an earlier attempt may have been stored though no answer said so.
    async fn attempt(&mut self, follows_lost_answer: bool) -> Result<Self::Output, Failure>;

    /// Waits at least `pause`, and says whether to go on.
    async fn wait_to_retry(&mut self, pause: Duration) -> bool;
}

/// Makes attempts until one succeeds, one fails for good, or they have failed for `retry_for`.
pub(crate) async fn retry<R: Retryable>(request: &mut R, retry_for: Duration) -> Result<R::Output, Failure> {
    let mut backoff = Backoff::new(retry_for);
    let mut attempt: u64 = 0;

    loop {
        attempt += 1;
        let failure = match request.attempt(backoff.has_lost_answer()).await {
            Ok(output) => return Ok(output),
            Err(failure) => failure,
        };

        let pause = match backoff.after(failure.clone()) {
            Ok(pause) => pause,
            Err(last) => {
                // A refusal such as a 404 is often the answer that the caller expects, so it is left to the trace.
                if last.is_transient() {
                    debug!("giving up on {}: attempt {attempt} failed ({})", last.call(), last.class());
                }
                return Err(last);
            }
        };

        debug!("retry of {} in {pause:.0?}: attempt {attempt} failed ({})", failure.call(), failure.class());
        let goes_on = request.wait_to_retry(pause).await;
        if !goes_on {
            return Err(failure);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Call, Key, Resource};

    const PATIENT: Duration = Duration::from_secs(60);

    /// A create that is refused with each of `refusals` in turn, and then succeeds.
    struct Scripted {
        refusals: &'static [u16],
        goes_on: bool,
        /// The `follows_lost_answer` of each attempt so far.
        attempts: Vec<bool>,
    }

    fn scripted(refusals: &'static [u16]) -> Scripted {
        Scripted { refusals, goes_on: true, attempts: Vec::new() }
    }

    impl Retryable for Scripted {
        type Output = ();

        async fn attempt(&mut self, follows_lost_answer: bool) -> Result<(), Failure> {
            let refusal = self.refusals.get(self.attempts.len());
            self.attempts.push(follows_lost_answer);

            let call = Call::create(&Resource::pods(), &Key::new("ns", "a"), "{}");
            match refusal {
                Some(code) => Err(Failure::from_status(&call, *code, b"")),
                None => Ok(()),
            }
        }

        async fn wait_to_retry(&mut self, _pause: Duration) -> bool {
            self.goes_on
        }
    }

    #[tokio::test]
    async fn attempts_after_a_lost_answer_are_told_of_it() {
        let mut request = scripted(&[429, 504, 429]);
        retry(&mut request, PATIENT).await.unwrap();
        assert_eq!(request.attempts, [false, false, true, true]);
    }

    #[tokio::test]
    async fn a_final_failure_ends_the_attempts() {
        let mut request = scripted(&[503, 422]);
        assert!(retry(&mut request, PATIENT).await.unwrap_err().is(422));
        assert_eq!(request.attempts.len(), 2);
    }

    #[tokio::test]
    async fn a_request_that_declines_to_go_on_ends_with_its_last_failure() {
        let mut request = Scripted { goes_on: false, ..scripted(&[503]) };
        assert!(retry(&mut request, PATIENT).await.unwrap_err().is(503));
        assert_eq!(request.attempts.len(), 1);
    }
}
