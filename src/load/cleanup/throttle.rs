//! Sends clean-up's many requests, with as many in flight as the server will take.

use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tracing::debug;

use crate::{
    api::{Api, Backoff, Call, Failure},
    context::Context,
    load::unattended,
};

/// The most requests in flight.
pub(super) const CONCURRENCY: usize = 64;
/// The window widens by one after this many answers for each of its places, with no 429 among them.
const ANSWERS_TO_WIDEN: usize = 4;

struct Window {
    width: usize,
    answers_since_change: usize,
    /// How many requests the server has taken in all.
    answers: u64,
}

pub(super) struct Throttle {
    api: Api,
    context: Context,
    /// How long the server may answer every request with 429.
    patience: Duration,
    /// It has one permit for each place in the window.
    slots: Semaphore,
    window: Mutex<Window>,
}

impl Throttle {
    pub fn new(api: &Api, context: &Context, patience: Duration) -> Self {
        Self {
            api: api.clone(),
            context: context.clone(),
            patience: patience.max(api.patience.retry_for),
            slots: Semaphore::new(CONCURRENCY),
            window: Mutex::new(Window { width: CONCURRENCY, answers_since_change: 0, answers: 0 }),
        }
    }

    /// Makes attempts until the answer is final. A 429 is never final while the server takes other requests.
    pub async fn send(&self, call: &Call) -> Result<Bytes, Failure> {
        let mut after_fault = Backoff::new(self.api.patience.retry_for);
        let mut after_overload = Backoff::new(self.patience);
        let mut answers_seen = 0;

        loop {
            let failure = match self.attempt(call).await {
                Ok(body) => return Ok(body),
                Err(failure) => failure,
            };

            let answers = self.window.lock().answers;
            if answers > answers_seen {
                answers_seen = answers;
                after_overload = Backoff::new(self.patience);
            }

            let backoff = if failure.is(429) { &mut after_overload } else { &mut after_fault };
            let pause = backoff.after(failure.clone())?;
            debug!("retry of {call} in {pause:.0?}: an attempt failed ({})", failure.class());
            tokio::time::sleep(pause).await;
            self.context.audit.evidence().unmeasured_retries += 1;
        }
    }

    async fn attempt(&self, call: &Call) -> Result<Bytes, Failure> {
        let slot = self.slots.acquire().await.expect("the semaphore is never closed");
        let answer = self.api.send(call).await;

        match &answer {
            Err(failure) if failure.is(429) => self.narrow(slot),
            Err(failure) if failure.is_transient() => {}
            _ => self.note_answer(),
        }
        Ok(answer?.body)
    }

    fn narrow(&self, slot: SemaphorePermit<'_>) {
        let mut window = self.window.lock();
        window.answers_since_change = 0;
        if window.width > 1 {
            window.width -= 1;
            slot.forget();
        }
    }

    fn note_answer(&self) {
        let mut window = self.window.lock();
        window.answers += 1;
        window.answers_since_change += 1;

        if window.width < CONCURRENCY && window.answers_since_change >= ANSWERS_TO_WIDEN * window.width {
            window.width += 1;
            window.answers_since_change = 0;
            self.slots.add_permits(1);
        }
    }
}

impl unattended::Sender for Throttle {
    async fn send(&self, call: &Call) -> Result<(), Failure> {
        Self::send(self, call).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use futures_util::{StreamExt, TryStreamExt, stream};
    use http::Response;
    use http_body_util::BodyExt;
    use tower::BoxError;

    use super::*;
    use crate::api::{Patience, Transport};

    const PATIENCE: Duration = Duration::from_secs(5);

    /// A throttle in front of a server that works on `seats` requests at once, for a second each, and refuses the rest.
    fn throttle_before(seats: usize) -> Throttle {
        let seats = Arc::new(Semaphore::new(seats));
        let server = tower::service_fn(move |_| {
            let seat = seats.clone().try_acquire_owned();
            async move {
                let mut response = Response::builder().status(429).header("retry-after", "1");
                if let Ok(_seat) = seat {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    response = Response::builder();
                }
                Ok(response.body(String::new().map_err(BoxError::from).boxed()).unwrap())
            }
        });

        let context = Context::on_this_runtime();
        let patience = Patience { request_timeout: PATIENCE, retry_for: PATIENCE };
        let api = Api::new(vec![Transport::new(server)], "test".into(), patience, context.audit.clone());
        Throttle::new(&api, &context, PATIENCE)
    }

    async fn send_many(throttle: &Throttle, count: usize) -> Result<(), Failure> {
        let call = Call::get("/".into());
        let send = async |_| throttle.send(&call).await.map(drop);
        stream::iter(0..count).map(Ok).try_for_each_concurrent(CONCURRENCY, send).await
    }

    #[tokio::test(start_paused = true)]
    async fn requests_go_on_in_a_narrow_window_while_the_server_takes_some() {
        let throttle = throttle_before(2);
        send_many(&throttle, 500).await.unwrap();

        let refusals = throttle.context.audit.evidence().unmeasured_retries;
        assert!(refusals < 250, "{refusals} of 500 requests were refused");
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_takes_nothing_is_given_up_on() {
        assert!(send_many(&throttle_before(0), 500).await.unwrap_err().is(429));
    }
}
