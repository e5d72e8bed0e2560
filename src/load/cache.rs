//! Fills the state's tables by starting watches, and waits for those to catch up with the cluster.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;

use super::target::{Chosen, Target};
use crate::{
    api::{Api, Key, Query, Resource},
    error::{Error, Result},
    input::duration,
    state::{GroupKey, Lifecycle, NamedState, Shape, State, TableId, Tracker},
    template::StateDefinition,
    watch::Watches,
};

pub(crate) struct Cache {
    watches: Arc<Watches>,
    tracker: Arc<Tracker>,
    control: Api,
    /// How long a watch may take to show a request that was already made.
    patience: Duration,
    /// The states that the script has added to pods.
    pod_states: Mutex<Vec<StateDefinition>>,
}

impl Cache {
    pub(super) fn new(watches: Arc<Watches>, tracker: Arc<Tracker>, control: Api, patience: Duration) -> Self {
        Self { watches, tracker, control, patience, pod_states: Mutex::default() }
    }

    pub fn set_pod_states(&self, states: &[StateDefinition]) {
        *self.pod_states.lock() = states.to_vec();
    }

    pub(super) fn pod_states(&self) -> Vec<StateDefinition> {
        self.pod_states.lock().clone()
    }

    /// Starts the watch of a resource, unless it runs already.
    pub async fn follow(&self, resource: &Resource) -> Result<TableId> {
        Ok(self.watches.follow(resource).await?)
    }

    /// Like [`Cache::follow`], and from now on the state gets each version of the objects whole, for stages.
    pub async fn follow_whole(&self, resource: &Resource) -> Result<()> {
        Ok(self.watches.follow_whole(resource).await?)
    }

    /// Follows a resource, and every resource through which its objects own pods.
    ///
    /// `kind` names the metrics of the group. `defined` are the states that a script has added to that kind.
    pub async fn track(
        &self,
        kind: &str,
        defined: &[StateDefinition],
        resource: Resource,
        group: GroupKey,
    ) -> Result<Target> {
        let table = self.follow(&resource).await?;
        let lifecycle = self.lifecycle(kind, defined, &resource).await?;
        self.follow_pods_of(&resource, table).await?;
        Ok(Target::of_group(resource, table, lifecycle, group))
    }

    async fn lifecycle(&self, kind: &str, defined: &[StateDefinition], resource: &Resource) -> Result<Arc<Lifecycle>> {
        let bits = self.watches.define_states(resource, defined).await?;

        let mut states = Shape::states(resource);
        let mut of_a_generation = Shape::of(resource).states_of_a_generation();
        for (StateDefinition { name, predicate }, bit) in defined.iter().zip(bits) {
            // A defined state replaces the built-in one of its name.
            states.retain(|state| state.name != name);
            states.push(NamedState { name, bit });

            if predicate.source().contains(".metadata.generation") {
                of_a_generation = of_a_generation | bit;
            }
        }

        Ok(self.tracker.edit(|state| Lifecycle::new(kind, states, of_a_generation, &mut state.metrics)))
    }

    async fn follow_pods_of(&self, resource: &Resource, table: TableId) -> Result<()> {
        if Shape::of(resource) == Shape::Workload || resource.is_custom() {
            self.follow(&Resource::pods()).await?;
            let of_pods = self.lifecycle("pod", &self.pod_states(), &Resource::pods()).await?;
            self.tracker.edit(|state| {
                state.add_owner_table(table);
                state.time_owned_pods_by(of_pods);
            });
        }

        for owner in resource.owners_of_its_pods() {
            match self.watches.follow(&owner).await {
                Ok(owners) => self.tracker.edit(|state| state.add_owner_table(owners)),
                // Few custom resources have pods at all, so a role need not allow this watch.
                Err(failure) if failure.is(403) && resource.is_custom() => {}
                Err(failure) => return Err(failure.into()),
            }
        }
        Ok(())
    }

    /// Follows a resource that has no states or pods to time.
    pub async fn track_untimed(&self, kind: &str, resource: Resource, group: GroupKey) -> Result<Target> {
        let table = self.follow(&resource).await?;
        Ok(Target::of_group(resource, table, Lifecycle::untimed(kind), group))
    }

    /// Fills a table with one list and starts no watch, for a command that waits for nothing.
    pub(super) async fn list_once(
        &self,
        kind: &str,
        resource: Resource,
        group: GroupKey,
        labels: &str,
    ) -> Result<Target> {
        let table = self.watches.list(&resource, group.namespace(), labels).await?;
        Ok(Target::of_group(resource, table, Lifecycle::untimed(kind), group))
    }

    /// Lists afresh, and gives the keys once the watch has shown every object in that list.
    ///
    /// `target` names the wait in an error.
    pub async fn list_and_catch_up(&self, target: &Target, query: Query<'_>) -> Result<Vec<Key>> {
        let table = self.follow(query.resource).await?;
        let objects = self.control.list_metadata(query).await?;

        let versions = objects.iter().filter_map(|object| object.resource_version.parse().ok());
        let newest = versions.max().unwrap_or(0);
        self.caught_up(target, |state| (state[table].newest_version() >= newest).then_some(())).await?;

        Ok(objects.iter().map(|object| object.key()).collect())
    }

    /// The target's members as they are now, once the watch has shown each.
    pub(super) async fn members(&self, target: &Target) -> Result<Arc<[Chosen]>> {
        if let Some(chosen) = &target.selection {
            return Ok(chosen.clone());
        }

        let all_shown = |state: &mut State| {
            let chosen = |key| state.object(target.table, key).map(Chosen::of);
            target.keys(state).map(chosen).collect()
        };
        self.caught_up(target, all_shown).await
    }

    /// Waits until `look` finds something, which it must once the watch has shown the requests made so far.
    pub(super) async fn caught_up<T>(&self, target: &Target, look: impl FnMut(&mut State) -> Option<T>) -> Result<T> {
        let found = self.tracker.until(self.patience, look).await;
        found.ok_or_else(|| {
            let waited = duration::show(self.patience);
            Error::cluster(format!("earlier changes to {target} had not shown on the watch after {waited}"))
        })
    }
}
