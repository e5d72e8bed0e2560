//! The cache: one table of records for each resource, with an index by group.

use std::{
    collections::{BTreeSet, HashMap},
    ops::{Index, IndexMut},
    time::Duration,
};

use super::{
    Dirty, GroupHistory, GroupKey, Observed, States, TableId,
    address::Address,
    groups::Groups,
    lifecycle::Clocks,
    record::{OwnedPods, Record, Standing},
    sightings::Sightings,
};
use crate::api::{Key, Resource};

#[derive(Default)]
pub(super) struct Tables(Vec<Table>);

impl Tables {
    pub fn find(&self, resource: &Resource) -> Option<TableId> {
        self.0.iter().position(|table| table.resource == *resource).map(TableId)
    }

    pub fn find_or_add(&mut self, resource: &Resource) -> TableId {
        if let Some(table) = self.find(resource) {
            return table;
        }

        self.0.push(Table::new(resource.clone()));
        TableId(self.0.len() - 1)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Table> {
        self.0.iter()
    }
}

impl Index<TableId> for Tables {
    type Output = Table;

    fn index(&self, table: TableId) -> &Table {
        &self.0[table.0]
    }
}

impl IndexMut<TableId> for Tables {
    fn index_mut(&mut self, table: TableId) -> &mut Table {
        &mut self.0[table.0]
    }
}

pub(crate) struct Table {
    resource: Resource,
    /// Records are boxed, since up to half of a map's places are empty, and it holds two copies while it grows.
    records: HashMap<Key, Box<Record>>,
    pub(super) groups: Groups,
    /// `None` until someone reads the queue, so that it cannot fill up for nobody.
    dirty: Option<Dirty>,
    /// The like for stages.
    pub(super) sightings: Option<Sightings>,
    newest_version: u64,
    last_change: Duration,
    changes: u64,
    size: usize,
    unseen_updates: usize,
}

/// Sorts members from the oldest to the youngest, by each field in turn.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Seniority<'a> {
    call: u32,
    /// Timestamps have whole seconds, so they order only the objects that no call of this run made.
    created: i64,
    /// Shorter names come first, so that serials which outgrow their digits still sort as numbers.
    name_length: usize,
    key: &'a Key,
}

/// What other modules may read.
impl Table {
    pub fn resource(&self) -> &Resource {
        &self.resource
    }

    /// How many objects the watch shows.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The highest resourceVersion of any object that the watch has shown.
    pub fn newest_version(&self) -> u64 {
        self.newest_version
    }

    /// When the watch last showed a change.
    pub fn last_change(&self) -> Duration {
        self.last_change
    }

    /// How many changes the watch has shown.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    pub fn object(&self, key: &Key) -> Option<&Observed> {
        self.record(key)?.seen.as_ref()
    }

    pub fn objects(&self) -> impl Iterator<Item = &Observed> {
        self.records.values().filter_map(|record| record.seen.as_ref())
    }

    pub fn members(&self, group: &GroupKey) -> &BTreeSet<Key> {
        self.groups.members(group)
    }

    /// The group's members, oldest first. `None` means that the watch has yet to show one of them.
    pub fn members_by_age(&self, group: &GroupKey) -> Option<Vec<Key>> {
        let mut members = Vec::new();
        for key in self.members(group) {
            let record = self.record(key)?;
            let seen = record.settled()?;

            let created = if record.call > 0 { 0 } else { seen.created };
            members.push(Seniority { call: record.call, created, name_length: key.name().len(), key });
        }

        members.sort_unstable();
        Some(members.into_iter().map(|member| member.key.clone()).collect())
    }

    /// The members that the run removed and that are not gone yet.
    pub fn removed(&self, group: &GroupKey) -> &BTreeSet<Key> {
        self.groups.removed(group)
    }

    /// Whether the run has chosen to delete the object, and it is not gone yet.
    pub fn is_being_removed(&self, key: &Key) -> bool {
        self.record(key).is_some_and(Record::is_being_removed)
    }

    pub fn history(&self, group: &GroupKey) -> GroupHistory {
        self.groups.history(group)
    }

    /// How an object stands towards `state`, as of the run's last write to it.
    ///
    /// With a `uid`, another object of that name counts as if there were none.
    pub fn standing(&self, key: &Key, uid: Option<&str>, state: States) -> Standing {
        match self.record(key) {
            Some(record) => record.standing(uid, state),
            None => Standing::of_absent_object(state),
        }
    }

    /// Whether a workload was last resized to 0.
    pub fn is_emptied(&self, key: &Key) -> bool {
        self.pods_of(key).is_some_and(|pods| pods.is_emptied)
    }

    /// How many pods a workload has.
    pub fn pod_count(&self, key: &Key) -> u32 {
        self.pods_of(key).map_or(0, |pods| pods.count)
    }

    /// The workload of the run that a pod belongs to.
    pub fn root_owner(&self, pod: &Key) -> Option<&Address> {
        self.record(pod)?.root_owner.as_ref()
    }
}

