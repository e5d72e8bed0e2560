//! One watcher: a watch that is opened again whenever it ends. It runs on the `reading` thread.

use std::{borrow::Cow, convert::Infallible, sync::Arc, time::Duration};

use http_body_util::BodyExt;
use serde::Deserialize;
use tracing::debug;

use super::{deliveries::Arrival, fleet::Fleet};
use crate::api::{Api, Backoff, Body, Call, Failure, Key, Query};

const WATCH_SECONDS: u64 = 3600;
/// The pause after a watch that brought nothing, which prevents a busy loop.
const SHORT_PAUSE: Duration = Duration::from_millis(50);
const MAX_EVENT_BYTES: usize = 32 << 20;

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    #[serde(borrow)]
    object: Object<'a>,
}

#[derive(Deserialize)]
struct Object<'a> {
    #[serde(borrow, default)]
    metadata: Identity<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity<'a> {
    #[serde(borrow)]
    namespace: Cow<'a, str>,
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    uid: Cow<'a, str>,
    #[serde(borrow)]
    resource_version: Cow<'a, str>,
}

pub(super) struct Watcher {
    pub fleet: Arc<Fleet>,
    pub index: usize,
    pub api: Api,
    pub fields: String,
    /// The version after which the next watch starts.
    pub version: String,
}

impl Watcher {
    /// Returns once the server has accepted the watch.
    pub async fn open(&self) -> Result<Body, Failure> {
        let mut backoff = Backoff::new(self.api.patience.retry_for);
        loop {
            match self.api.stream(&self.call()).await {
                Ok(body) => return Ok(body),
                Err(failure) => tokio::time::sleep(backoff.after(failure)?).await,
            }
            self.fleet.context.audit.evidence().retries += 1;
        }
    }

    /// Takes the events of this watch and of those that follow it. Returns only when it cannot go on.
    pub async fn follow(mut self, first: Body) -> Result<Infallible, Failure> {
        let mut opened = Ok(first);
        let mut backoff = Backoff::new(self.api.patience.retry_for);

        loop {
            let version_before = self.version.clone();
            let outcome = match opened {
                Ok(body) => self.read_to_end(body).await,
                Err(failure) => Err(failure),
            };

            let has_advanced = self.version != version_before;
            if has_advanced || outcome.is_ok() {
                backoff = Backoff::new(self.api.patience.retry_for);
            }
            let pause = match outcome {
                Ok(()) if has_advanced => Duration::ZERO,
                Ok(()) => SHORT_PAUSE,
                Err(failure) if failure.is(410) => self.skip_to_present().await.map(|()| SHORT_PAUSE)?,
                Err(failure) => backoff.after(failure)?,
            };

            debug!("watcher {} of {} resumes in {pause:.0?}", self.index, self.fleet.resource.plural);
            tokio::time::sleep(pause).await;
            opened = self.api.stream(&self.call()).await;
            self.fleet.context.audit.evidence().watcher_restarts += u64::from(opened.is_ok());
        }
    }

    fn call(&self) -> Call {
        let Fleet { resource, namespace, labels, .. } = &*self.fleet;
        Query { resource, namespace, labels, fields: &self.fields }.watch(&self.version, WATCH_SECONDS)
    }

    /// The server no longer has the events after the watcher's version.
    async fn skip_to_present(&mut self) -> Result<(), Failure> {
        let Fleet { resource, namespace, context, deliveries, .. } = &*self.fleet;
        self.version = self.api.present_version(resource, namespace).await?;

        deliveries.lock().skipped(self.index, self.version.parse().unwrap_or_default(), context.clock.now());
        Ok(())
    }

    /// A broken watch ends like any other, since resuming loses nothing.
    async fn read_to_end(&mut self, mut body: Body) -> Result<(), Failure> {
        let mut pending = Vec::new();
        while let Some(Ok(frame)) = body.frame().await {
            let Some(piece) = frame.data_ref() else { continue };
            let at = self.fleet.context.clock.now();

            let mut rest = &piece[..];
            let mut events = 0;
            while let Some(end) = memchr::memchr(b'\n', rest) {
                pending.extend_from_slice(&rest[..end]);
                events += u64::from(self.take(&std::mem::take(&mut pending), at)?);
                rest = &rest[end + 1..];
            }
            pending.extend_from_slice(rest);
            if pending.len() > MAX_EVENT_BYTES {
                return Err(Failure::unreadable(&self.call(), "an event without end"));
            }

            let mut evidence = self.fleet.context.audit.evidence();
            evidence.read_bytes += piece.len() as u64;
            evidence.watcher_events += events;
        }
        Ok(())
    }

    /// Says whether the line was about an object.
    fn take(&mut self, line: &[u8], at: Duration) -> Result<bool, Failure> {
        let event = serde_json::from_slice(line).map_err(|error| Failure::unreadable_because(&self.call(), error));
        let Event { r#type, object } = event?;
        if r#type == "ERROR" {
            return Err(self.reported_failure(line));
        }

        let Identity { namespace, name, uid, resource_version } = object.metadata;
        self.version.replace_range(.., &resource_version);
        if r#type == "BOOKMARK" {
            return Ok(false);
        }

        let deleted = (r#type == "DELETED").then(|| uid.into_owned());
        let arrival = Arrival { version: resource_version.parse().unwrap_or_default(), deleted, at };
        let key = Key::new(&namespace, &name);
        self.fleet.deliveries.lock().arrived(self.index, &key, arrival);
        Ok(true)
    }

    fn reported_failure(&self, line: &[u8]) -> Failure {
        let event: serde_json::Value = serde_json::from_slice(line).unwrap_or_default();
        let status = &event["object"];

        let code = status["code"].as_u64().and_then(|code| code.try_into().ok());
        Failure::from_status(&self.call(), code.unwrap_or(500), status.to_string().as_bytes())
    }
}
