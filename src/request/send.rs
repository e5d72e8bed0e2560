//! One write, from its first attempt to its final answer, and the events that it posts.

use std::{task::Poll, time::Duration};

use futures_util::future::BoxFuture;
use serde_json::Value;
use tracing::debug;

use super::{
    Claimed, Requests, Revision, Write,
    pacer::Permit,
    revision::{self, Plan, Receipt, Step},
    sender::{Delivery, Sender},
    write::{Change, Content},
};
use crate::{
    api::{Answer, Call, Exchange, Failure, Key, Retryable, retry, uid_in},
    context::{Context, joined},
    error::{Error, Result},
    metrics::Verb,
    state::{Answered, Attempted, Creation, Event, Outcome, RequestId, Sent, Stored},
};

/// A read that takes longer than this shows a stalled server, which the write would have waited for too.
const LONGEST_UNTIMED_READ: Duration = Duration::from_millis(500);

enum Payload {
    Fixed(Call),
    Revision(Revision),
}

/// A write that is ready for its first attempt.
struct Unpacked {
    payload: Payload,
    /// How long the write had to wait for the cluster, such as for the create of the object that it deletes.
    waited: Duration,
    /// The part of that wait which is no part of the write's latency.
    untimed: Duration,
}

impl Unpacked {
    fn at_once(payload: Payload) -> Self {
        Self { payload, waited: Duration::ZERO, untimed: Duration::ZERO }
    }

    /// From here on the write's answer ends the claim.
    fn claimed(Claimed { call, claim, untimed }: Claimed, waited: Duration) -> Self {
        claim.use_up();
        Self { payload: Payload::Fixed(call), waited, untimed: untimed.min(waited) }
    }
}

/// What is known of a revision before its clock starts.
#[derive(Default)]
struct Preparation {
    planned: Option<Plan>,
    /// How long a read took that is no part of the write.
    untimed: Duration,
    /// How long a read took that the server stalled or refused.
    waited: Duration,
}

/// The result of a late write's claim.
struct Resolved {
    claimed: Option<Claimed>,
    waited: Duration,
}