/// What the state's other parts may read and change.
impl Table {
    fn new(resource: Resource) -> Self {
        Self {
            resource,
            records: HashMap::new(),
            groups: Groups::default(),
            dirty: None,
            sightings: None,
            newest_version: 0,
            last_change: Duration::ZERO,
            changes: 0,
            size: 0,
            unseen_updates: 0,
        }
    }

    pub(super) fn lost_members(&self) -> u64 {
        self.groups.lost_members()
    }

    /// How many of the run's updates the watch has yet to show.
    pub(super) fn unseen_updates(&self) -> usize {
        self.unseen_updates
    }

    pub(super) fn record(&self, key: &Key) -> Option<&Record> {
        self.records.get(key).map(|record| &**record)
    }

    pub(super) fn records(&self) -> impl Iterator<Item = (&Key, &Record)> {
        self.records.iter().map(|(key, record)| (key, &**record))
    }

    /// `None` unless the object is a root owner.
    pub(super) fn pods_of(&self, key: &Key) -> Option<OwnedPods> {
        self.record(key)?.pods
    }

    /// Every set of clocks that the object has.
    pub(super) fn clocks(&mut self, key: &Key) -> impl Iterator<Item = &mut Clocks> + use<'_> {
        self.records.get_mut(key).into_iter().flat_map(|record| record.all_clocks())
    }

    pub(super) fn dirty(&mut self) -> &mut Dirty {
        self.dirty.get_or_insert_with(|| {
            let mut all = Dirty::default();
            for key in self.records.keys() {
                all.mark(key, Duration::ZERO);
            }
            all
        })
    }

    /// Gives `object` the table's own key and uid, so that all who hold them share one allocation.
    pub(super) fn intern(&self, object: &mut Observed) {
        let Some((key, record)) = self.records.get_key_value(&object.key) else { return };
        object.key = key.clone();

        if let Some(known) = &record.seen
            && known.uid == object.uid
        {
            object.uid = known.uid.clone();
        }
    }

    pub(super) fn note_version(&mut self, version: u64) {
        self.newest_version = self.newest_version.max(version);
    }

    /// Notes that the watch has shown a change to the object.
    pub(super) fn note_change(&mut self, key: &Key, at: Duration) {
        self.last_change = self.last_change.max(at);
        self.changes += 1;
        self.queue(key, at);
    }

    /// Marks a key in each queue that someone reads.
    pub(super) fn queue(&mut self, key: &Key, since: Duration) {
        if let Some(dirty) = &mut self.dirty {
            dirty.mark(key, since);
        }
        if let Some(sightings) = &mut self.sightings {
            sightings.changed.mark(key, since);
        }
    }

    /// Queues an object of which more is known, though the watch has shown no change to it.
    pub(super) fn queue_again(&mut self, key: &Key) {
        self.note_change(key, self.last_change);
    }

    /// Changes a record, and keeps the index and the counts in step with it.
    ///
    /// A missing record is added first, and one that has nothing left to say is dropped afterwards.
    pub(super) fn update<T>(&mut self, key: &Key, change: impl FnOnce(&mut Record) -> T) -> T {
        let record = self.records.entry(key.clone()).or_default();
        let before = record.membership();
        self.size -= usize::from(record.seen.is_some());
        self.unseen_updates -= record.updates.ahead_of_watch();

        let result = change(record);

        let after = record.membership();
        self.size += usize::from(record.seen.is_some());
        self.unseen_updates += record.updates.ahead_of_watch();

        if record.is_spent() {
            self.records.remove(key);
        }
        if before != after {
            self.groups.reindex(key, &before, &after);
        }
        result
    }

    /// Changes what a root owner's record says about its pods. Any other object stays as it is.
    pub(super) fn update_pods(&mut self, key: &Key, change: impl FnOnce(&mut OwnedPods)) {
        self.update(key, |record| {
            if let Some(pods) = &mut record.pods {
                change(pods);
            }
        });
    }
}
