//! Keeps one resource's table in step with the cluster: list, watch, resume, and list again if need be.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    decode::{Decoder, Predicates},
    stream::{Arrival, Stream},
};
use crate::{
    api::{Api, Backoff, Call, Failure, Query, Resource},
    context::Context,
    state::{Fact, TableId, Tracker},
};

const WATCH_SECONDS: u64 = 300;
/// A stream that is silent for this long is checked against a second one.
const SUSPECT_SILENCE: Duration = Duration::from_secs(5);
/// Events that were held up for longer than this give only upper bounds.
const TOLERATED_GAP: Duration = Duration::from_millis(100);
/// After a gap, what arrives this soon is taken to be a replay of it.
const REPLAY_TIME: Duration = Duration::from_millis(250);
const MAX_EVENT_BYTES: usize = 32 << 20;

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

pub(super) struct Reflector {
    api: Api,
    context: Context,
    tracker: Arc<Tracker>,
    resource: Resource,
    pub table: TableId,
    decoder: Decoder,
    /// When the last stream was last known to work.
    in_touch: Duration,
}

impl Reflector {
    pub fn new(api: Api, context: Context, tracker: Arc<Tracker>, resource: Resource, predicates: Predicates) -> Self {
        let table = tracker.edit(|state| state.table(&resource));
        let decoder = Decoder::new(resource.clone(), predicates);
        Self { api, context, tracker, resource, table, decoder, in_touch: Duration::ZERO }
    }

    pub async fn list(&mut self, namespace: &str, labels: &str) -> Result<(), Failure> {
        let since = self.context.clock.now();
        let query = Query { resource: &self.resource, namespace, labels };
        let crate::api::Listed { items: objects, version } =
            self.api.list(query, |json| self.decoder.object(json)).await?;
        self.decoder.version = version;
        self.in_touch = self.context.clock.now();
        self.apply(vec![Fact::Listed { objects, since }], self.in_touch, false);
        Ok(())
    }

    pub async fn reread(&mut self) -> Result<(), Failure> {
        let objects = self.api.list(Query::all(&self.resource), |json| self.decoder.object(json)).await?.items;
        self.apply(objects.into_iter().map(Fact::Reread).collect(), self.context.clock.now(), true);
        Ok(())
    }

    /// Returns only when it cannot go on.
    pub async fn follow(mut self) -> Failure {
        let mut backoff = Backoff::new(self.api.patience.retry_for);
        loop {
            let (started, version) = (self.context.clock.now(), self.decoder.version.clone());
            let outcome = self.watch().await;
            let was_useful = self.decoder.version != version
                || outcome.is_ok() && self.context.clock.now() > started + SUSPECT_SILENCE;
            if was_useful {
                backoff = Backoff::new(self.api.patience.retry_for);
            }
            let pause = match outcome {
                Ok(()) if was_useful => Ok(Duration::ZERO),
                Ok(()) => Ok(TOLERATED_GAP / 2),
                Err(failure) if failure.is(410) => {
                    self.context.audit.evidence().relists += 1;
                    self.list("", "").await.map(|()| if was_useful { Duration::ZERO } else { TOLERATED_GAP / 2 })
                }
                Err(failure) => {
                    self.context.audit.warn(failure.to_string());
                    backoff.after(failure)
                }
            };
            match pause {
                Ok(pause) => self.context.clock.sleep_until(self.context.clock.now() + pause).await,
                Err(failure) => return failure,
            }
        }
    }

    fn call(&self, seconds: u64) -> Call {
        Query::all(&self.resource).watch(&self.decoder.version, seconds)
    }

    /// One stream, to its end.
    async fn watch(&mut self) -> Result<(), Failure> {
        let clock = self.context.clock;
        let planned_end = clock.now() + Duration::from_secs(WATCH_SECONDS);
        let overdue = planned_end + self.api.patience.request_timeout;
        let mut stream = Stream::open(&self.api, self.call(WATCH_SECONDS), &self.context);
        let (mut pending, mut replay_ends) = (Vec::new(), Duration::ZERO);
        loop {
            let arrival = tokio::select! {
                biased;
                arrival = stream.next() => arrival,
                () = self.found_hanging() => return Ok(()),
                () = clock.sleep_until(overdue) => return Ok(()),
            };
            match arrival {
                // One that ends before its time may have been dead for a while.
                None if clock.now() < planned_end => return Ok(()),
                None => {
                    self.in_touch = clock.now();
                    return Ok(());
                }
                Some(Arrival::Refused(failure)) => return Err(failure),
                Some(Arrival::Opened(at)) if at > self.in_touch + TOLERATED_GAP => replay_ends = at + REPLAY_TIME,
                Some(Arrival::Opened(_)) => {}
                Some(Arrival::Bytes(bytes, at)) => {
                    self.in_touch = at;
                    pending.extend_from_slice(&bytes);
                    let whole = memchr::memrchr(b'\n', &bytes).map_or(0, |last| pending.len() - bytes.len() + last + 1);
                    let mut facts = Vec::new();
                    let decoded = self.decode(&pending[..whole], &mut facts);
                    self.apply(facts, at, at > replay_ends);
                    decoded?;
                    pending.drain(..whole);
                    if pending.len() > MAX_EVENT_BYTES {
                        return Err(Failure::unreadable(&self.call(0), "an event without end"));
                    }
                }
            }
        }
    }

    /// Completes if a second stream shows events that the first, silent one has not delivered.
    async fn found_hanging(&self) {
        loop {
            tokio::time::sleep(SUSPECT_SILENCE).await;
            let mut second = Stream::open(&self.api, self.call(1), &self.context);
            let has_news = async {
                while let Some(arrival) = second.next().await {
                    let is_change = |bytes: &[u8]| {
                        ["ADDED", "MODIFIED", "DELETED"]
                            .iter()
                            .any(|word| memchr::memmem::find(bytes, word.as_bytes()).is_some())
                    };
                    if matches!(&arrival, Arrival::Bytes(bytes, _) if is_change(bytes)) {
                        return true;
                    }
                }
                false
            };
            if tokio::time::timeout(SUSPECT_SILENCE, has_news).await == Ok(true) {
                // The first stream may be about to deliver the same event.
                return tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }

    fn decode(&mut self, lines: &[u8], facts: &mut Vec<Fact>) -> Result<(), Failure> {
        for event in serde_json::Deserializer::from_slice(lines).into_iter::<Event<'_>>() {
            let event = event.map_err(|error| Failure::unreadable_because(&self.call(0), error))?;
            if event.r#type == "ERROR" {
                let status: serde_json::Value = serde_json::from_str(event.object.get()).unwrap_or_default();
                let code = status["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500);
                return Err(Failure::from_status(&self.call(0), code, event.object.get().as_bytes()));
            }
            let object = match event.r#type {
                "BOOKMARK" => self.decoder.bookmark(event.object.get()).map(|()| None),
                _ => self.decoder.object(event.object.get()).map(Some),
            };
            let object = object.map_err(|error| Failure::unreadable_because(&self.call(0), error))?;
            facts.extend(object.map(if event.r#type == "DELETED" { Fact::Deleted } else { Fact::Seen }));
        }
        Ok(())
    }

    fn apply(&self, facts: Vec<Fact>, at: Duration, is_live: bool) {
        let samples: u64 =
            self.tracker.change(|state| facts.into_iter().map(|fact| state.apply(self.table, fact, at)).sum());
        if !is_live {
            self.context.audit.evidence().upper_bounds += samples;
        }
    }
}
