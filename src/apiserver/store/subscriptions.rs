//! Tells a watch that selects one value of a field when there is something for it.
//!
//! With a watch for each node's pods, waking all of them for each write would cost nodes times pods.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use tokio::sync::Notify;

use super::Event;

const NOTHING_UNREAD: u64 = u64::MAX;

/// What one watch shares with its collection. Its version is read and written only under the collection's lock.
pub(in crate::apiserver) struct Subscription {
    path: String,
    value: String,
    /// No event before this version that the watch has yet to read concerns it.
    first_unread: AtomicU64,
    news: Notify,
}

impl Subscription {
    /// Completes once there is something to read, also if that came before this call.
    pub async fn news(&self) {
        self.news.notified().await;
    }

    /// The version after which the watch must read, if it has read up to `version` and the store is at `latest`.
    pub(super) fn skip_from(&self, version: u64, latest: u64) -> u64 {
        let before_first = self.first_unread.load(Ordering::Relaxed).saturating_sub(1);
        version.max(before_first.min(latest))
    }

    pub(super) fn note_all_read(&self) {
        self.first_unread.store(NOTHING_UNREAD, Ordering::Relaxed);
    }
}

/// The subscriptions to one collection, by their field's path and then by its value.
#[derive(Default)]
pub(super) struct Subscriptions(HashMap<String, HashMap<String, Vec<Arc<Subscription>>>>);

impl Subscriptions {
    pub fn add(&mut self, path: &str, value: &str) -> Arc<Subscription> {
        // Any earlier event may concern the new watch.
        let first_unread = AtomicU64::new(0);
        let new = Arc::new(Subscription { path: path.into(), value: value.into(), first_unread, news: Notify::new() });

        self.0.entry(path.into()).or_default().entry(value.into()).or_default().push(new.clone());
        new
    }

    pub fn remove(&mut self, gone: &Arc<Subscription>) {
        let Some(by_value) = self.0.get_mut(&gone.path) else { return };
        let Some(subscriptions) = by_value.get_mut(&gone.value) else { return };

        subscriptions.retain(|other| !Arc::ptr_eq(other, gone));
        if subscriptions.is_empty() {
            by_value.remove(&gone.value);
        }
    }

    /// An event concerns those who select the object as it is, and those who selected it as it was.
    pub fn tell_of(&self, event: &Event) {
        for (path, by_value) in &self.0 {
            let states = event.previous.iter().chain([&event.object]);
            for subscription in states.filter_map(|state| by_value.get(state.field(path))).flatten() {
                subscription.first_unread.fetch_min(event.object.version, Ordering::Relaxed);
                subscription.news.notify_one();
            }
        }
    }

    pub fn wake_all(&self) {
        for subscription in self.0.values().flat_map(HashMap::values).flatten() {
            subscription.news.notify_one();
        }
    }
}
