//! Chooses who must come or go to give a group its size, and claims their keys until the requests are answered.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{
    GroupKey, Table,
    groups::TakenSerials,
    record::{Deleter, Intent, Record},
};
use crate::{
    api::{Key, Resource},
    error::{Error, Result},
};

/// The size that a group is to have.
#[derive(Clone, Copy)]
pub(crate) enum Size {
    Exactly(usize),
    LargerBy(usize),
}

/// The requests that a group needs.
pub(crate) enum Change {
    Create(Vec<NewMember>),
    Delete(Vec<OldMember>),
}

pub(crate) struct NewMember {
    pub key: Key,
    pub serial: u64,
}

pub(crate) struct OldMember {
    pub key: Key,
    pub uid: Arc<str>,
}

pub(crate) enum DeleteClaim {
    Claimed {
        uid: Arc<str>,
    },
    /// The object is gone or going already, so it needs no delete.
    NotAMember,
}

#[derive(Default)]
pub(super) struct Claims {
    /// How many calls have claimed creates. A record keeps its call's number, which gives its age.
    calls: u32,
    /// The namespaces that the run has chosen to delete. What is in them goes at the run's own request.
    removed_namespaces: HashSet<String>,
    /// The call that made each such namespace anew. What earlier calls put there is gone, whatever its watch shows.
    remade_namespaces: HashMap<String, u32>,
}

impl Claims {
    /// `None` means that the watch must first catch up with earlier requests.
    pub fn plan(
        &mut self,
        table: &mut Table,
        group: &GroupKey,
        size: Size,
        name_of: impl Fn(u64) -> String,
    ) -> Option<Result<Change>> {
        let mut known = table.members(group).iter().chain(table.removed(group));
        if self.remade_namespaces.contains_key(group.namespace())
            && known.any(|key| self.is_of_former_namespace(table, key))
        {
            return None;
        }

        let present = table.members(group).len();
        let size = match size {
            Size::Exactly(size) => size,
            Size::LargerBy(count) => present + count,
        };
        if size == present {
            return Some(Ok(Change::Create(Vec::new())));
        }
        if size < present {
            let youngest = self.claim_youngest(table, group, present - size)?;
            return Some(Ok(Change::Delete(youngest)));
        }

        let is_unseen = |key| table.record(key).is_some_and(|record| record.is_ahead_of_watch());
        if table.removed(group).iter().any(is_unseen) {
            return None;
        }
        Some(self.claim_free_names(table, group, size - present, name_of))
    }

    fn claim_free_names(
        &mut self,
        table: &mut Table,
        group: &GroupKey,
        count: usize,
        name_of: impl Fn(u64) -> String,
    ) -> Result<Change> {
        let first_name = name_of(0);
        let known = table.groups.lowest_taken(group).filter(|taken| taken.first_name == first_name);
        let first_serial = known.map_or(0, |taken| taken.count);
        let members = free_names(table, group, first_serial, count, &name_of)?;

        table.groups.note_growth(group);
        self.claim_keys(table, group, members.iter().map(|member| &member.key));

        // The new members took the lowest free names. A name between them that is no member's will come free.
        let is_member = |serial: &u64| table.members(group).contains(&Key::new(group.namespace(), &name_of(*serial)));
        let passed_over = serials_passed_over(first_serial, &members).find(|serial| !is_member(serial));
        let after_last = members.last().map_or(first_serial, |member| member.serial + 1);
        table.groups.note_lowest_taken(group, TakenSerials { first_name, count: passed_over.unwrap_or(after_last) });
        Ok(Change::Create(members))
    }

    pub fn claim_create(&mut self, table: &mut Table, group: &GroupKey, key: &Key) -> Result<()> {
        if table.record(key).is_some() {
            return Err(not_a_member(&table.resource().kind, key, group.name()));
        }

        self.claim_keys(table, group, [key]);
        Ok(())
    }

