//! Pods that controllers make for the run's workloads. They are traced through their owners, and timed from first sight.

use std::{collections::HashMap, sync::Arc, time::Duration};

use super::{
    Lifecycle, Shape, State, States, TableId,
    lifecycle::Clocks,
    record::{Deleter, Intent},
};
use crate::{
    api::{Key, Resource},
    metrics::{Cause, End},
};

/// A Deployment's pod has two owners above it, and an operator's three or four.
const LONGEST_CHAIN: usize = 8;

pub(super) type Address = (TableId, Key);

/// What the record of a workload keeps about its pods.
#[derive(Clone, Copy, Default)]
pub(super) struct Root {
    pub pods: u32,
    /// Ready and not terminating. The workload's own status lags behind an eviction.
    pub ready_pods: u32,
    /// The last write or outage that acted on it. Without one, its pods are not timed.
    pub cause: Option<Cause>,
    /// It was last resized to 0, so `gone` is about its pods.
    pub is_emptied: bool,
}

pub(super) struct Families {
    pub pods: TableId,
    lifecycle: Arc<Lifecycle>,
    /// Tables whose objects can own pods.
    tables: Vec<TableId>,
    by_uid: HashMap<Arc<str>, Address>,
    /// Pods with no known root, by their owner's uid, with their first and last sight.
    /// Watches keep no order among each other.
    unplaced: HashMap<Arc<str>, HashMap<Key, (Duration, Duration)>>,
}

impl State {
    /// From now on, objects of `table` can own pods.
    pub fn trace_pods_of(&mut self, table: TableId) {
        if self.families.is_none() {
            let (pods, lifecycle) = (
                self.table(&Resource::pods()),
                Lifecycle::new("pod", Shape::states(&Resource::pods()), States::NONE, &mut self.metrics),
            );
            let mut unplaced: HashMap<_, HashMap<_, _>> = HashMap::new();
            for (owner, key) in self.objects(pods).filter_map(|pod| Some((pod.owner.clone()?, pod.key.clone()))) {
                unplaced.entry(owner).or_default().insert(key, Default::default());
            }
            self.families = Some(Families { pods, lifecycle, tables: Vec::new(), by_uid: HashMap::new(), unplaced });
        }
        let known: Vec<_> =
            self.objects(table).map(|object| (object.uid.clone(), (table, object.key.clone()))).collect();
        if let Some(families) = self.families.as_mut().filter(|families| !families.tables.contains(&table)) {
            families.tables.push(table);
            families.by_uid.extend(known);
        }
    }

    /// Counts the object's pods as the run's. With a cause, those that come and go from now on are timed in its scope.
    pub fn take_as_root(&mut self, table: TableId, key: &Key, cause: Option<Cause>) {
        if !self.families.as_ref().is_some_and(|families| families.tables.contains(&table)) {
            return;
        }
        let is_newly_taken = self.tables[table.0].update(key, |record| {
            record.root.is_none() && record.root.insert(Root::default()).pods == 0 && record.seen.is_some()
        });
        if is_newly_taken {
            self.place_waiting_pods();
        }
        self.change_root(&(table, key.clone()), |root| root.cause = cause.or(root.cause));
    }

    pub fn mark_emptied(&mut self, table: TableId, key: &Key, is_emptied: bool) {
        self.change_root(&(table, key.clone()), |root| root.is_emptied = is_emptied);
    }

    fn change_root(&mut self, (table, key): &Address, change: impl FnOnce(&mut Root)) {
        self.tables[table.0].update(key, |record| record.root.as_mut().map(change));
    }

    /// What happens to the pods of these nodes from now on follows from this cause.
    pub fn blame_pods_on(&mut self, is_affected: impl Fn(&Key) -> bool, cause: Cause) {
        let Some(pods) = self.families.as_ref().map(|families| families.pods) else { return };
        let hosted = self.tables[pods.0]
            .records
            .values()
            .filter(|record| record.seen.as_ref().and_then(|pod| pod.node()).is_some_and(&is_affected));
        for root in hosted.filter_map(|record| record.owned_by.clone()).collect::<Vec<_>>() {
            self.change_root(&root, |root| root.cause = Some(cause));
        }
    }

    /// The workload that a pod belongs to.
    pub fn root_of(&self, pods: TableId, pod: &Key) -> Option<&Address> {
        self.tables[pods.0].records.get(pod)?.owned_by.as_ref()
    }

    fn resolve(&self, uid: &str) -> Option<Address> {
        let by_uid = &self.families.as_ref()?.by_uid;
        let chain = std::iter::successors(by_uid.get(uid), |(table, key)| {
            by_uid.get(self.object(*table, key)?.owner.as_ref()?)
        });
        chain
            .take(LONGEST_CHAIN)
            .find(|(table, key)| self.tables[table.0].records.get(key).is_some_and(|record| record.root.is_some()))
            .cloned()
    }

