//! Who is in a group, and who must come or go to give it a size.

use std::{collections::BTreeSet, sync::Arc};

use super::{GroupKey, State, States, TableId, record::Intent};
use crate::{
    api::Key,
    error::{Error, Result},
};

/// The requests that a group needs. Their keys are claimed until each is answered.
pub(crate) enum Change {
    /// With the serial of each.
    Create(Vec<(Key, u64)>),
    /// With the uid of each.
    Delete(Vec<(Key, Arc<str>)>),
}

/// How an object stands towards a state that someone waits for.
#[derive(Debug, PartialEq)]
pub(crate) enum Standing {
    Reached,
    Pending,
    /// It will never get there.
    Missed,
}

static EMPTY: BTreeSet<Key> = BTreeSet::new();

impl State {
    pub fn members(&self, table: TableId, group: &GroupKey) -> &BTreeSet<Key> {
        self.tables[table.0].groups.get(group).map_or(&EMPTY, |group| &group.members)
    }

    /// Members that the run removed and that are not gone yet.
    pub fn removed(&self, table: TableId, group: &GroupKey) -> &BTreeSet<Key> {
        self.tables[table.0].groups.get(group).map_or(&EMPTY, |group| &group.removed)
    }

    pub fn standing(&self, table: TableId, key: &Key, state: States) -> Standing {
        let Some(record) = self.tables[table.0].records.get(key).filter(|record| !record.vanished) else {
            return if States::REMOVAL.has(state) { Standing::Reached } else { Standing::Missed };
        };
        match &record.seen {
            Some(seen) if seen.holds.has(state) => Standing::Reached,
            Some(seen) if (seen.missed | seen.lacks).has(state) => Standing::Missed,
            _ => Standing::Pending,
        }
    }

    /// Claims the requests that bring a group to `size`. `name_of` gives the name for a serial.
    ///
    /// `None` means that the watch must first catch up with earlier requests: a delete needs its
    /// member's uid, and only the watch tells whether a removed member's name is free again.
    pub fn plan(
        &mut self,
        table: TableId,
        group: &GroupKey,
        size: usize,
        name_of: impl Fn(u64) -> String,
    ) -> Option<Result<Change>> {
        let records = &self.tables[table.0].records;
        let members = self.members(table, group);
        let mut seen = members.iter().filter_map(|key| records[key].seen.as_ref());
        if let Some(foreign) = seen.find(|member| !self.is_own(member)) {
            let message =
                format!("the group {:?} has members that this run did not make, such as {}", group.name(), foreign.key);
            return Some(Err(Error::cluster(message).hint("choose another name or namespace, or remove them first")));
        }
        match size.checked_sub(members.len()) {
            Some(0) => Some(Ok(Change::Create(Vec::new()))),
            Some(_) if self.removed(table, group).iter().any(|key| records[key].is_ahead_of_watch()) => None,
            Some(missing) => Some(self.claim_names(table, group, missing, name_of)),
            None => self.claim_youngest(table, group, members.len() - size).map(Ok),
        }
    }

    fn claim_names(
        &mut self,
        table: TableId,
        group: &GroupKey,
        count: usize,
        name_of: impl Fn(u64) -> String,
    ) -> Result<Change> {
        let (records, members) = (&self.tables[table.0].records, self.members(table, group));
        let mut free = Vec::with_capacity(count);
        for serial in 0.. {
            if free.len() == count {
                break;
            }
            let key = Key::new(group.namespace(), &name_of(serial));
            match records.get(&key) {
                None => free.push((key, serial)),
                Some(record) if record.is_member() && !members.contains(&key) => {
                    return Err(not_a_member(&self.tables[table.0].resource.kind, &key, group.name()));
                }
                Some(_) if name_of(serial) == name_of(serial + 1) => {
                    return Err(Error::cluster(format!("{key} is still terminating, so its name is not free")));
                }
                Some(_) => {}
            }
        }
        self.calls += 1;
        let name: Arc<str> = group.name().into();
        for (key, _) in &free {
            self.tables[table.0].update(key, |record| {
                (record.intent, record.group, record.call) = (Intent::Creating, Some(name.clone()), self.calls);
            });
        }
        Ok(Change::Create(free))
    }

    fn claim_youngest(&mut self, table: TableId, group: &GroupKey, count: usize) -> Option<Change> {
        let records = &self.tables[table.0].records;
        let by_age = self.members(table, group).iter().map(|key| {
            let record = &records[key];
            let seen = record.seen.as_ref().filter(|_| !record.has_open_request())?;
            // Shorter first, so that serials which outgrow their digits still sort as numbers.
            let age = (record.call, if record.call > 0 { 0 } else { seen.created }, key.name().len());
            Some((age, key.clone(), seen.uid.clone()))
        });
        let mut by_age: Vec<_> = by_age.collect::<Option<_>>()?;
        by_age.sort_unstable();
        let leaving: Vec<_> = by_age.into_iter().rev().take(count).map(|(_, key, uid)| (key, uid)).collect();
        for (key, _) in &leaving {
            self.tables[table.0].update(key, |record| record.intent = Intent::Removing);
        }
        Some(Change::Delete(leaving))
    }
}

pub(crate) fn not_a_member(kind: &str, key: &Key, group: &str) -> Error {
    Error::cluster(format!("{kind} {key} exists and is not a member of the group {group:?}, so it was left as it is"))
        .hint("choose another name for the group, or remove that object")
}
