//! What a run is doing now, for whoever wants to show it.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicU64, Ordering},
};

use parking_lot::Mutex;

/// One ramp, wait or clean-up step. It is on the board for as long as something holds it.
pub(crate) struct Activity {
    pub label: String,
    total: AtomicU64,
    done: AtomicU64,
}

impl Activity {
    pub fn advance(&self) {
        self.done.fetch_add(1, Ordering::Relaxed);
    }

    pub fn set(&self, done: usize, total: usize) {
        self.done.store(done as u64, Ordering::Relaxed);
        self.total.store(total as u64, Ordering::Relaxed);
    }

    pub fn done(&self) -> u64 {
        self.done.load(Ordering::Relaxed)
    }

    pub fn total(&self) -> u64 {
        self.total.load(Ordering::Relaxed)
    }
}

/// The activities that are going on. Clones share them. The lock is held for one pass over the list.
#[derive(Clone, Default)]
pub(crate) struct Board(Arc<Mutex<Vec<Weak<Activity>>>>);

impl Board {
    /// Puts an activity of `total` steps on the board, and drops those that have ended.
    pub fn begin(&self, label: String, total: usize) -> Arc<Activity> {
        let activity = Arc::new(Activity { label, total: AtomicU64::new(total as u64), done: AtomicU64::new(0) });

        let mut activities = self.0.lock();
        activities.retain(|other| other.strong_count() > 0);
        activities.push(Arc::downgrade(&activity));
        activity
    }

    /// Returns the current activities, oldest first.
    pub fn activities(&self) -> Vec<Arc<Activity>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
