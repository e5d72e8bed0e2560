//! A set of objects that later calls refer to: a scaled group, or a selection.

use std::{fmt, sync::Arc};

use super::Load;
use crate::{
    api::{Key, Resource},
    error::{Error, Result},
    state::{GroupKey, Lifecycle, Observed, Shape, State, States, TableId},
    template::Jq,
};

/// One object of a selection. The uid tells it from a later one of the same name.
#[derive(Clone)]
pub(super) struct Chosen {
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
    pub(super) table: TableId,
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

    pub(super) fn selecting(&self, mut chosen: Vec<Chosen>) -> Self {
        chosen.sort_by(|a, b| a.key.cmp(&b.key));
        Self { selection: Some(chosen.into()), ..self.clone() }
    }

    /// Sorted.
    pub(super) fn keys<'a>(&'a self, state: &'a State) -> Box<dyn DoubleEndedIterator<Item = &'a Key> + 'a> {
        match &self.selection {
            Some(chosen) => Box::new(chosen.iter().map(|chosen| &chosen.key)),
            None => Box::new(state.members(self.table, &self.group).iter()),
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
                let emptied = self.keys(state).filter(|key| state.is_emptied(self.table, key));
                Box::new(state.removed(self.table, &self.group).iter().chain(emptied))
            }
            _ => self.keys(state),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.lifecycle.kind, self.name())
    }
}

impl Load {
    /// Starts to follow a resource, and all through which its objects own pods. `kind` names its metrics.
    pub(super) async fn track(
        &self,
        kind: &str,
        defined: &[(String, Jq)],
        resource: Resource,
        group: GroupKey,
    ) -> Result<Target> {
        let (table, shape) = (self.watches.follow(&resource).await?, Shape::of(&resource));
        let mut states = Shape::states(&resource);
        for (name, state) in
            defined.iter().map(|(name, _)| name.as_str()).zip(self.watches.define_states(&resource, defined).await?)
        {
            states.retain(|(builtin, _)| *builtin != name);
            states.push((name, state));
        }
        if shape == Shape::Workload || resource.is_custom() {
            self.watches.follow(&Resource::pods()).await?;
            self.tracker.lock().trace_pods_of(table);
        }
        for between in resource.owners_of_its_pods() {
            match self.watches.follow(&between).await {
                // Few custom resources have pods at all, so a role need not allow this.
                Err(failure) if failure.is(403) && resource.is_custom() => {}
                followed => self.tracker.lock().trace_pods_of(followed?),
            }
        }
        let lifecycle = Lifecycle::new(kind, states, &mut self.tracker.lock().metrics);
        Ok(Target { resource, table, lifecycle, group, selection: None })
    }

    /// For a resource that has no states or pods to time.
    pub(super) async fn track_alone(&self, kind: &str, resource: Resource, group: GroupKey) -> Result<Target> {
        let table = self.watches.follow(&resource).await?;
        Ok(Target {
            resource,
            table,
            lifecycle: Lifecycle::new(kind, [], &mut self.tracker.lock().metrics),
            group,
            selection: None,
        })
    }

    pub fn size(&self, target: &Target) -> usize {
        target
            .selection
            .as_ref()
            .map_or_else(|| self.tracker.lock().members(target.table, &target.group).len(), |chosen| chosen.len())
    }

    pub fn names(&self, target: &Target) -> Vec<String> {
        target.keys(&self.tracker.lock()).map(|key| key.name().to_owned()).collect()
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