impl Sender<'_> {
    pub async fn send(&self, write: Write, permit: &Permit) -> Delivery {
        let Requests { context, tracker, limits, .. } = self.requests;
        let Write { route, key, content, unlikely, split, leads_to_removal } = write;

        // The clocks have not started yet, so this wait is the generator's lag and not the cluster's latency.
        if let Some(waiting) = self.requests.api.credential_wait() {
            let Some(()) = self.stop.run_until_cancelled(waiting).await else {
                return Delivery { cause: None, result: Err(Error::interrupted()) };
            };
        }

        let change = match content {
            Content::Read(read) => return self.read(route, &read, permit).await,
            Content::Change(change) => change,
        };
        let Unpacked { payload, waited, untimed } = match self.unpack(change).await {
            Ok(Some(unpacked)) => unpacked,
            Ok(None) => return Delivery { cause: None, result: Ok(()) },
            Err(error) => return Delivery { cause: None, result: Err(error) },
        };

        let preparation = match self.prepare(&payload, &key).await {
            Ok(preparation) => preparation,
            Err(error) => return Delivery { cause: None, result: Err(error) },
        };

        let id = tracker.next_request();
        let verb = route.verb;
        let mut cause = self.cause(permit, waited + preparation.waited + preparation.untimed);
        cause.start += untimed + preparation.untimed;
        let slot_wait = permit.slot_wait();
        let sent = Sent { id, route: route.clone(), key: key.clone(), cause, slot_wait, unlikely, split };
        tracker.post(Event::Sent(sent));

        let witnesses = self.requests.witnesses.of(&route.resource, &key);
        for witness in &witnesses {
            witness.sent(id, &key, cause);
        }

        let last_answer = context.clock.now();
        let mut attempts = Attempts {
            sender: self,
            permit,
            id,
            verb,
            key: &key,
            payload: &payload,
            leads_to_removal,
            planned: preparation.planned,
            unanswered: None,
            sequel: None,
            is_at_sequel: false,
            creation: Creation::default(),
            stored: None,
            last_answer,
        };
        let result = match retry(&mut attempts, limits.retry_for).await {
            Ok(settled) => settled,
            Err(failure) => {
                debug!("{} has failed for good ({})", failure.call(), failure.class());
                Err(failure.into())
            }
        };

        if verb == Verb::Create {
            tracker.post(Event::Created { route, key: key.clone(), creation: attempts.creation });
        }
        let outcome = *result.as_ref().unwrap_or(&Outcome::Failed);
        tracker.post(Event::Answered(Answered { id, outcome, at: attempts.last_answer }));

        if !witnesses.is_empty() {
            let answer = attempts.stored;
            let telling =
                async move { witnesses.iter().for_each(|witness| witness.answered(id, &key, answer.as_ref())) };
            context.background.spawn(context.halt.on_panic(telling));
        }
        Delivery { cause: Some(cause), result: result.map(drop) }
    }

    /// `None` means that there is nothing to send after all.
    async fn unpack(&self, change: Change) -> Result<Option<Unpacked>> {
        match change {
            Change::Fixed(call) => Ok(Some(Unpacked::at_once(Payload::Fixed(call)))),
            Change::Revision(revision) => Ok(Some(Unpacked::at_once(Payload::Revision(revision)))),
            Change::Claimed(claimed) => Ok(Some(Unpacked::claimed(claimed, Duration::ZERO))),
            Change::Late(claiming) => {
                let Resolved { claimed, waited } = self.resolve(claiming).await?;
                Ok(claimed.map(|claimed| Unpacked::claimed(claimed, waited)))
            }
        }
    }

    /// Works out a revision's first patch. The clock has not started, so that counts as the generator's lag.
    async fn prepare(&self, payload: &Payload, key: &Key) -> Result<Preparation> {
        let Requests { context, api, .. } = self.requests;
        let Payload::Revision(revision) = payload else { return Ok(Preparation::default()) };

        let planned = revision.plan_ahead(context).await?;
        if planned.is_some() || !revision.reads_ahead() {
            return Ok(Preparation { planned, ..Preparation::default() });
        }

        // The object has changed since the call began. This read is neither the write's latency nor lag.
        let since = context.clock.now();
        let answer = tokio::time::timeout(LONGEST_UNTIMED_READ, api.send(&revision.read(key))).await;
        let took = context.clock.now() - since;

        // After a failure, the first attempt reads the object again and reports the failure as its own.
        let Ok(Ok(object)) = answer else { return Ok(Preparation { waited: took, ..Preparation::default() }) };
        let planned = revision.plan_from(object.body, context).await?;
        Ok(Preparation { planned, untimed: took, waited: Duration::ZERO })
    }

    /// Makes a late claim on a background thread, since it takes the state's lock.
    async fn resolve(&self, mut claiming: BoxFuture<'static, Result<Option<Claimed>>>) -> Result<Resolved> {
        let Context { clock, halt, background, .. } = self.requests.context.clone();
        let stop = self.stop.clone();

        let resolving = async move {
            // A claim that succeeds at once has not waited for the cluster, so its time counts as the generator's lag.
            let first_try = futures_util::poll!(&mut claiming);
            if let Poll::Ready(claimed) = first_try {
                return Ok(Resolved { claimed: claimed?, waited: Duration::ZERO });
            }

            let since = clock.now();
            let claimed = stop.run_until_cancelled(claiming).await.unwrap_or(Ok(None))?;
            Ok(Resolved { claimed, waited: clock.now() - since })
        };
        joined(background.spawn(halt.on_panic(resolving))).await?
    }
}

/// The attempts at one write.
struct Attempts<'a> {
    sender: &'a Sender<'a>,
    permit: &'a Permit,
    id: RequestId,
    verb: Verb,
    key: &'a Key,
    payload: &'a Payload,
    leads_to_removal: bool,
    /// The patch of a revision's first attempt, if that needs no read.
    planned: Option<Plan>,
    /// The patch of a revision that may have been stored though its answer was lost.
    unanswered: Option<Value>,
    /// The change of status that follows a revision's patch, and whether that patch is stored.
    sequel: Option<Box<Revision>>,
    is_at_sequel: bool,
    /// What the attempts at a create have made so far.
    creation: Creation,
    /// The answer to the last attempt that succeeded.
    stored: Option<Answer>,
    last_answer: Duration,
}

impl Retryable for Attempts<'_> {
    /// An error in this result is final and is never retried, whereas a `Failure` may be.
    type Output = Result<Outcome>;

    async fn attempt(&mut self, follows_lost_answer: bool) -> Result<Self::Output, Failure> {
        let outcome = match self.payload {
            Payload::Fixed(call) => self.write(call, None, follows_lost_answer).await,
            Payload::Revision(revision) => self.revise_with_sequel(revision, follows_lost_answer).await,
        };

        let is_gone = outcome.as_ref().is_err_and(proves_gone);
        if is_gone && follows_lost_answer && self.leads_to_removal {
            return Ok(Ok(Outcome::Stored(Stored::default())));
        }
        outcome
    }

    async fn wait_to_retry(&mut self, pause: Duration) -> bool {
        self.sender.wait_to_retry(self.permit, self.last_answer + pause).await
    }
}