    /// Follows each sight of an object.
    pub(super) fn relate(&mut self, table: TableId, key: &Key, at: Duration) -> Option<()> {
        let (families, record) = (self.families.as_mut()?, self.tables[table.0].records.get(key)?);
        let seen = record.seen.as_ref()?;
        if table != families.pods {
            let is_new = families.tables.contains(&table)
                && families.by_uid.insert(seen.uid.clone(), (table, key.clone())).is_none();
            let uid = is_new.then(|| seen.uid.clone())?;
            return self.resolve(&uid).map(|_| self.place_waiting_pods());
        }
        if record.owned_by.is_some() {
            self.count_readiness(key, true);
            return self.time_removal(key, at);
        }
        let owner = seen.owner.clone().filter(|_| record.call == 0)?;
        families.unplaced.entry(owner.clone()).or_default().entry(key.clone()).or_insert((at, at)).1 = at;
        self.place_pods_of(&owner)
    }

    fn place_waiting_pods(&mut self) {
        let owners: Vec<_> = self.families.iter().flat_map(|families| families.unplaced.keys().cloned()).collect();
        owners.iter().for_each(|owner| _ = self.place_pods_of(owner));
    }

    fn place_pods_of(&mut self, owner: &str) -> Option<()> {
        let root = self.resolve(owner)?;
        let root_cause = self.tables[root.0.0].records.get(&root.1)?.root?.cause;
        let families = self.families.as_mut()?;
        let (pods, lifecycle, waiting) = (families.pods, families.lifecycle.clone(), families.unplaced.remove(owner)?);
        self.change_root(&root, |root| root.pods += waiting.len() as u32);
        for (key, (first_sight, last_sight)) in waiting {
            let metrics = &mut self.metrics;
            self.tables[pods.0].update(&key, |record| {
                record.owned_by = Some(root.clone());
                let root_cause = root_cause?;
                let seen = record.seen.take()?;

                let cause =
                    metrics.about(&key, Cause { scope: root_cause.scope, start: first_sight, ..Cause::default() });
                record.arrival = Clocks::start(&lifecycle, States::ARRIVAL.without(seen.lacks), cause, metrics);
                // The controller's time to make the pod is no part of its latency, but it is part of the rate.
                record.arrival.widen(States::ALL, root_cause.start, metrics);
                Some(record.observe(seen, Deleter::Run, last_sight, metrics))
            });
            self.count_readiness(&key, true);
            self.time_removal(&key, last_sight);
        }
        Some(())
    }

    fn count_readiness(&mut self, pod: &Key, exists: bool) -> Option<()> {
        let record = self.tables[self.families.as_ref()?.pods.0].records.get_mut(pod)?;
        let root = record.owned_by.clone()?;
        let is_ready =
            exists && record.seen.as_ref().is_some_and(|seen| seen.holds.has(States::READY) && !seen.is_terminating());
        let was_ready = std::mem::replace(&mut record.counts_as_ready, is_ready);
        self.change_root(&root, |root| {
            root.ready_pods = (root.ready_pods + u32::from(is_ready)).saturating_sub(was_ready.into())
        });
        Some(())
    }

    fn time_removal(&mut self, pod: &Key, at: Duration) -> Option<()> {
        let Families { pods, lifecycle, .. } = self.families.as_ref()?;
        let record = self.tables[pods.0].records.get(pod).filter(|record| record.intent == Intent::None)?;
        let (table, key) =
            record.owned_by.as_ref().filter(|_| record.seen.as_ref().is_some_and(|seen| seen.is_terminating()))?;
        let root_cause = self.tables[table.0].records.get(key)?.root?.cause?;

        let cause = self.metrics.about(pod, Cause { scope: root_cause.scope, start: at, ..Cause::default() });
        let removal = Clocks::start(lifecycle, States::GONE, cause, &mut self.metrics);
        removal.widen(States::ALL, root_cause.start, &mut self.metrics);
        self.tables[pods.0].update(pod, |record| (record.intent, record.removal) = (Intent::Removed, removal));
        Some(())
    }

    /// Comes just before an object is lost. A workload is gone only once its last pod is.
    pub(super) fn unrelate(&mut self, table: TableId, key: &Key, at: Duration) -> Option<()> {
        if table == self.families.as_ref()?.pods {
            self.count_readiness(key, false);
        }
        let (families, record) = (self.families.as_mut()?, self.tables[table.0].records.get_mut(key)?);
        let seen = record.seen.as_ref()?;
        families.by_uid.remove(&seen.uid);
        if let Some(owner) = seen.owner.as_ref().filter(|_| table == families.pods)
            && families.unplaced.get_mut(owner).is_some_and(|pods| pods.remove(key).is_some() && pods.is_empty())
        {
            families.unplaced.remove(owner);
        }
        let ((table, key), metrics) = (record.owned_by.take()?, &mut self.metrics);
        self.tables[table.0].update(&key, |record| {
            record.root.as_mut()?.pods -= 1;
            let reached = States::REMOVAL.when(record.is_gone());
            record.removal.end(reached, End::Reached(at), metrics);
            Some(())
        })
    }
}
