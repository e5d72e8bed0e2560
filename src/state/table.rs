//! The objects of one resource, indexed by group.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use super::{GroupHistory, record::Record};
use crate::api::{Key, Resource};

/// A group's namespace and name, in the form of an object's.
pub(crate) type GroupKey = Key;

#[derive(Default)]
pub(super) struct Group {
    pub members: BTreeSet<Key>,
    /// Former members that the run removed and that are not gone yet.
    pub removed: BTreeSet<Key>,
}

/// Keys that changed, each once however often it did, so that a reader can fall behind and lose nothing.
#[derive(Default)]
pub(crate) struct Dirty {
    order: VecDeque<(Key, Duration)>,
    queued: HashSet<Key>,
}

impl Dirty {
    pub fn mark(&mut self, key: &Key, since: Duration) {
        if self.queued.insert(key.clone()) {
            self.order.push_back((key.clone(), since));
        }
    }

    /// Since when the first key has waited.
    pub fn oldest(&self) -> Option<Duration> {
        self.order.front().map(|(_, since)| *since)
    }

    /// The key that has waited longest, and since when.
    pub fn take(&mut self) -> Option<(Key, Duration)> {
        self.order.pop_front().inspect(|(key, _)| _ = self.queued.remove(key))
    }
}

pub(super) struct Table {
    pub resource: Resource,
    /// Boxed, since up to half of a map's places are empty, and it holds two copies while it grows.
    pub records: HashMap<Key, Box<Record>>,
    pub groups: HashMap<GroupKey, Group>,
    pub histories: HashMap<GroupKey, GroupHistory>,
    /// Kept only once someone reads it.
    pub dirty: Option<Dirty>,
    /// Of any object that was seen.
    pub newest_version: u64,
    /// How many objects the watch shows.
    pub existing: usize,
    /// How many updates the watch has yet to show.
    pub unseen_updates: usize,
    /// When the watch last showed a change.
    pub last_change: Duration,
}

impl Table {
    pub fn new(resource: Resource) -> Self {
        Self {
            resource,
            records: HashMap::new(),
            groups: HashMap::new(),
            histories: HashMap::new(),
            dirty: None,
            newest_version: 0,
            existing: 0,
            unseen_updates: 0,
            last_change: Duration::ZERO,
        }
    }

    /// The one way to change a record, so that the index always agrees with it.
    pub fn update<T>(&mut self, key: &Key, change: impl FnOnce(&mut Record) -> T) -> T {
        let placement = |record: &Record| (record.group.clone(), record.is_member(), record.is_being_removed());
        let record = self.records.entry(key.clone()).or_default();
        let before = placement(record);
        self.existing -= usize::from(record.seen.is_some());
        self.unseen_updates -= record.updates.ahead_of_watch();

        let result = change(record);

        self.existing += usize::from(record.seen.is_some());
        self.unseen_updates += record.updates.ahead_of_watch();
        let after = placement(record);
        if record.is_spent() {
            self.records.remove(key);
        }
        if before != after {
            self.index(key, before.0, false, false);
            self.index(key, after.0, after.1, after.2);
        }
        result
    }

    fn index(&mut self, key: &Key, group: Option<Arc<str>>, is_member: bool, is_removed: bool) {
        let Some(name) = group else { return };
        let group_key = GroupKey::new(key.namespace(), &name);
        let group = self.groups.entry(group_key.clone()).or_default();
        for (set, belongs) in [(&mut group.members, is_member), (&mut group.removed, is_removed)] {
            if belongs {
                set.insert(key.clone());
            } else {
                set.remove(key);
            }
        }
        if group.members.is_empty() && group.removed.is_empty() {
            self.groups.remove(&group_key);
        }
    }
}
