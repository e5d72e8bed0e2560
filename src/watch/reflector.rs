//! Keeps one resource's table in step with the cluster: list, watch, resume, and list again if need be.

use std::{fmt, sync::Arc, time::Duration};

use tracing::debug;

use super::{
    decode::{Decoder, Interest},
    event,
    stream::{Arrival, Stream},
};
use crate::{
    api::{Api, Backoff, Call, Failure, Query, Resource},
    context::Context,
    state::{Fact, TableId, Tracker},
};

/// The server is asked to end each watch after this long.
const WATCH_TIME: Duration = Duration::from_secs(300);
/// A stream that is silent for this long is checked against a second one, the probe.
const SUSPECT_SILENCE: Duration = Duration::from_secs(5);
const PROBE_TIME: Duration = Duration::from_secs(1);
/// How long a silent stream gets to deliver an event that the probe has shown.
const DELIVERY_TIME: Duration = Duration::from_secs(1);
/// Events that were held up for longer than this give only upper bounds.
const TOLERATED_GAP: Duration = Duration::from_millis(100);
/// The pause after a watch that achieved nothing. It prevents a busy loop, and is too short to count as a gap.
const SHORT_PAUSE: Duration = TOLERATED_GAP.checked_div(2).unwrap();
/// After a gap, what arrives this soon is taken to be a replay of it.
const REPLAY_TIME: Duration = Duration::from_millis(250);
/// How often a resource that is not served any more is asked for.
const UNSERVED_PAUSE: Duration = Duration::from_millis(500);
const MAX_EVENT_BYTES: usize = 32 << 20;

/// Where a reflector is in its cycle. [`Reflector::step`] goes from one state to the next.
enum State {
    /// The table is filled up to the decoder's version, and a watch can start there.
    Ready,
    Watching(Watch),
    /// The server no longer has the decoder's version, so only a list can catch up. `pause` follows that list.
    Expired {
        pause: Duration,
    },
    /// The CRD of a resource that has stages was deleted. That must not end `serve`, whose user may install it again.
    Unserved,
    /// The next watch starts after `pause`.
    Pausing {
        pause: Duration,
    },
}

/// One watch request, from its start to its end.
struct Watch {
    stream: Stream,
    started: Duration,
    start_version: String,
    /// Bytes of events that are not complete yet.
    pending: Vec<u8>,
    /// Events that arrive until this time may have happened while no watch was open.
    replay_ends: Duration,
}

/// How a watch ended, if it did not fail.
enum End {
    AsPlanned,
    Early,
    Hanging,
    Overdue,
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AsPlanned => "it reached its time limit",
            Self::Early => "its stream ended early",
            Self::Hanging => "a second watch showed events that it had not delivered",
            Self::Overdue => "the server did not end it at its time limit",
        })
    }
}

/// What the time of a fact says about when it happened.
#[derive(Clone, Copy, PartialEq)]
enum Timing {
    Live,
    UpperBound,
}

pub(super) struct Reflector {
    api: Api,
    context: Context,
    tracker: Arc<Tracker>,
    resource: Resource,
    pub table: TableId,
    decoder: Decoder,
    backoff: Backoff,
    /// When a list or a stream was last known to work.
    last_contact: Duration,
}

impl Reflector {
    pub fn new(api: Api, context: Context, tracker: Arc<Tracker>, resource: Resource, interest: Arc<Interest>) -> Self {
        let table = tracker.edit(|state| state.table(&resource));
        let mut decoder = Decoder::new(resource.clone(), interest).in_run(context.clone());
        decoder.split_by = tracker.read(|state| state.split_label());
        let backoff = Backoff::new(api.patience.retry_for);
        Self { api, context, tracker, resource, table, decoder, backoff, last_contact: Duration::ZERO }
    }

