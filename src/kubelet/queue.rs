//! How much of an object's wait for the kubelet is the kubelet's own doing.

use std::time::Duration;

use crate::schedule::{Backlog, UsualSpeed};

#[derive(Default)]
pub(super) struct QueueAccount {
    speed: UsualSpeed,
    /// Every write slot was taken, and the server was answering more slowly than it can.
    is_held_by_server: bool,
    backlog: Backlog,
}

impl QueueAccount {
    /// Notes a write that is over. `was_full` says that no other write could start until then.
    pub fn note_write(&mut self, took: Duration, others_in_flight: usize, was_full: bool) {
        let was_usual = self.speed.judge(took, others_in_flight);
        self.is_held_by_server = was_full && !was_usual;
    }

    /// Returns the part of `wait` for which the kubelet is to blame. `wait` is that of the object whose turn it is.
    pub fn own_part(&mut self, wait: Duration) -> Duration {
        self.backlog.advance(wait, !self.is_held_by_server)
    }
}
