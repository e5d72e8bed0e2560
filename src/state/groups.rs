//! The index from a group to its members, and what has become of them.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::States;
use crate::api::Key;

/// A group's namespace and name, in the form of an object's.
pub(crate) type GroupKey = Key;

static NOBODY: BTreeSet<Key> = BTreeSet::new();

/// What has become of a group's members since `scale` last made it grow.
#[derive(Clone, Copy, Default)]
pub(crate) struct GroupHistory {
    /// The run has removed some members.
    pub has_shrunk: bool,
    /// How many members someone else deleted.
    pub lost: u64,
    /// The states that those members had yet to reach.
    pub lost_before: States,
}

impl GroupHistory {
    /// The history of two groups that are taken as one.
    pub fn and(self, other: Self) -> Self {
        Self {
            has_shrunk: self.has_shrunk || other.has_shrunk,
            lost: self.lost + other.lost,
            lost_before: self.lost_before | other.lost_before,
        }
    }
}

/// Where an object is listed in the index.
#[derive(PartialEq)]
pub(super) struct Membership {
    /// The group's name. Its namespace is the object's.
    pub group: Option<Arc<str>>,
    pub is_member: bool,
    pub is_being_removed: bool,
    pub may_be_foreign: bool,
}

#[derive(Default)]
struct Group {
    members: BTreeSet<Key>,
    /// Former members that the run removed and that are not gone yet.
    removed: BTreeSet<Key>,
    /// The members that are not plainly the run's. Each call on the group has to check these, and only these.
    doubtful: BTreeSet<Key>,
    /// This is forgotten when a member leaves.
    lowest_taken: Option<TakenSerials>,
    /// The members, oldest first, as the last shrinking left them. This is forgotten when one comes or leaves.
    by_age: Option<Vec<Key>>,
}

/// Says that each serial below `count` names a member, so that growing a group need not try those again.
#[derive(Clone)]
pub(super) struct TakenSerials {
    /// The name of the serial 0. A later call may spell the names otherwise.
    pub first_name: String,
    pub count: u64,
}

/// The groups of one resource.
#[derive(Default)]
pub(super) struct Groups {
    groups: HashMap<GroupKey, Group>,
    /// A history outlives its group's last member, so that a wait can say why nobody is left.
    histories: HashMap<GroupKey, GroupHistory>,
    /// How many members someone else deleted in the whole run.
    lost_members: u64,
}

impl Groups {
    pub fn members(&self, group: &GroupKey) -> &BTreeSet<Key> {
        self.groups.get(group).map_or(&NOBODY, |group| &group.members)
    }

    pub fn removed(&self, group: &GroupKey) -> &BTreeSet<Key> {
        self.groups.get(group).map_or(&NOBODY, |group| &group.removed)
    }

    pub fn doubtful_members(&self, group: &GroupKey) -> &BTreeSet<Key> {
        self.groups.get(group).map_or(&NOBODY, |group| &group.doubtful)
    }

    pub fn lowest_taken(&self, group: &GroupKey) -> Option<&TakenSerials> {
        self.groups.get(group)?.lowest_taken.as_ref()
    }

    pub fn note_lowest_taken(&mut self, group: &GroupKey, taken: TakenSerials) {
        if let Some(group) = self.groups.get_mut(group) {
            group.lowest_taken = Some(taken);
        }
    }

    pub fn take_order_by_age(&mut self, group: &GroupKey) -> Option<Vec<Key>> {
        self.groups.get_mut(group)?.by_age.take()
    }

    pub fn keep_order_by_age(&mut self, group: &GroupKey, oldest_first: Vec<Key>) {
        if let Some(group) = self.groups.get_mut(group) {
            group.by_age = Some(oldest_first);
        }
    }

    pub fn history(&self, group: &GroupKey) -> GroupHistory {
        self.histories.get(group).copied().unwrap_or_default()
    }

    pub fn lost_members(&self) -> u64 {
        self.lost_members
    }

    pub fn note_growth(&mut self, group: &GroupKey) {
        self.histories.remove(group);
    }

    pub fn note_removal(&mut self, member: &Key, group: &str) {
        self.history_of(member, group).has_shrunk = true;
    }

    /// Notes that someone else has deleted a member that had yet to reach `unreached`.
    pub fn note_loss(&mut self, member: &Key, group: &str, unreached: States) {
        self.lost_members += 1;

        let history = self.history_of(member, group);
        history.lost += 1;
        history.lost_before = history.lost_before | unreached;
    }

    fn history_of(&mut self, member: &Key, group: &str) -> &mut GroupHistory {
        let group = GroupKey::new(member.namespace(), group);
        self.histories.entry(group).or_default()
    }

    /// Moves an object in the index.
    pub fn reindex(&mut self, key: &Key, before: &Membership, after: &Membership) {
        if let Some(group) = &before.group {
            self.unlist(key, group);
        }

        let Some(group) = &after.group else { return };
        if !after.is_member && !after.is_being_removed {
            return;
        }

        let group = self.groups.entry(GroupKey::new(key.namespace(), group)).or_default();
        if after.is_member {
            group.members.insert(key.clone());
            group.by_age = None;
        }
        if after.is_member && after.may_be_foreign {
            group.doubtful.insert(key.clone());
        }
        if after.is_being_removed {
            group.removed.insert(key.clone());
        }
    }

    fn unlist(&mut self, key: &Key, group: &str) {
        let group_key = GroupKey::new(key.namespace(), group);
        let Some(group) = self.groups.get_mut(&group_key) else { return };
        group.removed.remove(key);
        group.doubtful.remove(key);
        if group.members.remove(key) {
            group.lowest_taken = None;
            group.by_age = None;
        }

        if group.members.is_empty() && group.removed.is_empty() {
            self.groups.remove(&group_key);
        }
    }
}
