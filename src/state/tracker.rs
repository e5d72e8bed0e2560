//! The state, shared between threads, with a way to wait for it.

use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, futures::Notified};

use super::State;

/// A waiter looks at most this often. Samples are timed by the watch, so this costs them nothing.
const WAITER_PAUSE: Duration = Duration::from_millis(2);

pub(crate) struct Tracker {
    state: Mutex<State>,
    changes: Notify,
}

impl Tracker {
    pub fn new(state: State) -> Self {
        Self { state: Mutex::new(state), changes: Notify::new() }
    }

    /// For reading, and for changes that nobody waits for.
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.lock());
        self.changes.notify_waiters();
        result
    }

    /// Completes at the first change after this call.
    pub fn changed(&self) -> Notified<'_> {
        self.changes.notified()
    }

    /// The first thing that `look` finds, or `None` after `timeout`.
    pub async fn until<T>(&self, timeout: Duration, mut look: impl FnMut(&mut State) -> Option<T>) -> Option<T> {
        let search = async {
            loop {
                let changed = self.changed();
                if let Some(found) = look(&mut self.lock()) {
                    return found;
                }
                changed.await;
                tokio::time::sleep(WAITER_PAUSE).await;
            }
        };
        match tokio::time::timeout(timeout, search).await {
            Ok(found) => Some(found),
            Err(_) => look(&mut self.lock()),
        }
    }
}
