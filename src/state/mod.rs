//! What the run knows about the cluster. Facts go in with their time; nothing here waits or reads a clock.

mod events;
mod family;
mod groups;
mod lifecycle;
mod observed;
mod outage;
mod record;
mod requests;
mod table;
mod tracker;
mod updates;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

pub(crate) use events::{Answered, Attempted, Event, Objects, Outcome, RequestId, Route, Sent, Stored};
pub(crate) use groups::{Change, GroupHistory, Standing, not_a_member};
pub(crate) use lifecycle::Lifecycle;
pub(crate) use observed::{Container, Detail, NodeDetail, Observed, PodDetail, PodPhase, PodSpec, Shape, States};
pub(crate) use outage::Outage;
use record::{Deleter, Intent, Record};
use table::Table;
pub(crate) use table::{Dirty, GroupKey};
pub(crate) use tracker::{Claim, Tracker};

use crate::{
    api::{Key, Resource},
    metrics::{End, Metrics},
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
    requests: HashMap<RequestId, requests::OpenRequest>,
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

    /// When the watch last showed a change to the table.
    pub fn last_change(&self, table: TableId) -> Duration {
        self.tables[table.0].last_change
    }

    /// How many clocks are running, or may start once the watch has shown an update.
    pub fn open_clocks(&self) -> u64 {
        self.metrics.running() + self.tables.iter().map(|table| table.unseen_updates as u64).sum::<u64>()
    }

    /// The object has waited this long for the fake kubelet, which is part of each state that it has yet to reach.
    pub fn add_kubelet_wait(&mut self, table: TableId, key: &Key, wait: Duration) {
        if let Some(record) = self.tables[table.0].records.get_mut(key) {
            record.all_clocks().for_each(|clocks| clocks.add_kubelet_wait(wait));
        }
    }

    /// A wait for `wanted` has given up on the object, so the rate of that state is taken up to now.
    pub fn give_up_on(&mut self, table: TableId, key: &Key, wanted: States, at: Duration) {
        if let Some(record) = self.tables[table.0].records.get_mut(key) {
            record.all_clocks().for_each(|clocks| clocks.widen(wanted, at, &mut self.metrics));
        }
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
                let should_be_listed = |record: &Record| {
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

        let deleter = self.deleter(table, &key);
        let new_samples = self.change(table, &key, deleter, at, |record, metrics| {
            if !is_own && record.intent == Intent::Creating {
                // Someone else took the name first, so its states say nothing about the run's request.
                record.arrival.end_all(End::Failed(at), metrics);
            }
            record.group = object.group.clone();
            record.observe(object, deleter, at, metrics)
        });

        self.relate(table, &key, at);
        samples + new_samples
    }

    fn lose(&mut self, table: TableId, key: &Key, at: Duration) -> u64 {
        let deleter = self.deleter(table, key);
        self.unrelate(table, key, at);
        self.change(table, key, deleter, at, |record, metrics| record.vanish(deleter, at, metrics))
    }

    /// Whose doing it would be if the object went now.
    fn deleter(&self, table: TableId, key: &Key) -> Deleter {
        let is_asked_for =
            |record: &Record| matches!(record.intent, Intent::Removing | Intent::Removed) || record.owned_by.is_some();
        let goes_with_namespace = self.removed_namespaces.contains(key.namespace());

        match goes_with_namespace || self.tables[table.0].records.get(key).is_some_and(|record| is_asked_for(record)) {
            true => Deleter::Run,
            false => Deleter::SomeoneElse,
        }
    }

    /// Makes a change that the watch showed, and counts a member that someone else has deleted with it.
    fn change(
        &mut self,
        table: TableId,
        key: &Key,
        deleter: Deleter,
        at: Duration,
        change: impl FnOnce(&mut Record, &mut Metrics) -> u64,
    ) -> u64 {
        let objects = &mut self.tables[table.0];
        objects.last_change = at.max(objects.last_change);
        if let Some(dirty) = &mut objects.dirty {
            dirty.mark(key, at);
        }

        let mut loss = None;
        let samples = objects.update(key, |record| {
            let was_own_member = record.call > 0 && record.is_alive();
            let unreached = record.arrival.running();
            let samples = change(record, &mut self.metrics);

            if was_own_member && !record.is_alive() && deleter == Deleter::SomeoneElse {
                loss = record.group.clone().map(|group| (group, unreached));
            }
            samples
        });

        if let Some((group, unreached)) = loss {
            self.lost_members += 1;
            let history = self.history_of_member(table, key, &group);
            history.lost += 1;
            history.lost_before = history.lost_before | unreached;
        }
        samples
    }
}

#[cfg(test)]
mod tests;
