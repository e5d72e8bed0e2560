//! The queue from which stages learn what the watches have shown. Only resources that have stages keep one.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use super::{Dirty, State, States, TableId};
use crate::api::Key;

/// How many versions of one object wait to be read. A reader that is further behind misses some.
const MAX_UNREAD: usize = 16;

/// One version of an object.
#[derive(Clone)]
pub(crate) struct Sighting {
    pub version: u64,
    pub holds: States,
    pub json: Arc<String>,
    /// When the watch showed it.
    pub at: Duration,
}

impl Sighting {
    /// Joins the unread versions of its object, which are in order.
    pub fn join(self, unread: &mut VecDeque<Self>) {
        if unread.len() == MAX_UNREAD {
            unread.pop_front();
        }
        unread.push_back(self);
    }
}

/// An object that has changed, gone or come into reach, with the versions that are new.
pub(crate) struct Sighted {
    pub key: Key,
    pub sightings: VecDeque<Sighting>,
}

#[derive(Default)]
pub(super) struct Sightings {
    pub changed: Dirty,
    pub unread: HashMap<Key, VecDeque<Sighting>>,
}

impl State {
    /// From now on, changes to the table's objects are queued for stages.
    pub fn collect_sightings(&mut self, table: TableId) {
        self.tables[table].sightings.get_or_insert_default();
    }

    /// When the object that has waited longest in the table's queue joined it.
    pub fn oldest_sighted(&self, table: TableId) -> Option<Duration> {
        self[table].sightings.as_ref()?.changed.oldest()
    }

    pub fn take_sighted(&mut self, table: TableId) -> Option<Sighted> {
        let key = self.tables[table].sightings.as_mut()?.changed.take()?.key;
        Some(Sighted { sightings: self.take_sightings_of(table, &key), key })
    }

    /// Takes an object's unread versions out of turn.
    pub fn take_sightings_of(&mut self, table: TableId, key: &Key) -> VecDeque<Sighting> {
        let sightings = self.tables[table].sightings.as_mut();
        sightings.and_then(|sightings| sightings.unread.remove(key)).unwrap_or_default()
    }

    /// Queues an object for the kubelet and for stages, though the watch has shown no change to it.
    pub fn queue(&mut self, table: TableId, key: &Key, since: Duration) {
        self.tables[table].queue(key, since);
    }

    /// Gives the kubelet a pod that Stages may not touch. Says whether that is news.
    pub fn leave_to_kubelet(&mut self, pods: TableId, key: &Key, now: Duration) -> bool {
        let was_left = self.tables[pods].update(key, |record| std::mem::replace(&mut record.is_left_to_kubelet, true));
        if !was_left {
            self.queue(pods, key, now);
        }
        !was_left
    }

    pub fn is_left_to_kubelet(&self, pods: TableId, key: &Key) -> bool {
        self[pods].record(key).is_some_and(|record| record.is_left_to_kubelet)
    }

    /// Notes that another run does not drive its nodes, so that `serve` may.
    pub fn note_absent_run(&mut self, run_id: Arc<str>) {
        self.absent_runs.insert(run_id);
    }

    pub fn is_run_absent(&self, run_id: &str) -> bool {
        self.absent_runs.contains(run_id)
    }
}
