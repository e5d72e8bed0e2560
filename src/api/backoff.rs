//! The pauses between the attempts at one request, and when to give up.

use std::time::Duration;

use tokio::time::Instant;

use super::failure::Failure;
use crate::input::duration;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A connection that is being replaced can turn a request away more than once.
const RETRIES_WITHOUT_PAUSE: u8 = 3;

/// Exponential back-off with jitter, for one request.
pub(crate) struct Backoff {
    retry_for: Duration,
    first_failure: Option<Instant>,
    /// The next pause, before jitter.
    pause: Duration,
    retries_without_pause: u8,
    has_lost_answer: bool,
}

impl Backoff {
    pub fn new(retry_for: Duration) -> Self {
        Self { retry_for, first_failure: None, pause: FIRST_PAUSE, retries_without_pause: 0, has_lost_answer: false }
    }

    /// Whether an attempt so far may have been stored though no answer said so.
    pub fn has_lost_answer(&self) -> bool {
        self.has_lost_answer
    }

    /// Returns how long to wait before the next attempt, or the failure again if there is to be none.
    pub fn after(&mut self, mut failure: Failure) -> Result<Duration, Failure> {
        failure.follows_lost_answer = self.has_lost_answer;
        self.has_lost_answer |= failure.may_have_acted();
        if !failure.is_transient() {
            return Err(failure);
        }

        // A healthy server sends GOAWAY to spread its clients, and a pause of ours would pass for its latency.
        if failure.is_turned_away() && self.retries_without_pause < RETRIES_WITHOUT_PAUSE {
            self.retries_without_pause += 1;
            return Ok(Duration::ZERO);
        }

        let first_failure = self.first_failure.get_or_insert_with(Instant::now);
        let tried_for = first_failure.elapsed();
        let pause = failure.retry_after() + self.next_pause();
        if tried_for + pause <= self.retry_for {
            return Ok(pause);
        }

        let has_paused = tried_for >= FIRST_PAUSE / 2;
        if has_paused {
            failure.message += &format!(" (retried for {})", duration::show(tried_for));
        }
        Err(failure)
    }

    fn next_pause(&mut self) -> Duration {
        // Jitter keeps requests that failed together from returning together.
        let pause = self.pause.mul_f64(rand::random_range(0.5..1.0));
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Call, Key, Resource};

    const PATIENT: Duration = Duration::from_secs(60);

    fn create() -> Call {
        Call::create(&Resource::pods(), &Key::new("ns", "a"), "{}")
    }

    fn refusal(code: u16) -> Failure {
        Failure::from_status(&create(), code, b"no")
    }

    fn asking_to_wait(seconds: u32) -> Failure {
        let response = http::Response::builder().status(429).header("retry-after", seconds).body(()).unwrap();
        Failure::refused(&create(), &response.into_parts().0, b"no")
    }

    #[test]
    fn pauses_double_up_to_two_seconds_and_jitter_takes_at_most_half() {
        let mut backoff = Backoff::new(PATIENT);
        for most in [100, 200, 400, 800, 1600, 2000, 2000].map(Duration::from_millis) {
            let pause = backoff.after(refusal(503)).unwrap();
            assert!((most / 2..=most).contains(&pause), "{pause:?} for a step of {most:?}");
        }
    }

    #[test]
    fn retry_after_is_added_to_the_pause() {
        let pause = Backoff::new(PATIENT).after(asking_to_wait(3)).unwrap();
        assert!((3050..=3100).contains(&pause.as_millis()), "{pause:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_retry_after_beyond_the_limit_gives_up_at_once() {
        let failure = Backoff::new(PATIENT).after(asking_to_wait(60)).unwrap_err();
        assert_eq!(failure.message, "no");
    }

    #[tokio::test(start_paused = true)]
    async fn giving_up_says_how_long_the_request_was_retried() {
        let mut backoff = Backoff::new(Duration::from_secs(5));
        backoff.after(refusal(503)).unwrap();

        tokio::time::advance(Duration::from_secs(5)).await;
        assert_eq!(backoff.after(refusal(503)).unwrap_err().message, "no (retried for 5s)");
    }

    #[test]
    fn a_request_that_is_turned_away_is_retried_three_times_without_a_pause() {
        let turned_away = || Failure::transport(&create(), "test", h2::Error::from(h2::Reason::REFUSED_STREAM).into());
        let mut backoff = Backoff::new(PATIENT);

        let is_immediate: Vec<_> = (0..4).map(|_| backoff.after(turned_away()).unwrap().is_zero()).collect();
        assert_eq!(is_immediate, [true, true, true, false]);
    }

    #[test]
    fn a_final_failure_says_that_it_follows_a_lost_answer() {
        let mut backoff = Backoff::new(PATIENT);
        backoff.after(refusal(504)).unwrap();
        assert!(backoff.after(refusal(409)).unwrap_err().follows_lost_answer);
    }

    #[test]
    fn throttling_is_not_a_lost_answer() {
        let mut backoff = Backoff::new(PATIENT);
        backoff.after(refusal(429)).unwrap();
        assert!(!backoff.after(refusal(409)).unwrap_err().follows_lost_answer);
    }
}
