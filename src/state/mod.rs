//! What the run knows about the cluster. Facts go in with their time; nothing here waits or reads a clock.

mod family;
mod groups;
mod lifecycle;
mod observed;
mod record;
mod table;
mod tracker;
mod updates;

use std::{collections::HashSet, sync::Arc, time::Duration};

pub(crate) use groups::{Change, Standing, not_a_member};
pub(crate) use lifecycle::Lifecycle;
use lifecycle::{Clocks, End};
pub(crate) use observed::{Container, Detail, NodeDetail, Observed, PodDetail, PodPhase, PodSpec, Shape, States};
use record::Intent;
use table::Table;
pub(crate) use table::{Dirty, GroupKey};
pub(crate) use tracker::Tracker;
pub(crate) use updates::Outage;

use crate::{
    api::{Key, Resource},
    metrics::{Cause, Metrics},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TableId(usize);

pub(crate) enum Fact {
    Seen(Observed),
    Deleted(Observed),
    /// An object judged again, by states that were defined after it was seen.
    Reread(Observed),
    /// Every object, from a list that was asked for at `since`.
    Listed {
        objects: Vec<Observed>,
        since: Duration,
    },
}

#[derive(Default)]
pub(crate) struct State {
    /// With one, only objects that carry it are the run's own.
    run_id: Option<Arc<str>>,
    tables: Vec<Table>,
    calls: u32,
    families: Option<family::Families>,
    /// What is in them goes at the run's own request.
    removed_namespaces: HashSet<String>,
    pub metrics: Metrics,
    /// Members that someone else deleted.
    pub lost_members: u64,
}

impl State {
    pub fn new(run_id: Option<&str>) -> Self {
        Self { run_id: run_id.map(Into::into), ..Self::default() }
    }

    pub fn table(&mut self, resource: &Resource) -> TableId {
        TableId(self.tables.iter().position(|table| table.resource == *resource).unwrap_or_else(|| {
            self.tables.push(Table::new(resource.clone()));
            self.tables.len() - 1
        }))
    }

    pub fn is_own(&self, object: &Observed) -> bool {
        self.run_id.is_none() || object.run == self.run_id
    }

    pub fn object(&self, table: TableId, key: &Key) -> Option<&Observed> {
        self.tables[table.0].records.get(key)?.seen.as_ref()
    }

    pub fn objects(&self, table: TableId) -> impl Iterator<Item = &Observed> {
        self.tables[table.0].records.values().filter_map(|record| record.seen.as_ref())
    }

    pub fn newest_version(&self, table: TableId) -> u64 {
        self.tables[table.0].newest_version
    }

    /// How many objects each resource has.
    pub fn sizes(&self) -> impl Iterator<Item = (&Resource, usize)> {
        self.tables.iter().map(|table| (&table.resource, table.existing))
    }

    /// The keys that changed. The first call marks every known key.
    pub fn dirty(&mut self, table: TableId) -> &mut Dirty {
        let Table { dirty, records, .. } = &mut self.tables[table.0];
        dirty.get_or_insert_with(|| {
            let mut all = Dirty::default();
            records.keys().for_each(|key| all.mark(key, Duration::ZERO));
            all
        })
    }

    /// Returns how many samples the fact gave.
    pub fn apply(&mut self, table: TableId, fact: Fact, at: Duration) -> u64 {
        match fact {
            Fact::Seen(object) => self.see(table, object, at),
            Fact::Reread(object)
                if self.object(table, &object.key).is_some_and(|known| known.version == object.version) =>
            {
                self.see(table, object, at)
            }
            Fact::Reread(_) => 0,
            Fact::Deleted(object) => {
                let key = object.key.clone();
                // An object's last state may come only with its deletion.
                self.see(table, object, at) + self.lose(table, &key, at)
            }
            Fact::Listed { objects, since } => {
                let listed: HashSet<&Key> = objects.iter().map(|object| &object.key).collect();
                let should_be_listed = |record: &record::Record| {
                    record.seen.is_some() || matches!(record.intent, Intent::Created { at } if at < since)
                };
                let records = self.tables[table.0].records.iter();
                let missing = records.filter(|(key, record)| should_be_listed(record) && !listed.contains(key));
                let missing: Vec<Key> = missing.map(|(key, _)| key.clone()).collect();
                missing.iter().map(|key| self.lose(table, key, at)).sum::<u64>()
                    + objects.into_iter().map(|object| self.see(table, object, at)).sum::<u64>()
            }
        }
    }

    fn see(&mut self, table: TableId, mut object: Observed, at: Duration) -> u64 {
        // So that all who hold its key and uid share one copy.
        if let Some((key, record)) = self.tables[table.0].records.get_key_value(&object.key) {
            object.key = key.clone();
            if let Some(known) = record.seen.as_ref().filter(|known| known.uid == object.uid) {
                object.uid = known.uid.clone();
            }
        }
        let key = object.key.clone();
        let was_replaced = self.object(table, &key).is_some_and(|known| known.uid != object.uid);
        let samples = if was_replaced { self.lose(table, &key, at) } else { 0 };
        let is_own = self.is_own(&object);
        let newest = &mut self.tables[table.0].newest_version;
        *newest = object.version.max(*newest);
        let samples = samples
            + self.change(table, &key, at, |record, metrics| {
                if !is_own {
                    // Someone else took the name first, so its states say nothing about the run's request.
                    Clocks::end(&mut record.arrival, |_| record.intent == Intent::Creating, End::Failed(at), metrics);
                }
                record.group = object.group.clone();
                record.observe(object, at, metrics)
            });
        self.relate(table, &key, at);
        samples
    }

    fn lose(&mut self, table: TableId, key: &Key, at: Duration) -> u64 {
        self.unrelate(table, key, at);
        self.change(table, key, at, |record, metrics| record.vanish(at, metrics))
    }

    /// A change that the cluster made.
    fn change(
        &mut self,
        table: TableId,
        key: &Key,
        at: Duration,
        change: impl FnOnce(&mut record::Record, &mut Metrics) -> u64,
    ) -> u64 {
        let table = &mut self.tables[table.0];
        if let Some(dirty) = &mut table.dirty {
            dirty.mark(key, at);
        }
        table.update(key, |record| {
            let was_member =
                record.is_member() && record.call > 0 && !self.removed_namespaces.contains(key.namespace());
            let samples = change(record, &mut self.metrics);
            self.lost_members += u64::from(was_member && !record.is_member());
            samples
        })
    }

    /// The claimed create or delete of `key` goes out now. Its watch event can beat its answer.
    pub fn sent(&mut self, table: TableId, key: &Key, lifecycle: &Arc<Lifecycle>, cause: Cause) {
        self.take_as_root(table, key, Some(cause.scope));
        let metrics = &mut self.metrics;
        self.tables[table.0].update(key, |record| match record.intent {
            Intent::Creating => {
                record.arrival = Clocks::start(lifecycle, |state| !States::REMOVAL.has(state), cause, metrics)
            }
            Intent::Removing => {
                // What someone else's delete has brought about is no result of this one.
                let reached = record.seen.as_ref().map_or(States::REMOVAL, |seen| seen.holds);
                record.removal =
                    Clocks::start(lifecycle, |state| States::REMOVAL.without(reached).has(state), cause, metrics);
            }
            _ => {}
        });
    }

    /// The claimed request about `key` is over: it succeeded, or it failed or was never sent.
    pub fn answered(&mut self, table: TableId, key: &Key, succeeded: bool, at: Duration) {
        let metrics = &mut self.metrics;
        self.tables[table.0].update(key, |record| {
            let (clocks, next) = match record.intent {
                Intent::Creating => (&mut record.arrival, Intent::Created { at }),
                Intent::Removing => (&mut record.removal, Intent::Removed),
                _ => return,
            };
            Clocks::end(clocks, |_| !succeeded, End::Failed(at), metrics);
            record.intent = if succeeded { next } else { Intent::None };
        });
    }
}

#[cfg(test)]
mod tests;
