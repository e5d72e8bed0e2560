//! What the run has asked of a node group. The cluster shows it only later.

use std::collections::HashSet;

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
}

#[derive(Default)]
pub(in crate::load) struct History {
    /// The nodes that it has had when its size changed.
    pub(super) nodes: HashSet<Key>,
    /// The uids of the Machines that it has been shrunk for, which must not happen twice.
    pub(super) removed: HashSet<String>,
    /// Those whose clocks run.
    pub(super) changes: Vec<Change>,
}

impl History {
    /// A change that a later one reverses stays unfinished. Otherwise a third one could end its clock.
    pub(super) fn supersede(&mut self, from: u64, to: u64, machines: &[Machine]) {
        let stays = |chosen: &Machine| machines.iter().any(|it| it.uid() == chosen.uid() && !it.is_deleting());
        self.changes.retain(|change| match &change.goal {
            Goal::Grown(size) => to >= *size,
            Goal::Shrunk(size, _) => to <= *size,
            Goal::Removed(chosen) => to <= from || !chosen.iter().any(stays),
        });
        if to > from {
            self.removed.clear();
        }
    }
}
