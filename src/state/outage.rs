//! Nodes that the script has failed, and their recovery.

use std::{collections::HashSet, sync::Arc};

use super::{Lifecycle, State, States, TableId, lifecycle::Clocks};
use crate::{api::Key, metrics::Cause};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outage {
    /// The kubelet reports Ready=False, and goes on renewing its lease.
    NotReady,
    /// The kubelet stops reporting, and stops renewing its lease.
    Silent,
}

impl State {
    pub fn outage(&self, nodes: TableId, key: &Key) -> Option<Outage> {
        self[nodes].record(key)?.outage
    }

    /// Tells the kubelet to fail these nodes, or with `None` to bring them back. A recovery is timed until `ready`.
    pub fn set_outage(
        &mut self,
        nodes: TableId,
        keys: &HashSet<Key>,
        outage: Option<Outage>,
        lifecycle: &Arc<Lifecycle>,
        cause: Cause,
    ) {
        self.blame_pods_on(|node| keys.contains(node), cause);

        for key in keys {
            self.tables[nodes].update(key, |record| {
                let is_recovering = record.outage.is_some() && outage.is_none();
                record.outage = outage;

                // After a short silence the node may still count as ready, and then there is nothing to time.
                if is_recovering
                    && let Some(node) = &record.seen
                    && !node.holds.has(States::READY)
                {
                    let cause = self.metrics.about(key, node.split.as_ref(), cause);
                    let clocks = Clocks::start(lifecycle, States::READY, cause, &mut self.metrics);
                    record.updates.time(clocks, node, cause.start);
                }
            });
            self.dirty(nodes).mark(key, cause.start);
        }
    }
}
