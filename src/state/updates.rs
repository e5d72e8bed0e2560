//! Changes to objects that exist. Each has clocks of its own, which no state from before it can stop.

use std::{collections::HashSet, sync::Arc, time::Duration};

use super::{
    Lifecycle, Observed, State, States, TableId,
    lifecycle::{Clocks, End},
};
use crate::{
    api::Key,
    metrics::{Cause, Metrics, Scope},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outage {
    /// The kubelet reports Ready=False, and goes on renewing its lease.
    NotReady,
    /// The kubelet says nothing more.
    Silent,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct UpdateId(u32);

/// An object's version and states at one time.
#[derive(Clone, Copy)]
struct Sight {
    version: u64,
    holds: States,
    missed: States,
    at: Duration,
}

pub(super) struct Update {
    id: UpdateId,
    clocks: Option<Box<Clocks>>,
    version_before: u64,
    /// The version that the write made, once it is answered.
    version: Option<u64>,
    /// What the watch showed before the answer, which may or may not be the write's result.
    early: Vec<Sight>,
}

impl Update {
    pub fn observe(&mut self, seen: &Observed, at: Duration, metrics: &mut Metrics) -> u64 {
        self.take(Sight { version: seen.version, holds: seen.holds, missed: seen.missed, at }, metrics)
    }

    fn take(&mut self, sight: Sight, metrics: &mut Metrics) -> u64 {
        match self.version {
            None => self.early.push(sight),
            Some(version) if sight.version >= version => {
                Clocks::end(&mut self.clocks, |state| sight.missed.has(state), End::Failed(sight.at), metrics);
                return Clocks::end(&mut self.clocks, |state| sight.holds.has(state), End::Reached(sight.at), metrics);
            }
            Some(_) => {}
        }
        0
    }

    pub fn is_seen_in(&self, seen: &Observed) -> bool {
        self.version.is_some_and(|version| seen.version >= version)
    }

    pub fn is_over(&self, seen: &Observed) -> bool {
        self.clocks.is_none() && self.is_seen_in(seen)
    }
}

impl State {
    /// A write to `key` goes out now.
    pub fn update_sent(&mut self, table: TableId, key: &Key, lifecycle: &Arc<Lifecycle>, cause: Cause) -> UpdateId {
        self.take_as_root(table, key, Some(cause.scope));
        self.calls += 1;
        let (id, metrics) = (UpdateId(self.calls), &mut self.metrics);
        self.tables[table.0].update(key, |record| {
            let Some(seen) = &record.seen else { return };
            let clocks = Clocks::start(
                lifecycle,
                |state| !(States::REMOVAL | seen.lacks | seen.missed).has(state),
                cause,
                metrics,
            );
            record.updates.push(Update { id, clocks, version_before: seen.version, version: None, early: Vec::new() });
        });
        id
    }

    /// `version` is the object's after the write, or `None` if that failed.
    pub fn update_answered(&mut self, table: TableId, key: &Key, id: UpdateId, version: Option<u64>, at: Duration) {
        let metrics = &mut self.metrics;
        self.tables[table.0].update(key, |record| {
            let Some(update) = record.updates.iter_mut().find(|update| update.id == id) else { return };
            Clocks::end(&mut update.clocks, |_| version.is_none(), End::Failed(at), metrics);
            // A write that changed nothing caused nothing.
            Clocks::end(&mut update.clocks, |_| version == Some(update.version_before), End::Withdrawn, metrics);
            update.version = Some(version.unwrap_or_default());
            std::mem::take(&mut update.early).into_iter().for_each(|sight| _ = update.take(sight, metrics));
            record.updates.retain(|update| record.seen.as_ref().is_some_and(|seen| !update.is_over(seen)));
        });
    }

    pub fn outage(&self, nodes: TableId, key: &Key) -> Option<Outage> {
        self.tables[nodes.0].records.get(key)?.outage
    }

    /// Tells the kubelet to fail these nodes, or with `None` to bring them back. The latter is timed until `ready`.
    pub fn set_outage(
        &mut self,
        nodes: TableId,
        keys: &HashSet<Key>,
        outage: Option<Outage>,
        lifecycle: &Arc<Lifecycle>,
        scope: Scope,
        at: Duration,
    ) {
        self.rescope_pods_on(|node| keys.contains(node), scope);
        for key in keys {
            let unready =
                self.object(nodes, key).filter(|node| !node.holds.has(States::READY)).map(|node| node.version);
            if let (Some(version), None, Some(_)) = (unready, outage, self.outage(nodes, key)) {
                let cause = self.metrics.about(key, Cause { scope, start: at, ..Cause::default() });
                let id = self.update_sent(nodes, key, lifecycle, cause);
                self.update_answered(nodes, key, id, Some(version + 1), at);
            }
            self.tables[nodes.0].update(key, |record| record.outage = outage);
            self.dirty(nodes).mark(key, at);
        }
    }
}
