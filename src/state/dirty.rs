//! The work queue from which the kubelet learns what has changed.

use std::{
    collections::{HashSet, VecDeque},
    time::Duration,
};

use crate::api::Key;

/// Keys that changed, oldest first.
///
/// A key is queued once however often it changes, so a reader can fall behind without the queue outgrowing the table.
#[derive(Default)]
pub(crate) struct Dirty {
    order: VecDeque<DirtyKey>,
    queued: HashSet<Key>,
}

pub(crate) struct DirtyKey {
    pub key: Key,
    /// When the key was queued.
    pub since: Duration,
}

impl Dirty {
    pub fn mark(&mut self, key: &Key, since: Duration) {
        let is_new = self.queued.insert(key.clone());
        if is_new {
            self.order.push_back(DirtyKey { key: key.clone(), since });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// When the key that has waited longest was queued.
    pub fn oldest(&self) -> Option<Duration> {
        self.order.front().map(|first| first.since)
    }

    /// Takes the key that has waited longest.
    pub fn take(&mut self) -> Option<DirtyKey> {
        let first = self.order.pop_front()?;
        self.queued.remove(&first.key);
        Some(first)
    }
}
