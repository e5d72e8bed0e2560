//! Folds what a watch shows into the tables, the owners and the clocks.

use std::{collections::HashSet, time::Duration};

use super::{
    Detail, Observed, Sighting, State, TableId,
    network::Network,
    record::{Deleter, Intent, Record},
};
use crate::{
    api::Key,
    metrics::{End, Metrics},
};

pub(crate) enum Fact {
    Seen(Observed),
    Deleted(Observed),
    /// An object that is judged again, by states that were defined after it was seen.
    Reread(Observed),
    /// Every object, from a list that was asked for at `since`.
    Listed {
        objects: Vec<Observed>,
        since: Duration,
    },
}

impl State {
    /// Folds a fact whose bytes arrived at `at`. Returns how many samples it gave.
    pub fn apply(&mut self, table: TableId, fact: Fact, at: Duration) -> u64 {
        match fact {
            Fact::Seen(object) => self.see(table, object, at),
            Fact::Reread(object) => {
                let is_current = self.object(table, &object.key).is_some_and(|known| known.version == object.version);
                if is_current { self.see(table, object, at) } else { 0 }
            }
            Fact::Deleted(object) => {
                // An object's last state may come only with its deletion.
                let key = object.key.clone();
                let samples = self.see(table, object, at);
                samples + self.lose(table, &key, at)
            }
            Fact::Listed { objects, since } => self.replace_all(table, objects, since, at),
        }
    }

    fn replace_all(&mut self, table: TableId, objects: Vec<Observed>, since: Duration, at: Duration) -> u64 {
        let mut samples = 0;
        for key in self.missing_from_list(table, &objects, since) {
            samples += self.lose(table, &key, at);
        }
        for object in objects {
            samples += self.see(table, object, at);
        }
        samples
    }

    /// The objects that were deleted while no watch was open.
    fn missing_from_list(&self, table: TableId, objects: &[Observed], since: Duration) -> Vec<Key> {
        let listed: HashSet<&Key> = objects.iter().map(|object| &object.key).collect();

        let mut missing = Vec::new();
        for (key, record) in self[table].records() {
            // A create that was answered after the list was asked for may not be in it.
            let was_created_before = matches!(record.intent, Intent::Created { at } if at < since);
            let should_be_listed = record.seen.is_some() || was_created_before;
            if should_be_listed && !listed.contains(key) {
                missing.push(key.clone());
            }
        }
        missing
    }

    fn see(&mut self, table: TableId, mut object: Observed, at: Duration) -> u64 {
        self.tables[table].intern(&mut object);
        self.ledger.intern(&mut object.uid);
        self.tables[table].note_version(object.version);
        let key = object.key.clone();

        let mut samples = 0;
        let replaces_another = self.object(table, &key).is_some_and(|known| known.uid != object.uid);
        if replaces_another {
            samples += self.lose(table, &key, at);
        }

        if let Some(json) = object.json.take()
            && let Some(sightings) = &mut self.tables[table].sightings
        {
            let sighting = Sighting { version: object.version, holds: object.holds, json, at };
            sighting.join(sightings.unread.entry(key.clone()).or_default());
        }

        let is_own = self.is_own(&object);
        let has_run_label = object.run == self.run_id;
        let deleter = self.claims.deleter(&self.tables[table], &key);
        samples += self.change(table, &key, deleter, at, |record, metrics, network| {
            if record.addresses.is_empty() {
                record.addresses = object.addresses().into();
                network.hold(&record.addresses);
            }
            if !is_own && record.intent == Intent::Creating {
                // Someone else took the name first, so its states say nothing about the run's request.
                record.arrival.end_all(End::Failed(at), metrics);
            }
            record.group = object.group.clone();
            record.has_run_label = has_run_label;
            record.observe(object, deleter, at, metrics)
        });

        if let Some(owners) = &mut self.owners {
            owners.after_sight(table, &key, at, &mut self.tables, &mut self.metrics);
        }
        samples
    }

    fn lose(&mut self, table: TableId, key: &Key, at: Duration) -> u64 {
        self.take_sightings_of(table, key);
        if let Some(object) = self.tables[table].object(key) {
            self.ledger.forget(&object.uid);
            if let Detail::Node(node) = &object.detail {
                self.network.forget_ranges(&node.pod_ranges);
            }
        }

        let deleter = self.claims.deleter(&self.tables[table], key);
        if let Some(owners) = &mut self.owners {
            owners.before_loss(table, key, at, &mut self.tables, &mut self.metrics);
        }

        self.change(table, key, deleter, at, |record, metrics, network| {
            network.release(&std::mem::take(&mut record.addresses));
            record.vanish(deleter, at, metrics)
        })
    }

    /// Makes a change that the watch showed. If someone else has deleted a member with it, that is noted.
    fn change(
        &mut self,
        table: TableId,
        key: &Key,
        deleter: Deleter,
        at: Duration,
        change: impl FnOnce(&mut Record, &mut Metrics, &mut Network) -> u64,
    ) -> u64 {
        let table = &mut self.tables[table];
        table.note_change(key, at);

        let mut lost_from = None;
        let mut unreached = Default::default();
        let samples = table.update(key, |record| {
            let was_own_member = record.call > 0 && record.is_alive();
            unreached = record.arrival.running();

            let samples = change(record, &mut self.metrics, &mut self.network);

            if was_own_member && !record.is_alive() && deleter == Deleter::SomeoneElse {
                lost_from = record.group.clone();
            }
            samples
        });

        if let Some(group) = lost_from {
            table.groups.note_loss(key, &group, unreached);
        }
        samples
    }
}
