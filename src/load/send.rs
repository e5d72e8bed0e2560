//! One write, from its first attempt to its final answer, and its samples.

use std::{sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;

use super::{Load, pacer::Permit};
use crate::{
    api::{Backoff, Call, Failure, Key, Resource},
    context::Activity,
    error::{Error, Result},
    metrics::{Cause, MetricId, Scope},
    names::{GROUP_LABEL, RUN_LABEL},
    state::{Lifecycle, TableId, Tracker, not_a_member},
};

/// A key that the state holds for a request. Dropped unanswered, it is released.
pub(super) struct Claim {
    tracker: Arc<Tracker>,
    table: TableId,
    pub key: Key,
    is_open: bool,
}

impl Claim {
    pub fn new(tracker: &Arc<Tracker>, table: TableId, key: Key) -> Self {
        Self { tracker: tracker.clone(), table, key, is_open: true }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.is_open {
            self.tracker.change(|state| state.answered(self.table, &self.key, false, Duration::ZERO));
        }
    }
}

pub(super) struct Write {
    pub claim: Claim,
    pub call: Call,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verb {
    Create,
    Delete,
}

impl Verb {
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Delete => "delete",
        }
    }
}

/// What the writes of one call have in common.
pub(super) struct Sender {
    pub load: Arc<Load>,
    pub verb: Verb,
    pub resource: Resource,
    pub group: String,
    pub lifecycle: Arc<Lifecycle>,
    pub scope: Scope,
    pub api_metric: MetricId,
    pub service_metric: MetricId,
    pub activity: Arc<Activity>,
    /// Once cancelled, no attempt starts. Those in flight finish, so that their result is known.
    pub stop: CancellationToken,
}

impl Sender {
    pub async fn send(&self, mut write: Write, permit: Permit) -> Result<()> {
        let Load { context, tracker, .. } = &*self.load;
        let sent = context.clock.now();
        let cause = match permit.plan {
            None => Cause { scope: self.scope, start: sent, gap: Duration::ZERO },
            Some((slot, ready)) => {
                let lag = sent.saturating_sub(ready);
                context.audit.evidence().lag.record(lag);
                Cause { scope: self.scope, start: slot.due + lag, gap: slot.gap }
            }
        };
        {
            let mut state = tracker.lock();
            state.metrics.begin(self.api_metric, cause);
            state.sent(write.claim.table, &write.claim.key, &self.lifecycle, cause);
        }
        let (outcome, done) = self.attempts(&write, &permit, Cause { start: sent, ..cause }).await;
        write.claim.is_open = false;
        tracker.change(|state| {
            state.metrics.end(self.api_metric, cause, outcome.is_ok(), done);
            state.answered(write.claim.table, &write.claim.key, outcome.is_ok(), done);
        });
        self.activity.advance();
        outcome
    }

    /// The final outcome, and when it came.
    async fn attempts(&self, write: &Write, permit: &Permit, mut attempt: Cause) -> (Result<()>, Duration) {
        let Load { context, tracker, api, limits, .. } = &*self.load;
        let mut backoff = Backoff::new(limits.retry_for);
        let mut is_retry = false;
        loop {
            tracker.lock().metrics.begin(self.service_metric, attempt);
            let answer = api.send(&write.call).await;
            let done = context.clock.now();
            tracker.lock().metrics.end(self.service_metric, attempt, answer.is_ok(), done);
            let failure = match answer {
                Ok(_) => return (Ok(()), done),
                Err(failure) if self.verb == Verb::Delete && failure.is_gone() => return (Ok(()), done),
                Err(failure) if failure.reason == "AlreadyExists" => {
                    return (self.check_owner(&write.claim.key, is_retry, failure).await, done);
                }
                Err(failure) => failure,
            };
            let giving_up = Error::cluster(failure.to_string());
            let pause = match backoff.after(failure) {
                Ok(pause) => pause,
                Err(failure) => return (Err(failure.into()), done),
            };
            let wait = async {
                tokio::time::sleep(pause).await;
                permit.before_retry().await;
            };
            if self.stop.run_until_cancelled(wait).await.is_none() {
                return (Err(giving_up), done);
            }
            context.audit.evidence().retries += 1;
            (is_retry, attempt.start) = (true, context.clock.now());
        }
    }

    /// An earlier attempt may have been stored though its answer was lost.
    async fn check_owner(&self, key: &Key, is_retry: bool, conflict: Failure) -> Result<()> {
        let Some(found) = self.load.control.metadata(&self.resource, key).await? else { return Err(conflict.into()) };
        let is_member = found.labels.get(GROUP_LABEL) == Some(&self.group);
        let run_id = self.load.stamp.run_id.as_ref();
        match is_member {
            true if is_retry && run_id.is_none_or(|id| found.labels.get(RUN_LABEL) == Some(id)) => Ok(()),
            true => Err(Error::from(conflict).hint("something else is scaling this group")),
            false => Err(not_a_member(&self.resource.kind, key, &self.group)),
        }
    }
}
