//! What the watchers of one call share: what they watch, and the account of their events.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde_json::Value;

use super::{
    audience::Audience,
    deliveries::{Deliveries, Expected, Mark},
};
use crate::{
    api::{Answer, Key, Resource},
    context::Context,
    metrics::{Cause, MetricId},
    request::Witness,
    state::{RequestId, Tracker},
};

pub(super) struct Fleet {
    pub context: Context,
    pub resource: Resource,
    /// It is empty for all namespaces.
    pub namespace: String,
    pub labels: String,
    pub audience: Audience,
    /// No other lock is taken while this one is held.
    pub deliveries: Mutex<Deliveries>,
    pub metric: MetricId,
    pub has_clocks: AtomicBool,
    /// The watchers only wait for their last events, and time no further write.
    pub is_closing: AtomicBool,
}

impl Fleet {
    /// Moves the clocks that have ended into the metrics.
    pub fn hand_in(&self, tracker: &Tracker, is_last: bool) {
        let ended = self.deliveries.lock().take_ended(self.context.clock.now(), is_last);
        if ended.is_empty() {
            return;
        }

        self.has_clocks.store(true, Ordering::Relaxed);
        tracker.edit(|state| {
            for clocks in ended.iter().flat_map(|clocks| std::iter::repeat_n(clocks, clocks.count)) {
                state.metrics.begin(self.metric, clocks.cause);
                state.metrics.end(self.metric, clocks.cause, clocks.end);
            }
        });
    }
}

impl Witness for Fleet {
    fn covers(&self, resource: &Resource, key: &Key) -> bool {
        // Every version of an API shows the same objects.
        let is_same = resource.plural == self.resource.plural && resource.group() == self.resource.group();
        let is_in_namespace = self.namespace.is_empty() || self.namespace == key.namespace();
        is_same && is_in_namespace && !self.is_closing.load(Ordering::Relaxed)
    }

    fn sent(&self, id: RequestId, key: &Key, cause: Cause) {
        self.deliveries.lock().sent(id, key, cause);
    }

    fn answered(&self, id: RequestId, key: &Key, answer: Option<&Answer>) {
        let body: Value = answer.and_then(|answer| serde_json::from_slice(&answer.body).ok()).unwrap_or_default();
        let mark = match (answer.map_or(0, |answer| answer.version), body["details"]["uid"].as_str()) {
            (0, uid) => uid.map(|uid| Mark::Deletion { uid: uid.to_owned() }),
            (version, _) => Some(Mark::Version(version)),
        };

        // A Status or a Scale does not have the object's labels and fields.
        let expected = match body["kind"] == *self.resource.kind {
            true => Expected::Exactly(self.audience.of(Some(&body))),
            false => Expected::AtLeast(self.audience.of(None)),
        };
        self.deliveries.lock().answered(id, key, mark, expected);
    }
}
