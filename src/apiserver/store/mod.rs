//! The objects of one resource, and a bounded history of their changes.
//!
//! Objects are kept as the bytes that clients get. Watchers read the history at their own pace,
//! so a writer never waits for one. Each collection has one lock, which no method holds when it returns.
//! The store knows nothing of kinds or requests.

mod object;
mod stored;
mod subscriptions;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Bound,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use object::index_of;
pub(super) use object::{Object, key_of};
use parking_lot::Mutex;
use stored::Packer;
pub(super) use stored::Stored;
pub(super) use subscriptions::Subscription;
use subscriptions::Subscriptions;
use tokio::{
    sync::{Notify, futures::Notified},
    time::Instant,
};

use super::json::Value;

/// The most that one collection's history holds, in bytes of JSON.
const HISTORY_BYTES: usize = 96 << 20;
/// The history keeps an event for as long as kube-apiserver's watch cache does.
const HISTORY_AGE: Duration = Duration::from_secs(75);
const USUAL_UNREAD_EVENTS: usize = 8;
/// A collection with more objects than this packs those that have stopped changing.
const MOST_UNPACKED_OBJECTS: usize = 20_000;
/// An object counts as such once it has stayed as it is during this many events.
const EVENTS_BEFORE_PACKING: usize = 4096;

/// The latest resourceVersion, which counts every write to any collection.
pub(super) type Revision = Arc<AtomicU64>;

/// What a swap does with the value that it is given.
#[derive(Clone, Copy)]
pub(super) enum Swap {
    /// The value is the object's next version.
    Put { fits_generation: Option<i64> },
    /// The same, for a value that differs from the stored one only in the marks of a deletion in its metadata.
    Mark,
    /// The object goes, and the value is its last state.
    Delete,
}

/// One change to one object.
#[derive(Clone)]
pub(super) struct Event {
    /// The new state. For a deletion, it is the object's last state.
    pub object: Arc<Object>,
    pub previous: Option<Arc<Object>>,
    pub is_deletion: bool,
    at: Instant,
}

impl Event {
    fn bytes(&self) -> usize {
        let previous_bytes = self.previous.as_ref().map_or(0, |previous| previous.json.len());
        self.object.json.len() + previous_bytes
    }
}

/// The history no longer reaches back to the version that was asked for.
#[derive(Debug)]
pub(super) struct Expired;

/// The part of a collection that a list asks for.
pub(super) struct Page<'a> {
    /// Only keys that start with this are listed.
    pub prefix: &'a str,
    /// Only keys that sort after this are listed.
    pub after: &'a str,
    /// The version as of which to list, or `None` for the present.
    pub version: Option<u64>,
    pub limit: usize,
}

/// Objects in the order of their keys, as they were at `version`.
pub(super) struct Listing {
    pub objects: Vec<Arc<Object>>,
    pub version: u64,
}

/// A stretch of a collection's history.
pub(super) struct Changes {
    pub events: Vec<Event>,
    /// The version up to which the events are complete.
    pub reached: u64,
}

#[derive(Default)]
struct Contents {
    objects: BTreeMap<Arc<str>, Arc<Object>>,
    /// The events in the order of their versions.
    history: VecDeque<Event>,
    history_bytes: usize,
    /// Events up to this version are forgotten.
    forgotten: u64,
    subscriptions: Subscriptions,
    packer: Packer,
    /// The keys and versions of the last writes, oldest first, while the collection is large.
    unpacked: VecDeque<(Arc<str>, u64)>,
    is_closed: bool,
    /// The generation of a custom resource's definition.
    generation: i64,
}

impl Contents {
    fn record(&mut self, event: Event) {
        self.subscriptions.tell_of(&event);
        self.pack_one(&event);
        self.history_bytes += event.bytes();
        self.history.push_back(event);

        while self.history_bytes > HISTORY_BYTES {
            self.forget_oldest();
        }
    }

