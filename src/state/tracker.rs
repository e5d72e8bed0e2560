//! The state, shared between threads, with a way to wait for it. Its lock never leaves this file.
//!
//! The thread that times requests only posts events. Whoever takes the lock folds them first.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::{Notify, futures::Notified};

use super::{Event, RequestId, State, TableId, events::Inbox};
use crate::{
    api::Key,
    metrics::{Scope, Snapshot},
};

/// The pause between two looks of a waiter. The watch stamps samples, so the pause is part of none.
const WAITER_PAUSE: Duration = Duration::from_millis(2);

pub(crate) struct Tracker {
    folded: Mutex<Folded>,
    inbox: Inbox,
    /// Signals each change that a waiter may be waiting for.
    progress: Notify,
    /// Signals only changes to objects, and not the answers to requests.
    changes: Notify,
}

struct Folded {
    state: State,
    /// The inbox's next list, which is empty between two folds.
    events: Vec<Event>,
}

impl Tracker {
    pub fn new(state: State) -> Self {
        let folded = Mutex::new(Folded { state, events: Vec::new() });
        Self { folded, inbox: Inbox::default(), progress: Notify::new(), changes: Notify::new() }
    }

    pub fn next_request(&self) -> RequestId {
        self.inbox.next_id()
    }

    /// How many measured requests have been sent.
    pub fn requests_so_far(&self) -> u64 {
        self.inbox.count()
    }

    /// Puts an event into the inbox. This never waits for the state's lock.
    pub fn post(&self, event: Event) {
        let is_last_of_request = matches!(event, Event::Answered(_) | Event::Released { .. });
        self.inbox.post(event);

        if is_last_of_request {
            self.progress.notify_waiters();
        }
    }

    /// Whoever prepares requests calls this, so that events cannot pile up while nobody looks at the state.
    pub fn fold_if_crowded(&self) {
        if self.inbox.is_crowded() {
            self.edit(|_| {});
        }
    }

    pub fn read<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        self.edit(|state| read(state))
    }

    /// Changes the state without waking those who wait for it.
    pub fn edit<T>(&self, edit: impl FnOnce(&mut State) -> T) -> T {
        let Folded { state, events } = &mut *self.folded.lock();
        self.inbox.swap(events);
        for event in events.drain(..) {
            state.fold(event);
        }

        edit(state)
    }

    /// Changes the state, and wakes those who wait for it.
    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = self.edit(change);
        self.changes.notify_waiters();
        self.progress.notify_waiters();
        result
    }

    /// Completes at the first change to an object after this call.
    pub fn changed(&self) -> Notified<'_> {
        self.changes.notified()
    }

    /// Calls `look` after each change until it finds something. Gives `None` if it has not after `timeout`.
    pub async fn until<T>(&self, timeout: Duration, mut look: impl FnMut(&mut State) -> Option<T>) -> Option<T> {
        let search = async {
            loop {
                // Asked for before the look, so that a change during the look is not missed.
                let progress = self.progress.notified();
                let found = self.edit(&mut look);
                if let Some(found) = found {
                    return found;
                }

                progress.await;
                tokio::time::sleep(WAITER_PAUSE).await;
            }
        };

        match tokio::time::timeout(timeout, search).await {
            Ok(found) => Some(found),
            Err(_) => self.edit(look),
        }
    }

    pub fn begin_stretch(&self) -> Scope {
        self.edit(|state| state.metrics.scopes.begin_stretch())
    }

    pub fn begin_phase(&self, parent: Option<Scope>, name: &str) -> Scope {
        self.edit(|state| state.metrics.scopes.begin_phase(parent, name))
    }

    pub fn resume_phase(&self, parent: Option<Scope>, name: &str) -> Scope {
        self.edit(|state| state.metrics.scopes.resume_phase(parent, name))
    }

    pub fn end_scope(&self, scope: Scope, at: Duration) {
        self.edit(|state| state.metrics.scopes.end(scope, at));
    }

    pub fn snapshot(&self, now: Duration) -> Snapshot {
        self.read(|state| state.metrics.snapshot(now))
    }

    pub fn snapshot_of_phase(&self, name: &str, now: Duration) -> Snapshot {
        self.edit(|state| state.metrics.snapshot_of_phase(name, now))
    }
}

/// A key that the state holds for a request. If this is dropped before the request is sent, the key is released.
pub(crate) struct Claim {
    tracker: Arc<Tracker>,
    table: TableId,
    key: Key,
    is_used: bool,
}

impl Claim {
    pub fn new(tracker: &Arc<Tracker>, table: TableId, key: Key) -> Self {
        Self { tracker: tracker.clone(), table, key, is_used: false }
    }

    pub fn key(&self) -> &Key {
        &self.key
    }

    /// Notes that the request is sent, so its answer will end the claim.
    pub fn use_up(mut self) {
        self.is_used = true;
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.is_used {
            self.tracker.post(Event::Released { table: self.table, key: self.key.clone() });
        }
    }
}