    /// Fills the table from a list. An empty `namespace` or `labels` selects everything.
    pub async fn list(&mut self, namespace: &str, labels: &str) -> Result<(), Failure> {
        let since = self.context.clock.now();
        let query = Query { resource: &self.resource, namespace, labels, fields: "" };
        let listed = self.api.list(query, |json| self.decoder.object(json)).await?;
        self.decoder.version = listed.version;
        self.last_contact = self.context.clock.now();

        let count = listed.items.len();
        self.apply(vec![Fact::Listed { objects: listed.items, since }], self.last_contact, Timing::UpperBound);
        debug!(
            "listed {count} {} at version {} in {:.1?}",
            self.resource.plural,
            self.decoder.version,
            self.last_contact - since
        );
        Ok(())
    }

    /// Lists the objects again, so that new states and stages are judged for those that do not change.
    pub async fn reread(&mut self) -> Result<(), Failure> {
        debug!("relisting {}: new states or stages were defined", self.resource.plural);
        let listed = self.api.list(Query::all(&self.resource), |json| self.decoder.object(json)).await?;

        let facts = listed.items.into_iter().map(Fact::Reread).collect();
        self.apply(facts, self.context.clock.now(), Timing::Live);
        Ok(())
    }

    /// Follows the changes since [`Reflector::list`]. Returns only when it cannot go on.
    pub async fn follow(mut self) -> Failure {
        let mut state = State::Ready;
        loop {
            match self.step(state).await {
                Ok(next) => state = next,
                Err(failure) => {
                    debug!("giving up the watch on {} ({})", self.resource.plural, failure.class());
                    return failure;
                }
            }
        }
    }

    async fn step(&mut self, state: State) -> Result<State, Failure> {
        match state {
            State::Ready => Ok(State::Watching(self.start_watch())),
            State::Watching(mut watch) => {
                let outcome = self.read_to_end(&mut watch).await;
                self.state_after(&watch, outcome)
            }
            State::Expired { pause } => {
                self.context.audit.evidence().relists += 1;
                self.list_again(State::Pausing { pause }).await
            }
            State::Unserved => {
                tokio::time::sleep(UNSERVED_PAUSE).await;
                self.list_again(State::Ready).await
            }
            State::Pausing { pause } => {
                let clock = self.context.clock;
                clock.sleep_until(clock.now() + pause).await;
                Ok(State::Ready)
            }
        }
    }

    async fn list_again(&mut self, next: State) -> Result<State, Failure> {
        match self.list("", "").await {
            Err(failure) if self.may_be_served_again(&failure) => Ok(State::Unserved),
            listed => listed.map(|()| next),
        }
    }

    fn may_be_served_again(&self, failure: &Failure) -> bool {
        failure.is(404) && self.decoder.is_for_stages()
    }

    fn start_watch(&self) -> Watch {
        debug!("watching {} from version {}", self.resource.plural, self.decoder.version);
        Watch {
            started: self.context.clock.now(),
            start_version: self.decoder.version.clone(),
            stream: Stream::open(&self.api, self.watch_call(WATCH_TIME), &self.context),
            pending: Vec::new(),
            replay_ends: Duration::ZERO,
        }
    }

    /// Decides how to go on after a watch. Fails if the watch has failed for good, or for too long.
    fn state_after(&mut self, watch: &Watch, outcome: Result<End, Failure>) -> Result<State, Failure> {
        let has_advanced = self.decoder.version != watch.start_version;
        let has_lasted = outcome.is_ok() && self.context.clock.now() > watch.started + SUSPECT_SILENCE;
        let was_useful = has_advanced || has_lasted;
        if was_useful {
            self.backoff = Backoff::new(self.api.patience.retry_for);
        }

        let plural = &self.resource.plural;
        let pause = if was_useful { Duration::ZERO } else { SHORT_PAUSE };
        match outcome {
            Ok(end) => {
                debug!("restarting the watch on {plural}: {end}");
                Ok(State::Pausing { pause })
            }
            Err(failure) if failure.is(410) => {
                debug!("relisting {plural}: version {} is too old ({})", self.decoder.version, failure.class());
                Ok(State::Expired { pause })
            }
            Err(failure) if self.may_be_served_again(&failure) => {
                debug!("waiting for {plural} to be served again");
                Ok(State::Unserved)
            }
            Err(failure) => {
                self.context.audit.warn(failure.to_string());
                let pause = self.backoff.after(failure.clone())?;
                debug!("restarting the watch on {plural} in {pause:.0?}: it failed ({})", failure.class());
                Ok(State::Pausing { pause })
            }
        }
    }