    /// Each write packs at most one object, so that none holds the lock for long.
    fn pack_one(&mut self, event: &Event) {
        if self.objects.len() <= MOST_UNPACKED_OBJECTS {
            return;
        }

        self.unpacked.push_back((event.object.key.clone(), event.object.version));
        if self.unpacked.len() > EVENTS_BEFORE_PACKING
            && let Some((key, version)) = self.unpacked.pop_front()
            && let Some(object) = self.objects.get_mut(&key).filter(|object| object.version == version)
            && let Some(packed) = self.packer.pack(&object.json)
        {
            *object = Arc::new(object.with_json(packed));
        }
    }

    fn forget_oldest(&mut self) {
        let oldest = self.history.pop_front().expect("only a history with an event is too large or too old");
        self.history_bytes -= oldest.bytes();
        self.forgotten = oldest.object.version;
    }

    fn events_after(&self, version: u64) -> Result<impl DoubleEndedIterator<Item = &Event>, Expired> {
        if version < self.forgotten {
            return Err(Expired);
        }

        // Most readers are a few events behind, and a search of the whole history would touch cold memory.
        let is_read = |event: &Event| event.object.version <= version;
        let first = match self.history.iter().rev().take(USUAL_UNREAD_EVENTS).position(is_read) {
            Some(unread) => self.history.len() - unread,
            None => self.history.partition_point(is_read),
        };
        Ok(self.history.range(first..))
    }
}

pub(super) struct Collection {
    revision: Revision,
    /// The dotted paths that a field selector may name.
    pub fields: Vec<String>,
    contents: Mutex<Contents>,
    changes: Notify,
}

impl Collection {
    pub fn new(revision: Revision, fields: Vec<String>) -> Self {
        Self { revision, fields, contents: Mutex::default(), changes: Notify::new() }
    }

    pub fn get(&self, key: &str) -> Option<Arc<Object>> {
        self.contents.lock().objects.get(key).cloned()
    }

    /// Stores `value`, or deletes with it as the last state. Gives `None` if the object is no longer `expected`.
    pub fn swap(
        &self,
        key: &str,
        expected: Option<&Arc<Object>>,
        value: &mut Value,
        swap: Swap,
    ) -> Option<Arc<Object>> {
        let is_deletion = matches!(swap, Swap::Delete);
        let fits_generation = match swap {
            Swap::Put { fits_generation } => fits_generation,
            Swap::Mark | Swap::Delete => expected.and_then(|expected| expected.json.fits_generation),
        };

        let index = match (swap, expected) {
            (Swap::Mark | Swap::Delete, Some(expected)) => expected.index.clone(),
            _ => index_of(value, &self.fields).into(),
        };

        let mut contents = self.contents.lock();
        let current_version = contents.objects.get(key).map(|current| current.version);
        if current_version != expected.map(|expected| expected.version) {
            return None;
        }

        // The version is drawn under the lock, so that a collection's history is in version order.
        let version = self.revision.fetch_add(1, Ordering::Relaxed) + 1;
        let key = match expected {
            Some(expected) => expected.key.clone(),
            None => key.into(),
        };
        let object = Arc::new(Object::new(key.clone(), version, value, index, fits_generation));

        let previous =
            if is_deletion { contents.objects.remove(&key) } else { contents.objects.insert(key, object.clone()) };
        contents.record(Event { object: object.clone(), previous, is_deletion, at: Instant::now() });
        drop(contents);

        self.changes.notify_waiters();
        Some(object)
    }

