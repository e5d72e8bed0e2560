//! A set of objects that later calls refer to: a scaled group, or a selection.

use std::{fmt, sync::Arc};

use crate::{
    api::{Key, Resource},
    context::Audit,
    state::{GroupHistory, GroupKey, Lifecycle, Observed, Standing, State, States, TableId},
};

type Keys<'a> = Box<dyn DoubleEndedIterator<Item = &'a Key> + 'a>;

/// One object of a selection. The uid tells it from a later one of the same name.
#[derive(Clone)]
pub(crate) struct Chosen {
    pub key: Key,
    pub uid: Arc<str>,
    pub was_terminating: bool,
}

impl Chosen {
    pub fn of(object: &Observed) -> Self {
        Self { key: object.key.clone(), uid: object.uid.clone(), was_terminating: object.is_terminating() }
    }
}

#[derive(Clone)]
pub(crate) struct Target {
    pub resource: Resource,
    pub table: TableId,
    pub(super) lifecycle: Arc<Lifecycle>,
    /// The name in messages. It has no namespace if the members are in several.
    pub(super) group: GroupKey,
    /// The group in each of its namespaces, sorted. A selection does not use this.
    pub(super) parts: Arc<[GroupKey]>,
    /// A selection's objects, sorted by key. They never change, whereas a group's members are looked up each time.
    pub(super) selection: Option<Arc<[Chosen]>>,
}

impl Target {
    pub(super) fn of_group(resource: Resource, table: TableId, lifecycle: Arc<Lifecycle>, group: GroupKey) -> Self {
        Self { resource, table, lifecycle, parts: [group.clone()].into(), group, selection: None }
    }

    /// The group of this name in each of the namespaces, as one.
    pub(super) fn spread_over(self, namespaces: &[String]) -> Self {
        let mut parts: Vec<GroupKey> =
            namespaces.iter().map(|namespace| GroupKey::new(namespace, self.name())).collect();
        parts.sort();
        Self { group: GroupKey::new("", self.name()), parts: parts.into(), ..self }
    }

    /// A selection of objects of this target's kind.
    pub fn selecting(&self, mut chosen: Vec<Chosen>) -> Self {
        chosen.sort_by(|a, b| a.key.cmp(&b.key));
        Self { selection: Some(chosen.into()), ..self.clone() }
    }

    pub fn name(&self) -> &str {
        self.group.name()
    }

    /// The kind and name, without the namespace. Scripts and the plan's hash know the target by this.
    pub fn title(&self) -> String {
        format!("{} {:?}", self.lifecycle.kind, self.name())
    }

    /// The name for messages, with the namespace unless that is `default`.
    pub(super) fn full_name(&self) -> String {
        if self.group.namespace() == "default" { self.name().to_owned() } else { self.group.to_string() }
    }

    /// The names of the members, in the order of their keys.
    pub fn names(&self, state: &State) -> Vec<String> {
        self.keys(state).map(|key| key.name().to_owned()).collect()
    }

    /// The keys of the members, sorted.
    pub(super) fn keys<'a>(&'a self, state: &'a State) -> Keys<'a> {
        match &self.selection {
            Some(chosen) => Box::new(chosen.iter().map(|chosen| &chosen.key)),
            None => Box::new(self.parts.iter().flat_map(|part| state[self.table].members(part))),
        }
    }

    /// The keys of the group's former members that the run removed and that are not gone yet.
    pub(super) fn removed<'a>(&'a self, state: &'a State) -> Keys<'a> {
        Box::new(self.parts.iter().flat_map(|part| state[self.table].removed(part)))
    }

    pub(super) fn history(&self, state: &State) -> GroupHistory {
        self.parts.iter().map(|part| state[self.table].history(part)).fold(GroupHistory::default(), GroupHistory::and)
    }

    /// The objects that a wait for `wanted` is about.
    pub(super) fn subjects<'a>(&'a self, state: &'a State, wanted: States) -> Keys<'a> {
        let is_removal = States::REMOVAL.has(wanted);
        match &self.selection {
            // An object that was terminating when it was selected is not expected to become ready.
            Some(chosen) if !is_removal => {
                let staying = chosen.iter().filter(|chosen| !chosen.was_terminating);
                Box::new(staying.map(|chosen| &chosen.key))
            }
            None if is_removal => {
                let emptied = self.keys(state).filter(|key| state[self.table].is_emptied(key));
                Box::new(self.removed(state).chain(emptied))
            }
            _ => self.keys(state),
        }
    }

    pub(super) fn standing(&self, state: &State, key: &Key, wanted: States) -> Standing {
        state[self.table].standing(key, self.uid_of(key), wanted)
    }

    /// Warns that a call has nothing to act on. `action` is its verb.
    pub(super) fn warn_if_empty(&self, members: &[Chosen], action: &str, audit: &Audit) {
        if members.is_empty() {
            audit.warn(format!("{self} has no members, so there was nothing to {action}"));
        }
    }

    /// The uid that a selected object had. A group's members have no fixed one.
    pub(super) fn uid_of(&self, key: &Key) -> Option<&str> {
        let chosen = self.selection.as_ref()?;
        let position = chosen.binary_search_by(|chosen| chosen.key.cmp(key)).ok()?;
        Some(&chosen[position].uid)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.lifecycle.kind, self.full_name())
    }
}

/// Takes the first item of each list, then the second of each, and so on.
pub(super) fn in_turn<T>(lists: Vec<Vec<T>>) -> Vec<T> {
    let mut numbered: Vec<(usize, T)> = lists.into_iter().flat_map(|list| list.into_iter().enumerate()).collect();
    numbered.sort_by_key(|(turn, _)| *turn);
    numbered.into_iter().map(|(_, item)| item).collect()
}
