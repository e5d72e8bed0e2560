//! One write, from its first attempt to its final answer, and its samples.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{
    Load, Target,
    edit::{self, Step},
    pacer::Permit,
};
pub(super) use crate::metrics::Verb;
use crate::{
    api::{Backoff, Call, Failure, Key, Patch, WithMetadata},
    context::{Activity, Context, joined},
    error::{Error, Result},
    metrics::{Cause, MetricId, Scope},
    names::{GROUP_LABEL, RUN_LABEL},
    state::{TableId, Tracker, not_a_member},
    template::Jq,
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

pub(super) enum Request {
    Ready(Call),
    /// Deletes a member whose uid may not be known yet.
    Retire,
    /// Reads the object with this uid, and writes what the expression changes.
    Edit(Jq, Arc<str>),
}

pub(super) struct Write {
    verb: Verb,
    key: Key,
    /// A create or delete without one claims its key when it is sent.
    claim: Option<Claim>,
    request: Request,
}

impl Write {
    pub fn claimed(verb: Verb, claim: Claim, call: Call) -> Self {
        Self { verb, key: claim.key.clone(), claim: Some(claim), request: Request::Ready(call) }
    }

    pub fn unclaimed(verb: Verb, key: &Key, request: Request) -> Self {
        Self { verb, key: key.clone(), claim: None, request }
    }

    pub fn body_len(&self) -> usize {
        if let Request::Ready(call) = &self.request { call.body_len() } else { 0 }
    }
}

/// What the writes of one call have in common.
pub(super) struct Sender {
    pub load: Arc<Load>,
    pub target: Target,
    pub scope: Scope,
    /// The `api` and `service` metric of each verb.
    pub metrics: Vec<(Verb, MetricId, MetricId)>,
    pub activity: Arc<Activity>,
    /// Once cancelled, no attempt starts. Those in flight finish, so that their result is known.
    pub stop: CancellationToken,
}

impl Sender {
    pub async fn send(&self, mut write: Write, permit: Permit) -> Result<()> {
        let (Load { context, tracker, .. }, Target { table, lifecycle, .. }) = (&*self.load, &self.target);
        let sent = context.clock.now();
        let cause = match permit.plan {
            None => Cause { scope: self.scope, start: sent, ..Cause::default() },
            Some((slot, ready)) => {
                let lag = sent.saturating_sub(ready);
                context.audit.evidence().lag.record(lag);
                Cause { scope: self.scope, start: slot.due + lag, gap: slot.gap, object: None }
            }
        };
        let Some(&(_, api_metric, service_metric)) = self.metrics.iter().find(|(verb, ..)| *verb == write.verb) else {
            return Ok(());
        };
        if !self.claim(&mut write).await? {
            self.activity.advance();
            return Ok(());
        }
        let cause = tracker.lock().metrics.about(&write.key, cause);
        let update = {
            let mut state = tracker.lock();
            state.metrics.begin(api_metric, cause);
            match write.verb {
                Verb::Patch | Verb::Scale => Some(state.update_sent(*table, &write.key, lifecycle, cause)),
                Verb::Create | Verb::Delete => {
                    state.sent(*table, &write.key, lifecycle, cause);
                    None
                }
            }
        };
        let (outcome, done) = self.attempts(&write, &permit, service_metric, cause).await;
        write.claim.iter_mut().for_each(|claim| claim.is_open = false);
        let version = update.and(outcome.as_ref().ok()).map(|body| version_in(body).unwrap_or_default());
        tracker.change(|state| {
            state.metrics.end(api_metric, cause, outcome.is_ok(), done);
            match update {
                Some(id) => state.update_answered(*table, &write.key, id, version, done),
                None => state.answered(*table, &write.key, outcome.is_ok(), done),
            }
        });
        self.activity.advance();
        outcome.map(drop)
    }

    /// Says whether there is anything to send: a member that is already gone needs no delete.
    async fn claim(&self, write: &mut Write) -> Result<bool> {
        let (load, target) = (&self.load, &self.target);
        match (write.verb, &write.claim) {
            (Verb::Create, None) => load.tracker.lock().claim_name(target.table, &target.group, &write.key)?,
            (Verb::Delete, None) => {
                let claimed = load.caught_up(target, |state| state.claim_member(target.table, &write.key));
                let Some(uid) = self.stop.run_until_cancelled(claimed).await.transpose()?.flatten() else {
                    return Ok(false);
                };
                write.request = Request::Ready(Call::delete(&target.resource, &write.key, &uid, false));
            }
            _ => return Ok(true),
        }
        write.claim = Some(Claim::new(&load.tracker, target.table, write.key.clone()));
        Ok(true)
    }

    /// The final outcome, and when it came.
    async fn attempts(
        &self,
        write: &Write,
        permit: &Permit,
        service_metric: MetricId,
        cause: Cause,
    ) -> (Result<Bytes>, Duration) {
        let Load { context, tracker, api, limits, .. } = &*self.load;
        let (mut backoff, mut unanswered_patch) = (Backoff::new(limits.retry_for), None);
        loop {
            let mut patch = None;
            let edited;
            let call = match &write.request {
                Request::Ready(call) => call,
                Request::Retire => return (Ok(Bytes::new()), context.clock.now()),
                Request::Edit(expression, uid) => {
                    match self.edit(&write.key, expression, uid, unanswered_patch.clone()).await {
                        Ok(Step::Send(body)) => {
                            edited = Call::patch(&self.target.resource, &write.key, Patch::Merge, patch.insert(body));
                            &edited
                        }
                        Ok(Step::Done(object)) => return (Ok(object), context.clock.now()),
                        Err(error) => return (Err(error), context.clock.now()),
                    }
                }
            };
            let attempt = Cause { start: context.clock.now(), ..cause };
            tracker.lock().metrics.begin(service_metric, attempt);
            let answer = api.send(call).await;
            let done = context.clock.now();
            tracker.lock().metrics.end(service_metric, attempt, answer.is_ok(), done);
            let failure = match answer {
                Ok(body) => return (Ok(body), done),
                Err(failure) if write.verb == Verb::Delete && failure.is_gone() => return (Ok(Bytes::new()), done),
                Err(failure) if write.verb == Verb::Create && may_exist(&failure, &backoff) => {
                    return (self.check_owner(&write.key, backoff.has_lost_answer(), failure).await, done);
                }
                Err(failure) if failure.is_lost_race() => {
                    context.audit.evidence().conflicts += 1;
                    failure.worth_a_retry()
                }
                Err(failure) => failure,
            };
            if failure.may_have_acted() {
                unanswered_patch = patch;
            }
            let giving_up = Error::cluster(failure.to_string());
            let pause = match backoff.after(failure) {
                Ok(pause) => pause,
                Err(failure) => return (Err(failure.into()), done),
            };
            let wait = async {
                context.clock.sleep_until(done + pause).await;
                permit.before_retry().await;
            };
            if self.stop.run_until_cancelled(wait).await.is_none() {
                return (Err(giving_up), done);
            }
            context.audit.evidence().retries += 1;
        }
    }

    async fn edit(&self, key: &Key, expression: &Jq, uid: &Arc<str>, unanswered: Option<Value>) -> Result<Step> {
        let object = self.load.api.persist(&Call::read(&self.target.resource, key)).await?;
        let (expression, uid) = (expression.clone(), uid.clone());
        // jq may take long, and this thread must not.
        let Context { halt, background, .. } = &self.load.context;
        let step = halt.on_panic(async move { edit::next_step(object, &expression, &uid, unanswered) });
        joined(background.spawn(step)).await?
    }

    /// An earlier attempt may have been stored though its answer was lost.
    async fn check_owner(&self, key: &Key, has_lost_answer: bool, conflict: Failure) -> Result<Bytes> {
        let Target { resource, group, .. } = &self.target;
        let Some(found) = self.load.control.metadata(resource, key).await? else { return Err(conflict.into()) };
        let run_id = self.load.stamp.run_id.as_ref();
        match found.labels.get(GROUP_LABEL).is_some_and(|label| label == group.name()) {
            true if has_lost_answer && run_id.is_none_or(|id| found.labels.get(RUN_LABEL) == Some(id)) => {
                Ok(Bytes::new())
            }
            true => Err(Error::from(conflict).hint("something else is scaling this group")),
            false => Err(not_a_member(&resource.kind, key, group.name())),
        }
    }
}

/// A quota is checked before the name, so it can refuse the retry of the very create that filled it.
fn may_exist(failure: &Failure, backoff: &Backoff) -> bool {
    failure.reason == "AlreadyExists" || backoff.has_lost_answer() && failure.message.contains("exceeded quota")
}

fn version_in(answer: &[u8]) -> Option<u64> {
    serde_json::from_slice::<WithMetadata>(answer).ok()?.metadata.resource_version.parse().ok()
}