    /// Applies the watch's events as they arrive.
    async fn read_to_end(&mut self, watch: &mut Watch) -> Result<End, Failure> {
        let clock = self.context.clock;
        let planned_end = watch.started + WATCH_TIME;
        let overdue = planned_end + self.api.patience.request_timeout;

        loop {
            let arrival = tokio::select! {
                biased;
                arrival = watch.stream.next() => arrival,
                () = self.found_hanging() => return Ok(End::Hanging),
                () = clock.sleep_until(overdue) => return Ok(End::Overdue),
            };

            match arrival {
                Some(Arrival::Refused(failure)) => return Err(failure),
                Some(Arrival::Opened { at }) => {
                    let follows_gap = at > self.last_contact + TOLERATED_GAP;
                    if follows_gap {
                        watch.replay_ends = at + REPLAY_TIME;
                    }
                }
                Some(Arrival::Chunk { bytes, at }) => self.take_chunk(watch, &bytes, at)?,
                // A stream that ends before its time may have been dead for a while, so this is no contact.
                None if clock.now() < planned_end => return Ok(End::Early),
                None => {
                    self.last_contact = clock.now();
                    return Ok(End::AsPlanned);
                }
            }
        }
    }

    /// Applies the events that this chunk completes, and keeps the rest of it. Each event ends with a newline.
    fn take_chunk(&mut self, watch: &mut Watch, chunk: &[u8], at: Duration) -> Result<(), Failure> {
        self.last_contact = at;
        let complete_length = memchr::memrchr(b'\n', chunk).map_or(0, |newline| newline + 1);
        let (complete, rest) = chunk.split_at(complete_length);

        if !complete.is_empty() {
            let lines = if watch.pending.is_empty() {
                complete
            } else {
                watch.pending.extend_from_slice(complete);
                &watch.pending
            };

            // The facts before a fault are applied too, since the next watch starts after them.
            let mut facts = Vec::new();
            let decoded = event::decode(lines, &mut self.decoder, &mut facts);
            let timing = if at > watch.replay_ends { Timing::Live } else { Timing::UpperBound };
            self.apply(facts, at, timing);
            decoded.map_err(|fault| fault.into_failure(&self.watch_call(WATCH_TIME)))?;
            watch.pending.clear();
        }

        watch.pending.extend_from_slice(rest);
        if watch.pending.len() > MAX_EVENT_BYTES {
            return Err(Failure::unreadable(&self.watch_call(WATCH_TIME), "an event without end"));
        }
        Ok(())
    }

    /// Completes if a probe shows events that the silent stream has not delivered. Any arrival cancels it.
    async fn found_hanging(&self) {
        loop {
            tokio::time::sleep(SUSPECT_SILENCE).await;

            let mut probe = Stream::open(&self.api, self.watch_call(PROBE_TIME), &self.context);
            let shows_change = tokio::time::timeout(SUSPECT_SILENCE, probe.shows_change()).await;
            if shows_change == Ok(true) {
                tokio::time::sleep(DELIVERY_TIME).await;
                return;
            }
        }
    }

    fn watch_call(&self, time_limit: Duration) -> Call {
        Query::all(&self.resource).watch(&self.decoder.version, time_limit.as_secs())
    }

    fn apply(&self, facts: Vec<Fact>, at: Duration, timing: Timing) {
        let samples = self.tracker.change(|state| {
            let mut samples: u64 = 0;
            for fact in facts {
                samples += state.apply(self.table, fact, at);
            }
            samples
        });

        if timing == Timing::UpperBound {
            self.context.audit.evidence().upper_bounds += samples;
        }
    }
}
