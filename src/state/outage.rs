//! Nodes and pods that the script has failed, and their recovery.

use std::{collections::HashSet, sync::Arc};

use super::{Lifecycle, Shape, State, States, TableId, lifecycle::Clocks};
use crate::{api::Key, metrics::Cause};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outage {
    /// The kubelet reports Ready=False, and goes on renewing its lease.
    NotReady,
    /// The kubelet stops reporting, and stops renewing its lease.
    Silent,
    /// A pod's containers have crashed.
    Crash,
}

impl State {
    pub fn outage(&self, table: TableId, key: &Key) -> Option<Outage> {
        self[table].record(key)?.outage
    }

    /// Tells the kubelet to fail these nodes or pods, or with `None` to bring them back.
    ///
    /// A recovery is timed until `ready`.
    pub fn set_outage(
        &mut self,
        table: TableId,
        keys: &HashSet<Key>,
        outage: Option<Outage>,
        lifecycle: &Arc<Lifecycle>,
        cause: Cause,
    ) {
        if Shape::of(self[table].resource()) == Shape::Pod {
            self.blame_owners_of(table, &Vec::from_iter(keys.iter().cloned()), cause);
        } else {
            self.blame_pods_on(|node| keys.contains(node), cause);
        }

        for key in keys {
            self.tables[table].update(key, |record| {
                let is_recovering = record.outage.is_some() && outage.is_none();
                record.outage = outage;

                // After a short silence a node may still count as ready, and a pod that has failed never will.
                if is_recovering
                    && let Some(seen) = &record.seen
                    && !(seen.holds | seen.missed).has(States::READY)
                {
                    let cause = self.metrics.about(key, seen.split.as_ref(), cause);
                    let clocks = Clocks::start(lifecycle, States::READY, cause, &mut self.metrics);
                    record.updates.time(clocks, seen, cause.start);
                }
            });
            self.queue(table, key, cause.start);
        }
    }
}