    /// The objects of a page that `keep` takes. For an earlier version, the history undoes the changes since then.
    pub fn list(&self, page: &Page<'_>, keep: impl Fn(&Object) -> bool) -> Result<Listing, Expired> {
        let Page { prefix, after, limit, .. } = *page;
        let contents = self.contents.lock();
        let version = page.version.unwrap_or_else(|| self.revision.load(Ordering::Relaxed));

        // Going from the newest event to the oldest leaves each changed key with its state at `version`.
        let mut earlier: BTreeMap<&str, Option<&Arc<Object>>> = BTreeMap::new();
        for event in contents.events_after(version)?.rev() {
            let key = &*event.object.key;
            if key > after && key.starts_with(prefix) {
                earlier.insert(key, event.previous.as_ref());
            }
        }

        let start = if prefix > after { Bound::Included(prefix) } else { Bound::Excluded(after) };
        let from_start = contents.objects.range::<str, _>((start, Bound::Unbounded));
        let current = from_start.take_while(|(key, _)| key.starts_with(prefix)).map(|(_, object)| object);
        let unchanged = current.filter(|object| !earlier.contains_key(&*object.key));
        let restored = earlier.values().flatten();

        let mut objects: Vec<&Arc<Object>> = unchanged.filter(|object| keep(object)).take(limit).collect();
        objects.extend(restored.filter(|object| keep(object)).take(limit));
        objects.sort_by_key(|object| &object.key);

        Ok(Listing { objects: objects.into_iter().take(limit).cloned().collect(), version })
    }

    /// All present objects that `keep` takes, of those whose keys start with `prefix`.
    pub fn select(&self, prefix: &str, keep: impl Fn(&Object) -> bool) -> Listing {
        let everything = Page { prefix, after: "", version: None, limit: usize::MAX };
        self.list(&everything, keep).expect("the present cannot have expired")
    }

    /// The latest version, from which a watch sees only what is still to come.
    pub fn version(&self) -> u64 {
        // A write draws its version under the lock, so none with an earlier one is still on its way.
        let _contents = self.contents.lock();
        self.revision.load(Ordering::Relaxed)
    }

    /// Up to `limit` events after `version`.
    pub fn events_after(&self, version: u64, limit: usize) -> Result<Changes, Expired> {
        self.events_for(None, version, limit)
    }

    /// The same, but it may skip events that do not concern the subscription, even if they are forgotten.
    pub fn events_for(
        &self,
        subscription: Option<&Subscription>,
        version: u64,
        limit: usize,
    ) -> Result<Changes, Expired> {
        let contents = self.contents.lock();
        let latest = self.revision.load(Ordering::Relaxed);
        let version = subscription.map_or(version, |subscription| subscription.skip_from(version, latest));

        let events: Vec<Event> = contents.events_after(version)?.take(limit).cloned().collect();
        if events.is_empty() && contents.is_closed {
            return Err(Expired);
        }

        if let Some(last) = events.last().filter(|_| events.len() == limit) {
            return Ok(Changes { reached: last.object.version, events });
        }
        if let Some(subscription) = subscription {
            subscription.note_all_read();
        }
        Ok(Changes { events, reached: latest.max(version) })
    }

    /// Subscribes to the objects that have this value in a selectable field. The caller must unsubscribe.
    pub fn subscribe(&self, path: &str, value: &str) -> Arc<Subscription> {
        self.contents.lock().subscriptions.add(path, value)
    }

    pub fn unsubscribe(&self, subscription: &Arc<Subscription>) {
        self.contents.lock().subscriptions.remove(subscription);
    }

    /// Completes at the first change after this call.
    pub fn changed(&self) -> Notified<'_> {
        self.changes.notified()
    }

    /// Ends the watches of a resource that is no longer served, once they have read the last event.
    pub fn close(&self) {
        self.contents.lock().is_closed = true;
        self.wake_all();
    }

    pub fn generation(&self) -> i64 {
        self.contents.lock().generation
    }

    /// Wakes the watches, so that those of an earlier generation end.
    pub fn set_generation(&self, generation: i64) {
        self.contents.lock().generation = generation;
        self.wake_all();
    }

    fn wake_all(&self) {
        self.contents.lock().subscriptions.wake_all();
        self.changes.notify_waiters();
    }

    pub fn forget_old_events(&self) {
        let mut contents = self.contents.lock();
        while contents.history.front().is_some_and(|oldest| oldest.at.elapsed() > HISTORY_AGE) {
            contents.forget_oldest();
        }

        let length = contents.history.len();
        contents.history.shrink_to(2 * length);
    }
}
