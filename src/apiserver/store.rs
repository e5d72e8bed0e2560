//! The objects of one resource, and a bounded history of their changes.
//!
//! Objects are kept as the bytes that clients get. Watchers read the history at their own pace,
//! so a writer never waits for one.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Bound,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::{Notify, futures::Notified},
    time::Instant,
};

use super::json::Lenient;

const USUAL_OBJECT_BYTES: usize = 8 << 10;
const HISTORY_BYTES: usize = 96 << 20;
/// As long as kube-apiserver's watch cache keeps an event.
const HISTORY_AGE: Duration = Duration::from_secs(75);

/// Counts every write to any collection.
pub(super) type Revision = Arc<AtomicU64>;

pub(super) struct Object {
    /// `namespace/name`, with an empty namespace for a cluster-scoped object. Lists are in this order.
    pub key: Arc<str>,
    pub version: u64,
    pub json: Bytes,
    pub is_terminating: bool,
    /// `key=value` lines: the labels, an empty line, then the selectable fields.
    index: Box<str>,
}

pub(super) fn key_of(namespace: &str, name: &str) -> String {
    [namespace, "/", name].concat()
}

fn lookup<'a>(mut lines: impl Iterator<Item = &'a str>, key: &str) -> Option<&'a str> {
    lines.find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
}

impl Object {
    fn new(key: Arc<str>, version: u64, value: &mut Value, fields: &[String]) -> Self {
        value.child("metadata").set("resourceVersion", version.to_string());
        let mut index = String::new();
        value["metadata"]["labels"].entries().for_each(|(key, value)| index.extend([key, "=", value.text(), "\n"]));
        for field in fields {
            match value.at(field) {
                Value::Null => {}
                Value::String(text) => index.extend(["\n", field, "=", &text.replace('\n', " ")]),
                other => index.extend(["\n", field, "=", &other.to_string()]),
            }
        }
        let mut json = Vec::with_capacity(USUAL_OBJECT_BYTES);
        _ = serde_json::to_writer(&mut json, value);
        Self {
            key,
            version,
            json: Bytes::copy_from_slice(&json),
            is_terminating: value["metadata"]["deletionTimestamp"].is_string(),
            index: index.into(),
        }
    }

    pub fn value(&self) -> Value {
        serde_json::from_slice(&self.json).unwrap_or_default()
    }

    pub fn namespace_and_name(&self) -> (&str, &str) {
        self.key.split_once('/').unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        lookup(self.index.split('\n').take_while(|line| !line.is_empty()), key)
    }

    pub fn field(&self, path: &str) -> &str {
        match path {
            "metadata.namespace" => self.namespace_and_name().0,
            "metadata.name" => self.namespace_and_name().1,
            _ => lookup(self.index.split('\n').skip_while(|line| !line.is_empty()), path).unwrap_or_default(),
        }
    }
}

#[derive(Clone)]
pub(super) struct Event {
    /// For a deletion, the object's last state.
    pub object: Arc<Object>,
    pub previous: Option<Arc<Object>>,
    pub is_deletion: bool,
    at: Instant,
}

impl Event {
    fn bytes(&self) -> usize {
        self.object.json.len() + self.previous.as_ref().map_or(0, |previous| previous.json.len())
    }
}

/// The history no longer reaches back that far.
pub(super) struct Expired;

#[derive(Default)]
struct Contents {
    objects: BTreeMap<Arc<str>, Arc<Object>>,
    history: VecDeque<Event>,
    history_bytes: usize,
    /// Events up to this version are forgotten.
    forgotten: u64,
    is_closed: bool,
}

impl Contents {
    fn forget_while(&mut self, condition: impl Fn(&Self, &Event) -> bool) {
        while self.history.front().is_some_and(|oldest| condition(self, oldest))
            && let Some(oldest) = self.history.pop_front()
        {
            self.history_bytes -= oldest.bytes();
            self.forgotten = oldest.object.version;
        }
    }

    fn after(&self, version: u64) -> Result<impl DoubleEndedIterator<Item = &Event>, Expired> {
        if version < self.forgotten {
            return Err(Expired);
        }
        Ok(self.history.range(self.history.partition_point(|event| event.object.version <= version)..))
    }
}

pub(super) struct Collection {
    revision: Revision,
    /// Dotted paths that a field selector may name.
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

    /// Stores `value`, or deletes with it as the last state, if the object is still `expected`.
    pub fn swap(
        &self,
        key: &str,
        expected: Option<&Arc<Object>>,
        value: &mut Value,
        is_deletion: bool,
    ) -> Option<Arc<Object>> {
        let mut contents = self.contents.lock();
        if contents.objects.get(key).map(|current| current.version) != expected.map(|expected| expected.version) {
            return None;
        }
        // Drawn under the lock, so that a collection's history is in version order.
        let version = self.revision.fetch_add(1, Ordering::Relaxed) + 1;
        let key = expected.map_or_else(|| key.into(), |expected| expected.key.clone());
        let object = Arc::new(Object::new(key.clone(), version, value, &self.fields));
        let previous =
            if is_deletion { contents.objects.remove(&key) } else { contents.objects.insert(key, object.clone()) };
        let event = Event { object: object.clone(), previous, is_deletion, at: Instant::now() };
        contents.history_bytes += event.bytes();
        contents.history.push_back(event);
        contents.forget_while(|contents, _| contents.history_bytes > HISTORY_BYTES);
        drop(contents);
        self.changes.notify_waiters();
        Some(object)
    }

