//! A set of objects that later calls refer to: a scaled group, or a selection.

use std::{fmt, sync::Arc};

use super::Load;
use crate::{
    api::{Key, Resource},
    error::{Error, Result},
    state::{GroupKey, Lifecycle, NamedState, Observed, Shape, State, States, TableId},
    template::Jq,
};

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
    /// For a selection, only its name in messages.
    pub(super) group: GroupKey,
    /// Fixed when made, and sorted by key.
    pub(super) selection: Option<Arc<[Chosen]>>,
}

impl Target {
    pub fn name(&self) -> &str {
        self.group.name()
    }

    /// Its kind and name, without the namespace. Scripts and the plan's hash know it by this.
    pub fn title(&self) -> String {
        format!("{} {:?}", self.lifecycle.kind, self.name())
    }

    /// Its name for messages, with the namespace unless that is `default`.
    pub(super) fn full_name(&self) -> String {
        if self.group.namespace() == "default" { self.name().to_owned() } else { self.group.to_string() }
    }

    pub fn selecting(&self, mut chosen: Vec<Chosen>) -> Self {
        chosen.sort_by(|a, b| a.key.cmp(&b.key));
        Self { selection: Some(chosen.into()), ..self.clone() }
    }

    /// Sorted.
    pub(super) fn keys<'a>(&'a self, state: &'a State) -> Box<dyn DoubleEndedIterator<Item = &'a Key> + 'a> {
        match &self.selection {
            Some(chosen) => Box::new(chosen.iter().map(|chosen| &chosen.key)),
            None => Box::new(state[self.table].members(&self.group).iter()),
        }
    }

    pub(super) fn uid_of(&self, key: &Key) -> Option<&str> {
        let chosen = self.selection.as_ref()?;
        Some(&chosen[chosen.binary_search_by(|it| it.key.cmp(key)).ok()?].uid)
    }

    /// The objects that a wait for `wanted` is about.
    pub(super) fn subjects<'a>(
        &'a self,
        state: &'a State,
        wanted: States,
    ) -> Box<dyn DoubleEndedIterator<Item = &'a Key> + 'a> {
        match (&self.selection, States::REMOVAL.has(wanted)) {
            (Some(chosen), false) => Box::new(chosen.iter().filter(|it| !it.was_terminating).map(|it| &it.key)),
            (None, true) => {
                let emptied = self.keys(state).filter(|key| state[self.table].is_emptied(key));
                Box::new(state[self.table].removed(&self.group).iter().chain(emptied))
            }
            _ => self.keys(state),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.lifecycle.kind, self.full_name())
    }
}

impl Load {
    /// Starts to follow a resource, and all through which its objects own pods. `kind` names its metrics.
    pub async fn track(
        &self,
        kind: &str,
        defined: &[(String, Jq)],
        resource: Resource,
        group: GroupKey,
    ) -> Result<Target> {
        let (table, shape) = (self.watches.follow(&resource).await?, Shape::of(&resource));
        let mut states = Shape::states(&resource);
        let mut of_a_generation = shape.states_of_a_generation();
        for ((name, predicate), state) in defined.iter().zip(self.watches.define_states(&resource, defined).await?) {
            states.retain(|builtin| builtin.name != name);
            states.push(NamedState { name, bit: state });
            of_a_generation = of_a_generation | state.when(predicate.source().contains(".metadata.generation"));
        }

        if shape == Shape::Workload || resource.is_custom() {
            self.watches.follow(&Resource::pods()).await?;
            self.tracker.edit(|state| state.add_owner_table(table));
        }
        for between in resource.owners_of_its_pods() {
            match self.watches.follow(&between).await {
                // Few custom resources have pods at all, so a role need not allow this.
                Err(failure) if failure.is(403) && resource.is_custom() => {}
                followed => {
                    let between = followed?;
                    self.tracker.edit(|state| state.add_owner_table(between));
                }
            }
        }
        let lifecycle = self.tracker.edit(|state| Lifecycle::new(kind, states, of_a_generation, &mut state.metrics));
        Ok(Target { resource, table, lifecycle, group, selection: None })
    }

    /// For a resource that has no states or pods to time.
    pub async fn track_alone(&self, kind: &str, resource: Resource, group: GroupKey) -> Result<Target> {
        let table = self.watches.follow(&resource).await?;
        Ok(Target { resource, table, lifecycle: Lifecycle::untimed(kind), group, selection: None })
    }

    pub fn size(&self, target: &Target) -> usize {
        match &target.selection {
            Some(chosen) => chosen.len(),
            None => self.tracker.read(|state| state[target.table].members(&target.group).len()),
        }
    }

    pub fn names(&self, target: &Target) -> Vec<String> {
        self.tracker.read(|state| target.keys(state).map(|key| key.name().to_owned()).collect())
    }

    /// The members as they are now, once the watch has shown each.
    pub(super) async fn members(&self, target: &Target) -> Result<Arc<[Chosen]>> {
        if let Some(chosen) = &target.selection {
            return Ok(chosen.clone());
        }
        self.caught_up(target, |state| {
            target.keys(state).map(|key| state.object(target.table, key).map(Chosen::of)).collect()
        })
        .await
    }

    /// Waits for something that follows from the watch showing requests that were already made.
    pub(super) async fn caught_up<T>(&self, target: &Target, look: impl FnMut(&mut State) -> Option<T>) -> Result<T> {
        let timeout = self.limits.wait_timeout.max(self.limits.request_timeout);
        self.tracker.until(timeout, look).await.ok_or_else(|| {
            Error::cluster(format!(
                "earlier changes to {target} had not shown on the watch after {}",
                crate::input::duration::show(timeout)
            ))
        })
    }
}