    fn claim_keys<'a>(&mut self, table: &mut Table, group: &GroupKey, keys: impl IntoIterator<Item = &'a Key>) {
        self.calls += 1;
        let name: Arc<str> = group.name().into();
        let is_namespaces = *table.resource() == Resource::namespaces();

        for key in keys {
            if is_namespaces && self.removed_namespaces.remove(key.name()) {
                self.remade_namespaces.insert(key.name().to_owned(), self.calls);
            }
            table.update(key, |record| {
                record.intent = Intent::Creating;
                record.group = Some(name.clone());
                record.call = self.calls;
            });
        }
    }

    fn claim_youngest(&mut self, table: &mut Table, group: &GroupKey, count: usize) -> Option<Vec<OldMember>> {
        let is_settled = |table: &Table, key| table.record(key).and_then(Record::settled).is_some();
        let mut oldest_first = match table.groups.take_order_by_age(group) {
            Some(known) => known,
            None => table.members_by_age(group)?,
        };
        let youngest = oldest_first.split_off(oldest_first.len() - count);
        if !youngest.iter().all(|key| is_settled(table, key)) {
            return None;
        }

        let mut claimed = Vec::with_capacity(count);
        for key in youngest.into_iter().rev() {
            let claim = self.claim_delete(table, &key);
            if let Some(DeleteClaim::Claimed { uid }) = claim {
                claimed.push(OldMember { key, uid });
            }
        }

        table.groups.keep_order_by_age(group, oldest_first);
        Some(claimed)
    }

    /// `None` means that the watch has yet to show the member's create, so its uid is not known.
    pub fn claim_delete(&mut self, table: &mut Table, key: &Key) -> Option<DeleteClaim> {
        let Some(record) = table.record(key).filter(|record| record.is_member()) else {
            return Some(DeleteClaim::NotAMember);
        };
        let uid = record.settled()?.uid.clone();

        if let Some(group) = record.group.clone() {
            table.groups.note_removal(key, &group);
        }
        if *table.resource() == Resource::namespaces() {
            self.removed_namespaces.insert(key.name().to_owned());
        }

        table.update(key, |record| record.intent = Intent::Chosen);
        Some(DeleteClaim::Claimed { uid })
    }

    fn is_of_former_namespace(&self, table: &Table, key: &Key) -> bool {
        let Some(remade) = self.remade_namespaces.get(key.namespace()) else { return false };
        table.record(key).is_some_and(|record| (1..*remade).contains(&record.call))
    }

    /// Whose doing it would be if the object went now.
    pub fn deleter(&self, table: &Table, key: &Key) -> Deleter {
        if self.removed_namespaces.contains(key.namespace()) || self.is_of_former_namespace(table, key) {
            return Deleter::Run;
        }

        let Some(record) = table.record(key) else { return Deleter::SomeoneElse };
        let is_delete_sent = matches!(record.intent, Intent::Removing | Intent::Removed);
        if is_delete_sent || record.root_owner.is_some() { Deleter::Run } else { Deleter::SomeoneElse }
    }
}

/// Gives up the claim of a request that was never sent.
pub(super) fn release(table: &mut Table, key: &Key) {
    table.update(key, |record| {
        if record.has_open_request() {
            record.intent = Intent::None;
        }
    });
}

/// The serials from `first_serial` on that lie before a new member's, and are none of theirs.
fn serials_passed_over(first_serial: u64, members: &[NewMember]) -> impl Iterator<Item = u64> {
    let starts = std::iter::once(first_serial).chain(members.iter().map(|member| member.serial + 1));
    starts.zip(members).flat_map(|(start, member)| start..member.serial)
}

/// The `count` lowest serials from `first_serial` on whose names no object has.
fn free_names(
    table: &Table,
    group: &GroupKey,
    first_serial: u64,
    count: usize,
    name_of: impl Fn(u64) -> String,
) -> Result<Vec<NewMember>> {
    let members = table.members(group);

    let mut free = Vec::with_capacity(count);
    for serial in first_serial.. {
        if free.len() == count {
            break;
        }

        let key = Key::new(group.namespace(), &name_of(serial));
        let Some(holder) = table.record(&key) else {
            free.push(NewMember { key, serial });
            continue;
        };
        if holder.is_member() && !members.contains(&key) {
            return Err(not_a_member(&table.resource().kind, &key, group.name()));
        }

        // A name without a serial in it has no next one to try.
        if name_of(serial) == name_of(serial + 1) {
            return Err(Error::cluster(format!("{key} is still terminating, so its name is not free")));
        }
    }
    Ok(free)
}

pub(crate) fn not_a_member(kind: &str, key: &Key, group: &str) -> Error {
    Error::cluster(format!("{kind} {key} exists and is not a member of the group {group:?}, so it was left as it is"))
        .hint("choose another name for the group, or remove that object")
}
