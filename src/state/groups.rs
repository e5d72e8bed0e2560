//! Who is in a group, and who must come or go to give it a size.

use std::{collections::BTreeSet, sync::Arc};

use super::{Detail, GroupKey, Observed, State, States, TableId, record::Intent};
use crate::{
    api::{Key, Resource},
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

/// What has become of a group's members since `scale` last made it grow.
#[derive(Clone, Copy, Default)]
pub(crate) struct GroupHistory {
    /// The run has removed some.
    pub has_shrunk: bool,
    /// How many someone else deleted.
    pub lost: u64,
    /// The states that those had yet to reach.
    pub lost_before: States,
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

    pub fn history(&self, table: TableId, group: &GroupKey) -> GroupHistory {
        self.tables[table.0].histories.get(group).copied().unwrap_or_default()
    }

    /// That of the group which the object is indexed under.
    pub(super) fn history_of_member(&mut self, table: TableId, member: &Key, group: &str) -> &mut GroupHistory {
        self.tables[table.0].histories.entry(GroupKey::new(member.namespace(), group)).or_default()
    }

    pub fn is_emptied(&self, table: TableId, key: &Key) -> bool {
        self.tables[table.0].records.get(key).and_then(|record| record.root).is_some_and(|root| root.is_emptied)
    }

    /// How many pods a workload has.
    pub fn pod_count(&self, table: TableId, key: &Key) -> u32 {
        self.tables[table.0].records.get(key).and_then(|record| record.root).map_or(0, |root| root.pods)
    }

    /// As of the run's last write to the object. With a `uid`, another object of that name does not count.
    pub fn standing(&self, table: TableId, key: &Key, uid: Option<&str>, state: States) -> Standing {
        let is_other = |seen: &Observed| uid.is_some_and(|uid| *seen.uid != *uid);
        let record = self.tables[table.0]
            .records
            .get(key)
            .filter(|record| !record.is_gone() && !record.seen.as_ref().is_some_and(is_other));
        let Some(record) = record.filter(|record| !record.vanished || state == States::GONE) else {
            return if States::REMOVAL.has(state) { Standing::Reached } else { Standing::Missed };
        };
        let is_empty = record.root.is_some_and(|root| root.is_emptied && root.pods == 0) && !record.is_being_removed();
        match &record.seen {
            Some(_) if record.updates.ahead_of_watch() > 0 => Standing::Pending,
            Some(Observed { detail: Detail::Workload { wanted_pods }, .. })
                if state == States::READY && record.root.is_some_and(|root| root.ready_pods < *wanted_pods) =>
            {
                Standing::Pending
            }
            Some(seen) if seen.holds.has(state) || is_empty && States::REMOVAL.has(state) => Standing::Reached,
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
        self.tables[table.0].histories.remove(group);
        self.claim_new(table, group, free.iter().map(|(key, _)| key));
        Ok(Change::Create(free))
    }

    fn claim_new<'a>(&mut self, table: TableId, group: &GroupKey, keys: impl Iterator<Item = &'a Key>) {
        self.calls += 1;
        let name: Arc<str> = group.name().into();
        let is_namespaces = self.tables[table.0].resource == Resource::namespaces();
        for key in keys {
            if is_namespaces {
                self.removed_namespaces.remove(key.name());
            }
            self.tables[table.0].update(key, |record| {
                (record.intent, record.group, record.call) = (Intent::Creating, Some(name.clone()), self.calls);
            });
        }
    }

    /// Claims the create of one more member.
    pub fn claim_name(&mut self, table: TableId, group: &GroupKey, key: &Key) -> Result<()> {
        if self.tables[table.0].records.contains_key(key) {
            return Err(not_a_member(&self.tables[table.0].resource.kind, key, group.name()));
        }
        self.claim_new(table, group, [key].into_iter());
        Ok(())
    }

    /// Claims a member's delete, and gives its uid if it still is one. `None` until its create has shown.
    pub fn claim_member(&mut self, table: TableId, key: &Key) -> Option<Option<Arc<str>>> {
        let Some(record) = self.tables[table.0].records.get(key).filter(|record| record.is_member()) else {
            return Some(None);
        };
        let uid = record.seen.as_ref().filter(|_| !record.has_open_request())?.uid.clone();
        if let Some(group) = record.group.clone() {
            self.history_of_member(table, key, &group).has_shrunk = true;
        }

        self.tables[table.0].update(key, |record| record.intent = Intent::Chosen);
        if self.tables[table.0].resource == Resource::namespaces() {
            self.removed_namespaces.insert(key.name().to_owned());
        }
        Some(Some(uid))
    }

    /// Oldest first. `None` until the watch has shown each.
    pub fn members_by_age(&self, table: TableId, group: &GroupKey) -> Option<Vec<Key>> {
        let records = &self.tables[table.0].records;
        let aged = self.members(table, group).iter().map(|key| {
            let record = &records[key];
            let seen = record.seen.as_ref().filter(|_| !record.has_open_request())?;
            // Shorter first, so that serials which outgrow their digits still sort as numbers.
            Some(((record.call, if record.call > 0 { 0 } else { seen.created }, key.name().len()), key))
        });
        let mut aged: Vec<_> = aged.collect::<Option<_>>()?;
        aged.sort_unstable();
        Some(aged.into_iter().map(|(_, key)| key.clone()).collect())
    }

    fn claim_youngest(&mut self, table: TableId, group: &GroupKey, count: usize) -> Option<Change> {
        let youngest = self.members_by_age(table, group)?.into_iter().rev().take(count);
        Some(Change::Delete(youngest.filter_map(|key| Some((key.clone(), self.claim_member(table, &key)??))).collect()))
    }
}

pub(crate) fn not_a_member(kind: &str, key: &Key, group: &str) -> Error {
    Error::cluster(format!("{kind} {key} exists and is not a member of the group {group:?}, so it was left as it is"))
        .hint("choose another name for the group, or remove that object")
}