    /// Up to `limit` objects that `keep` takes, with keys after `after` that start with `prefix`, and their version.
    ///
    /// For an earlier `version`, the changes since then are undone from the history.
    pub fn list(
        &self,
        prefix: &str,
        after: &str,
        version: Option<u64>,
        limit: usize,
        keep: impl Fn(&Object) -> bool,
    ) -> Result<(Vec<Arc<Object>>, u64), Expired> {
        let contents = self.contents.lock();
        let version = version.unwrap_or_else(|| self.revision.load(Ordering::Relaxed));
        let is_in_range = |key: &str| key > after && key.starts_with(prefix);
        let changed = contents.after(version)?.rev().filter(|event| is_in_range(&event.object.key));
        let earlier: BTreeMap<&str, Option<&Arc<Object>>> =
            changed.map(|event| (&*event.object.key, event.previous.as_ref())).collect();
        let current = contents.objects.range::<str, _>((Bound::Excluded(after.max(prefix)), Bound::Unbounded));
        let unchanged =
            current.take_while(|(key, _)| key.starts_with(prefix)).filter(|(key, _)| !earlier.contains_key(&***key));
        let mut objects: Vec<_> =
            unchanged.map(|(_, object)| object).filter(|object| keep(object)).take(limit).collect();
        objects.extend(earlier.values().flatten().filter(|object| keep(object)).take(limit));
        objects.sort_by_key(|object| &object.key);
        Ok((objects.into_iter().take(limit).cloned().collect(), version))
    }

    pub fn all(&self, prefix: &str, keep: impl Fn(&Object) -> bool) -> (Vec<Arc<Object>>, u64) {
        // The present cannot have expired.
        self.list(prefix, "", None, usize::MAX, keep).unwrap_or_default()
    }

    /// Up to `limit` events after `version`, and the version up to which they are complete.
    pub fn events_after(&self, version: u64, limit: usize) -> Result<(Vec<Event>, u64), Expired> {
        let contents = self.contents.lock();
        let events: Vec<Event> = contents.after(version)?.take(limit).cloned().collect();
        if events.is_empty() && contents.is_closed {
            return Err(Expired);
        }
        let reached = match events.last() {
            Some(last) if events.len() == limit => last.object.version,
            _ => self.revision.load(Ordering::Relaxed).max(version),
        };
        Ok((events, reached))
    }

    /// Completes at the first change after this call.
    pub fn changed(&self) -> Notified<'_> {
        self.changes.notified()
    }

    /// The resource is no longer served, so its watches end.
    pub fn close(&self) {
        self.contents.lock().is_closed = true;
        self.changes.notify_waiters();
    }

    pub fn forget_old_events(&self) {
        let mut contents = self.contents.lock();
        contents.forget_while(|_, oldest| oldest.at.elapsed() > HISTORY_AGE);
        let length = contents.history.len();
        contents.history.shrink_to(2 * length);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn put(collection: &Collection, key: &str, filler: &str) -> Arc<Object> {
        collection.swap(key, collection.get(key).as_ref(), &mut json!({"data": filler}), false).unwrap()
    }

    #[test]
    fn a_stale_write_is_refused() {
        let collection = Collection::new(Revision::default(), Vec::new());
        let first = put(&collection, "/a", "");
        put(&collection, "/a", "");
        assert!(collection.swap("/a", Some(&first), &mut json!({}), false).is_none());
        assert!(collection.swap("/a", None, &mut json!({}), false).is_none());
    }

    #[test]
    fn a_list_can_show_the_past() {
        let collection = Collection::new(Revision::default(), Vec::new());
        let [_, b, _, _] = ["n/a", "n/b", "n/c", "o/a"].map(|key| put(&collection, key, "old"));
        collection.swap("n/b", Some(&b), &mut json!({}), true).unwrap();
        for key in ["n/c", "n/c", "n/d"] {
            put(&collection, key, "new");
        }
        let (objects, _) = collection.list("n/", "n/a", Some(4), 9, |_| true).ok().unwrap();
        assert_eq!(
            objects.iter().map(|object| (&*object.key, object.version)).collect::<Vec<_>>(),
            [("n/b", 2), ("n/c", 3)]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn history_is_bounded_in_age_and_frees_deleted_objects() {
        let collection = Collection::new(Revision::default(), Vec::new());
        let object = put(&collection, "/a", "");
        collection.swap("/a", Some(&object), &mut json!({}), true).unwrap();
        let object = Arc::downgrade(&{ object });
        collection.forget_old_events();
        assert_eq!(collection.events_after(0, 9).ok().unwrap().0.len(), 2);
        tokio::time::advance(HISTORY_AGE * 2).await;
        collection.forget_old_events();
        assert!(collection.events_after(1, 9).is_err() && collection.events_after(2, 9).is_ok());
        assert!(object.upgrade().is_none());
    }

    #[test]
    fn history_is_bounded_in_size() {
        let collection = Collection::new(Revision::default(), Vec::new());
        let megabyte = "x".repeat(1 << 20);
        for _ in 0..=HISTORY_BYTES >> 21 {
            put(&collection, "/a", &megabyte);
        }
        assert!(collection.events_after(0, 1).is_err());
        assert!(collection.contents.lock().history_bytes <= HISTORY_BYTES);
    }
}
