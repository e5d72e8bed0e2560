//! What the run has asked of a node group. The cluster shows it only later.

use std::{collections::HashSet, time::Duration};

use super::machine::Machine;
use crate::{
    api::Key,
    metrics::{Cause, MetricId},
};

/// What ends the clock of a change.
pub(super) enum Goal {
    Grown(u64),
    /// With the nodes that the group had before.
    Shrunk(u64, Vec<Key>),
    Removed(Vec<Machine>),
}

pub(super) struct Change {
    pub goal: Goal,
    pub metric: MetricId,
    pub cause: Cause,
    /// When its write was answered. It cannot count as complete any earlier.
    pub answered: Duration,
    /// How long the machine controller has had work for it queued, by a limit of its own.
    pub controller_wait: Duration,
}

#[derive(Default)]
pub(super) struct History {
    /// The nodes that it has had when its size changed.
    pub nodes: HashSet<Key>,
    /// The uids of the Machines that it has been shrunk for, which must not happen twice.
    pub removed: HashSet<String>,
    /// Those whose clocks run.
    pub changes: Vec<Change>,
    /// A task is following the cluster to end those clocks.
    pub is_followed: bool,
}

impl History {
    /// Takes out the changes that a new size reverses. Otherwise a third one could end their clocks.
    pub fn supersede(&mut self, from: u64, to: u64, machines: &[Machine]) -> Vec<Change> {
        if to > from {
            self.removed.clear();
        }

        let stays = |chosen: &Machine| machines.iter().any(|it| it.uid() == chosen.uid() && !it.is_deleting());
        let is_reversed = |change: &mut Change| match &change.goal {
            Goal::Grown(size) => to < *size,
            Goal::Shrunk(size, _) => to > *size,
            Goal::Removed(chosen) => to > from && chosen.iter().any(stays),
        };
        self.changes.extract_if(.., is_reversed).collect()
    }
}
