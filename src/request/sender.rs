//! What the sending of writes and of reads have in common: the start of a clock, and the wait before a retry.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::{Operation, Requests, pacer::Permit};
use crate::{context::joined, error::Result, metrics::Cause, schedule::Speed};

/// Sends the requests of one call.
pub(super) struct Sender<'a> {
    pub requests: &'a Requests,
    pub operation: &'a Operation,
    /// Once cancelled, no attempt starts. Those in flight finish, so that their result is known.
    pub stop: &'a CancellationToken,
}

/// What became of a request.
pub(super) struct Delivery {
    /// `None` if it was not sent.
    pub cause: Option<Cause>,
    pub result: Result<()>,
}

impl Sender<'_> {
    /// A request's clock starts when it was due, moved later by the generator's own lateness. That is noted as lag.
    pub fn cause(&self, permit: &Permit, waited: Duration) -> Cause {
        let context = &self.requests.context;
        let scope = self.operation.scope;
        let could_go = context.clock.now() - waited;
        let Some(plan) = permit.plan else { return Cause { scope, start: could_go, ..Cause::default() } };

        let lag = could_go.saturating_sub(plan.ready);

        // Other paces are due when the cap of qps allows them. A replay that the cap holds back is late.
        let is_replay = matches!(self.operation.pace.speed, Speed::At(_));
        let held_by_cap = if is_replay { plan.place.due - plan.place.wanted } else { Duration::ZERO };
        context.audit.evidence().lag.record(lag + held_by_cap);
        Cause { scope, start: plan.place.due + lag, gap: plan.place.gap, ..Cause::default() }
    }

    /// Waits until `earliest`, and then for room in the rate. Says whether to go on.
    pub async fn wait_to_retry(&self, permit: &Permit, earliest: Duration) -> bool {
        let context = &self.requests.context;
        let waiting = async {
            context.clock.sleep_until(earliest).await;
            permit.before_retry().await;
        };

        let goes_on = self.stop.run_until_cancelled(waiting).await.is_some();
        if goes_on {
            context.audit.evidence().retries += 1;
        }
        goes_on
    }

    /// Does work that takes the state's lock, which this thread must not.
    pub async fn in_background<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let context = &self.requests.context;
        joined(context.background.spawn(context.halt.on_panic(async { work() }))).await
    }
}