impl Attempts<'_> {
    async fn write(
        &mut self,
        call: &Call,
        receipt: Option<Receipt>,
        follows_lost_answer: bool,
    ) -> Result<Result<Outcome>, Failure> {
        let Requests { context, tracker, api, .. } = self.sender.requests;

        let id = self.id;
        let post = |Exchange { took, succeeded }| {
            let answered = context.clock.now();
            tracker.post(Event::Attempted(Attempted { id, sent: answered.saturating_sub(took), answered, succeeded }));
        };
        let answer = api.send_measured(call, post).await;
        self.last_answer = context.clock.now();

        if self.verb == Verb::Create {
            match &answer {
                Ok(answer) => self.creation.uid = uid_in(&answer.body),
                Err(failure) => self.creation.lost.note(failure),
            }
        }
        if let Some(receipt) = receipt
            && let Err(error) = revision::hand_in(receipt, &answer, context).await
        {
            return Ok(Err(error));
        }

        match answer {
            Ok(answer) => {
                let version = self.stored.insert(answer).version;
                Ok(Ok(Outcome::Stored(Stored { version, follows_lost_answer })))
            }
            Err(mut failure) => {
                failure.follows_lost_answer = follows_lost_answer;
                self.judge(failure).await
            }
        }
    }

    /// Judges a refusal. It may show that the write has had its effect, or be a conflict that is worth a retry.
    async fn judge(&mut self, failure: Failure) -> Result<Result<Outcome>, Failure> {
        let stored = Outcome::Stored(Stored::default());

        if self.verb == Verb::Delete && proves_gone(&failure) {
            return Ok(Ok(if failure.follows_lost_answer { stored } else { Outcome::AlreadyGone }));
        }
        if self.verb == Verb::Create
            && may_exist(&failure)
            && let Some(check) = &self.sender.operation.owner_check
        {
            let found = check(self.key.clone(), failure).await;
            if let Ok(uid) = &found {
                self.creation.found(uid);
            }
            return Ok(found.map(|_| stored));
        }
        if failure.is_lost_race() {
            self.sender.requests.context.audit.evidence().conflicts += 1;
            return Err(failure.worth_a_retry());
        }
        Err(failure)
    }

    async fn revise_with_sequel(
        &mut self,
        revision: &Revision,
        follows_lost_answer: bool,
    ) -> Result<Result<Outcome>, Failure> {
        if !self.is_at_sequel {
            let outcome = self.revise(revision, follows_lost_answer).await?;
            if outcome.is_err() || self.sequel.is_none() {
                return Ok(outcome);
            }
            self.is_at_sequel = true;
            self.unanswered = None;
        }

        let sequel = self.sequel.clone().expect("the first patch had a sequel");
        let mut outcome = self.revise(&sequel, follows_lost_answer).await?;
        // As after a lost answer, the write has had an effect before the version in its last answer.
        if let Ok(Outcome::Stored(stored)) = &mut outcome {
            stored.follows_lost_answer = true;
        }
        Ok(outcome)
    }

    async fn revise(&mut self, revision: &Revision, follows_lost_answer: bool) -> Result<Result<Outcome>, Failure> {
        let Requests { context, api, .. } = self.sender.requests;

        if let Some(plan) = self.planned.take() {
            return self.carry_out(revision, plan, follows_lost_answer).await;
        }

        let object = api.send(&revision.read(self.key)).await;
        self.last_answer = context.clock.now();
        let object = object?;

        // jq may take long, and this thread must not.
        let planner = revision.clone();
        let unanswered = self.unanswered.clone();
        let planning = context.halt.on_panic(async move { planner.next_step(&object.body, unanswered) });
        let plan = match joined(context.background.spawn(planning)).await.flatten() {
            Ok(Step::Send(plan)) => plan,
            Ok(Step::AlreadyStored) => {
                return Ok(Ok(Outcome::Stored(Stored { version: object.version, follows_lost_answer })));
            }
            Err(error) => return Ok(Err(error)),
        };
        self.carry_out(revision, plan, follows_lost_answer).await
    }

    async fn carry_out(
        &mut self,
        revision: &Revision,
        plan: Plan,
        follows_lost_answer: bool,
    ) -> Result<Result<Outcome>, Failure> {
        let Plan { patch, subresource, receipt, sequel } = plan;
        if !self.is_at_sequel {
            self.sequel = sequel;
        }

        let outcome = self.write(&revision.write(self.key, &patch, subresource), receipt, follows_lost_answer).await;
        if outcome.as_ref().is_err_and(Failure::may_have_acted) {
            self.unanswered = Some(patch);
        }
        outcome
    }
}

/// A 404 without a Status comes from a proxy or a wrong path, and says nothing about the object.
fn proves_gone(failure: &Failure) -> bool {
    failure.is_gone() && !failure.reason.is_empty()
}

/// Whether the object of a refused create may exist.
///
/// The server checks a quota before the name, so a quota can refuse the retry of the very create that filled it.
fn may_exist(failure: &Failure) -> bool {
    let is_over_quota = failure.message.contains("exceeded quota");
    failure.is_name_taken() || (failure.follows_lost_answer && is_over_quota)
}
