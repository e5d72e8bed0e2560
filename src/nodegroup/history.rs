//! What the run has asked of a node group. The cluster shows it only later.

use std::{collections::HashSet, sync::Arc, time::Duration};

use super::machine::Machine;
use crate::{
    api::Key,
    metrics::{Cause, MetricId},
};

/// What ends the clock of a change.
pub(super) enum Goal {
    /// At least this many Machines have a ready node.
    Grown(u64),
    /// At most `size` Machines are left, and at most as many of the nodes that the group had before.
    Shrunk { size: u64, nodes: Vec<Key> },
    /// These Machines and their nodes are gone.
    Removed(Vec<Machine>),
}

/// A change of size whose clock runs.
pub(super) struct Change {
    pub goal: Goal,
    pub metric: MetricId,
    pub cause: Cause,
    /// When the change's write was answered. It cannot count as complete any earlier.
    pub answered: Duration,
    /// How long work for this change has waited in the queue of our own machine controller.
    pub controller_wait: Duration,
}

/// When a group can next be at its goal. Each look at it takes as long as the group is large, so most are skipped.
///
/// It counts the changes that the watches have shown to Machines and nodes. The default is due at once.
#[derive(Clone, Copy, Default)]
pub(super) struct NextLook(u64);

impl NextLook {
    /// `missing` is how many Machines or nodes have yet to change. Half of that leaves room for a change to a node
    /// that two Machines name.
    pub fn after(changes: u64, missing: u64) -> Self {
        Self(changes + missing.div_ceil(2))
    }

    pub fn is_due(self, changes: u64) -> bool {
        changes >= self.0
    }
}

#[derive(Default)]
pub(super) struct History {
    /// Every node that the group had when its size changed.
    pub nodes: HashSet<Key>,
    /// The uids of the Machines that the group has been shrunk for. It must not shrink twice for one.
    pub removed: HashSet<String>,
    pub changes: Vec<Change>,
    /// A task is following the cluster to end the clocks of those changes.
    pub is_followed: bool,
    pub next_look: NextLook,
    /// A call holds this from reading the group's size to writing it, so that what it has checked still holds.
    pub resizing: Arc<tokio::sync::Mutex<()>>,
}

impl History {
    /// Takes out the changes that a resize reverses. Otherwise a later resize could end their clocks.
    pub fn supersede(&mut self, from: u64, to: u64, machines: &[Machine]) -> Vec<Change> {
        let grows = to > from;
        if grows {
            self.removed.clear();
        }

        let stays = |chosen: &Machine| {
            let mut staying = machines.iter().filter(|machine| !machine.is_deleting());
            staying.any(|machine| machine.uid() == chosen.uid())
        };
        let is_reversed = |change: &mut Change| match &change.goal {
            Goal::Grown(size) => to < *size,
            Goal::Shrunk { size, .. } => to > *size,
            Goal::Removed(chosen) => grows && chosen.iter().any(stays),
        };
        self.changes.extract_if(.., is_reversed).collect()
    }
}
