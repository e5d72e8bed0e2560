//! What a run is doing now, for whoever wants to show it.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;

use crate::metrics::Percentile;

/// One ramp, wait or clean-up step. It is on the board for as long as something holds it.
pub(crate) struct Activity {
    pub label: String,
    total: AtomicU64,
    done: AtomicU64,
    /// The last latencies, oldest first. The lock is held for one push or one copy.
    recent: Mutex<VecDeque<Duration>>,
}

const MOST_RECENT: usize = 500;

impl Activity {
    pub fn advance(&self) {
        self.done.fetch_add(1, Ordering::Relaxed);
    }

    pub fn set(&self, done: usize, total: usize) {
        self.done.store(done as u64, Ordering::Relaxed);
        self.total.store(total as u64, Ordering::Relaxed);
    }

    /// Adds a latency. It is only shown, and counts in no metric.
    pub fn note_latency(&self, latency: Duration) {
        let mut recent = self.recent.lock();
        if recent.len() == MOST_RECENT {
            recent.pop_front();
        }
        recent.push_back(latency);
    }

    /// Replaces all latencies, for an activity that knows their p99 alone.
    pub fn set_p99(&self, p99: Duration) {
        *self.recent.lock() = [p99].into();
    }

    pub fn recent_p99(&self) -> Option<Duration> {
        let mut recent = Vec::from(self.recent.lock().clone());
        recent.sort_unstable();
        recent.get(Percentile::P99.rank_among(recent.len() as u64) as usize - 1).copied()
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
        let activity = Arc::new(Activity {
            label,
            total: AtomicU64::new(total as u64),
            done: AtomicU64::new(0),
            recent: Mutex::default(),
        });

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
